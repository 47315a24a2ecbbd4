//! The twin in plain Rust, which every other instruction set is compared with.

use std::array::from_fn;

use bytemuck::cast;
use half::{bf16, f16};

use super::{LANES, Lanes, Quads, arithmetic};

#[derive(Clone, Copy)]
pub struct Scalar([f32; LANES]);

impl Scalar {
    fn zip(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self(from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }
}

arithmetic!([] Scalar, |a, b|
    a.zip(b, |a, b| a + b), a.zip(b, |a, b| a - b), a.zip(b, |a, b| a * b), a.zip(b, |a, b| a / b));

impl Lanes for Scalar {
    const FLOAT_TILE: usize = 2;
    const INT16_TILE: usize = 2;
    const INT8_TILE: usize = 2;

    type Ints = [i32; LANES];
    type Weights = [i8; 4 * LANES];

    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    fn from_array(values: [f32; LANES]) -> Self {
        Self(values)
    }

    fn to_array(self) -> [f32; LANES] {
        self.0
    }

    fn from_f16(values: [f16; LANES]) -> Self {
        Self(values.map(f16::to_f32))
    }

    fn from_bf16(values: [bf16; LANES]) -> Self {
        Self(values.map(bf16::to_f32))
    }

    fn to_i8(self) -> [i8; LANES] {
        self.0.map(|value| value as i8)
    }

    fn to_i16(self) -> [i16; LANES] {
        self.round().0.map(|value| value as i16)
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }

    fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }

    fn abs(self) -> Self {
        Self(self.0.map(f32::abs))
    }

    fn round(self) -> Self {
        Self(self.0.map(f32::round_ties_even))
    }

    fn scale(self, exponent: Self) -> Self {
        self.zip(exponent, |value, exponent| value * f32::from_bits(((exponent + 127.0) as u32) << 23))
    }

    fn swap_pairs(self) -> Self {
        Self(from_fn(|lane| self.0[lane ^ 1]))
    }

    fn sum(self) -> f32 {
        self.0.iter().sum()
    }

    fn largest(self) -> f32 {
        self.0.into_iter().fold(self.0[0], f32::max)
    }

    fn bytes(quads: &Quads) -> Self::Weights {
        quads.map(|byte| (byte ^ 0x80) as i8)
    }

    fn splat_int(value: i32) -> Self::Ints {
        [value; LANES]
    }

    fn dot_bytes(sums: Self::Ints, weights: Self::Weights, quad: i32) -> Self::Ints {
        let quad = quad.to_le_bytes().map(|byte| i32::from(byte as i8));
        from_fn(|lane| sums[lane] + (0..4).map(|i| i32::from(weights[4 * lane + i]) * quad[i]).sum::<i32>())
    }

    fn nibbles(quads: &Quads) -> [Self::Weights; 2] {
        [quads.map(|byte| (byte & 15) as i8), quads.map(|byte| (byte >> 4) as i8)]
    }

    fn dot_int16(sums: Self::Ints, weights: &Quads, pair: i32) -> Self::Ints {
        let weights: [[i16; 2]; LANES] = cast(*weights);
        let pair: [i16; 2] = cast(pair);
        from_fn(|lane| {
            (0..2)
                .fold(sums[lane], |sum, i| sum.wrapping_add(i32::from(weights[lane][i]) * i32::from(pair[i])))
        })
    }

    fn from_ints(sums: Self::Ints) -> Self {
        Self(sums.map(|sum| sum as f32))
    }
}
