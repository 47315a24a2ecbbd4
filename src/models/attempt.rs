//! One run of a model over some audio, as the checks ask for it and judge it.

use futures_util::future::LocalBoxFuture;

use super::loops::spoken_words;
use crate::audio::Chunk;
use crate::compute::Compute;
use crate::error::Result;
use crate::transcript::{Gap, GapKind, Segment, Word};

/// A model whose chunks go through [`checks`](super::checks). It need not have an attention decoder.
///
/// A recognizer implements it, and the checks call it back. Each attempt must have log-probabilities, and
/// word times: in its segments, or through a [`WordTimer`].
pub trait Attempter {
    fn quirks(&self) -> Quirks;

    fn attempt<'a>(
        &'a mut self,
        compute: &'a mut Compute,
        chunk: &'a Chunk,
        purpose: Purpose,
    ) -> LocalBoxFuture<'a, Result<Attempt>>;

    /// Has the chunk's remaining attempts take no shortcut.
    fn stop_shortcuts(&mut self) {}

    /// Says that the text before the chunk does not lead up to the attempts that follow.
    fn forget_previous_text(&mut self) {}
}

/// What the checks have to know of a model.
#[derive(Clone, Copy)]
pub struct Quirks {
    /// Whether each attempt has a fixed cost, so that regions of speech are best spliced together.
    pub splices_regions: bool,
    pub languages: Languages,
    /// A stream's utterance with a lower mean log-probability is tried again after the speech before it. It is
    /// `None` for a model that encodes a stream as that comes, and would have to start again.
    pub lead_in_below: Option<f32>,
    /// A cut in a pause of this many seconds is taken for the end of a sentence, and is not checked.
    pub sentence_pause: f64,
    /// The ways to pad a word or two, best first. If there are none, it is not padded.
    pub paddings: &'static [Padding],
    /// For a model that writes "Yeah" for a click: how sure it must be of a lone word that it first left out.
    pub least_lone_confidence: f32,
}

impl Quirks {
    pub const USUAL_LEAD_IN_BELOW: f32 = -0.05;
}

/// Which languages a model knows.
#[derive(Clone, Copy, PartialEq)]
pub enum Languages {
    English,
    /// Users will bring it others.
    Few,
    Most,
}

/// Seconds of silence around some audio.
#[derive(Clone, Copy, Default)]
pub struct Padding {
    pub before: f64,
    pub after: f64,
}

/// Why an attempt is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// To transcribe speech, or to find where its language changes.
    Speech,
    /// The same, but the text should have a word, if the model can be made to give one.
    Forced,
    /// To see what comes of audio that may be no speech, or only a scrap. Nothing later depends on it.
    Trial,
    /// To follow an open utterance. What was computed may be kept for the next attempt at it.
    Partial,
}

/// What a model made of some audio. Times count from the start of the recording.
#[derive(Default)]
pub struct Attempt {
    pub segments: Vec<Segment>,
    pub fault: Option<Fault>,
    /// The sample at which another language starts. Nothing has been decoded then.
    pub language_change: Option<usize>,
    /// `None` once the segments have their words.
    pub word_timer: Option<Box<dyn WordTimer>>,
    pub evidence: Evidence,
    /// Whether the model was only approximated, as Whisper is with a sample of its padding.
    pub took_shortcut: bool,
    /// Whether it has detected a new language, and is not sure of it.
    pub is_language_unsure: bool,
}

/// For a model whose word times cost a run of their own, which many attempts do not need.
pub trait WordTimer {
    /// Gives each segment its words, and moves its times to theirs.
    fn time_words(&self, compute: &mut Compute, chunk: &Chunk, segments: &mut [Segment]) -> Result<()>;
}

impl Attempt {
    pub fn time_words(&mut self, compute: &mut Compute, chunk: &Chunk) -> Result<()> {
        match self.word_timer.take() {
            Some(timer) => timer.time_words(compute, chunk, &mut self.segments),
            None => Ok(()),
        }
    }

    /// Empty until they have been timed.
    pub fn timed_words(&self) -> Vec<&Word> {
        self.segments.iter().flat_map(|segment| &segment.words).collect()
    }
}

/// The [`spoken_words`] of all the segments.
pub fn words_of(segments: &[Segment]) -> Vec<String> {
    segments.iter().flat_map(|segment| spoken_words(&segment.text)).collect()
}

/// Why a text cannot be trusted to be whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    TokenLimit,
    Loop,
}

impl Fault {
    pub fn gap(self, start: f64, end: f64) -> Gap {
        match self {
            Self::TokenLimit => {
                Gap::new(GapKind::TokenLimit, start..end, "the token limit cut the text short")
            }
            Self::Loop => Gap::new(GapKind::Loop, start..end, "the model loops"),
        }
    }
}

/// How sure the model is of a text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// How many tokens the text has.
    pub tokens: usize,
    /// Of those tokens and the end token together. Timestamps do not count.
    pub log_prob: f32,
    /// The probability that there is no speech, from a model that gives one.
    pub no_speech: Option<f32>,
}

impl Evidence {
    pub fn mean_log_prob(self) -> f32 {
        self.log_prob / (self.tokens + 1) as f32
    }
}
