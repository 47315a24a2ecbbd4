//! CAM++, which turns some speech into an embedding of its voice. It follows 3D-Speaker's `campplus/DTDNN.py`.
//!
//! The converter has folded each batch norm that follows a convolution into it.

use std::ops::Range;

use super::features::{BANDS, Fbank, HOP};
use super::voice::{DIMENSIONS, Embedding};
use crate::audio::samples;
use crate::error::{Result, ensure};
use crate::gguf::Gguf;
use crate::graph::{Array, ConvConfig, Lowering, Runner, Tensor};
use crate::nn::{BatchNorm, Conv1d, Conv2d, Linear, Loader, Weights};

/// The reference takes a mask's context from each run of 2 s. We give it no more than one run.
pub const LONGEST_INPUT: usize = samples(2.0);
pub const SAMPLES_PER_FRAME: usize = 2 * HOP;

const HEAD_CHANNELS: usize = 32;
const BOTTLENECK: usize = 128;
const GROWTH: usize = 32;
/// The layers and the dilation of each dense block.
const BLOCKS: [(usize, usize); 3] = [(12, 1), (24, 2), (16, 2)];

pub struct SpeakerModel {
    network: Network,
    lowering: Lowering,
}

impl SpeakerModel {
    pub const ARCHITECTURE: &str = "campplus";

    pub fn load(file: &Gguf, lowering: Lowering) -> Result<Self> {
        let architecture: &str = file.keys("general").get("architecture")?;
        ensure!(
            architecture == Self::ARCHITECTURE,
            Model,
            "it is {architecture}, which is not a speaker model"
        );
        let loader = Loader::new(file);
        let network = Network::load(loader.at("spk").allowing_int16())?;
        loader.finish(&lowering)?;
        Ok(Self { network, lowering })
    }

    /// Runs the network once over `samples`, and pools an embedding from each of `spans`. Those count
    /// frames, of which each needs two; they are cut off at the last.
    pub fn embed(
        &self,
        runner: &mut Runner,
        samples: &[f32],
        spans: &[Range<usize>],
    ) -> Result<Vec<Embedding>> {
        ensure!(samples.len() <= LONGEST_INPUT, Unsupported, "the speaker model takes at most 2 s at once");
        runner.with_lowering(&self.lowering, |runner| {
            let graph = runner.graph();
            let features = graph.input(self.network.fbank.compute(samples), BANDS).tap("spk.fbank");
            runner.run(&graph, &[self.network.frames(features)])?;
            let frames = runner.array(0);

            let graph = runner.graph();
            let statistics = spans.iter().flat_map(|span| statistics(&frames, span.clone())).collect();
            let statistics = graph.input(statistics, 2 * frames.width).tap("spk.statistics");
            runner.run(&graph, &[self.network.dense.forward(statistics).tap("spk.embedding")])?;
            runner.rows(0).map(Embedding::from_output).collect()
        })
    }
}

/// Each channel's mean over some frames, and then each one's standard deviation.
fn statistics(frames: &Array, span: Range<usize>) -> Vec<f32> {
    let rows = frames.values.chunks(frames.width).take(span.end).skip(span.start);
    let count = rows.len() as f32;
    let mut statistics = vec![0.0; 2 * frames.width];
    let (means, spreads) = statistics.split_at_mut(frames.width);
    for row in rows.clone() {
        means.iter_mut().zip(row).for_each(|(mean, x)| *mean += x / count);
    }
    for row in rows {
        spreads.iter_mut().zip(row).zip(&*means).for_each(|((sum, x), mean)| *sum += (x - mean).powi(2));
    }
    spreads.iter_mut().for_each(|spread| *spread = (*spread / (count - 1.0)).sqrt());
    statistics
}

struct Network {
    fbank: Fbank,
    conv1: Conv2d,
    residual_blocks: Vec<ResidualBlock>,
    conv2: Conv2d,
    tdnn: Conv1d,
    dense_blocks: Vec<DenseBlock>,
    dense: Linear,
}

impl Network {
    fn load(w: Weights) -> Result<Self> {
        let head = w.at("head");
        let residual_block = |i: usize| ResidualBlock::load(head.at("blocks").at(i), i.is_multiple_of(2));
        let tdnn_shape = [HEAD_CHANNELS * BANDS / 8, BOTTLENECK, 5];
        let mut width = BOTTLENECK;
        let mut dense_blocks = Vec::new();
        for (i, (layers, dilation)) in BLOCKS.into_iter().enumerate() {
            dense_blocks.push(DenseBlock::load(
                w.at("blocks").at(i),
                width,
                layers,
                dilation,
                i + 1 == BLOCKS.len(),
            )?);
            width = (width + layers * GROWTH) / 2;
        }
        Ok(Self {
            fbank: Fbank::new(),
            conv1: Conv2d::load(head.at("conv1"), [1, HEAD_CHANNELS, 3], 1)?,
            residual_blocks: (0..4).map(residual_block).collect::<Result<_>>()?,
            conv2: Conv2d::load(head.at("conv2"), [HEAD_CHANNELS, HEAD_CHANNELS, 3], 2)?,
            tdnn: Conv1d::load(w.at("tdnn"), tdnn_shape, ConvConfig { stride: 2, padding: 2 }, true)?,
            dense_blocks,
            dense: Linear::load(w.at("dense"), 2 * width, DIMENSIONS, true)?,
        })
    }

    fn frames<'g>(&self, features: Tensor<'g>) -> Tensor<'g> {
        let mut x = self.conv1.forward(features).relu().tap("spk.head.conv1.out");
        for (i, block) in self.residual_blocks.iter().enumerate() {
            x = block.forward(x).tap(format_args!("spk.head.block.{i}.out"));
        }
        x = self.conv2.forward(x).relu().tap("spk.head.out");
        x = self.tdnn.forward(x).relu().tap("spk.tdnn.out");
        for (i, block) in self.dense_blocks.iter().enumerate() {
            x = block.forward(x, i);
        }
        x.relu().tap("spk.frames")
    }
}

struct ResidualBlock {
    conv1: Conv2d,
    conv2: Conv2d,
    /// For a block that halves the bins.
    shortcut: Option<Conv2d>,
}

impl ResidualBlock {
    fn load(w: Weights, halves_bins: bool) -> Result<Self> {
        let conv =
            |name, size, stride| Conv2d::load(w.at(name), [HEAD_CHANNELS, HEAD_CHANNELS, size], stride);
        Ok(Self {
            conv1: conv("conv1", 3, if halves_bins { 2 } else { 1 })?,
            conv2: conv("conv2", 3, 1)?,
            shortcut: halves_bins.then(|| conv("shortcut", 1, 2)).transpose()?,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        let residual = self.shortcut.as_ref().map_or(x, |shortcut| shortcut.forward(x));
        (self.conv2.forward(self.conv1.forward(x).relu()) + residual).relu()
    }
}

/// Layers that each append channels, and a transition that halves them.
struct DenseBlock {
    layers: Vec<DenseLayer>,
    norm: BatchNorm,
    transition: Linear,
}

impl DenseBlock {
    fn load(w: Weights, inputs: usize, layers: usize, dilation: usize, is_last: bool) -> Result<Self> {
        let layer = |i: usize| DenseLayer::load(w.at("layers").at(i), inputs + i * GROWTH, dilation);
        let width = inputs + layers * GROWTH;
        Ok(Self {
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            norm: BatchNorm::load(w.at("norm"), width)?,
            // Only the last has a batch norm after it.
            transition: Linear::load(w.at("transition"), width, width / 2, is_last)?,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>, index: usize) -> Tensor<'g> {
        let x = self.layers.iter().fold(x, |x, layer| x.beside(layer.forward(x)));
        self.transition.forward(self.norm.forward(x.tap(format_args!("spk.block.{index}.out"))).relu())
    }
}

/// A convolution over time, whose channels are masked by the context of the whole input.
struct DenseLayer {
    norm: BatchNorm,
    bottleneck: Linear,
    local: Conv1d,
    mask1: Linear,
    mask2: Linear,
}

impl DenseLayer {
    fn load(w: Weights, inputs: usize, dilation: usize) -> Result<Self> {
        // A dilated kernel is stored with zeros between its taps.
        let local_shape = [BOTTLENECK, GROWTH, 2 * dilation + 1];
        Ok(Self {
            norm: BatchNorm::load(w.at("norm"), inputs)?,
            bottleneck: Linear::load(w.at("bottleneck"), inputs, BOTTLENECK, true)?,
            local: Conv1d::load(
                w.at("local"),
                local_shape,
                ConvConfig { stride: 1, padding: dilation },
                false,
            )?,
            mask1: Linear::load(w.at("mask1"), BOTTLENECK, BOTTLENECK / 2, true)?,
            mask2: Linear::load(w.at("mask2"), BOTTLENECK / 2, GROWTH, true)?,
        })
    }

    fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        let h = self.bottleneck.forward(self.norm.forward(x).relu()).relu();
        // The mean of the input plus that of its only run.
        let context = h.mean_row().scale(2.0);
        let mask = self.mask2.forward(self.mask1.forward(context).relu()).sigmoid();
        self.local.forward(h).times_row(mask)
    }
}
