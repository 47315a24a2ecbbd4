//! The elementwise half of an LSTM cell.

use super::isa::{Isa, Vectorized};
use super::lanes::Lanes;
use super::math::{sigmoid, tanh};

impl Isa {
    /// Advances `cell` and `hidden` by a step. `gates` are in PyTorch's order: input, forget, cell, output.
    pub fn lstm_cell(self, gates: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
        struct Work<'a>(&'a [f32], &'a mut [f32], &'a mut [f32]);
        impl Vectorized for Work<'_> {
            type Output = ();

            #[inline(always)]
            fn run<V: Lanes>(self) {
                let Self(gates, cell, hidden) = self;
                let [input, forget, new, output] = [0, 1, 2, 3].map(|gate| &gates[gate * cell.len()..]);
                update!(V, cell, c, i in input, f in forget, g in new => sigmoid(f) * c + sigmoid(i) * tanh(g));
                update!(V, hidden, _h, o in output, c in cell => sigmoid(o) * tanh(c));
            }
        }
        self.vectorize(Work(gates, cell, hidden));
    }
}
