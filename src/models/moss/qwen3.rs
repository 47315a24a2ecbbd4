//! The Qwen3 decoder: RMS norms, also on each query and key head; grouped keys; NeoX RoPE; SwiGLU.
//!
//! Reference: <https://github.com/huggingface/transformers/blob/main/src/transformers/models/qwen3/modeling_qwen3.py>

use crate::error::Result;
use crate::gguf::Keys;
use crate::graph::{Heads, NormKind, Positions, Rope, Tensor};
use crate::nn::{LayerNorm, Linear, Weights};

pub struct Qwen3 {
    pub width: usize,
    pub heads: Heads,
    rope: Rope,
    blocks: Vec<Block>,
    norm: LayerNorm,
}

struct Block {
    norm_attn: LayerNorm,
    qkv: [Linear; 3],
    q_norm: LayerNorm,
    k_norm: LayerNorm,
    o: Linear,
    norm_ffn: LayerNorm,
    gate_proj: Linear,
    up_proj: Linear,
    down_proj: Linear,
}

impl Qwen3 {
    pub fn load(w: &Weights, keys: &Keys) -> Result<Self> {
        keys.only("hidden_act", "silu")?;
        let width = keys.size("hidden_size")?;
        let hidden = keys.size("intermediate_size")?;
        let dim = keys.size("head_dim")?;
        let heads =
            Heads { queries: keys.size("n_heads")?, keys: keys.size("n_kv_heads")?, dim, padded_dim: dim };
        let queries = heads.queries * dim;
        let shared = heads.keys * dim;
        let eps = keys.get("rms_norm_eps")?;
        let norm = |w, width| LayerNorm::load_kind(w, NormKind::Rms, width, eps, false);
        let blocks = w.blocks(keys.size("n_layers")?, |w| {
            let linear = |name, inputs, outputs| Linear::load(w.at(name), inputs, outputs, false);
            Ok(Block {
                norm_attn: norm(w.at("norm_attn"), width)?,
                qkv: [
                    linear("attn.q", width, queries)?,
                    linear("attn.k", width, shared)?,
                    linear("attn.v", width, shared)?,
                ],
                q_norm: norm(w.at("attn.q_norm"), dim)?,
                k_norm: norm(w.at("attn.k_norm"), dim)?,
                o: linear("attn.o", queries, width)?,
                norm_ffn: norm(w.at("norm_ffn"), width)?,
                gate_proj: linear("ffn.gate", width, hidden)?,
                up_proj: linear("ffn.up", width, hidden)?,
                down_proj: linear("ffn.down", hidden, width)?,
            })
        })?;
        let rope = Rope { head_dim: dim, dims: dim, theta: keys.get("rope_theta")?, interleaved: false };
        Ok(Self { width, heads, rope, blocks, norm: norm(w.at("output_norm"), width)? })
    }

    pub fn layers(&self) -> usize {
        self.blocks.len()
    }

    pub fn forward<'g>(&self, mut x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        for (i, block) in self.blocks.iter().enumerate() {
            x = x + self.attention(block, block.norm_attn.forward(x), at.layer(i));
            x = (x + block.ffn(block.norm_ffn.forward(x))).tap(format_args!("dec.block.{i}.out"));
        }
        self.norm.forward(x).tap("dec.out_before_head")
    }

    fn attention<'g>(&self, block: &Block, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        let [q, k, v] = block.qkv.each_ref().map(|projection| projection.forward(x));
        at.store(at.rotate(block.k_norm.forward(k), self.rope), v, self.heads);
        block.o.forward(at.attend(at.rotate(block.q_norm.forward(q), self.rope), self.heads))
    }
}

impl Block {
    fn ffn<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        let gate_proj = self.gate_proj.forward(x);
        let up_proj = self.up_proj.forward(x);
        self.down_proj.forward(gate_proj.silu() * up_proj)
    }
}
