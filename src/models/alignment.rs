//! Words, with their times and confidences, from an attention decoder's tokens and cross-attention.

use std::ops::Range;
use std::sync::Arc;

use super::attempt::WordTimer;
use super::coverage::longest_saying;
use crate::audio::{Chunk, samples};
use crate::compute::Compute;
use crate::decode::{Decoder, Encoded, align};
use crate::error::Result;
use crate::gguf::Tokenizer;
use crate::transcript::{Segment, Word, is_unspaced};

/// What it takes to time the words of one attempt.
pub struct Aligner {
    pub decoder: Arc<dyn Decoder>,
    pub tokenizer: Arc<Tokenizer>,
    pub audio: Encoded,
    pub samples_per_frame: usize,
    /// The prompt for text without timestamps.
    pub prompt: Vec<u32>,
    /// The layers and heads whose attention follows the speech, if they are known.
    pub heads: Vec<[usize; 2]>,
    /// For each segment, its tokens and their log-probabilities.
    pub tokens: Vec<Vec<(u32, f32)>>,
}

impl WordTimer for Aligner {
    fn time_words(&self, compute: &mut Compute, chunk: &Chunk, segments: &mut [Segment]) -> Result<()> {
        let mut text_tokens = self.tokens.clone();
        for tokens in &mut text_tokens {
            tokens.retain(|&(token, _)| !self.tokenizer.is_special(token));
        }
        let ids: Vec<_> = text_tokens.iter().flatten().map(|&(token, _)| token).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let frames = chunk.len() / self.samples_per_frame;
        let starts = compute.run_decoder(|runner| {
            align(runner, &*self.decoder, &self.audio, frames, &self.prompt, &ids, &self.heads)
        })?;

        let mut first_token = 0;
        for (segment, tokens) in segments.iter_mut().zip(&text_tokens) {
            for word in self.word_ranges(tokens) {
                let [start, end] =
                    [word.start, word.end].map(|i| starts[first_token + i] * self.samples_per_frame);
                segment.words.push(self.word(chunk, &tokens[word], start..end));
            }
            first_token += tokens.len();
            segment.words.retain(|word| !word.word.is_empty());
            segment.fit_to_words();
        }
        Ok(())
    }
}

impl Aligner {
    /// The word of `tokens`, which the alignment has put within the samples of `range`.
    fn word(&self, chunk: &Chunk, tokens: &[(u32, f32)], range: Range<usize>) -> Word {
        let (ids, log_probs): (Vec<_>, Vec<_>) = tokens.iter().copied().unzip();
        // The probability of its punctuation says little of the word.
        let is_spoken = |&id: &u32| self.tokenizer.bytes(id).iter().any(|byte| !byte.is_ascii_punctuation());
        let spoken = ids.iter().rposition(is_spoken).map_or(ids.len(), |last| last + 1);
        let confidence = log_probs[..spoken].iter().sum::<f32>().exp().min(1.0);
        let word = self.tokenizer.text(&ids);
        let range = chunk.speech().trim(range, samples(longest_saying(&word)));
        Word { word, start: chunk.time(range.start), end: chunk.time(range.end), confidence }
    }

    /// A word starts at a space, or in a script without spaces at a token that starts a character.
    fn word_ranges(&self, tokens: &[(u32, f32)]) -> Vec<Range<usize>> {
        let starts_word = |&i: &usize| {
            // A character has at most four bytes, so four tokens hold it.
            let bytes = tokens[i..].iter().take(4).flat_map(|&(token, _)| self.tokenizer.bytes(token));
            let bytes = Vec::from_iter(bytes.copied());
            let first = bytes.utf8_chunks().next().and_then(|text| text.valid().chars().next());
            i == 0 || first.is_some_and(|c| c == ' ' || is_unspaced(c) && c.is_alphanumeric())
        };
        let starts: Vec<_> = (0..tokens.len()).filter(starts_word).chain([tokens.len()]).collect();
        starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}
