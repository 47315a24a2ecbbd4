//! Tiles of 8-bit activations times 8-bit or 4-bit weights, with a scale for each block of 32.

use bytemuck::{Pod, Zeroable};
use half::f16;

use super::{TILE_ROWS, Tiles};
use crate::kernels::lanes::{LANES, Lanes, Quads};

/// How many inputs share a scale in the integer formats.
pub const BLOCK: usize = 32;

pub type Scales = [f16; LANES];

const BYTES_AHEAD: usize = 8 << 10;

/// A block of activations as signed bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Levels {
    pub quads: [i32; BLOCK / 4],
    pub scale: f32,
    /// -128 times the sum of the levels.
    pub correction: i32,
    /// The sum of the values.
    total: f32,
}

impl Levels {
    #[inline(always)]
    pub fn quantize<V: Lanes>(values: &[f32], blocks: &mut [Self]) {
        for (values, block) in values.as_chunks::<BLOCK>().0.iter().zip(blocks) {
            let low = V::load(values);
            let high = V::load(&values[LANES..]);
            let scale = low.abs().max(high.abs()).largest() / 127.0;
            let inverse = V::splat(if scale > f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 });
            let low = (low * inverse).round();
            let high = (high * inverse).round();
            let quads = bytemuck::cast([low.to_i8(), high.to_i8()]);
            let sum = (low + high).sum();
            // `max` can drop a NaN; this keeps it, so that damaged weights are noticed.
            let scale = scale + 0.0 * sum;
            *block = Self { quads, scale, correction: (-128.0 * sum) as i32, total: sum * scale };
        }
    }
}

/// Quantized rows times panels of 8-bit weights, or 4-bit ones if `NIBBLES`.
#[derive(Clone, Copy)]
pub struct Int8Tiles<'a, const NIBBLES: bool> {
    pub rows: &'a [Levels],
    pub row_stride: usize,
    pub values: &'a [Quads],
    pub scales: &'a [Scales],
    pub blocks: usize,
    /// Whether there are too few rows to hide the fetching of weights.
    pub is_streaming: bool,
}

impl<const NIBBLES: bool> Tiles for Int8Tiles<'_, NIBBLES> {
    const PANELS_FOR_ONE_ROW: usize = 1;

    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        V::INT8_TILE
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        match R < TILE_ROWS || self.is_streaming {
            true => self.sums_by::<V, R, C, true>(row, panel),
            false => self.sums_by::<V, R, C, false>(row, panel),
        }
    }
}

impl<const NIBBLES: bool> Int8Tiles<'_, NIBBLES> {
    #[inline(always)]
    fn sums_by<V: Lanes, const R: usize, const C: usize, const STREAMING: bool>(
        &self,
        row: usize,
        panel: usize,
    ) -> [[V; C]; R] {
        let Self { row_stride, blocks, .. } = *self;
        let (quads, factors) = if NIBBLES { (4, 2) } else { (8, 1) };
        let rows = &self.rows[row * row_stride..][..(R - 1) * row_stride + blocks];
        let values = &self.values[panel * blocks * quads..][..C * blocks * quads];
        let scales = &self.scales[panel * blocks * factors..][..C * blocks * factors];
        let ahead = if C == 1 { BYTES_AHEAD } else { size_of_val(values) };
        let mut sums = [[V::splat(0.0); C]; R];
        for b in 0..blocks {
            // SAFETY: the three slices were cut to reach exactly the last that these return.
            let (x, value, scale) = unsafe {
                (
                    |r: usize| rows.get_unchecked(r * row_stride + b),
                    |c: usize, i: usize| values.get_unchecked((c * blocks + b) * quads + i),
                    |c: usize, i: usize| *scales.get_unchecked((c * blocks + b) * factors + i),
                )
            };
            let mut ints = [[V::splat_int(0); C]; R];
            for (r, ints) in ints.iter_mut().enumerate() {
                *ints =
                    [V::splat_int(if V::MULTIPLIES_UNSIGNED && !NIBBLES { x(r).correction } else { 0 }); C];
            }
            for i in 0..quads {
                let mut weights = [[V::bytes(value(0, i)); 2]; C];
                for (c, weights) in weights.iter_mut().enumerate() {
                    *weights = if NIBBLES { V::nibbles(value(c, i)) } else { [V::bytes(value(c, i)); 2] };
                    if STREAMING {
                        V::prefetch(value(c, i).as_ptr().wrapping_add(ahead));
                    }
                }
                for (r, ints) in ints.iter_mut().enumerate() {
                    for (ints, [low, high]) in ints.iter_mut().zip(weights) {
                        *ints = match NIBBLES {
                            true => V::dot_nibbles(
                                V::dot_nibbles(*ints, low, x(r).quads[i]),
                                high,
                                x(r).quads[i + 4],
                            ),
                            false => V::dot_bytes(*ints, low, x(r).quads[i]),
                        };
                    }
                }
            }
            for c in 0..C {
                if !STREAMING {
                    // Each tile fetches a part of the next panels.
                    V::prefetch(value(c, row / TILE_ROWS % quads).as_ptr().wrapping_add(size_of_val(values)));
                }
                let factor = V::from_f16(scale(c, 0));
                for r in 0..R {
                    let ints = if NIBBLES { V::finish_nibbles(ints[r][c]) } else { ints[r][c] };
                    sums[r][c] = V::from_ints(ints).mul_add(factor * V::splat(x(r).scale), sums[r][c]);
                    if NIBBLES {
                        sums[r][c] = V::from_f16(scale(c, 1)).mul_add(V::splat(x(r).total), sums[r][c]);
                    }
                }
            }
        }
        sums
    }
}
