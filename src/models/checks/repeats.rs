//! Models lose count of repeats, and a loop can take the place of real words. Shorter parts have
//! fewer repeats, which can be counted.

use super::checker::{Checker, gap, middle_cut};
use super::holes::{letters, suspects};
use crate::audio::Chunk;
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Attempt, words_of};
use crate::models::loops::{longest_repeat, spoken_words};
use crate::transcript::{Gap, GapKind, Segment};

/// So many repeats without a pause are believed, unless they take less than so many seconds for each letter.
const MOST_FLUENT_REPEATS: usize = 5;
const LEAST_SECONDS_PER_LETTER: f64 = 0.045;
/// Mean log-probabilities of a part.
const UNLIKELY_PART: f32 = -1.0;
const LIKELY_PART: f32 = -0.5;
const UNCOUNTED: &str = "the model may have lost count of repeated words";
const DIGITS: [&str; 10] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];

/// What becomes of an attempt's repeats.
pub enum Recount {
    /// The attempt stands. Repeats that could not be counted may be real, so they keep their text beside a gap.
    Kept(Option<Gap>),
    Replaced(ChunkResult),
}

impl Checker<'_> {
    /// Cuts the chunk within the longest run of repeats, and compares the counts.
    pub async fn recount(&mut self, chunk: &Chunk, attempt: &Attempt, depth: usize) -> Result<Recount> {
        let timed = attempt.timed_words().into_iter();
        let (words, timed): (Vec<_>, Vec<_>) = timed
            .flat_map(|timed| spoken_words(&timed.word).into_iter().map(move |word| (word, timed)))
            .unzip();
        let Some(repeat) = longest_repeat(&words) else { return Ok(Recount::Kept(None)) };
        // A number is one word, whose time is that of all its digits.
        let range =
            chunk.index(timed[repeat.words.start].start)..chunk.index(timed[repeat.words.end - 1].end);
        let spoken = chunk.speech().spoken_seconds(range.clone());
        let is_crammed = spoken < LEAST_SECONDS_PER_LETTER * letters(&words[repeat.words.clone()]) as f64;
        let is_suspect = is_crammed || repeat.times() > MOST_FLUENT_REPEATS;
        let middle = range.start + range.len() / 4..range.end - range.len() / 4;
        if !is_suspect && chunk.longest_pause(middle.clone()).is_none() {
            return Ok(Recount::Kept(None));
        }
        let uncounted =
            Recount::Kept(is_suspect.then(|| gap(GapKind::UncountedRepeats, chunk, range, UNCOUNTED)));
        if !self.may_split(chunk, depth) {
            return Ok(uncounted);
        }
        let cut = if is_crammed { middle_cut(chunk) } else { chunk.cut_within(middle) };
        let parts = self.transcribe_parts(chunk, &[cut], depth + 1).await?;
        let phrase = &words[repeat.words.start..][..repeat.period];
        let recounted = words_of(&parts.segments);
        // Parts this short can be misheard altogether, so they must be likely or still have the phrase.
        let least_log_prob = if count(&recounted, phrase) >= 3 { UNLIKELY_PART } else { LIKELY_PART };
        let is_unlikely = |part: &Segment| part.decoding.mean_log_prob < least_log_prob;
        let is_longer = recounted.len() > words.len() + repeat.words.len();
        if is_longer || !parts.gaps.is_empty() || parts.segments.iter().any(is_unlikely) {
            return Ok(uncounted);
        }
        let is_miscounted = count(&recounted, phrase) != count(&words, phrase);
        // A repeat can also be timed at another's place, which leaves a hole where no word is missing.
        let is_replaced = is_miscounted || !suspects(chunk, &attempt.segments).is_empty();
        Ok(if is_replaced { Recount::Replaced(parts) } else { Recount::Kept(None) })
    }
}

/// How often `phrase` comes in `words`, whether its digits are spelt out or not.
fn count(words: &[String], phrase: &[String]) -> usize {
    fn spelt(word: &str) -> &str {
        word.parse().ok().and_then(|digit: usize| DIGITS.get(digit).copied()).unwrap_or(word)
    }
    let is_phrase = |run: &&[String]| run.iter().zip(phrase).all(|(a, b)| spelt(a) == spelt(b));
    words.windows(phrase.len()).filter(is_phrase).count()
}
