//! Words that the predictor adds by itself where speech ends within a sentence. The recognizer asks here.

use std::ops::Range;

use super::search::Hypothesis;
use crate::gguf::Tokenizer;
use crate::models::words::word_ranges;

/// Words that start on one frame are made up, if their tokens' mean log-probability is below this.
const UNLIKELY: f32 = -1.0;
/// A word is unsure below this probability.
const SURE: f32 = 0.8;
/// Two readings can place a word so many frames apart.
const JITTER: usize = 1;

/// Drops unlikely words that all start on the last frame with text, and so take no time.
pub fn drop_crowded(hypothesis: &mut Hypothesis, tokenizer: &Tokenizer) {
    let last_frame = hypothesis.emissions.last().map(|emission| emission.frame);
    let mut crowded = word_ranges(tokenizer, &hypothesis.tokens);
    crowded.retain(|word| Some(hypothesis.emissions[word.start].frame) == last_frame);
    let [first, _, ..] = &crowded[..] else { return };
    let tokens = first.start..hypothesis.tokens.len();
    if log_prob(hypothesis, &tokens) < UNLIKELY * tokens.len() as f32 {
        hypothesis.truncate(first.start);
    }
}

/// Whether other words lead up to an unsure one that no punctuation follows.
pub fn is_unsure(hypothesis: &Hypothesis, tokenizer: &Tokenizer) -> bool {
    let [_, .., last] = &word_ranges(tokenizer, &hypothesis.tokens)[..] else { return false };
    let is_open = tokenizer.text(&hypothesis.tokens[last.clone()]).ends_with(char::is_alphanumeric);
    is_open && log_prob(hypothesis, last) < SURE.ln()
}

/// Drops the unsure last words at whose time a `second` reading has none, though it has those before.
pub fn drop_unconfirmed(hypothesis: &mut Hypothesis, second: &Hypothesis, tokenizer: &Tokenizer) {
    let Some(last_heard) = word_ranges(tokenizer, &second.tokens).pop() else { return };
    let heard_until = second.emissions[last_heard.start].frame + JITTER;
    let own = word_ranges(tokenizer, &hypothesis.tokens);
    let kept = own.partition_point(|word| hypothesis.emissions[word.start].frame <= heard_until);
    let unconfirmed = &own[kept..];
    if let Some(first) = unconfirmed.first()
        && kept > 0
        && unconfirmed.iter().all(|word| log_prob(hypothesis, word) < SURE.ln())
    {
        hypothesis.truncate(first.start);
    }
}

fn log_prob(hypothesis: &Hypothesis, tokens: &Range<usize>) -> f32 {
    hypothesis.emissions[tokens.clone()].iter().map(|emission| emission.log_prob).sum()
}
