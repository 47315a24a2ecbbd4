//! The model families, and what the engine needs from each.

mod context;
mod moonshine;
mod whisper;

use std::pin::Pin;

pub use context::Context;

use crate::audio::{Cutting, Piece};
use crate::decode::{Decoder, Outcome};
use crate::error::Result;
use crate::gguf::{Gguf, Loader};
use crate::transcript::Segment;

/// Text is doubtful below this mean log-probability, or above this probability of no speech.
const SURE_LOG_PROB: f32 = -0.7;
const SURE_OF_SPEECH: f32 = 0.3;

pub type Task<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

pub trait Family: Decoder {
    fn traits(&self) -> Traits;

    /// Transcribes one piece of a recording.
    fn read<'a>(&'a self, context: &'a Context, piece: &'a Piece) -> Task<'a, Reading>;
}

#[derive(Clone, Copy)]
pub struct Traits {
    /// The most samples that it can take at once.
    pub window: usize,
    /// The lengths that it does best on.
    pub cutting: Cutting,
    /// How many pieces are worth decoding together.
    pub batch: usize,
    pub translates: bool,
    pub takes_prompts: bool,
    /// Whether it times segments itself.
    pub times_segments: bool,
}

/// What a model made of a piece. Times count from the start of the recording.
#[derive(Default)]
pub struct Reading {
    pub segments: Vec<Segment>,
    /// Why the text cannot be trusted to be whole.
    pub fault: Option<&'static str>,
    /// The model is unsure of the text, or that there was speech at all.
    pub doubtful: bool,
}

impl Reading {
    /// For a model that gives no times: all the text as one segment.
    fn untimed(context: &Context, piece: &Piece, outcome: &Outcome) -> Self {
        let segment = Segment { start: piece.start(), end: piece.end(), text: context.text(&outcome.tokens) };
        let segments = Vec::from_iter((!segment.text.is_empty()).then_some(segment));
        let doubtful = outcome.mean_log_prob < SURE_LOG_PROB || outcome.probed > SURE_OF_SPEECH;
        Self { segments, doubtful, fault: context.fault(piece, outcome) }
    }
}

pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Box<dyn Family>> {
    let general = file.keys("general");
    match general.get("architecture")? {
        "moonshine" => Ok(Box::new(moonshine::Moonshine::load(file, loader)?)),
        "whisper" => Ok(Box::new(whisper::Whisper::load(file, loader)?)),
        other => {
            Err(general
                .invalid("architecture", &format!("is {other:?}; supported are moonshine and whisper")))
        }
    }
}
