//! MOSS-Transcribe-Diarize: Whisper's encoder feeds a Qwen3 language model, which writes who said
//! what and when as plain text.
//!
//! A *pass* is one run of the model over up to half an hour, and a *turn* is one speaker's segment as
//! the model wrote it. [`recognizer`] gives each chunk to [`passes`]. A pass's tokens go through
//! [`parser`], and its turns through [`loop_detector`] to [`reporter`], which joins them in [`stitcher`].

mod embeddings;
mod loop_detector;
mod model;
mod parser;
mod passes;
mod prompt;
mod qwen3;
mod recognizer;
mod reporter;
mod stitcher;

pub use model::Moss;
