//! AVX2, with or without AVX-VNNI: two registers hold the sixteen lanes.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{LANES, Lanes, Quads, arithmetic, intrinsics};

#[derive(Clone, Copy)]
pub struct Avx2<const VNNI: bool>([__m256; 2]);

type Pair = [__m256i; 2];

pub fn available(vnni: bool) -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
        && (!vnni || is_x86_feature_detected!("avxvnni"))
}

/// Evaluates the expression for each of the two registers.
macro_rules! both {
    (|$half:ident| $value:expr) => {
        [
            {
                let $half = 0;
                $value
            },
            {
                let $half = 1;
                $value
            },
        ]
    };
}

macro_rules! lanewise {
    ($intrinsic:ident($($operand:expr),*)) => {
        // SAFETY: the processor has the instruction; see `Lanes`.
        Avx2(unsafe { both!(|h| $intrinsic($($operand.0[h]),*)) })
    };
}

arithmetic!([const VNNI: bool] Avx2<VNNI>, |a, b|
    lanewise!(_mm256_add_ps(a, b)), lanewise!(_mm256_sub_ps(a, b)),
    lanewise!(_mm256_mul_ps(a, b)), lanewise!(_mm256_div_ps(a, b)));

/// Combines all the lanes with a 256-bit intrinsic.
macro_rules! reduce {
    ($intrinsic:ident($halves:expr)) => {{
        let x = $intrinsic($halves[0], $halves[1]);
        let x = $intrinsic(x, _mm256_permute2f128_ps::<1>(x, x));
        let x = $intrinsic(x, _mm256_permute_ps::<0b01_00_11_10>(x));
        _mm256_cvtss_f32($intrinsic(x, _mm256_permute_ps::<0b10_11_00_01>(x)))
    }};
}

/// Makes the compiler add here and now. It would rather add a block's products last, and spill them.
#[inline]
#[target_feature(enable = "avx2")]
fn settled(mut sums: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

intrinsics! {
    fn first_lanes(count: usize) -> Pair {
        let lanes: Pair = cast([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        both!(|h| _mm256_cmpgt_epi32(_mm256_set1_epi32(count.min(LANES) as i32), lanes[h]))
    }
    fn add_products(sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
        let pairs = _mm256_maddubs_epi16(unsigned, signed);
        settled(_mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
    }
}

impl<const VNNI: bool> Lanes for Avx2<VNNI> {
    const FLOAT_TILE: usize = 6;
    const INT16_TILE: usize = 6;
    const INT8_TILE: usize = if VNNI { 6 } else { 4 };
    const MULTIPLIES_UNSIGNED: bool = VNNI;
    const CAN_SATURATE: bool = !VNNI;

    type Ints = Pair;
    type Weights = Pair;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `available` has found these features; see `Lanes`.
        unsafe { if VNNI { with_vnni(body) } else { with_avx2(body) } }
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self([_mm256_set1_ps(value); 2]) }
        fn from_array(values: [f32; LANES]) -> Self { Self(cast(values)) }
        fn to_array(self) -> [f32; LANES] { cast(self.0) }
        fn from_f16(values: [f16; LANES]) -> Self {
            let halves: [__m128i; 2] = cast(values);
            Self(both!(|h| _mm256_cvtph_ps(halves[h])))
        }
        fn from_bf16(values: [bf16; LANES]) -> Self {
            let halves: [__m128i; 2] = cast(values);
            Self(cast(both!(|h| _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves[h])))))
        }
        fn to_i8(self) -> [i8; LANES] {
            let [low, high]: [__m128i; 2] = cast(self.to_i16());
            cast(_mm_packs_epi16(low, high))
        }
        fn to_i16(self) -> [i16; LANES] {
            let [low, high] = both!(|h| _mm256_cvtps_epi32(self.0[h]));
            cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi32(low, high)))
        }
        fn load_short(values: &[f32]) -> Self {
            let mask = first_lanes(values.len());
            Self(both!(|h| _mm256_maskload_ps(values.as_ptr().wrapping_add(8 * h), mask[h])))
        }
        // No masked store: it is very slow on AMD processors before Zen 4.

        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(both!(|h| _mm256_fmadd_ps(self.0[h], factor.0[h], addend.0[h])))
        }
        fn max(self, other: Self) -> Self { Self(both!(|h| _mm256_max_ps(self.0[h], other.0[h]))) }
        fn min(self, other: Self) -> Self { Self(both!(|h| _mm256_min_ps(self.0[h], other.0[h]))) }
        fn abs(self) -> Self { Self(both!(|h| _mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0[h]))) }
        fn round(self) -> Self { Self(both!(|h| _mm256_round_ps::<_MM_FROUND_NO_EXC>(self.0[h]))) }
        fn scale(self, exponent: Self) -> Self {
            let biased = (exponent + Self::splat(127.0)).0;
            self * Self(cast(both!(|h| _mm256_slli_epi32::<23>(_mm256_cvtps_epi32(biased[h])))))
        }
        fn swap_pairs(self) -> Self { Self(both!(|h| _mm256_permute_ps::<0b10_11_00_01>(self.0[h]))) }
        fn sum(self) -> f32 { reduce!(_mm256_add_ps(self.0)) }
        fn largest(self) -> f32 { reduce!(_mm256_max_ps(self.0)) }

        fn bytes(quads: &Quads) -> Pair {
            let stored: Pair = cast(*quads);
            if VNNI { stored } else { both!(|h| _mm256_xor_si256(stored[h], _mm256_set1_epi8(-128))) }
        }
        fn splat_int(value: i32) -> Pair { [_mm256_set1_epi32(value); 2] }
        fn dot_bytes(sums: Pair, weights: Pair, quad: i32) -> Pair {
            if VNNI {
                return Self::dot_nibbles(sums, weights, quad);
            }
            // `maddubs` saturates on full-range bytes; with the signs moved across, it cannot.
            let quad = _mm256_set1_epi32(quad);
            both!(|h| add_products(sums[h], _mm256_abs_epi8(weights[h]), _mm256_sign_epi8(quad, weights[h])))
        }
        fn dot_unsigned(sums: Pair, weights: &Quads, quad: i32) -> Pair {
            let weights: Pair = cast(*weights);
            both!(|h| add_products(sums[h], weights[h], _mm256_set1_epi32(quad)))
        }
        fn dot_halves(halves: Pair, weights: &Quads, quad: i32) -> Pair {
            Avx2::<false>::dot_nibbles(halves, cast(*weights), quad)
        }
        fn add_halves(sums: Pair, halves: Pair, factors: i32) -> Pair {
            both!(|h| _mm256_add_epi32(sums[h], _mm256_madd_epi16(halves[h], _mm256_set1_epi32(factors))))
        }
        fn nibbles(quads: &Quads) -> [Pair; 2] {
            let stored: Pair = cast(*quads);
            let low = _mm256_set1_epi8(15);
            [
                both!(|h| _mm256_and_si256(stored[h], low)),
                both!(|h| _mm256_and_si256(_mm256_srli_epi16::<4>(stored[h]), low)),
            ]
        }
        fn dot_nibbles(sums: Pair, weights: Pair, quad: i32) -> Pair {
            let quad = _mm256_set1_epi32(quad);
            if VNNI {
                both!(|h| _mm256_dpbusd_avx_epi32(sums[h], weights[h], quad))
            } else {
                // Sixteen such products fit sixteen bits.
                both!(|h| settled(_mm256_add_epi16(sums[h], _mm256_maddubs_epi16(weights[h], quad))))
            }
        }
        fn finish_nibbles(sums: Pair) -> Pair {
            if VNNI { sums } else { both!(|h| _mm256_madd_epi16(sums[h], _mm256_set1_epi16(1))) }
        }
        fn dot_int16(sums: Pair, weights: &Quads, pair: i32) -> Pair {
            let weights: Pair = cast(*weights);
            let pair = _mm256_set1_epi32(pair);
            if VNNI {
                both!(|h| _mm256_dpwssd_avx_epi32(sums[h], weights[h], pair))
            } else {
                both!(|h| settled(_mm256_add_epi32(sums[h], _mm256_madd_epi16(weights[h], pair))))
            }
        }
        fn from_ints(sums: Pair) -> Self { Self(both!(|h| _mm256_cvtepi32_ps(sums[h]))) }
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
