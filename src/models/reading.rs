//! One attempt of an encoder-decoder model at a piece.

use std::rc::Rc;

use super::Context;
use super::loops::{LoopDetector, plausible_characters, spoken_words};
use super::words::Alignable;
use crate::audio::Piece;
use crate::decode::{Job, Outcome, Rules, Search};
use crate::error::Result;
use crate::transcript::{Decoding, Segment};

/// A text whose mean log-probability is below this is searched for again, with so many beams.
const UNLIKELY: f32 = -0.15;
const BEAMS: usize = 6;

/// What a model is asked to do with a piece.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// Transcribe it, or say where its language changes.
    Speech,
    /// Give at least a word.
    Forced,
    /// Try it, and let nothing that follows depend on it. It may be no speech, or only a scrap.
    Trial,
}

/// Why a text cannot be trusted to be whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    TokenLimit,
    Loop,
}

impl Fault {
    pub fn reason(self) -> &'static str {
        match self {
            Self::TokenLimit => "the token limit cut the text short",
            Self::Loop => "the model loops",
        }
    }
}

/// What a model made of a piece. Times count from the start of the recording.
#[derive(Default)]
pub struct Reading {
    pub segments: Vec<Segment>,
    pub fault: Option<Fault>,
    /// The sample at which another language starts. Nothing has been decoded then.
    pub language_change: Option<usize>,
    pub alignable: Option<Alignable>,
    pub evidence: Evidence,
}

/// How sure the model is of a reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// How many tokens its text has.
    pub tokens: usize,
    /// Of those tokens and the end token together. Timestamps do not count.
    pub log_prob: f32,
    /// Whisper's probability that there is no speech.
    pub no_speech: Option<f32>,
}

impl Evidence {
    pub fn new(context: &Context, outcome: &Outcome) -> Self {
        let mut markers = outcome.scored_tokens();
        markers.retain(|&(token, _)| context.tokenizer.is_special(token));
        let total = outcome.mean_log_prob * (outcome.tokens.len() + 1) as f32;
        Self {
            tokens: outcome.tokens.len() - markers.len(),
            log_prob: total - markers.iter().map(|marker| marker.1).sum::<f32>(),
            no_speech: outcome.probed,
        }
    }

    pub fn mean_log_prob(self) -> f32 {
        self.log_prob / (self.tokens + 1) as f32
    }
}

impl Reading {
    /// For a model that gives no times: all the text as one segment.
    pub fn untimed(context: &Context, piece: &Piece, outcome: &Outcome, fault: Option<Fault>) -> Self {
        let segment = segment(context, outcome, outcome.tokens.clone(), piece.start(), piece.end());
        let segments = Vec::from_iter((!segment.text.is_empty()).then_some(segment));
        let evidence = Evidence::new(context, outcome);
        Self { segments, fault, evidence, ..Self::default() }
    }

    /// Gives the segments their words.
    pub fn time_words(&mut self, context: &Context, piece: &Piece) -> Result<()> {
        match self.alignable.take() {
            Some(alignable) => alignable.time_words(context, piece, &mut self.segments),
            None => Ok(()),
        }
    }
}

/// The segment that some of an outcome's tokens make.
pub fn segment(context: &Context, outcome: &Outcome, tokens: Vec<u32>, start: f64, end: f64) -> Segment {
    let Outcome { mean_log_prob, probed, temperature, .. } = *outcome;
    let text = context.text(&tokens);
    let decoding = Decoding { tokens, mean_log_prob, no_speech: probed.unwrap_or(0.0), temperature };
    Segment { start, end, text, decoding, ..Segment::default() }
}

/// Decodes a transcript of `piece`. Unless the caller has chosen the search, an unlikely text is
/// searched for again with beams; on clear speech, they would cost time and change little.
pub async fn decode(
    context: &Context<'_>,
    mut job: Job,
    piece: &Piece,
    request: Request,
) -> Result<(Outcome, Option<Fault>)> {
    let options = context.options;
    let is_free =
        job.search == Search::Greedy && options.beam_size == 0 && !options.plain && !options.is_limited();
    let (greedy, fault) = decode_once(context, job.clone(), piece).await?;
    let evidence = Evidence::new(context, &greedy);
    let is_unlikely = fault.is_none() && evidence.tokens > 0 && evidence.mean_log_prob() < UNLIKELY;
    if !(is_unlikely && is_free && request == Request::Speech) {
        return Ok((greedy, fault));
    }
    // The search is for other words, not for far fewer or more.
    job.rules.push(forbid_early_end(context.decoding.end_token(), greedy.tokens.len() / 2));
    job.max_tokens = job.max_tokens.min(greedy.tokens.len() * 5 / 4 + 8);
    job.search = Search::Beam(BEAMS);
    let (searched, fault) = decode_once(context, job, piece).await?;
    let [old, new] = [&greedy, &searched].map(|outcome| context.tokenizer.text(&outcome.tokens));
    let is_likelier = Evidence::new(context, &searched).log_prob > evidence.log_prob;
    let is_better = fault.is_none() && is_likelier && !is_only_shorter(&new, &old);
    Ok((if is_better { searched } else { greedy }, None))
}

/// Whether a text is likelier than `old` just for leaving out its punctuation, or a word that the edge
/// of the audio cuts.
fn is_only_shorter(new: &str, old: &str) -> bool {
    let marks = |text: &str| text.matches(['.', ',', '?', '!']).count();
    let [new_words, old_words] = [new, old].map(spoken_words);
    old_words.starts_with(&new_words) || old_words.ends_with(&new_words) || 2 * (marks(new) + 1) < marks(old)
}

/// Unless the caller has set the limits, a decode that runs away is stopped.
async fn decode_once(context: &Context<'_>, job: Job, piece: &Piece) -> Result<(Outcome, Option<Fault>)> {
    let is_guarded = !context.options.plain && !context.options.is_limited();
    let mut detector = LoopDetector::new(context.tokenizer, plausible_characters(piece.duration()));
    let mut fault = None;
    let outcome = context.decode(job, |token| {
        fault = (is_guarded && detector.runs_away(token)).then_some(Fault::Loop);
        fault.is_none()
    });
    let outcome = outcome.await?;
    let fault = fault.or((!outcome.ended).then_some(Fault::TokenLimit));
    Ok((outcome, fault))
}

/// Forbids the end token until there are `least` others.
pub fn forbid_early_end(end_token: u32, least: usize) -> Rc<dyn Rules> {
    struct LateEnd {
        end_token: u32,
        least: usize,
    }
    impl Rules for LateEnd {
        fn apply(&self, generated: &[u32], logits: &mut [f32]) {
            if generated.len() < self.least {
                logits[self.end_token as usize] = f32::NEG_INFINITY;
            }
        }
    }
    Rc::new(LateEnd { end_token, least })
}
