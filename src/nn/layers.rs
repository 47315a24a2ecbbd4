//! Linear layers, convolutions, norms, embeddings and feed-forward networks.

use super::Weights;
use crate::error::Result;
use crate::graph::{ConvConfig, Graph, Matrix, Norm, NormKind, Tensor, Vector};

fn load_bias(w: &Weights, len: usize, biased: bool) -> Result<Option<Vector>> {
    biased.then(|| w.vector("bias", len)).transpose()
}

pub struct Linear {
    weight: Matrix,
    bias: Option<Vector>,
}

impl Linear {
    pub fn load(w: Weights, inputs: usize, outputs: usize, biased: bool) -> Result<Self> {
        Ok(Self { weight: w.matrix("weight", &[outputs, inputs])?, bias: load_bias(&w, outputs, biased)? })
    }

    /// From the weights of a convolution: a pointwise one, or one whose input is unfolded.
    pub fn load_convolution(w: Weights, shape: &[usize], biased: bool) -> Result<Self> {
        Ok(Self { weight: w.flattened_matrix(shape)?, bias: load_bias(&w, shape[0], biased)? })
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.product(&self.weight, self.bias.as_ref(), ConvConfig::LINEAR)
    }
}

/// A convolution over time. Rows are frames and columns are channels, before and after.
pub struct Conv1d {
    weight: Matrix,
    bias: Option<Vector>,
    conv: ConvConfig,
}

impl Conv1d {
    pub fn load(
        w: Weights,
        [inputs, outputs, taps]: [usize; 3],
        conv: ConvConfig,
        biased: bool,
    ) -> Result<Self> {
        Ok(Self {
            weight: w.matrix("weight", &[outputs, inputs, taps])?,
            bias: load_bias(&w, outputs, biased)?,
            conv,
        })
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.product(&self.weight, self.bias.as_ref(), self.conv)
    }

    /// The fewest input frames that give `frames` of output.
    pub fn inputs_for(&self, frames: usize) -> usize {
        ((frames - 1) * self.conv.stride + self.weight.taps).saturating_sub(2 * self.conv.padding)
    }
}

pub struct LayerNorm(Norm);

impl LayerNorm {
    /// PyTorch's `LayerNorm`, with its default epsilon.
    pub fn load(w: Weights, width: usize, biased: bool) -> Result<Self> {
        Self::load_kind(w, NormKind::Layer, width, 1e-5, biased)
    }

    pub fn load_kind(w: Weights, kind: NormKind, width: usize, eps: f32, biased: bool) -> Result<Self> {
        Ok(Self(Norm { kind, eps, gain: w.vector("weight", width)?, bias: load_bias(&w, width, biased)? }))
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.norm(&self.0)
    }
}

/// A batch norm that is stored as a gain and a bias for each channel.
pub struct BatchNorm(LayerNorm);

impl BatchNorm {
    pub fn load(w: Weights, width: usize) -> Result<Self> {
        LayerNorm::load_kind(w, NormKind::Batch, width, 0.0, true).map(Self)
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.0.forward(x)
    }
}

pub struct Embedding(Matrix);

impl Embedding {
    pub fn load(w: Weights, count: usize, width: usize) -> Result<Self> {
        Ok(Self(w.table("weight", &[count, width])?))
    }

    /// A table that is also the output head.
    pub fn load_tied(w: Weights, count: usize, width: usize) -> Result<(Self, Linear)> {
        let head = Linear::load(w, width, count, false)?;
        Ok((Self(head.weight.clone()), head))
    }

    pub fn forward<'g>(&self, graph: &'g Graph, indices: &[u32]) -> Tensor<'g> {
        graph.lookup(&self.0, indices)
    }
}

/// Two linear layers with biases, and between them GELU or, if `swiglu`, SwiGLU.
pub struct FeedForward {
    fc1: Linear,
    fc2: Linear,
    swiglu: bool,
}

impl FeedForward {
    pub fn load(w: Weights, width: usize, hidden: usize, swiglu: bool) -> Result<Self> {
        let fc1 = Linear::load(w.at("fc1"), width, if swiglu { 2 * hidden } else { hidden }, true)?;
        Ok(Self { fc1, fc2: Linear::load(w.at("fc2"), hidden, width, true)?, swiglu })
    }

    pub fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        let x = self.fc1.forward(x);
        self.fc2.forward(if self.swiglu {
            let [value, gate] = x.halves();
            gate.silu() * value
        } else {
            x.gelu_erf()
        })
    }
}
