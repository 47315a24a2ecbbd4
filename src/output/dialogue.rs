//! A transcript as one sequence of words, in the order in which subtitles show them.

use std::collections::HashMap;

use super::function_words::mark_phrases;
use super::phrasing::{Boundary, Token, needs_space, tokens};
use crate::transcript::Segment;

/// A pause of so many seconds ends a phrase.
const PHRASE_PAUSE: f64 = 0.3;
/// Where people talk at once, one waits for the other's clause, but for no more seconds than this.
const LONGEST_WAIT: f64 = 2.0;

/// Their starts never go back, and each speaker's words keep their order.
pub fn words_in_order(segments: &[Segment]) -> Vec<Token<'_>> {
    let passages = segments.chunk_by(|a, b| a.speaker == b.speaker && b.start - a.end < PHRASE_PAUSE);
    let mut words = Vec::new();
    for mut passage in passages.map(tokens) {
        if let (Some(Token { text, .. }), Some(first)) = (words.last(), passage.first_mut()) {
            first.is_spaced = needs_space(text, &first.text);
        }
        words.extend(passage);
    }
    mark_phrases(&mut words);
    let mut words = interleave(words);
    for i in 1..words.len() {
        if words[i].segment.speaker != words[i - 1].segment.speaker {
            words[i - 1].boundary = Boundary::Sentence;
        } else if words[i].start - words[i - 1].end >= PHRASE_PAUSE && words[i - 1].boundary == Boundary::Word
        {
            words[i - 1].boundary = Boundary::Phrase;
        }
        words[i].start = words[i].start.max(words[i - 1].start);
    }
    words
}

/// Sorts the speakers' clauses by their starts.
fn interleave(words: Vec<Token<'_>>) -> Vec<Token<'_>> {
    // For each speaker: when their clause started, and the boundary after their last word.
    let mut clauses = HashMap::new();
    let mut keyed = Vec::new();
    for word in words {
        let (start, boundary) =
            clauses.entry(word.segment.speaker).or_insert((word.start, Boundary::Sentence));
        let is_long = word.start - *start > LONGEST_WAIT && *boundary != Boundary::Bound;
        let follows_another =
            keyed.last().is_some_and(|(_, last): &(f64, Token)| last.segment.speaker != word.segment.speaker);
        if *boundary <= Boundary::Clause || is_long || follows_another {
            *start = word.start.max(*start);
        }
        *boundary = word.boundary;
        keyed.push((*start, word));
    }
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
    keyed.into_iter().map(|(_, word)| word).collect()
}
