//! A convolution of each channel alone, in one or two dimensions.

use super::Weights;
use crate::error::Result;
use crate::graph::{PatchInput, Tensor, Vector};

/// PyTorch's default.
const BATCH_NORM_EPS: f32 = 1e-5;

pub struct DepthwiseConv {
    /// A row of channels for each tap.
    taps: Vector,
    bias: Vector,
}

impl DepthwiseConv {
    pub fn load(w: Weights, channels: usize, kernel: &[usize], biased: bool) -> Result<Self> {
        let stored = w.decoded("weight", &[&[channels, 1], kernel].concat())?;
        let count = stored.len() / channels;
        let by_tap = Vec::from_iter((0..stored.len()).map(|i| stored[i % channels * count + i / channels]));
        let bias = if biased { w.vector("bias", channels)? } else { w.derive(&vec![0.0; channels])? };
        Ok(Self { taps: w.derive(&by_tap)?, bias })
    }

    /// Folds in the batch norm that follows it.
    pub fn with_batch_norm(self, norm: Weights) -> Result<Self> {
        let channels = self.bias.len();
        let gain = norm.vector("weight", channels)?;
        let shift = norm.vector("bias", channels)?;
        let mean = norm.vector("running_mean", channels)?;
        let variance = norm.vector("running_var", channels)?;
        let scales = Vec::from_iter((0..channels).map(|c| gain[c] / (variance[c] + BATCH_NORM_EPS).sqrt()));
        let taps =
            Vec::from_iter(self.taps.iter().zip(scales.iter().cycle()).map(|(tap, scale)| tap * scale));
        let bias = Vec::from_iter((0..channels).map(|c| (self.bias[c] - mean[c]) * scales[c] + shift[c]));
        Ok(Self { taps: norm.derive(&taps)?, bias: norm.derive(&bias)? })
    }

    pub fn forward<'g>(&self, x: Tensor<'g>, patches: PatchInput) -> Tensor<'g> {
        x.depthwise(patches, &self.taps, &self.bias)
    }
}
