//! A stream is cut into short utterances, even within a sentence, and those are misheard more often
//! than the chunks of a recording. So an unlikely one is transcribed again after the speech that leads up
//! to it.
//!
//! That attempt has to be divided by word times, which can be off by a word. So it may change words,
//! but hardly their number.

use super::checker::Checker;
use super::holes;
use crate::audio::{Chunk, samples};
use crate::error::Result;
use crate::models::attempt::words_of;
use crate::models::{ChunkResult, LeadIn};

/// For every so many words, the second attempt may have one more or fewer.
const WORDS_PER_CHANGE: usize = 4;

impl Checker<'_> {
    /// A better result for `chunk` than the one that it gave `alone`, or else that.
    pub async fn retry_after_lead_in(
        &mut self,
        chunk: &Chunk,
        lead_in: &LeadIn,
        alone: ChunkResult,
    ) -> Result<ChunkResult> {
        let options = &self.settings.options;
        let room = LeadIn::LONGEST.saturating_sub(chunk.len());
        let Some(least) = self.attempter.quirks().lead_in_below else { return Ok(alone) };
        let is_likely = alone.segments.iter().all(|segment| segment.decoding.mean_log_prob >= least);
        // A translation's words are not in the order of the speech.
        let is_possible = !options.translate && !options.is_limited();
        if !is_possible || is_likely || room < samples(1.0) {
            return Ok(alone);
        }

        let mut both = lead_in.end(room);
        both.append(chunk);
        let mut led_in = self.transcribe_all_sounds(&both, false).await?;
        let earlier = words_of(&led_in.take_words_before(self.settings, chunk.start()));
        let [old, new] = [&alone, &led_in].map(|result| words_of(&result.segments));
        // Where the same word is on both sides of the cut, the text cannot show that the division is right.
        let is_divided = earlier.last() == Some(&lead_in.last_word)
            && [&old, &new].iter().all(|words| words.first() != earlier.last());
        let is_whole = old.len().abs_diff(new.len()) <= old.len() / WORDS_PER_CHANGE
            && led_in.gaps.is_empty()
            && holes::suspects(chunk, &led_in.segments).len()
                <= holes::suspects(chunk, &alone.segments).len();
        Ok(if is_divided && is_whole { led_in } else { alone })
    }
}
