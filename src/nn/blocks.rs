//! The two stacks of a pre-norm encoder-decoder transformer.

use super::{Attention, FeedForward, LayerNorm, Weights};
use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::{Heads, Positions, Precision, Rope, Tensor};

/// What tells one family's stack from another's.
#[derive(Clone, Copy)]
pub struct BlockShape {
    pub layers: usize,
    pub width: usize,
    pub heads: Heads,
    pub ffn_width: usize,
    /// SwiGLU in place of GELU.
    pub swiglu: bool,
    /// Whether norms and attention have biases.
    pub biased: bool,
    /// For self-attention.
    pub rope: Option<Rope>,
}

impl BlockShape {
    /// Reads the keys that every family has under `encoder` or `decoder`.
    pub fn read(keys: Keys, biased: bool) -> Result<Self> {
        let width = keys.size("d_model")?;
        let queries = keys.size("n_heads")?;
        let dim = keys.size_or("head_dim", (width / queries).max(1))?;
        let key_heads = keys.size_or("n_kv_heads", queries)?;
        ensure!(
            queries.is_multiple_of(key_heads),
            Model,
            "{queries} heads cannot share {key_heads} heads of keys"
        );
        let swiglu = match keys.get("activation")? {
            "gelu" => false,
            "silu" => true,
            other => return Err(keys.invalid("activation", &format!("is {other:?}, which is not supported"))),
        };
        let heads = Heads { queries, keys: key_heads, dim, padded_dim: dim };
        Ok(Self {
            layers: keys.size("n_layers")?,
            width,
            heads,
            ffn_width: keys.size("ffn_dim")?,
            swiglu,
            biased,
            rope: None,
        })
    }

    fn norm(&self, w: Weights) -> Result<LayerNorm> {
        LayerNorm::load(w, self.width, self.biased)
    }

    fn attention(&self, w: Weights) -> Result<Attention> {
        Attention::load(w.clone(), w.precision, self.width, self.heads, self.rope, self.biased)
    }

    fn cross_attention(&self, w: Weights, audio_precision: Precision) -> Result<Attention> {
        Attention::load(w, audio_precision, self.width, self.heads, None, self.biased)
    }

    fn ffn(&self, w: Weights) -> Result<FeedForward> {
        FeedForward::load(w, self.width, self.ffn_width, self.swiglu)
    }
}

pub struct EncoderBlock {
    norm_attn: LayerNorm,
    attn: Attention,
    norm_ffn: LayerNorm,
    ffn: FeedForward,
}

impl EncoderBlock {
    fn forward<'g>(&self, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        self.feed_forward(x + self.attn.forward(self.norm_attn.forward(x), at))
    }

    /// The first half of `forward`, for when the frames that attend are not those that are stored. It takes no
    /// RoPE.
    pub fn store_keys_values<'g>(&self, x: Tensor<'g>, at: Positions<'g>) {
        self.attn.store_keys_values(self.norm_attn.forward(x), at);
    }

    /// The second half.
    pub fn attend<'g>(&self, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        self.feed_forward(x + self.attn.attend(self.norm_attn.forward(x), at))
    }

    fn feed_forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x + self.ffn.forward(self.norm_ffn.forward(x))
    }
}

pub struct Encoder {
    pub shape: BlockShape,
    pub blocks: Vec<EncoderBlock>,
    pub final_norm: LayerNorm,
}

impl Encoder {
    pub fn load(w: &Weights, shape: BlockShape) -> Result<Self> {
        let load_block = |i: usize| {
            // With coarse int8, the first block would make most of the encoder's error.
            let is_widened = i == 0 && w.precision == Precision::Int8;
            let precision = if is_widened { Precision::Widened } else { w.precision };
            let w = w.at("blocks").at(i).with_precision(precision);
            Ok(EncoderBlock {
                norm_attn: shape.norm(w.at("norm_attn"))?,
                attn: shape.attention(w.at("attn"))?,
                norm_ffn: shape.norm(w.at("norm_ffn"))?,
                ffn: shape.ffn(w.at("ffn"))?,
            })
        };
        let blocks = (0..shape.layers).map(load_block).collect::<Result<_>>()?;
        Ok(Self { shape, blocks, final_norm: shape.norm(w.at("final_norm"))? })
    }

    /// Each block sees all the frames at once, so one cached layer serves them in turn.
    pub fn forward<'g>(&self, x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        self.forward_from(0, x, at)
    }

    /// The same for frames that have been through the blocks before `first`.
    pub fn forward_from<'g>(&self, first: usize, mut x: Tensor<'g>, at: Positions<'g>) -> Tensor<'g> {
        for (i, block) in self.blocks.iter().enumerate().skip(first) {
            x = block.forward(x, at).tap(format_args!("enc.block.{i}.out"));
        }
        self.final_norm.forward(x)
    }
}

struct DecoderBlock {
    norm_self: LayerNorm,
    self_attn: Attention,
    norm_cross: LayerNorm,
    cross_attn: Attention,
    norm_ffn: LayerNorm,
    ffn: FeedForward,
}

impl DecoderBlock {
    fn forward<'g>(&self, x: Tensor<'g>, at: Positions<'g>, audio: Positions<'g>) -> Tensor<'g> {
        let x = x + self.self_attn.forward(self.norm_self.forward(x), at);
        let x = x + self.cross_attn.attend(self.norm_cross.forward(x), audio);
        x + self.ffn.forward(self.norm_ffn.forward(x))
    }
}

/// A decoder that attends to encoded audio.
pub struct CrossDecoder {
    pub shape: BlockShape,
    blocks: Vec<DecoderBlock>,
    final_norm: LayerNorm,
}

impl CrossDecoder {
    /// `audio_precision` is for the cross-attention's keys and values, which have a row for each frame.
    pub fn load(w: &Weights, shape: BlockShape, audio_precision: Precision) -> Result<Self> {
        let blocks = w.blocks(shape.layers, |w| {
            Ok(DecoderBlock {
                norm_self: shape.norm(w.at("norm_self"))?,
                self_attn: shape.attention(w.at("self_attn"))?,
                norm_cross: shape.norm(w.at("norm_cross"))?,
                cross_attn: shape.cross_attention(w.at("cross_attn"), audio_precision)?,
                norm_ffn: shape.norm(w.at("norm_ffn"))?,
                ffn: shape.ffn(w.at("ffn"))?,
            })
        })?;
        Ok(Self { shape, blocks, final_norm: shape.norm(w.at("final_norm"))? })
    }

    /// Fills the cross-attention cache from the encoder's output.
    pub fn store_keys_values<'g>(&self, encoded: Tensor<'g>, audio: Positions<'g>) {
        for (i, block) in self.blocks.iter().enumerate() {
            block.cross_attn.store_keys_values(encoded, audio.layer(i));
        }
    }

    pub fn forward<'g>(&self, mut x: Tensor<'g>, at: Positions<'g>, audio: Positions<'g>) -> Tensor<'g> {
        for (i, block) in self.blocks.iter().enumerate() {
            x = block.forward(x, at.layer(i), audio.layer(i)).tap(format_args!("dec.block.{i}.out"));
        }
        self.final_norm.forward(x).tap("dec.out_before_head")
    }
}
