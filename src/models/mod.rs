//! The model families, and what the engine needs from each.

mod checks;
mod context;
mod coverage;
mod excerpt;
mod findings;
mod loops;
mod moonshine;
mod moss;
mod reading;
mod whisper;
mod words;

use std::pin::Pin;

pub use checks::{LOOKAHEAD, LeadIn};
pub use context::{Context, Live};
pub use findings::Findings;

use crate::audio::{Cutting, Piece};
use crate::decode::Decoder;
use crate::error::Result;
use crate::gguf::{Gguf, Loader};
use crate::options::Options;

pub type Task<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

pub trait Family: Decoder {
    fn traits(&self) -> Traits;

    /// The lengths that it does best on.
    fn cutting(&self, options: &Options) -> Cutting;

    /// Transcribes one piece of a recording. `following` is the start of the next, up to [`LOOKAHEAD`].
    fn read<'a>(&'a self, context: &'a Context, piece: Piece, following: Piece) -> Task<'a, Findings>;
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// The most samples that it can take at once.
    pub window: usize,
    /// How many pieces are worth decoding together.
    pub batch: usize,
    /// A piece counts as one of the batch for each time that it has this many samples.
    pub seat: usize,
    /// Whether a batch is quicker with a recording on each core than with all cores on each.
    pub is_small: bool,
    pub translates: bool,
    pub takes_prompts: bool,
    /// Whether the transcript so far can be its prompt.
    pub takes_previous_text: bool,
    /// Whether the caller can set the length of its passes.
    pub takes_window: bool,
    /// Whether it times segments itself.
    pub times_segments: bool,
    pub tells_speakers: bool,
    /// Whether it needs no token for a language, and knows more of them than its file lists.
    pub takes_any_language: bool,
}

pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Box<dyn Family>> {
    let general = file.keys("general");
    match general.get("architecture")? {
        "moonshine" => Ok(Box::new(moonshine::Moonshine::load(file, loader, false)?)),
        "moonshine_streaming" => Ok(Box::new(moonshine::Moonshine::load(file, loader, true)?)),
        "whisper" => Ok(Box::new(whisper::Whisper::load(file, loader)?)),
        "moss" => Ok(Box::new(moss::Moss::load(file, loader)?)),
        other => Err(general.invalid(
            "architecture",
            &format!("is {other:?}; supported are moonshine, moonshine_streaming, whisper and moss"),
        )),
    }
}
