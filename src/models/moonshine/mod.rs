//! Moonshine: a decoder with RoPE, behind the encoder of either generation. [`model`] has the
//! decoder, [`waveform`] the first generation's encoder, and [`streaming`] the second's.
//! [`recognizer`] runs them on a chunk; start there.

mod model;
mod recognizer;
mod streaming;
mod waveform;

pub use model::Moonshine;
