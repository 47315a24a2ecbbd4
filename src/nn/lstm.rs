//! One step of an LSTM layer, with a row for each sequence.

use super::Weights;
use crate::error::Result;
use crate::graph::{ConvConfig, Matrix, Tensor, Vector};

pub struct Lstm {
    input_weights: Matrix,
    hidden_weights: Matrix,
    /// The sum of PyTorch's two.
    bias: Vector,
}

#[derive(Clone, Copy)]
pub struct LstmState<'g> {
    pub hidden: Tensor<'g>,
    pub cell: Tensor<'g>,
}

impl Lstm {
    pub fn load(w: Weights, width: usize) -> Result<Self> {
        Ok(Self {
            input_weights: w.matrix("Wx", &[4 * width, width])?,
            hidden_weights: w.matrix("Wh", &[4 * width, width])?,
            bias: w.vector("bias", 4 * width)?,
        })
    }

    pub fn forward<'g>(&self, x: Tensor<'g>, state: LstmState<'g>) -> LstmState<'g> {
        let gates = x.product(&self.input_weights, Some(&self.bias), ConvConfig::LINEAR)
            + state.hidden.product(&self.hidden_weights, None, ConvConfig::LINEAR);
        let [[input, forget], [new, output]] = gates.halves().map(Tensor::halves);
        let cell = forget.sigmoid() * state.cell + input.sigmoid() * new.tanh();
        LstmState { hidden: output.sigmoid() * cell.tanh(), cell }
    }
}
