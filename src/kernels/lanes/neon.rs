//! NEON, with or without the dot-product extension: four registers hold the sixteen lanes.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;
use half::{bf16, f16};

use super::{LANES, Lanes, Quads, arithmetic, intrinsics};

#[derive(Clone, Copy)]
pub struct Neon<const DOT: bool>([float32x4_t; 4]);

pub fn available(dot: bool) -> bool {
    is_aarch64_feature_detected!("neon") && (!dot || is_aarch64_feature_detected!("dotprod"))
}

/// Evaluates the expression for each of the four registers.
macro_rules! each {
    (|$part:ident| $value:expr) => {
        each!(@ $part, $value, 0 1 2 3)
    };
    (@ $part:ident, $value:expr, $($index:literal)*) => {
        [$({
            let $part = $index;
            $value
        }),*]
    };
}

macro_rules! lanewise {
    ($intrinsic:ident($($operand:expr),*)) => {
        // SAFETY: the processor has the instruction; see `Lanes`.
        Neon(unsafe { each!(|i| $intrinsic($($operand.0[i]),*)) })
    };
}

arithmetic!([const DOT: bool] Neon<DOT>, |a, b|
    lanewise!(vaddq_f32(a, b)), lanewise!(vsubq_f32(a, b)), lanewise!(vmulq_f32(a, b)), lanewise!(vdivq_f32(a, b)));

// Stable Rust has no intrinsics for these two instructions in the oldest version that we support.
intrinsics! {
    fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
        asm!(
            ".arch_extension dotprod",
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags),
        );
        sums
    }
    fn fcvtl(halves: uint16x4_t) -> float32x4_t {
        let floats;
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) floats, in(vreg) halves, options(pure, nomem, nostack));
        floats
    }
}

impl<const DOT: bool> Lanes for Neon<DOT> {
    const FLOAT_TILE: usize = 6;
    const INT16_TILE: usize = 6;
    const INT8_TILE: usize = 3;

    type Ints = [int32x4_t; 4];
    type Weights = [int8x16_t; 4];

    #[inline(never)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
            fn splat(value: f32) -> Self { Self([vdupq_n_f32(value); 4]) }
            fn from_array(values: [f32; LANES]) -> Self { Self(cast(values)) }
            fn to_array(self) -> [f32; LANES] { cast(self.0) }
            fn from_f16(values: [f16; LANES]) -> Self {
                let parts: [uint16x4_t; 4] = cast(values);
                Self(each!(|i| fcvtl(parts[i])))
            }
            fn from_bf16(values: [bf16; LANES]) -> Self {
                let parts: [uint16x4_t; 4] = cast(values);
                Self(cast(each!(|i| vshll_n_u16::<16>(parts[i]))))
            }
            fn to_i8(self) -> [i8; LANES] {
                let [low, high]: [int16x8_t; 2] = cast(self.to_i16());
                cast(vmovn_high_s16(vmovn_s16(low), high))
            }
            fn to_i16(self) -> [i16; LANES] {
                let [a, b, c, d] = each!(|i| vcvtnq_s32_f32(self.0[i]));
                cast([vmovn_high_s32(vmovn_s32(a), b), vmovn_high_s32(vmovn_s32(c), d)])
            }

            fn mul_add(self, factor: Self, addend: Self) -> Self { Self(each!(|i| vfmaq_f32(addend.0[i], self.0[i], factor.0[i]))) }
            // NEON's own maximum and minimum treat NaN otherwise.
            fn max(self, other: Self) -> Self { Self(each!(|i| vbslq_f32(vcgtq_f32(self.0[i], other.0[i]), self.0[i], other.0[i]))) }
            fn min(self, other: Self) -> Self { Self(each!(|i| vbslq_f32(vcltq_f32(self.0[i], other.0[i]), self.0[i], other.0[i]))) }
            fn abs(self) -> Self { Self(each!(|i| vabsq_f32(self.0[i]))) }
            fn round(self) -> Self { Self(each!(|i| vrndnq_f32(self.0[i]))) }
            fn scale(self, exponent: Self) -> Self {
                let biased = (exponent + Self::splat(127.0)).0;
                self * Self(cast(each!(|i| vshlq_n_s32::<23>(vcvtq_s32_f32(biased[i])))))
            }
            fn swap_pairs(self) -> Self { Self(each!(|i| vrev64q_f32(self.0[i]))) }
            fn sum(self) -> f32 { vaddvq_f32(vaddq_f32(vaddq_f32(self.0[0], self.0[1]), vaddq_f32(self.0[2], self.0[3]))) }
            fn largest(self) -> f32 {
                vmaxnmvq_f32(vmaxnmq_f32(vmaxnmq_f32(self.0[0], self.0[1]), vmaxnmq_f32(self.0[2], self.0[3])))
            }

            fn bytes(quads: &Quads) -> Self::Weights {
                let stored: Self::Weights = cast(*quads);
                each!(|i| veorq_s8(stored[i], vdupq_n_s8(-128)))
            }
            fn splat_int(value: i32) -> Self::Ints { [vdupq_n_s32(value); 4] }
            fn dot_bytes(sums: Self::Ints, weights: Self::Weights, quad: i32) -> Self::Ints {
                let quad: int8x16_t = cast(vdupq_n_s32(quad));
                if DOT {
                    return each!(|i| sdot(sums[i], weights[i], quad));
                }
                // Two products fit sixteen bits, since no activation is -128.
                each!(|i| {
    let low = vmull_s8(vget_low_s8(weights[i]), vget_low_s8(quad));
    let high = vmull_high_s8(weights[i], quad);
                    vpadalq_s16(sums[i], vpaddq_s16(low, high))
                })
            }
            fn nibbles(quads: &Quads) -> [Self::Weights; 2] {
                let stored: [uint8x16_t; 4] = cast(*quads);
                cast([each!(|i| vandq_u8(stored[i], vdupq_n_u8(15))), each!(|i| vshrq_n_u8::<4>(stored[i]))])
            }
            fn dot_int16(sums: Self::Ints, weights: &Quads, pair: i32) -> Self::Ints {
                let stored: [int16x8_t; 4] = cast(*weights);
                let pair: int16x4_t = cast(vdup_n_s32(pair));
                each!(|i| {
                    // The first and the second int16 value of eight lanes.
    let first = vuzp1q_s16(stored[i & 2], stored[i | 1]);
    let second = vuzp2q_s16(stored[i & 2], stored[i | 1]);
                    match i & 1 {
                        0 => vmlal_lane_s16::<1>(vmlal_lane_s16::<0>(sums[i], vget_low_s16(first), pair), vget_low_s16(second), pair),
                        _ => vmlal_high_lane_s16::<1>(vmlal_high_lane_s16::<0>(sums[i], first, pair), second, pair),
                    }
                })
            }
            fn from_ints(sums: Self::Ints) -> Self { Self(each!(|i| vcvtq_f32_s32(sums[i]))) }
            fn prefetch(address: *const u8) {
                asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
            }
        }
}
