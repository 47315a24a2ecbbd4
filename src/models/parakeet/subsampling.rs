//! Three strided convolutions over the spectrogram, which leave one frame of eight.
//!
//! Reference: `ParakeetEncoderSubsamplingConv2D` in <https://github.com/huggingface/transformers/blob/main/src/transformers/models/parakeet/modeling_parakeet.py>

use crate::error::Result;
use crate::gguf::Keys;
use crate::graph::{Array, Extent, Graph, Patches, Runner, Tensor};
use crate::nn::{DepthwiseConv, Linear, Weights};

pub const FACTOR: usize = 8;
const KERNEL: Extent = Extent { frames: 3, bins: 3 };
const STRIDE: usize = 2;
/// The first convolution makes 256 kB for each output frame, so only so many are made at once.
const SLICE: usize = 32;

pub struct Subsampling {
    first: Linear,
    /// Each a depthwise convolution, and a pointwise one.
    separable: [(DepthwiseConv, Linear); 2],
    projection: Linear,
}

impl Subsampling {
    pub fn load(w: Weights, keys: &Keys, bands: usize, width: usize) -> Result<Self> {
        keys.only("subsampling_factor", FACTOR as u32)?;
        let channels = keys.size("subsampling_channels")?;
        let conv = w.at("conv");
        let separable = |layer: usize| -> Result<_> {
            let depthwise =
                DepthwiseConv::load(conv.at(layer), channels, &[KERNEL.frames, KERNEL.bins], true)?;
            Ok((depthwise, Linear::load_convolution(conv.at(layer + 1), &[channels, channels, 1, 1], true)?))
        };
        Ok(Self {
            first: Linear::load_convolution(conv.at(0), &[channels, 1, KERNEL.frames, KERNEL.bins], true)?,
            separable: [separable(2)?, separable(5)?],
            projection: Linear::load(w.at("out"), channels * bands.div_ceil(FACTOR), width, true)?,
        })
    }

    fn forward<'g>(&self, graph: &'g Graph, mel: &[f32], bins: usize) -> Tensor<'g> {
        let mut image = Extent { frames: mel.len() / bins, bins };
        let mut x = self.first.forward(Patches::new(&[image], KERNEL, STRIDE).unfold(graph, mel)).relu();
        for (depthwise, pointwise) in &self.separable {
            image = image.strided(STRIDE);
            let patches = graph.patches(&Patches::new(&[image], KERNEL, STRIDE));
            x = pointwise.forward(depthwise.forward(x, patches)).relu();
        }
        self.projection.forward(x.flatten(image.strided(STRIDE).bins))
    }

    /// Appends the output's rows to `frames`.
    pub fn run(&self, runner: &mut Runner, mel: &Array, frames: &mut Vec<f32>) -> Result<()> {
        let per_frame = FACTOR * mel.width;
        for first in (0..mel.values.len().div_ceil(per_frame)).step_by(SLICE) {
            // A frame sees into the one before it, so a slice starts one early.
            let overlap = first.min(1);
            let end = mel.values.len().min((first + SLICE) * per_frame);
            let graph = runner.graph();
            let x = self.forward(&graph, &mel.values[(first - overlap) * per_frame..end], mel.width);
            runner.run(&graph, &[x])?;
            runner.rows(0).skip(overlap).for_each(|row| frames.extend_from_slice(row));
        }
        Ok(())
    }
}
