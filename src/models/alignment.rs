//! Timing the words of an attention decoder by its cross-attention.

use std::sync::Arc;

use super::attempt::WordTimer;
use super::words::timed_words;
use crate::audio::Chunk;
use crate::compute::Compute;
use crate::decode::{Decoder, Encoded, align};
use crate::error::Result;
use crate::gguf::Tokenizer;
use crate::transcript::Segment;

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
            let sample_of = |token: usize| starts[first_token + token] * self.samples_per_frame;
            segment.words = timed_words(&self.tokenizer, chunk, tokens, |word| {
                sample_of(word.start)..sample_of(word.end)
            });
            first_token += tokens.len();
            segment.fit_to_words();
        }
        Ok(())
    }
}
