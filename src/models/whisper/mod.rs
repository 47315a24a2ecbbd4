//! Whisper: an encoder over 30 s of log-mel frames, and a decoder that is told its task by tokens.
//! [`model`] and [`encoder`] are the network, [`padding`] spares it most of a short clip's window, and
//! [`recognizer`] runs it on a chunk.

mod alignment_heads;
mod encoder;
mod language;
mod model;
mod padding;
mod prompt;
mod recognizer;
mod tokens;

pub use encoder::{AudioEncoder, SAMPLES_PER_FRAME};
pub use model::Whisper;
pub use padding::KeptFrames;
