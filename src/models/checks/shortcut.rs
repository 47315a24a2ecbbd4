//! An attempt that took a shortcut stands only if nothing is amiss with it. Otherwise it is made again
//! without, and so are the probes and retries that follow.

use super::checker::Checker;
use super::holes;
use crate::audio::Chunk;
use crate::error::Result;
use crate::models::attempt::{Attempt, Purpose};

/// The least mean log-probability of a text that stands.
const LIKELY: f32 = -0.6;

impl Checker<'_> {
    /// A timed attempt at sure speech.
    pub async fn attempt_sure_speech(&mut self, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        let attempt = self.attempt_timed(chunk, purpose).await?;
        let may_retry = attempt.took_shortcut && self.settings.options.is_guarded();
        if !may_retry || is_sound(&attempt) && holes::suspects(chunk, &attempt.segments).is_empty() {
            return Ok(attempt);
        }
        self.attempter.stop_shortcuts();
        self.attempt_timed(chunk, purpose).await
    }

    /// An untimed attempt at a word or two.
    pub async fn attempt_short(&mut self, chunk: &Chunk) -> Result<Attempt> {
        let attempt = self.attempt_words(chunk, Purpose::Forced).await?;
        let may_retry = attempt.took_shortcut && self.settings.options.is_guarded();
        if !may_retry || is_sound(&attempt) {
            return Ok(attempt);
        }
        self.attempter.stop_shortcuts();
        self.attempt_words(chunk, Purpose::Forced).await
    }
}

fn is_sound(attempt: &Attempt) -> bool {
    attempt.fault.is_none() && !attempt.segments.is_empty() && attempt.evidence.mean_log_prob() >= LIKELY
}
