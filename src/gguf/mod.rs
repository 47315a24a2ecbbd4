//! GGUF files: checked metadata, mapped tensors, the tokenizer, and quantizing. A damaged file gives
//! `Error::Model`.

mod file;
mod keys;
mod quantize;
mod tokenizer;

pub use file::{Gguf, StoredTensor};
pub use keys::Keys;
pub use quantize::{Preset, quantize};
pub use tokenizer::Tokenizer;
