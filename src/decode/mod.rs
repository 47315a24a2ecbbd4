//! Generating tokens with an attention decoder, for the families that have one.
//!
//! A family implements [`Decoder`], and awaits [`decode`] with a [`DecodeRequest`]. The requests of a
//! worker's tasks share the steps of one decode loop. An error in a step fails only the request that
//! causes it.

mod align;
mod decode_loop;
mod decoder;
mod device_choice;
mod first_logits;
pub mod logits;
mod request;
mod search;
mod sequence;
#[cfg(test)]
mod tests;
mod vocabulary;
mod windows;

pub use align::align;
pub use decode_loop::decode;
pub use decoder::{Decoder, DecoderInput, DecoderShape, Encoded};
pub use first_logits::first_logits;
pub use logits::LogitsProcessor;
pub use request::{DecodeRequest, DecodeResult, Search, TokenQuery};
pub use vocabulary::VocabularyBias;
pub use windows::{AudioWindow, PaddingFrames, WindowEncoder, encode_windows};
