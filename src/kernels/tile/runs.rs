//! Quantizing to 8 bits with one scale for each run of [`RUN`] values.
//!
//! One outlier would make so long a run coarse, so each is first turned by a Hadamard transform, which spreads
//! an outlier over sixteen values. Weights and activations are turned alike, so their products stay the same.

use bytemuck::{Pod, Zeroable, cast, cast_slice_mut};

use super::BLOCK;
use crate::kernels::lanes::{LANES, Lanes};

pub const RUN: usize = VECTORS * LANES;
const VECTORS: usize = 16;
/// The transform multiplies a run's Euclidean norm by this.
const GROWTH: f32 = 4.0;

/// The vectors that are negated first. This pattern spreads a run's mean evenly, as it would an outlier.
const NEGATED: [usize; 6] = [3, 7, 11, 12, 13, 14];

const BLOCKS: usize = RUN / BLOCK;

/// AVX2 sums in 16 bits: one half of a block is the first two bytes of each quad, and the other the last two.
type Halves<T> = [T; 2];
/// The product of two halves fits, if neither has a norm above 181. Rounding can add 2.
const LARGEST_HALF_NORM: f32 = 179.0;
/// It first sums two neighbours with saturation, and weights are stored 128 too high: (110 + 128) * 137 fits.
/// Rounding can add 1 to a pair of activations.
const LARGEST_WEIGHT: f32 = 110.0;
const LARGEST_PAIR: f32 = 136.0;
/// Widening a half's sum multiplies it anyway, so each half of the activations has a scale of its own, at no
/// cost: a whole multiple of the run's, up to this one. The 16 sums of a run then still fit 32 bits.
const LARGEST_FACTOR: f32 = 1024.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Weights,
    Activations,
}

/// A run of turned values as signed bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    pub quads: [i32; RUN / 4],
    pub scale: f32,
    /// -128 times the sum of the levels.
    pub(super) correction: i32,
    /// The same for each half of each block. Only AVX2 has these two.
    pub(super) half_corrections: [Halves<i16>; BLOCKS],
    /// By which each half's scale exceeds `scale`.
    pub(super) half_factors: [Halves<i16>; BLOCKS],
}

impl Run {
    #[inline(always)]
    pub fn quantize<V: Lanes>(values: &[f32], runs: &mut [Self], operand: Operand) {
        for (values, run) in values.as_chunks::<LANES>().0.as_chunks::<VECTORS>().0.iter().zip(runs) {
            let mut vectors = [V::splat(0.0); VECTORS];
            for (vector, values) in vectors.iter_mut().zip(values) {
                *vector = V::from_array(*values);
            }
            hadamard(&mut vectors);

            let has_factors = V::CAN_SATURATE && operand == Operand::Activations;
            let scale = if has_factors { run.scale_halves(&mut vectors) } else { scale_whole(&mut vectors) };
            let mut sum = V::splat(0.0);
            for (vector, bytes) in vectors.iter_mut().zip(cast_slice_mut(&mut run.quads)) {
                *vector = vector.round();
                *bytes = vector.to_i8();
                sum = sum + *vector;
            }
            let sum = sum.sum();
            // `max` can drop a NaN; this keeps it, so that damaged weights are noticed.
            run.scale = scale / GROWTH + 0.0 * sum;
            run.correction = (-128.0 * sum) as i32;
            if has_factors {
                for (&[first, second], corrections) in
                    vectors.as_chunks().0.iter().zip(&mut run.half_corrections)
                {
                    let [low, high] = half_sums(first + second);
                    *corrections = [(-128.0 * low) as i32 as i16, (-128.0 * high) as i32 as i16];
                }
            }
        }
    }

    /// Divides each half of AVX2's activations by the finest scale at which no sum can overflow. Notes the
    /// factors, and returns the run's scale.
    #[inline(always)]
    fn scale_halves<V: Lanes>(&mut self, vectors: &mut [V; VECTORS]) -> f32 {
        let mut least = [[0.0; 2]; BLOCKS];
        for (&[first, second], least) in vectors.as_chunks().0.iter().zip(&mut least) {
            let pairs = (first + first.swap_pairs()).abs().max((second + second.swap_pairs()).abs());
            let singles = first.abs().max(second.abs());
            let for_values =
                half_maxima((singles * V::splat(1.0 / 127.0)).max(pairs * V::splat(1.0 / LARGEST_PAIR)));
            let squares = half_sums(first.mul_add(first, second * second));
            for half in 0..2 {
                least[half] = for_values[half].max(squares[half].sqrt() * (1.0 / LARGEST_HALF_NORM));
            }
        }
        let least = V::from_array(cast(least));
        let scale = least.largest() / LARGEST_FACTOR;
        // Rounded up, so that no half gets a finer scale than it can bear.
        let factors = least.mul_add(V::splat(inverse(scale)), V::splat(0.51)).round();
        let factors: [Halves<f32>; BLOCKS] = cast(factors.to_array());
        for (block, pair) in vectors.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let [low, high] = factors[block];
            self.half_factors[block] = [low as i16, high as i16];
            let [low, high] = [inverse(low * scale), inverse(high * scale)];
            let inverses = V::from_array(cast([[low, low, high, high]; LANES / 4]));
            *pair = [pair[0] * inverses, pair[1] * inverses];
        }
        scale
    }
}

/// Transforms each lane across the vectors.
#[inline(always)]
fn hadamard<V: Lanes>(vectors: &mut [V; VECTORS]) {
    for i in NEGATED {
        vectors[i] = V::splat(0.0) - vectors[i];
    }
    for distance in [1, 2, 4, 8] {
        for i in 0..VECTORS {
            if i & distance == 0 {
                let [a, b] = [vectors[i], vectors[i + distance]];
                vectors[i] = a + b;
                vectors[i + distance] = a - b;
            }
        }
    }
}

/// Divides the run by the finest scale at which no sum can overflow, and returns that. On AVX2 it is for weights.
#[inline(always)]
fn scale_whole<V: Lanes>(vectors: &mut [V; VECTORS]) -> f32 {
    let mut largest = V::splat(0.0);
    for vector in &*vectors {
        largest = largest.max(vector.abs());
    }
    let mut scale = largest.largest() / if V::CAN_SATURATE { LARGEST_WEIGHT } else { 127.0 };
    if V::CAN_SATURATE {
        for &[first, second] in vectors.as_chunks().0 {
            let [low, high] = half_sums(first.mul_add(first, second * second));
            scale = scale.max(low.max(high).sqrt() / LARGEST_HALF_NORM);
        }
    }
    for vector in vectors {
        *vector = *vector * V::splat(inverse(scale));
    }
    scale
}

#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale > f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 }
}

#[inline(always)]
fn half_sums<V: Lanes>(values: V) -> Halves<f32> {
    let lanes = (values + values.swap_pairs()).to_array();
    [(lanes[0] + lanes[8]) + (lanes[4] + lanes[12]), (lanes[2] + lanes[10]) + (lanes[6] + lanes[14])]
}

#[inline(always)]
fn half_maxima<V: Lanes>(values: V) -> Halves<f32> {
    let lanes = values.max(values.swap_pairs()).to_array();
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let of_half = |first: usize| {
        larger(larger(lanes[first], lanes[first + 8]), larger(lanes[first + 4], lanes[first + 12]))
    };
    [of_half(0), of_half(2)]
}
