//! What is asked of the decode loop, and what it answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Encoded, LogitsProcessor};

#[derive(Clone)]
pub struct DecodeRequest {
    pub audio: Encoded,
    pub prompt: Vec<u32>,
    pub max_tokens: usize,
    pub search: Search,
    /// Applied in order.
    pub processors: Vec<Arc<dyn LogitsProcessor>>,
    pub query: Option<TokenQuery>,
    /// Tokens that a greedy search will probably choose. They are checked many at a time, and never
    /// change the result.
    pub draft: Vec<u32>,
}

impl DecodeRequest {
    pub fn greedy(audio: Encoded, prompt: Vec<u32>, max_tokens: usize) -> Self {
        Self {
            audio,
            prompt,
            max_tokens,
            search: Search::Greedy,
            processors: Vec::new(),
            query: None,
            draft: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Search {
    Greedy,
    /// At this temperature. The seed is fixed, so a recording always gives the same text.
    Sample(f32),
    /// With this many beams, ranked and stopped as transformers does by default.
    Beam(usize),
    /// The same, but ranked by the sum of the log-probabilities. With bonuses in them, a mean would
    /// reward dropping words.
    SummedBeam(usize),
}

impl Search {
    pub fn beams(self) -> usize {
        if let Self::Beam(beams) | Self::SummedBeam(beams) = self { beams } else { 1 }
    }
}

/// Asks how likely `token` is to follow the prompt's token at `position`.
#[derive(Clone, Copy)]
pub struct TokenQuery {
    pub position: usize,
    pub token: u32,
}

#[derive(Clone, Debug, Default)]
pub struct DecodeResult {
    /// Without the prompt and the end token.
    pub tokens: Vec<u32>,
    /// One for each token, unless the caller stopped the decode.
    pub log_probs: Vec<f32>,
    /// Whether the model wrote its end token.
    pub has_ended: bool,
    /// Over the tokens, the end token included.
    pub mean_log_prob: f32,
    /// The probability that the request's query asks for.
    pub queried: Option<f32>,
    pub temperature: f32,
    /// How many tokens came from the draft.
    pub drafted: usize,
    /// Its share of the steps that it took part in.
    pub elapsed: Duration,
    pub first_token: Option<Instant>,
}

impl DecodeResult {
    /// Each token with its log-probability.
    pub fn scored_tokens(&self) -> Vec<(u32, f32)> {
        self.tokens.iter().copied().zip(self.log_probs.iter().copied()).collect()
    }
}
