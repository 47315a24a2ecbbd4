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
        match self.stop_shortcuts_if_failed(&attempt, || holes::has_hole_beyond_probing(chunk, &attempt)) {
            true => self.attempt_timed(chunk, purpose).await,
            false => Ok(attempt),
        }
    }

    /// An untimed attempt at a word or two.
    pub async fn attempt_short(&mut self, chunk: &Chunk) -> Result<Attempt> {
        let attempt = self.attempt_words(chunk, Purpose::Forced).await?;
        match self.stop_shortcuts_if_failed(&attempt, || false) {
            true => self.attempt_words(chunk, Purpose::Forced).await,
            false => Ok(attempt),
        }
    }

    /// Stops the shortcuts if `attempt` took one and went wrong, and says whether it has.
    fn stop_shortcuts_if_failed(&mut self, attempt: &Attempt, lacks_speech: impl Fn() -> bool) -> bool {
        let may_retry = attempt.took_shortcut && self.settings.options.is_guarded();
        let has_failed = may_retry && (!is_sound(attempt) || lacks_speech());
        if has_failed {
            self.attempter.stop_shortcuts();
        }
        has_failed
    }
}

fn is_sound(attempt: &Attempt) -> bool {
    let has_text = attempt.fault.is_none() && !attempt.segments.is_empty();
    has_text && attempt.evidence.mean_log_prob() >= LIKELY && !attempt.is_language_unsure
}
