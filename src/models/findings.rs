//! What is known of a piece in the end.

use super::loops::spoken_words;
use crate::transcript::{Gap, Segment};

/// Times count from the start of the recording.
#[derive(Default)]
pub struct Findings {
    pub segments: Vec<Segment>,
    pub gaps: Vec<Gap>,
    /// If the last sentence goes on in the next piece: its next word, as it is written within a sentence.
    pub continuation: Option<String>,
}

impl Findings {
    /// Appends the findings of the audio that follows.
    pub fn append(&mut self, mut next: Self) {
        next.continue_sentence(self.continuation.take());
        self.segments.extend(next.segments);
        self.gaps.extend(next.gaps);
        self.continuation = next.continuation;
    }

    /// Takes the capital off the first word, if the previous piece's `continuation` is that word without.
    pub fn continue_sentence(&mut self, continuation: Option<String>) {
        let (Some(word), Some(first)) = (continuation, self.segments.first_mut()) else { return };
        let Some(letter) = word.chars().next().filter(|letter| letter.is_lowercase()) else { return };
        if spoken_words(&first.text).first() != spoken_words(&word).first() {
            return;
        }
        for text in first.words.first_mut().map(|word| &mut word.word).into_iter().chain([&mut first.text]) {
            if let Some(rest) = text.strip_prefix(&letter.to_uppercase().to_string()) {
                *text = format!("{letter}{rest}");
            }
        }
    }
}
