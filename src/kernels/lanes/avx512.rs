//! AVX-512 with VNNI: one register holds all sixteen lanes.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::{bf16, f16};

use super::{LANES, Lanes, Quads, arithmetic, intrinsics};

#[derive(Clone, Copy)]
pub struct Avx512(__m512);

pub fn available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vnni")
}

macro_rules! lanewise {
    ($intrinsic:ident($($operand:expr),*)) => {
        // SAFETY: the processor has the instruction; see `Lanes`.
        Avx512(unsafe { $intrinsic($($operand.0),*) })
    };
}

arithmetic!([] Avx512, |a, b|
    lanewise!(_mm512_add_ps(a, b)), lanewise!(_mm512_sub_ps(a, b)),
    lanewise!(_mm512_mul_ps(a, b)), lanewise!(_mm512_div_ps(a, b)));

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as __mmask16
}

impl Lanes for Avx512 {
    const FLOAT_TILE: usize = 24;
    const INT16_TILE: usize = 24;
    const INT8_TILE: usize = 12;
    const MULTIPLIES_UNSIGNED: bool = true;

    type Ints = __m512i;
    type Weights = __m512i;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn with_features<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `available` has found these features; see `Lanes`.
        unsafe { with_features(body) }
    }

    intrinsics! {
            fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
            fn from_array(values: [f32; LANES]) -> Self { Self(cast(values)) }
            fn to_array(self) -> [f32; LANES] { cast(self.0) }
            fn from_f16(values: [f16; LANES]) -> Self { Self(_mm512_cvtph_ps(cast(values))) }
            fn from_bf16(values: [bf16; LANES]) -> Self {
                Self(cast(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(values)))))
            }
            fn to_i8(self) -> [i8; LANES] { cast(_mm512_cvtepi32_epi8(_mm512_cvtps_epi32(self.0))) }
            fn to_i16(self) -> [i16; LANES] { cast(_mm512_cvtepi32_epi16(_mm512_cvtps_epi32(self.0))) }
            fn load_short(values: &[f32]) -> Self {
                Self(_mm512_maskz_loadu_ps(first_lanes(values.len()), values.as_ptr()))
            }
            fn store_short(self, values: &mut [f32]) {
                _mm512_mask_storeu_ps(values.as_mut_ptr(), first_lanes(values.len()), self.0)
            }

            fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
            fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
            fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
            fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
            fn round(self) -> Self { Self(_mm512_roundscale_ps::<_MM_FROUND_NO_EXC>(self.0)) }
            fn scale(self, exponent: Self) -> Self { Self(_mm512_scalef_ps(self.0, exponent.0)) }
            fn swap_pairs(self) -> Self { Self(_mm512_permute_ps::<0b10_11_00_01>(self.0)) }
            fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
            fn largest(self) -> f32 { _mm512_reduce_max_ps(self.0) }

            fn bytes(quads: &Quads) -> __m512i { cast(*quads) }
            fn splat_int(value: i32) -> __m512i { _mm512_set1_epi32(value) }
            fn dot_bytes(sums: __m512i, weights: __m512i, quad: i32) -> __m512i {
                _mm512_dpbusd_epi32(sums, weights, _mm512_set1_epi32(quad))
            }
            fn nibbles(quads: &Quads) -> [__m512i; 2] {
    let both = cast(*quads);
    let low = _mm512_set1_epi8(15);
                [_mm512_and_si512(both, low), _mm512_and_si512(_mm512_srli_epi16::<4>(both), low)]
            }
            fn dot_int16(sums: __m512i, weights: &Quads, pair: i32) -> __m512i {
                _mm512_dpwssd_epi32(sums, cast(*weights), _mm512_set1_epi32(pair))
            }
            fn from_ints(sums: __m512i) -> Self { Self(_mm512_cvtepi32_ps(sums)) }
            fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
}
