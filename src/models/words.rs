//! Words, with their times and confidences, from a reading's tokens.

use std::ops::Range;

use super::Context;
use super::coverage::longest_saying;
use crate::audio::{Piece, samples};
use crate::decode::Encoded;
use crate::error::Result;
use crate::transcript::{Segment, Word, is_unspaced};

/// What it takes to time a reading's words.
pub struct Alignable {
    pub audio: Encoded,
    pub samples_per_frame: usize,
    /// The prompt for text without timestamps.
    pub prompt: Vec<u32>,
    pub heads: Vec<[usize; 2]>,
    /// For each segment, its tokens and their log-probabilities.
    pub tokens: Vec<Vec<(u32, f32)>>,
}

impl Alignable {
    /// Gives each segment its words, and moves its times to theirs.
    pub fn time_words(mut self, context: &Context, piece: &Piece, segments: &mut [Segment]) -> Result<()> {
        self.tokens
            .iter_mut()
            .for_each(|tokens| tokens.retain(|token| !context.tokenizer.is_special(token.0)));
        let ids: Vec<_> = self.tokens.iter().flatten().map(|token| token.0).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let frames = piece.samples.len() / self.samples_per_frame;
        let starts =
            context.aside(|decoding| decoding.align(&self.audio, frames, &self.prompt, &ids, &self.heads))?;
        let mut first = 0;
        for (segment, tokens) in segments.iter_mut().zip(&self.tokens) {
            for word in word_ranges(context, tokens) {
                let (ids, log_probs): (Vec<_>, Vec<_>) = tokens[word.clone()].iter().copied().unzip();
                // Punctuation takes the time of the pause that it stands for, and says little of the word.
                let is_spoken =
                    |&id: &u32| context.tokenizer.bytes(id).iter().any(|byte| !byte.is_ascii_punctuation());
                let spoken = ids.iter().rposition(is_spoken).map_or(ids.len(), |last| last + 1);
                let [start, end] =
                    [word.start, word.end].map(|token| starts[first + token] * self.samples_per_frame);
                let word = context.tokenizer.text(&ids);
                let Range { start, end } = piece.speech().trim(start..end, samples(longest_saying(&word)));
                let confidence = log_probs[..spoken].iter().sum::<f32>().exp().min(1.0);
                let (start, end) = (piece.time(start), piece.time(end));
                segment.words.push(Word { word, start, end, confidence });
            }
            first += tokens.len();
            segment.words.retain(|word| !word.word.is_empty());
            segment.fit_to_words();
        }
        Ok(())
    }
}

/// A word starts at a space, or in a script without spaces at a token that starts a character.
fn word_ranges(context: &Context, tokens: &[(u32, f32)]) -> Vec<Range<usize>> {
    let bytes = |range: Range<usize>| {
        Vec::from_iter(tokens[range].iter().flat_map(|token| context.tokenizer.bytes(token.0)).copied())
    };
    let starts_word = |&i: &usize| {
        let first = bytes(i..tokens.len().min(i + 4))
            .utf8_chunks()
            .next()
            .and_then(|chunk| chunk.valid().chars().next());
        i == 0 || first.is_some_and(|c| c == ' ' || is_unspaced(c) && c.is_alphanumeric())
    };
    let starts: Vec<_> = (0..tokens.len()).filter(starts_word).chain([tokens.len()]).collect();
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
