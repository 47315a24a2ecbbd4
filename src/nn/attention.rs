//! Multi-head attention, to a sequence's own past or to encoded audio.

use super::{Linear, Weights};
use crate::error::Result;
use crate::graph::{Heads, Positions, Precision, Rope, Tensor};

pub struct Attention {
    q: Linear,
    k: Linear,
    v: Linear,
    out: Linear,
    heads: Heads,
    rope: Option<Rope>,
}

impl Attention {
    /// Keys never have a bias, since it would not change the softmax. `cached_precision` is for the keys and values.
    pub fn load(
        w: Weights,
        cached_precision: Precision,
        width: usize,
        heads: Heads,
        rope: Option<Rope>,
        biased: bool,
    ) -> Result<Self> {
        let cached = w.with_precision(cached_precision);
        let queries = heads.queries * heads.dim;
        let keys = heads.keys * heads.dim;
        Ok(Self {
            q: Linear::load(w.at("q"), width, queries, biased)?,
            k: Linear::load(cached.at("k"), width, keys, false)?,
            v: Linear::load(cached.at("v"), width, keys, biased)?,
            out: Linear::load(w.at("out"), queries, width, biased)?,
            heads,
            rope,
        })
    }

    /// Self-attention: the rows join their sequences, then attend to them.
    pub fn forward<'g>(&self, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        let q = self.q.forward(x);
        self.store_keys_values(x, at);
        self.out.forward(at.attend(self.rotate(q, at), self.heads))
    }

    /// Stores the rows' keys and values.
    pub fn store_keys_values<'g>(&self, x: Tensor<'g>, at: Positions<'g>) {
        let k = self.k.forward(x);
        let v = self.v.forward(x);
        at.store(self.rotate(k, at), v, self.heads);
    }

    /// Cross-attention: the rows attend to what `store_keys_values` has stored.
    pub fn attend<'g>(&self, x: Tensor<'g>, memory: Positions<'g>) -> Tensor<'g> {
        self.out.forward(memory.attend(self.q.forward(x), self.heads))
    }

    fn rotate<'g>(&self, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        self.rope.map_or(x, |rope| at.rotate(x, rope))
    }
}

/// Taps the cosines and sines that interleaved RoPE applies, by rotating unit vectors: ggml's own
/// op has no table to look at.
pub fn tap_rope_tables(prefix: &str, rope: Rope, at: Positions) {
    if at.graph.is_tapping() {
        let rope = Rope { head_dim: rope.dims, ..rope };
        let count = at.indices().len() * rope.dims / 2;
        let pairs = |pair: [f32; 2]| at.graph.input(pair.repeat(count), rope.dims);
        let x = pairs([1.0, 0.0]);
        let y = pairs([0.0, 1.0]);
        (at.rotate(x, rope) * x + at.rotate(y, rope) * y).tap(format_args!("{prefix}.cos"));
        (at.rotate(x, rope) * y + at.rotate(pairs([0.0, -1.0]), rope) * x).tap(format_args!("{prefix}.sin"));
    }
}
