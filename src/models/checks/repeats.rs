//! Models lose count of repeats, and a loop can take the place of real words. Shorter parts have
//! fewer repeats, which can be counted.

use super::holes::{letters, suspects};
use super::retries::MAX_DEPTH;
use super::{Checker, gap, words_of};
use crate::audio::Piece;
use crate::error::Result;
use crate::models::Findings;
use crate::models::loops::{longest_repeat, spoken_words};
use crate::models::reading::Reading;
use crate::transcript::{Gap, Segment};

/// Repeats with no pause between them are believed up to this count, unless they are this crammed.
const MOST_FLUENT_REPEATS: usize = 5;
const LEAST_SECONDS_PER_LETTER: f64 = 0.045;
/// Mean log-probabilities of a part.
const UNLIKELY_PART: f32 = -1.0;
const LIKELY_PART: f32 = -0.5;
const UNCOUNTED: &str = "the model may have lost count of repeated words";
const DIGITS: [&str; 10] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];

/// What becomes of a reading's repeats.
pub enum Recount {
    /// The reading stands. Repeats that could not be counted may be real, so they keep their text beside a gap.
    Kept(Option<Gap>),
    Replaced(Findings),
}

impl Checker<'_> {
    pub(super) async fn recount(&self, piece: &Piece, reading: &Reading, depth: usize) -> Result<Recount> {
        let timed = reading.segments.iter().flat_map(|segment| &segment.words);
        let (words, timed): (Vec<_>, Vec<_>) = timed
            .flat_map(|timed| spoken_words(&timed.word).into_iter().map(move |word| (word, timed)))
            .unzip();
        let Some(repeat) = longest_repeat(&words) else { return Ok(Recount::Kept(None)) };
        // A number is one word, whose time is that of all its digits.
        let range =
            piece.index(timed[repeat.words.start].start)..piece.index(timed[repeat.words.end - 1].end);
        let spoken = piece.speech().spoken_seconds(range.clone());
        let is_crammed = spoken < LEAST_SECONDS_PER_LETTER * letters(&words[repeat.words.clone()]) as f64;
        let is_suspect = is_crammed || repeat.times() > MOST_FLUENT_REPEATS;
        let middle = range.start + range.len() / 4..range.end - range.len() / 4;
        if !is_suspect && piece.longest_pause(middle.clone()).is_none() {
            return Ok(Recount::Kept(None));
        }
        let uncounted = Recount::Kept(is_suspect.then(|| gap(piece, range, UNCOUNTED)));
        if !self.context.may_split(piece) || depth == MAX_DEPTH {
            return Ok(uncounted);
        }
        let cut = if is_crammed { super::retries::middle_cut(piece) } else { piece.cut_within(middle) };
        let parts = self.read_parts(piece, &[cut], depth + 1).await?;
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
        let is_replaced = is_miscounted || !suspects(piece, &reading.segments).is_empty();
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
