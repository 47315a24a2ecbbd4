//! Depthwise convolution in one or two dimensions, and joining the rows that an image's frame has.

use super::isa::Kernel;
use super::lanes::Lanes;
use super::rows::{Rows, own_rows};
use super::scratch::Scratch;
use super::weights::Vector;
use super::work::Work;
use crate::ggml::{Call, Slot};

/// Each output row is a weighted sum of some input rows, column by column.
pub struct Depthwise {
    pub input: Rows,
    /// For each output row, the input row under each tap. The number of input rows stands for padding.
    pub patches: Slot,
    /// A row for each tap.
    pub taps: Vector,
    pub bias: Vector,
    /// How many rows the output has.
    pub count: usize,
}

impl Kernel for Depthwise {
    fn sources(&self) -> Vec<Slot> {
        [self.input.sources(), vec![self.patches]].concat()
    }

    fn size(&self) -> [usize; 2] {
        [self.input.width, self.count]
    }

    fn work(&self, _: &Call) -> Work {
        Work { operations: 2 * self.taps.len() * self.count, ..Work::named("depthwise") }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let Self { input, taps, bias, .. } = self;
        let patch_len = taps.len() / input.width;
        let patches = call.indices(self.patches);
        let mut scratch = Scratch::borrow();
        let (buffer, _) = scratch.split::<f32, u8>(input.width, 0);
        // SAFETY: this is the only use of the output.
        for (i, sums) in unsafe { own_rows(call, self.size()) } {
            sums.copy_from_slice(bias);
            let rows = patches[i * patch_len..].iter().map(|&row| row as usize);
            for (row, weights) in rows.zip(taps.chunks_exact(input.width)) {
                if row < input.count {
                    let values = input.finished::<V>(call, row, buffer);
                    update!(V, sums, sum, x in values, weight in weights => x.mul_add(weight, sum));
                }
            }
        }
    }
}

/// Makes one row of each `bins` rows, with the values of a column side by side.
pub struct Flatten {
    pub input: Rows,
    pub bins: usize,
}

impl Kernel for Flatten {
    fn sources(&self) -> Vec<Slot> {
        self.input.sources()
    }

    fn size(&self) -> [usize; 2] {
        [self.input.width * self.bins, self.input.count / self.bins]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let mut scratch = Scratch::borrow();
        let (buffer, _) = scratch.split::<f32, u8>(self.input.width, 0);
        // SAFETY: this is the only use of the output.
        for (frame, output) in unsafe { own_rows(call, self.size()) } {
            for bin in 0..self.bins {
                let values = self.input.finished::<V>(call, frame * self.bins + bin, buffer);
                for (channel, &value) in output.chunks_exact_mut(self.bins).zip(values) {
                    channel[bin] = value;
                }
            }
        }
    }
}
