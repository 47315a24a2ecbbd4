//! Words, with their times and confidences, from tokens that a model has placed in a chunk.

use std::ops::Range;

use super::coverage::longest_saying;
use crate::audio::{Chunk, samples};
use crate::gguf::Tokenizer;
use crate::transcript::{Word, is_unspaced};

/// A pause this long ends a word.
const PAUSE_AFTER_WORD: usize = samples(0.25);
/// A number of so many digits is written as one word, but said as many, with pauses between them.
const LONG_NUMBER: usize = 4;
const SECONDS_PER_DIGIT: f64 = 1.0;
const PAUSE_AFTER_NUMBER: usize = samples(1.0);

/// `tokens` are text, each with its log-probability. `samples_of` says where a range of them lies.
pub fn timed_words(
    tokenizer: &Tokenizer,
    chunk: &Chunk,
    tokens: &[(u32, f32)],
    samples_of: impl Fn(Range<usize>) -> Range<usize>,
) -> Vec<Word> {
    let timed = |range: Range<usize>| word(tokenizer, chunk, &tokens[range.clone()], samples_of(range));
    let ids = Vec::from_iter(tokens.iter().map(|&(id, _)| id));
    word_ranges(tokenizer, &ids).into_iter().map(timed).filter(|word| !word.word.is_empty()).collect()
}

/// The word of `tokens`, which lie within the samples of `range`.
fn word(tokenizer: &Tokenizer, chunk: &Chunk, tokens: &[(u32, f32)], range: Range<usize>) -> Word {
    let (ids, log_probs): (Vec<_>, Vec<_>) = tokens.iter().copied().unzip();
    // The probability of its punctuation says little of the word.
    let is_spoken = |&id: &u32| tokenizer.bytes(id).iter().any(|byte| !byte.is_ascii_punctuation());
    let spoken = ids.iter().rposition(is_spoken).map_or(ids.len(), |last| last + 1);
    let confidence = log_probs[..spoken].iter().sum::<f32>().exp().min(1.0);
    let word = tokenizer.text(&ids);
    let digits = word.chars().filter(char::is_ascii_digit).count();
    let range = if digits < LONG_NUMBER {
        chunk.speech().trim(range, samples(longest_saying(&word)), PAUSE_AFTER_WORD)
    } else {
        chunk.speech().trim(range, samples(SECONDS_PER_DIGIT * digits as f64), PAUSE_AFTER_NUMBER)
    };
    Word { word, start: chunk.time(range.start), end: chunk.time(range.end), confidence }
}

/// A word starts at a space, or in a script without spaces at a token that starts a character.
pub fn word_ranges(tokenizer: &Tokenizer, tokens: &[u32]) -> Vec<Range<usize>> {
    let starts_word = |&i: &usize| {
        // A character has at most four bytes, so four tokens hold it.
        let bytes = tokens[i..].iter().take(4).flat_map(|&token| tokenizer.bytes(token));
        let bytes = Vec::from_iter(bytes.copied());
        let first = bytes.utf8_chunks().next().and_then(|text| text.valid().chars().next());
        i == 0 || first.is_some_and(|c| c == ' ' || is_unspaced(c) && c.is_alphanumeric())
    };
    let starts: Vec<_> = (0..tokens.len()).filter(starts_word).chain([tokens.len()]).collect();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
