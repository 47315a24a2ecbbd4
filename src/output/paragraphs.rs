//! Text in paragraphs, which end at a change of speaker, at a long pause, or with a sentence once they are long.

use super::labels::label;
use super::phrasing::{Boundary, Token, tokens};
use crate::transcript::{Segment, separator};

/// A paragraph ends at a boundary that is at least this good, with a pause of so many seconds, once it has so
/// many words.
const ENDINGS: [(Boundary, f64, usize); 6] = [
    (Boundary::Bound, 5.0, 1),
    (Boundary::Sentence, 2.0, 1),
    (Boundary::Sentence, 0.9, 60),
    (Boundary::Sentence, 0.0, 100),
    (Boundary::Clause, 0.0, 135),
    (Boundary::Bound, 0.0, MOST_WORDS),
];
const MOST_WORDS: usize = 150;

/// Turns segments into paragraphs as they arrive.
#[derive(Default)]
pub struct ParagraphWriter {
    shows_times: bool,
    last: Segment,
    /// After the last word, if there is one.
    boundary: Option<Boundary>,
    /// In the open paragraph.
    words: usize,
}

impl ParagraphWriter {
    /// With `shows_times`, each paragraph starts like `[00:01:23]`.
    pub fn new(shows_times: bool) -> Self {
        Self { shows_times, ..Self::default() }
    }

    /// What to print for the next segment. A blank line comes between paragraphs, and no line end after the last.
    pub fn next(&mut self, segment: &Segment) -> String {
        let mut text = String::new();
        let tokens = tokens(std::slice::from_ref(segment));
        for (i, token) in tokens.iter().enumerate() {
            if self.starts_paragraph(&tokens[i..], i == 0) {
                text += if self.boundary.is_some() { "\n\n" } else { "" };
                if self.shows_times {
                    let seconds = token.start as u64;
                    text += &format!("[{:02}:{:02}:{:02}] ", seconds / 3600, seconds / 60 % 60, seconds % 60);
                }
                text += &label(segment);
                self.words = 0;
            } else if i == 0 {
                text += separator(&self.last.text, &token.text);
            } else if token.is_spaced {
                text += " ";
            }
            text += &token.text;
            self.words += 1;
            self.boundary = Some(token.boundary);
        }
        if !tokens.is_empty() {
            self.last = segment.clone();
        }
        text
    }

    /// For the first of `rest`. Only pauses between segments count, so word times make no difference.
    fn starts_paragraph(&self, rest: &[Token], starts_segment: bool) -> bool {
        let Some(mut boundary) = self.boundary else { return true };
        let segment = rest[0].segment;
        let mut pause = 0.0;
        if starts_segment {
            if segment.speaker != self.last.speaker {
                return true;
            }
            pause = (segment.start - self.last.end).max(0.0);
            boundary = boundary.min(Boundary::Clause);
        }
        let sentence_words =
            || 1 + rest.iter().take_while(|token| token.boundary != Boundary::Sentence).count();
        boundary == Boundary::Sentence && self.words + sentence_words() > MOST_WORDS
            || ENDINGS
                .iter()
                .any(|ending| boundary <= ending.0 && pause >= ending.1 && self.words >= ending.2)
    }
}
