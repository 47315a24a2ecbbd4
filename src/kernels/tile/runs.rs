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

/// AVX2 sums in 16 bits: in one sum the first two bytes of each quad of a block, and in another the last two.
const HALVES: [[f32; 4]; 2] = [[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]];
/// The product of two such halves fits, if neither has a norm above 181. Rounding can add 2.
const LARGEST_HALF_NORM: f32 = 179.0;
/// It first sums two neighbours with saturation, and weights are stored 128 too high: (110 + 128) * 137 fits.
/// Rounding can add 1 to a pair of activations.
const LARGEST_WEIGHT: f32 = 110.0;
const LARGEST_PAIR: f32 = 136.0;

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
    /// The same for the two halves of each block, in 16 bits each. Only AVX2 has them.
    pub(super) half_corrections: [i32; RUN / BLOCK],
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

            let scale = least_scale(&vectors, operand);
            let inverse = V::splat(if scale > f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 });
            let mut sum = V::splat(0.0);
            for (vector, bytes) in vectors.iter_mut().zip(cast_slice_mut(&mut run.quads)) {
                *vector = (*vector * inverse).round();
                *bytes = vector.to_i8();
                sum = sum + *vector;
            }
            let sum = sum.sum();
            // `max` can drop a NaN; this keeps it, so that damaged weights are noticed.
            run.scale = scale / GROWTH + 0.0 * sum;
            run.correction = (-128.0 * sum) as i32;
            if V::CAN_SATURATE && operand == Operand::Activations {
                for (&[first, second], correction) in
                    vectors.as_chunks().0.iter().zip(&mut run.half_corrections)
                {
                    let [low, high] = half_sums(first + second);
                    *correction = cast([(-128.0 * low) as i32 as i16, (-128.0 * high) as i32 as i16]);
                }
            }
        }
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

/// The finest scale at which no sum of this instruction set can overflow.
#[inline(always)]
fn least_scale<V: Lanes>(vectors: &[V; VECTORS], operand: Operand) -> f32 {
    let mut largest = V::splat(0.0);
    for vector in vectors {
        largest = largest.max(vector.abs());
    }
    let largest = largest.largest();
    if !V::CAN_SATURATE {
        return largest / 127.0;
    }

    let mut largest_square = 0f32;
    for &[first, second] in vectors.as_chunks().0 {
        let [low, high] = half_sums(first.mul_add(first, second * second));
        largest_square = largest_square.max(low.max(high));
    }
    let for_halves = largest_square.sqrt() / LARGEST_HALF_NORM;
    if operand == Operand::Weights {
        return for_halves.max(largest / LARGEST_WEIGHT);
    }

    let mut largest_pair = V::splat(0.0);
    for &vector in vectors {
        largest_pair = largest_pair.max((vector + vector.swap_pairs()).abs());
    }
    for_halves.max(largest / 127.0).max(largest_pair.largest() / LARGEST_PAIR)
}

#[inline(always)]
fn half_sums<V: Lanes>(values: V) -> [f32; 2] {
    let low = V::from_array(cast([HALVES[0]; LANES / 4]));
    let high = V::from_array(cast([HALVES[1]; LANES / 4]));
    [(values * low).sum(), (values * high).sum()]
}
