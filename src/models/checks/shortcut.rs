//! An attempt that took a shortcut stands only if nothing is amiss with it. Otherwise it is made again
//! without, and so are the probes and retries that follow.

use super::checker::Checker;
use super::holes;
use crate::audio::Chunk;
use crate::error::Result;
use crate::models::attempt::{Attempt, Purpose};

/// The least mean log-probability of a text that stands.
const LIKELY: f32 = -0.6;
/// The least probability of a detected language that stands. A wrong one makes Whisper translate.
const SURE_LANGUAGE: f32 = 0.9;

impl Checker<'_> {
    /// A timed attempt at sure speech.
    pub async fn attempt_sure_speech(&mut self, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        let attempt = self.attempt_timed(chunk, purpose).await?;
        let is_suspect = || is_language_unsure(&attempt) || holes::outgrows_probes(chunk, &attempt);
        match self.gives_up_shortcut(&attempt, is_suspect) {
            true => self.attempt_timed(chunk, purpose).await,
            false => Ok(attempt),
        }
    }

    /// An untimed attempt at a word or two.
    pub async fn attempt_short(&mut self, chunk: &Chunk) -> Result<Attempt> {
        let attempt = self.attempt_words(chunk, Purpose::Forced).await?;
        match self.gives_up_shortcut(&attempt, || false) {
            true => self.attempt_words(chunk, Purpose::Forced).await,
            false => Ok(attempt),
        }
    }

    /// Stops the shortcuts if `attempt` took one and went wrong, and says whether it has.
    fn gives_up_shortcut(&mut self, attempt: &Attempt, is_suspect: impl Fn() -> bool) -> bool {
        let may_retry = attempt.took_shortcut && self.settings.options.is_guarded();
        let has_failed = may_retry && (!is_sound(attempt) || is_suspect());
        if has_failed {
            self.attempter.stop_shortcuts();
        }
        has_failed
    }
}

fn is_sound(attempt: &Attempt) -> bool {
    attempt.fault.is_none() && !attempt.segments.is_empty() && attempt.evidence.mean_log_prob() >= LIKELY
}

fn is_language_unsure(attempt: &Attempt) -> bool {
    attempt.segments.first().is_some_and(|segment| {
        let mut probs = segment.decoding.language_probs.iter();
        probs.any(|(code, probability)| {
            Some(code) == segment.language.as_ref() && *probability < SURE_LANGUAGE
        })
    })
}
