//! A convolution over time and frequency.

use super::Weights;
use crate::error::Result;
use crate::graph::{Kernel2d, Tensor};

/// Rows are frames, and each has the channels of one bin after the other, before and after.
pub struct Conv2d(Kernel2d);

impl Conv2d {
    /// The kernel is `size` frames by `size` bins. `stride` is over the bins alone.
    pub fn load(w: Weights, [inputs, outputs, size]: [usize; 3], stride: usize) -> Result<Self> {
        let w = w.allowing_int16();
        let weight = w.matrix("weight", &[outputs, size * inputs, size])?;
        Ok(Self(Kernel2d { weight, bias: w.vector("bias", outputs)?, stride }))
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.conv2d(&self.0)
    }
}
