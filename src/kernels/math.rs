//! Exponentials, activations and sums on vectors, to within a few units of F32 rounding.

use std::f32::consts::LOG2_E;

use super::isa::{Isa, Vectorized};
use super::lanes::{LANES, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Tanh,
    GeluErf,
    Silu,
    Relu,
    Sigmoid,
}

impl Activation {
    #[inline(always)]
    pub(super) fn apply<V: Lanes>(self, values: &mut [f32]) {
        match self {
            Self::Tanh => update!(V, values, x => tanh(x)),
            Self::GeluErf => update!(V, values, x => gelu_erf(x)),
            Self::Silu => update!(V, values, x => silu(x)),
            Self::Relu => update!(V, values, x => V::splat(0.0).max(x)),
            Self::Sigmoid => update!(V, values, x => sigmoid(x)),
        }
    }
}

/// `c[0] + c[1] x + c[2] x² + …`
#[inline(always)]
fn polynomial<V: Lanes, const N: usize>(x: V, c: [f32; N]) -> V {
    let mut sum = V::splat(c[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, V::splat(c[i]));
    }
    sum
}

/// A minimax fit of `(2^x - 1) / x` from -0.5 to 0.5; 2^x comes out within 1e-7.
#[inline(always)]
#[expect(clippy::approx_constant, reason = "fitted, and only near ln 2")]
fn exp2_slope<V: Lanes>(x: V) -> V {
    polynomial(x, [0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_518, 0.001_326_474_2])
}

/// 2^x for x up to 127. It never goes below 2^-100, since subnormal numbers are slow.
#[inline(always)]
pub fn exp2<V: Lanes>(x: V) -> V {
    let x = V::splat(-100.0).max(x);
    let whole = x.round();
    let fraction = x - whole;
    exp2_slope(fraction).mul_add(fraction, V::splat(1.0)).scale(whole)
}

/// Goes through `e^2x - 1` without cancellation, since quiet audio gives tiny arguments.
#[inline(always)]
pub fn tanh<V: Lanes>(x: V) -> V {
    let one = V::splat(1.0);
    let power = V::splat(-40.0).max(V::splat(40.0).min(x * V::splat(2.0 * LOG2_E)));
    let whole = power.round();
    let fraction = power - whole;
    let scale = one.scale(whole);
    let grown = (exp2_slope(fraction) * fraction).mul_add(scale, scale - one);
    grown / (grown + V::splat(2.0))
}

/// `max(x, 0) - |x| Φ(-|x|)`, with a minimax fit of log2 Φ; the error is about 1e-7.
#[inline(always)]
fn gelu_erf<V: Lanes>(x: V) -> V {
    let size = V::splat(6.0).min(x.abs());
    let log_tail =
        [-1.0, -1.151_133_8, -0.458_971_02, -0.053_156_137, 0.007_922_36, -7.228_872e-4, 2.798_118e-5];
    V::splat(0.0).max(x) - size * exp2(polynomial(size, log_tail))
}

#[inline(always)]
fn silu<V: Lanes>(x: V) -> V {
    x / logistic_denominator(x)
}

#[inline(always)]
pub fn sigmoid<V: Lanes>(x: V) -> V {
    V::splat(1.0) / logistic_denominator(x)
}

/// `1 + e^-x`
#[inline(always)]
fn logistic_denominator<V: Lanes>(x: V) -> V {
    V::splat(1.0) + exp2(V::splat(100.0).min(x * V::splat(-LOG2_E)))
}

/// The mean of `values`, or zero unless `centred`, and their mean squared distance from that.
#[inline(always)]
pub fn moments<V: Lanes>(values: &[f32], centred: bool) -> (f32, f32) {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut mean = 0.0;
    if centred {
        let mut sum = V::load_short(rest);
        for chunk in whole {
            sum = sum + V::from_array(*chunk);
        }
        mean = sum.sum() / values.len() as f32;
    }
    let mut squares = V::splat(0.0);
    for chunk in whole {
        let distance = V::from_array(*chunk) - V::splat(mean);
        squares = distance.mul_add(distance, squares);
    }
    let rest: f32 = rest.iter().map(|value| (value - mean) * (value - mean)).sum();
    (mean, (squares.sum() + rest) / values.len() as f32)
}

impl Isa {
    /// The mean and the variance.
    pub fn moments(self, values: &[f32]) -> (f32, f32) {
        struct Work<'a>(&'a [f32]);
        impl Vectorized for Work<'_> {
            type Output = (f32, f32);

            #[inline(always)]
            fn run<V: Lanes>(self) -> (f32, f32) {
                moments::<V>(self.0, true)
            }
        }
        self.vectorize(Work(values))
    }
}

#[inline(always)]
pub fn largest<V: Lanes>(values: &[f32]) -> f32 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut largest = V::splat(f32::NEG_INFINITY);
    for chunk in whole {
        largest = V::from_array(*chunk).max(largest);
    }
    rest.iter().copied().fold(largest.largest(), f32::max)
}
