//! Sixteen floats at a time. Kernels are written once over [`Lanes`]; each instruction set
//! supplies only these operations.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(super) mod neon;
pub(super) mod scalar;

use std::ops::{Add, Div, Mul, Sub};

use half::{bf16, f16};

pub const LANES: usize = 16;

/// Four bytes for each lane.
pub type Quads = [u8; 4 * LANES];

/// A vector of an instruction set. Only `Isa::run` names the types that implement it, after the
/// processor has been checked; that is what makes their intrinsics safe to call.
///
/// Everything that handles these values must be inlined into [`Lanes::enter`], or the compiler
/// will not use the instructions: hence `#[inline(always)]` throughout the kernels.
pub trait Lanes:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// How many sums of a float product fit in registers.
    const FLOAT_TILE: usize;
    /// The same for products of 16-bit and of 8-bit integers.
    const INT16_TILE: usize;
    const INT8_TILE: usize;
    /// Whether `dot_bytes` takes weights as they are stored, so that its sums need a correction.
    const MULTIPLIES_UNSIGNED: bool = false;
    /// Whether `dot_bytes` has to work around saturation, so that `dot_unsigned` is quicker.
    const CAN_SATURATE: bool = false;

    /// Sixteen 32-bit sums.
    type Ints: Copy;
    /// [`Quads`] of weights, ready to be multiplied.
    type Weights: Copy;

    /// Calls `body` in a function that is compiled for this instruction set.
    fn enter<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;
    fn from_array(values: [f32; LANES]) -> Self;
    fn to_array(self) -> [f32; LANES];
    fn from_f16(values: [f16; LANES]) -> Self;
    fn from_bf16(values: [bf16; LANES]) -> Self;
    /// For whole numbers from -127 to 127.
    fn to_i8(self) -> [i8; LANES];
    /// Rounds values from -32767 to 32767.
    fn to_i16(self) -> [i16; LANES];
    /// Loads fewer than sixteen values; the other lanes are zero.
    #[inline(always)]
    fn load_short(values: &[f32]) -> Self {
        Self::from_array(std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0)))
    }
    #[inline(always)]
    fn store_short(self, values: &mut [f32]) {
        values.copy_from_slice(&self.to_array()[..values.len()]);
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Gives `other` where either is NaN, as does `min`.
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn abs(self) -> Self;
    fn round(self) -> Self;
    /// Times two to the `exponent`, a whole number from -126 to 127.
    fn scale(self, exponent: Self) -> Self;
    fn swap_pairs(self) -> Self;
    fn sum(self) -> f32;
    fn largest(self) -> f32;

    /// Weights that are stored 128 too high.
    fn bytes(quads: &Quads) -> Self::Weights;
    fn splat_int(value: i32) -> Self::Ints;
    /// Adds to each lane the dot product of its four weights with the four signed bytes of `quad`.
    fn dot_bytes(sums: Self::Ints, weights: Self::Weights, quad: i32) -> Self::Ints;
    /// The same for weights as they are stored. No two neighbours in `quad` may have the same sign.
    #[inline(always)]
    fn dot_unsigned(_sums: Self::Ints, _weights: &Quads, _quad: i32) -> Self::Ints {
        unreachable!("only for an instruction set that can saturate")
    }
    /// The same into two wrapping 16-bit sums for each lane. Two neighbouring products must fit 16 bits.
    #[inline(always)]
    fn dot_halves(_halves: Self::Ints, _weights: &Quads, _quad: i32) -> Self::Ints {
        unreachable!("only for an instruction set that can saturate")
    }
    /// Adds both 16-bit sums of each lane, each times its 16-bit factor, to its 32-bit one.
    #[inline(always)]
    fn add_halves(_sums: Self::Ints, _halves: Self::Ints, _factors: i32) -> Self::Ints {
        unreachable!("only for an instruction set that can saturate")
    }
    /// The low and the high half of each byte, as weights from 0 to 15.
    fn nibbles(quads: &Quads) -> [Self::Weights; 2];
    /// Up to eight of these, from zero, go before `finish_nibbles`.
    #[inline(always)]
    fn dot_nibbles(sums: Self::Ints, weights: Self::Weights, quad: i32) -> Self::Ints {
        Self::dot_bytes(sums, weights, quad)
    }
    #[inline(always)]
    fn finish_nibbles(sums: Self::Ints) -> Self::Ints {
        sums
    }
    /// Adds to each lane the dot product of its two 16-bit weights with the two halves of `pair`.
    fn dot_int16(sums: Self::Ints, weights: &Quads, pair: i32) -> Self::Ints;
    fn from_ints(sums: Self::Ints) -> Self;

    /// Asks for the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(_address: *const u8) {}

    /// Loads up to sixteen values.
    #[inline(always)]
    fn load(values: &[f32]) -> Self {
        match values.first_chunk() {
            Some(whole) => Self::from_array(*whole),
            None => Self::load_short(values),
        }
    }

    /// Stores up to sixteen values.
    #[inline(always)]
    fn store(self, values: &mut [f32]) {
        match values.first_chunk_mut() {
            Some(whole) => *whole = self.to_array(),
            None => self.store_short(values),
        }
    }
}

/// Implements `+`, `-`, `*` and `/` from four expressions over `$a` and `$b`.
macro_rules! arithmetic {
    ([$($generics:tt)*] $type:ty, |$a:ident, $b:ident| $add:expr, $sub:expr, $mul:expr, $div:expr) => {
        arithmetic!(@one [$($generics)*] $type, Add, add, $a, $b, $add);
        arithmetic!(@one [$($generics)*] $type, Sub, sub, $a, $b, $sub);
        arithmetic!(@one [$($generics)*] $type, Mul, mul, $a, $b, $mul);
        arithmetic!(@one [$($generics)*] $type, Div, div, $a, $b, $div);
    };
    (@one [$($generics:tt)*] $type:ty, $trait:ident, $method:ident, $a:ident, $b:ident, $body:expr) => {
        impl<$($generics)*> std::ops::$trait for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    };
}
use arithmetic;

/// Defines inlined methods whose bodies call intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($arguments:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name($($arguments)*) $(-> $output)? {
            // SAFETY: the processor has these instructions (see `Lanes`), and the masked loads and
            // stores touch only the lanes that their slice covers.
            unsafe { $body }
        }
    )*};
}
use intrinsics;
