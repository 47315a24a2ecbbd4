//! What every check works with: the model, and ways to ask it for one attempt.

use std::ops::Range;

use crate::audio::Chunk;
use crate::audio::samples;
use crate::compute::Compute;
use crate::error::Result;
use crate::models::Settings;
use crate::models::attempt::{Attempt, Attempter, Fault, Purpose, words_of};
use crate::models::loops::is_crammed;
use crate::transcript::{Gap, GapKind, Segment};

/// How often a chunk is split, before what still fails is reported.
pub const MAX_DEPTH: usize = 5;
/// A chunk that fails is split only while it is longer than this.
const SHORTEST_SPLIT: usize = samples(1.5);
/// For one attempt, a check tries so many suspect places alone.
pub const MAX_PROBES: usize = 4;

/// Each check adds its methods in its own file.
pub struct Checker<'a> {
    pub attempter: &'a mut dyn Attempter,
    pub settings: &'a Settings,
    pub compute: &'a mut Compute,
}

impl Checker<'_> {
    pub async fn attempt(&mut self, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        self.attempter.attempt(self.compute, chunk, purpose).await
    }

    /// The same, but text without a word, such as "...", counts as none, and too many words as a loop.
    pub async fn attempt_words(&mut self, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        let mut attempt = self.attempt(chunk, purpose).await?;
        let words = words_of(&attempt.segments);
        if words.is_empty() {
            attempt.segments.clear();
        }
        if is_crammed(&words, chunk.speech().sounding_seconds()) && !self.settings.options.is_limited() {
            attempt.fault = attempt.fault.or(Some(Fault::Loop));
        }
        Ok(attempt)
    }

    /// The same, with word times. A segment that takes no time is dropped; if it was real, a hole shows.
    pub async fn attempt_timed(&mut self, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        let mut attempt = self.attempt_words(chunk, purpose).await?;
        attempt.time_words(self.compute, chunk)?;
        if attempt.segments.iter().any(|segment| segment.end > segment.start) {
            attempt.segments.retain(|segment| segment.end > segment.start);
        }
        Ok(attempt)
    }

    /// Whether `segments` are one word, of which the model is not sure enough to have it added to a text.
    pub fn is_unsure_word(&self, segments: &[Segment]) -> bool {
        let words = Vec::from_iter(segments.iter().flat_map(|segment| &segment.words));
        matches!(words[..], [word] if word.confidence < self.attempter.quirks().least_lone_confidence)
    }

    /// Whether a chunk that `depth` splits have led to can be tried again in two parts.
    pub fn may_split(&self, chunk: &Chunk, depth: usize) -> bool {
        self.settings.options.is_guarded() && chunk.len() > SHORTEST_SPLIT && depth < MAX_DEPTH
    }
}

/// The best cut within the middle half of the speech.
pub fn middle_cut(chunk: &Chunk) -> usize {
    let speech = chunk.speech().extent().unwrap_or(0..chunk.len());
    let quarter = speech.len() / 4;
    chunk.cut_within(speech.start + quarter..speech.end - quarter)
}

/// A gap over some samples of a chunk.
pub fn gap(kind: GapKind, chunk: &Chunk, range: Range<usize>, reason: &str) -> Gap {
    Gap::new(kind, chunk.time(range.start)..chunk.time(range.end), reason)
}
