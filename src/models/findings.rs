//! What is known of a piece in the end.

use super::Context;
use super::loops::spoken_words;
use crate::transcript::{Decoding, Gap, Segment};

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

    /// Takes out the words that lie mostly before `time`, as segments.
    pub fn take_words_before(&mut self, context: &Context, time: f64) -> Vec<Segment> {
        let mut earlier = std::mem::take(&mut self.segments);
        for segment in &mut earlier {
            let first = segment.words.partition_point(|word| word.start.midpoint(word.end) < time);
            if first < segment.words.len() {
                let mut later = split_off(context, segment, first);
                later.fit_to_words();
                self.segments.push(later);
            }
        }
        earlier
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

/// Takes the words from `first` on out of a segment, with their text and tokens.
pub fn split_off(context: &Context, segment: &mut Segment, first: usize) -> Segment {
    let words = segment.words.split_off(first);
    let end_of_word = |end: usize, word: &str| {
        segment.text[end..].find(word).map_or(end, |skipped| end + skipped + word.len())
    };
    let end = segment.words.iter().map(|word| word.word.as_str()).fold(0, end_of_word);
    let text = segment.text.split_off(end).trim_start().to_owned();
    let tokens = &mut segment.decoding.tokens;
    let kept = (0..tokens.len()).find(|&count| context.text(&tokens[..count]).len() >= end);
    let tokens = tokens.split_off(kept.unwrap_or(tokens.len()));
    let decoding = Decoding { tokens, ..segment.decoding };
    Segment { text, words, decoding, ..segment.clone() }
}
