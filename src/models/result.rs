//! What a recognizer returns for a chunk, and how such results are joined and divided.

use super::Settings;
use super::loops::spoken_words;
use super::speakers::EmbeddedWindow;
use crate::punctuation::ends_sentence;
use crate::transcript::{Decoding, Gap, Segment};

/// Times count from the start of the recording.
#[derive(Clone, Default)]
pub struct ChunkResult {
    pub segments: Vec<Segment>,
    pub gaps: Vec<Gap>,
    /// If the last sentence goes on in the next chunk: its next word, as it is written within a sentence.
    pub continuation: Option<String>,
    /// For streams: the code of the language that was last detected.
    pub language: Option<String>,
    /// The decoder's own output, from a model that writes more than the transcript.
    pub raw_texts: Vec<String>,
    /// The speaker model's, for the whole chunk.
    pub windows: Vec<EmbeddedWindow>,
}

impl ChunkResult {
    /// Appends the result of the audio that follows.
    pub fn append(&mut self, mut next: Self) {
        next.continue_sentence(self.continuation.take());
        self.segments.extend(next.segments);
        self.gaps.extend(next.gaps);
        self.continuation = next.continuation;
        self.language = next.language.or(self.language.take());
        self.raw_texts.extend(next.raw_texts);
    }

    /// Takes out the words that lie mostly before `time`, as segments.
    pub fn take_words_before(&mut self, settings: &Settings, time: f64) -> Vec<Segment> {
        let mut earlier = std::mem::take(&mut self.segments);
        for segment in &mut earlier {
            let first = segment.words.partition_point(|word| word.start.midpoint(word.end) < time);
            if first < segment.words.len() {
                let mut later = split_off(settings, segment, first);
                later.fit_to_words();
                self.segments.push(later);
            }
        }
        earlier
    }

    /// Takes the capital off the first word, if the previous chunk's `continuation` is that word without.
    pub fn continue_sentence(&mut self, continuation: Option<String>) {
        let Some(word) = continuation else { return };
        let Some(first) = self.segments.first_mut() else { return };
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
pub fn split_off(settings: &Settings, segment: &mut Segment, first: usize) -> Segment {
    let words = segment.words.split_off(first);
    let end_of_word = |end: usize, word: &str| {
        segment.text[end..].find(word).map_or(end, |skipped| end + skipped + word.len())
    };
    let end = segment.words.iter().map(|word| word.word.as_str()).fold(0, end_of_word);
    let text = segment.text.split_off(end).trim_start().to_owned();
    let tokens = &mut segment.decoding.tokens;
    let kept = (0..tokens.len()).find(|&count| settings.text(&tokens[..count]).len() >= end);
    let tokens = tokens.split_off(kept.unwrap_or(tokens.len()));
    let decoding = Decoding { tokens, ..segment.decoding.clone() };
    Segment { text, words, decoding, ..segment.clone() }
}

/// Splits a segment that has its words after each sentence.
pub fn split_sentences(settings: &Settings, mut segment: Segment) -> Vec<Segment> {
    let mut sentences = Vec::new();
    for first in (1..segment.words.len()).rev() {
        let [last, next] =
            [first - 1, first].map(|i| segment.words.get(i).map_or("", |word| word.word.as_str()));
        if ends_sentence(last) && !next.starts_with(char::is_lowercase) {
            sentences.push(split_off(settings, &mut segment, first));
        }
    }
    sentences.push(segment);
    sentences.reverse();
    sentences.iter_mut().for_each(Segment::fit_to_words);
    sentences
}
