//! What the decode loop needs from a model. One graph serves prompts, steps, batches and drafts.

use std::sync::Arc;

use crate::graph::{Array, Cache, Heads, Positions, Tensor};

/// The half of a model that predicts tokens.
pub trait Decoder: Send + Sync {
    fn shape(&self) -> DecoderShape;

    /// The last hidden state, for every row of the input.
    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g>;

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g>;
}

#[derive(Clone, Copy)]
pub struct DecoderShape {
    pub layers: usize,
    pub heads: Heads,
    pub positions: usize,
    pub vocab_size: usize,
    pub end_token: u32,
    /// After how many generated tokens the logits are a gate.
    pub gated_step: usize,
    /// Whether the prompt's gate holds the logits of all its rows, and not only the last.
    pub gates_whole_prompt: bool,
}

impl DecoderShape {
    /// What the keys and values of so many positions take, at two bytes each.
    pub fn cache_bytes(self, positions: usize) -> usize {
        4 * self.layers * self.heads.keys * self.heads.padded_dim * positions
    }
}

/// The new tokens of every sequence in the batch, one after the other.
pub struct DecoderInput<'g> {
    pub tokens: Vec<u32>,
    pub at: Positions<'g>,
    /// The encoded audio that each row attends to.
    pub audio: Positions<'g>,
    /// Or, for a model that takes audio as tokens: rows, and the embeddings that replace theirs.
    pub(super) injected: Vec<(usize, &'g [f32])>,
}

impl<'g> DecoderInput<'g> {
    /// Puts the audio's embeddings in the place of its placeholders'.
    pub fn inject_audio(&self, x: Tensor<'g>) -> Tensor<'g> {
        if self.injected.is_empty() {
            return x;
        }
        let mut keep = vec![1.0; x.rows * x.width];
        let mut audio = vec![0.0; x.rows * x.width];
        for &(row, embedding) in &self.injected {
            keep[row * x.width..][..x.width].fill(0.0);
            audio[row * x.width..][..x.width].copy_from_slice(embedding);
        }
        x * x.graph.input(keep, x.width) + x.graph.input(audio, x.width)
    }
}

/// Audio, ready for the decoder.
#[derive(Clone)]
pub enum Encoded {
    /// The keys and values of its frames, for cross-attention.
    Attended { cache: Cache, frames: usize },
    /// Embeddings that take the places of the prompt's placeholders, in order.
    Injected { embeddings: Arc<Array>, placeholder: u32 },
}

impl Encoded {
    /// How many rows the decoder is given.
    pub fn frames(&self) -> usize {
        match self {
            Self::Attended { frames, .. } => *frames,
            Self::Injected { embeddings, .. } => embeddings.values.len() / embeddings.width,
        }
    }
}
