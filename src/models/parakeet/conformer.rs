//! The conformer blocks: attention over relative positions and a convolution, between two half steps of
//! feed-forward.
//!
//! Reference: `ParakeetEncoderBlock` in <https://github.com/huggingface/transformers/blob/main/src/transformers/models/parakeet/modeling_parakeet.py>

use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::{
    Cache, Extent, Heads, PatchInput, Patches, Positions, Reach, RelativePositions, Runner, Span, Tensor,
    Vector,
};
use crate::nn::{DepthwiseConv, LayerNorm, Linear, Weights};

#[derive(Clone, Copy)]
pub struct Shape {
    layers: usize,
    pub width: usize,
    heads: Heads,
    ffn_width: usize,
    kernel: usize,
    biased: bool,
    reach: Reach,
    input_scale: f32,
}

impl Shape {
    pub fn read(keys: &Keys) -> Result<Self> {
        let width = keys.size("d_model")?;
        let heads = keys.size("n_heads")?;
        let kernel = keys.size("conv_kernel")?;
        ensure!(width.is_multiple_of(2 * heads), Model, "a width of {width} cannot have {heads} heads");
        ensure!(kernel % 2 == 1, Model, "a convolution of {kernel} taps has no centre");
        keys.only("conv_norm_type", "batch_norm")?;
        for side in ["conv_context_left", "conv_context_right"] {
            if keys.or(side, -1)? >= 0 {
                keys.only(side, kernel as u32 / 2)?;
            }
        }
        // A negative context is unlimited.
        let context = |side| keys.or(side, -1).map(|frames| usize::try_from(frames).unwrap_or(usize::MAX));
        let reach = match keys.or("att_context_style", "regular")? {
            "regular" => Reach { back: context("att_context_left")?, ahead: context("att_context_right")? },
            // Its chunks are only for NeMo's own streaming.
            "chunked_limited_with_rc" => Reach::ALL,
            other => {
                return Err(
                    keys.invalid("att_context_style", &format!("is {other:?}, which is not supported"))
                );
            }
        };
        Ok(Self {
            layers: keys.size("n_layers")?,
            width,
            heads: Heads { queries: heads, keys: heads, dim: width / heads, padded_dim: width / heads },
            ffn_width: keys.size("d_ff")?,
            kernel,
            biased: keys.or("use_bias", false)?,
            reach,
            input_scale: if keys.or("xscaling", false)? { (width as f32).sqrt() } else { 1.0 },
        })
    }
}

pub struct Conformer {
    pub shape: Shape,
    blocks: Vec<Block>,
}

impl Conformer {
    pub fn load(w: &Weights, shape: Shape) -> Result<Self> {
        Ok(Self { shape, blocks: w.blocks(shape.layers, |w| Block::load(w, shape))? })
    }

    /// `x` has sequences of these `lengths`, one after the other. `distances` is from `project_distances`.
    pub fn forward<'g>(
        &self,
        runner: &mut Runner,
        x: Tensor<'g>,
        lengths: &[usize],
        distances: &Cache,
    ) -> Result<Tensor<'g>> {
        let Shape { heads, kernel, reach, input_scale, width, .. } = self.shape;
        // Each block sees all the frames at once, so one cached layer serves them in turn.
        let (_, at) = runner.sequences(x.graph, lengths, heads, 1, reach)?;
        let images = Vec::from_iter(lengths.iter().map(|&frames| Extent { frames, bins: 1 }));
        let neighbours = x.graph.patches(&Patches::new(&images, Extent { frames: kernel, bins: 1 }, 1));
        if x.graph.is_tapping() {
            x.graph.tap_values("enc.pos_emb", &sinusoids(lengths[0], 2 * lengths[0] - 1, width), width);
        }

        let mut x = x.scale(input_scale);
        for (layer, block) in self.blocks.iter().enumerate() {
            x = block.forward(x, at, neighbours, distances, layer).tap(format_args!("enc.block.{layer}.out"));
        }
        Ok(x)
    }

    /// Every block's keys for the distances within `frames`, a multiple of eight. No audio changes them.
    pub fn project_distances(&self, runner: &mut Runner, frames: usize) -> Result<Cache> {
        let Shape { heads, layers, width, .. } = self.shape;
        let table = runner.portable_cache(heads, layers, 2 * frames)?;
        let graph = runner.graph();
        let encoded = graph.input(sinusoids(frames, 2 * frames, width), width);
        let at = graph.positions(vec![Span::append(&table, 0, 2 * frames)], Reach::ALL);
        for (layer, block) in self.blocks.iter().enumerate() {
            at.layer(layer).store_keys(block.attn.pos.forward(encoded), heads);
        }
        runner.run(&graph, &[])?;
        Ok(table)
    }
}

/// So many `rows` of sines and cosines, for the distances from `frames - 1` downwards.
fn sinusoids(frames: usize, rows: usize, width: usize) -> Vec<f32> {
    let speeds = Vec::from_iter((0..width / 2).map(|i| 1.0 / 10_000f32.powf(2.0 * i as f32 / width as f32)));
    let distances = (0..rows).map(|row| (frames - 1) as f32 - row as f32);
    let angles = distances.flat_map(|distance| speeds.iter().map(move |speed| distance * speed));
    angles.flat_map(|angle| [angle.sin(), angle.cos()]).collect()
}

struct Block {
    norm_ff1: LayerNorm,
    ff1: FeedForward,
    norm_attn: LayerNorm,
    attn: RelativeAttention,
    norm_conv: LayerNorm,
    conv: Convolution,
    norm_ff2: LayerNorm,
    ff2: FeedForward,
    norm_out: LayerNorm,
}

impl Block {
    fn load(w: Weights, shape: Shape) -> Result<Self> {
        let norm = |name| LayerNorm::load(w.at(name), shape.width, true);
        Ok(Self {
            norm_ff1: norm("norm_ff1")?,
            ff1: FeedForward::load(w.at("ff1"), shape)?,
            norm_attn: norm("norm_attn")?,
            attn: RelativeAttention::load(w.at("attn"), shape)?,
            norm_conv: norm("norm_conv")?,
            conv: Convolution::load(w.at("conv"), shape)?,
            norm_ff2: norm("norm_ff2")?,
            ff2: FeedForward::load(w.at("ff2"), shape)?,
            norm_out: norm("norm_out")?,
        })
    }

    fn forward<'g>(
        &self,
        x: Tensor<'g>,
        at: Positions<'g>,
        neighbours: PatchInput,
        distances: &Cache,
        layer: usize,
    ) -> Tensor<'g> {
        let x = x + self.ff1.forward(self.norm_ff1.forward(x)).scale(0.5);
        let x = x + self.attn.forward(self.norm_attn.forward(x), at, distances, layer);
        let x = x + self.conv.forward(self.norm_conv.forward(x), neighbours);
        let x = x + self.ff2.forward(self.norm_ff2.forward(x)).scale(0.5);
        self.norm_out.forward(x)
    }
}

struct FeedForward {
    linear1: Linear,
    linear2: Linear,
}

impl FeedForward {
    fn load(w: Weights, Shape { width, ffn_width, biased, .. }: Shape) -> Result<Self> {
        Ok(Self {
            linear1: Linear::load(w.at("linear1"), width, ffn_width, biased)?,
            linear2: Linear::load(w.at("linear2"), ffn_width, width, biased)?,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.linear2.forward(self.linear1.forward(x).silu())
    }
}

struct RelativeAttention {
    q: Linear,
    k: Linear,
    v: Linear,
    pos: Linear,
    out: Linear,
    bias_u: Vector,
    bias_v: Vector,
    heads: Heads,
}

impl RelativeAttention {
    fn load(w: Weights, Shape { width, heads, biased, .. }: Shape) -> Result<Self> {
        let linear = |name, biased| Linear::load(w.at(name), width, width, biased);
        // These keep the file's scales: `pos` runs only once, and with coarser ones `v` misses a gate on AVX2.
        let fine_linear = |name, biased| Linear::load(w.at(name).allowing_int16(), width, width, biased);
        Ok(Self {
            q: linear("linear_q", biased)?,
            k: linear("linear_k", biased)?,
            v: fine_linear("linear_v", biased)?,
            pos: fine_linear("linear_pos", false)?,
            out: linear("linear_out", biased)?,
            bias_u: w.floats("pos_bias_u", &[heads.queries, heads.dim])?,
            bias_v: w.floats("pos_bias_v", &[heads.queries, heads.dim])?,
            heads,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>, at: Positions<'g>, distances: &Cache, layer: usize) -> Tensor<'g> {
        let q = self.q.forward(x);
        at.store(self.k.forward(x), self.v.forward(x), self.heads);
        let relative = RelativePositions {
            table: distances.clone(),
            layer,
            content_bias: self.bias_u.clone(),
            position_bias: self.bias_v.clone(),
        };
        self.out.forward(at.attend_relative(q, self.heads, relative))
    }
}

struct Convolution {
    pointwise1: Linear,
    /// With its batch norm.
    depthwise: DepthwiseConv,
    pointwise2: Linear,
}

impl Convolution {
    fn load(w: Weights, Shape { width, kernel, biased, .. }: Shape) -> Result<Self> {
        let depthwise = DepthwiseConv::load(w.at("depthwise"), width, &[kernel], biased)?;
        Ok(Self {
            pointwise1: Linear::load_convolution(w.at("pointwise1"), &[2 * width, width, 1], biased)?,
            depthwise: depthwise.with_batch_norm(w.at("bn"))?,
            pointwise2: Linear::load_convolution(w.at("pointwise2"), &[width, width, 1], biased)?,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>, neighbours: PatchInput) -> Tensor<'g> {
        let [value, gate] = self.pointwise1.forward(x).halves();
        let x = self.depthwise.forward(value * gate.sigmoid(), neighbours);
        self.pointwise2.forward(x.silu())
    }
}
