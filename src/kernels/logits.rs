//! Reductions over a row of logits, which the decode loop needs at every step.

use std::f32::consts::LOG2_E;

use super::isa::{Isa, Vectorized};
use super::lanes::{LANES, Lanes};
use super::math::{exp2, largest};

impl Isa {
    /// The index of the first largest value; `None` if there is none above minus infinity.
    pub fn argmax(self, values: &[f32]) -> Option<usize> {
        struct Argmax<'a>(&'a [f32]);
        impl Vectorized for Argmax<'_> {
            type Output = Option<usize>;

            #[inline(always)]
            fn run<V: Lanes>(self) -> Option<usize> {
                const SPAN: usize = 256;
                let mut best = f32::NEG_INFINITY;
                let mut start = None;
                for (i, span) in self.0.chunks(SPAN).enumerate() {
                    let top = largest::<V>(span);
                    if top > best {
                        best = top;
                        start = Some(i * SPAN);
                    }
                }
                Some(start? + self.0[start?..].iter().position(|&value| value == best)?)
            }
        }
        self.vectorize(Argmax(values))
    }

    pub fn softmax(self, values: &mut [f32]) {
        struct Exp<'a>(&'a mut [f32], f32);
        impl Vectorized for Exp<'_> {
            type Output = ();

            #[inline(always)]
            fn run<V: Lanes>(self) {
                update!(V, self.0, x => exp2((x - V::splat(self.1)) * V::splat(LOG2_E)));
            }
        }
        let total = self.log_sum_exp(values);
        self.vectorize(Exp(values, total));
    }

    /// The logarithm of the sum of the exponentials.
    pub fn log_sum_exp(self, values: &[f32]) -> f32 {
        struct LogSumExp<'a>(&'a [f32]);
        impl Vectorized for LogSumExp<'_> {
            type Output = f32;

            #[inline(always)]
            fn run<V: Lanes>(self) -> f32 {
                let top = largest::<V>(self.0);
                if top == f32::NEG_INFINITY {
                    return top;
                }
                let (whole, rest) = self.0.as_chunks::<LANES>();
                let mut sum = V::splat(0.0);
                for chunk in whole {
                    sum = sum + exp2((V::from_array(*chunk) - V::splat(top)) * V::splat(LOG2_E));
                }
                top + (sum.sum() + rest.iter().map(|value| (value - top).exp()).sum::<f32>()).ln()
            }
        }
        self.vectorize(LogSumExp(values))
    }
}
