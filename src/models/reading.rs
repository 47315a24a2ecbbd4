//! One attempt of an encoder-decoder model at a piece, and the signs in its text that it went wrong.

use super::Context;
use super::words::Alignable;
use crate::audio::Piece;
use crate::decode::Outcome;
use crate::error::Result;
use crate::options::Timestamps;
use crate::transcript::{Decoding, Segment, compression_ratio};

/// No language comes near this many tokens or characters a second, so a decode that does is inventing.
const MAX_TOKEN_RATE: f64 = 20.0;
const MAX_CHARACTER_RATE: f64 = 40.0;
/// Text that compresses better than this repeats itself. The figure is Whisper's.
const MAX_COMPRESSION: f32 = 2.4;
/// Text is doubtful below this mean log-probability, or above this probability of no speech.
const SURE_LOG_PROB: f32 = -0.7;
const SURE_OF_SPEECH: f32 = 0.3;

/// What a model made of a piece. Times count from the start of the recording.
#[derive(Default)]
pub struct Reading {
    pub segments: Vec<Segment>,
    /// Why the text cannot be trusted to be whole.
    pub fault: Option<&'static str>,
    /// The model is unsure of the text, or that there was speech at all.
    pub doubtful: bool,
    pub alignable: Option<Alignable>,
}

impl Reading {
    /// The segments, with their words if the caller wants those.
    pub fn accept(mut self, context: &Context, piece: &Piece) -> Result<Vec<Segment>> {
        if let Some(alignable) = self
            .alignable
            .filter(|_| context.options.timestamps == Timestamps::Word && !self.segments.is_empty())
        {
            alignable.time_words(context, piece, &mut self.segments)?;
        }
        Ok(self.segments)
    }

    /// For a model that gives no times: all the text as one segment.
    pub fn untimed(context: &Context, piece: &Piece, outcome: &Outcome) -> Self {
        let segment = segment(context, outcome, outcome.tokens.clone(), piece.start(), piece.end());
        let segments = Vec::from_iter((!segment.text.is_empty()).then_some(segment));
        let doubtful = outcome.mean_log_prob < SURE_LOG_PROB || outcome.probed > SURE_OF_SPEECH;
        Self { segments, doubtful, alignable: None, fault: fault(context, piece, outcome) }
    }
}

/// The segment that some of an outcome's tokens make.
pub fn segment(context: &Context, outcome: &Outcome, tokens: Vec<u32>, start: f64, end: f64) -> Segment {
    let (text, Outcome { mean_log_prob, probed, temperature, .. }) = (context.text(&tokens), outcome);
    let decoding =
        Decoding { tokens, mean_log_prob: *mean_log_prob, no_speech: *probed, temperature: *temperature };
    Segment { start, end, text, decoding, ..Segment::default() }
}

/// The most tokens that can be a transcript of the piece.
pub fn plausible_tokens(piece: &Piece) -> usize {
    (MAX_TOKEN_RATE * (piece.duration() + 1.0)) as usize
}

/// Why an outcome cannot be trusted. Repeats that persist down to the shortest piece were spoken.
pub fn fault(context: &Context, piece: &Piece, outcome: &Outcome) -> Option<&'static str> {
    let text = context.tokenizer.text(&outcome.tokens);
    match outcome.ended {
        false => Some("the token limit cut the text short"),
        true if context.options.plain => None,
        true if text.chars().count() as f64 > MAX_CHARACTER_RATE * (piece.duration() + 1.0) => {
            Some("the model gave more text than can be spoken")
        }
        true => (context.may_split(piece) && compression_ratio(&text) > MAX_COMPRESSION)
            .then_some("the text repeats itself"),
    }
}
