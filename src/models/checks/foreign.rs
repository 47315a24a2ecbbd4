//! Speech in a language that the model lacks. It makes up text in one of its own, which is unlikely, and
//! which changes with any change to the audio; its mistakes on hard speech that it knows stay much the same.

use super::checker::Checker;
use super::excerpt::Excerpt;
use crate::audio::Chunk;
use crate::error::Result;
use crate::models::attempt::{Attempt, Languages, Padding, Purpose, words_of};

impl Languages {
    /// The reason of a gap for foreign speech.
    pub(super) fn foreign_reason(self) -> &'static str {
        match self {
            Self::English => "the speech is not English, or not clear",
            Self::Few | Self::Most => "the speech is in another language, or not clear",
        }
    }

    /// It ends the reason of each gap.
    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::English => " (this model knows only English)",
            Self::Few => " (this model lacks many languages that Whisper knows)",
            Self::Most => "",
        }
    }
}

/// Less speech than this many seconds cannot be judged.
const ENOUGH_SPEECH: f64 = 3.0;
/// An attempt with a lower mean log-probability is compared with a second one.
const UNLIKELY: f32 = -0.3;
/// The speech is foreign if both are below this, or they share less than this part of their letters.
const FAR_TOO_UNLIKELY: f32 = -0.6;
const LEAST_AGREEMENT: f32 = 0.5;

impl Checker<'_> {
    pub async fn is_foreign(&mut self, chunk: &Chunk, attempt: &Attempt) -> Result<bool> {
        let whole = 0..chunk.len();
        let log_prob = attempt.evidence.mean_log_prob();
        let is_suspect = log_prob < UNLIKELY && chunk.speech().spoken_seconds(whole.clone()) >= ENOUGH_SPEECH;
        let is_sampled = self.settings.options.temperature > 0.0;
        if !is_suspect || is_sampled || self.attempter.quirks().languages == Languages::Most {
            return Ok(false);
        }
        let mut padded = Excerpt::new(chunk, &[whole], Padding { before: 0.2, after: 0.0 });
        padded.chunk.normalise();
        let second = self.attempt(&padded.chunk, Purpose::Forced).await?;
        let mut others = words_of(&second.segments);
        let words = words_of(&attempt.segments);
        let mut shared = 0;
        for word in &words {
            if let Some(i) = others.iter().position(|other| other == word) {
                others.swap_remove(i);
                shared += word.len();
            }
        }
        let agreement = shared as f32 / words.concat().len() as f32;
        Ok(agreement < LEAST_AGREEMENT || log_prob.max(second.evidence.mean_log_prob()) < FAR_TOO_UNLIKELY)
    }
}
