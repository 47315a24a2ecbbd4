//! Tiles of 8-bit activations times 8-bit weights, with a scale for each run of [`RUN`] inputs.
//!
//! With a scale for each block of 32, a third of the instructions only scale sums, and half of the
//! registers hold them. These tiles are for an encoder whose time is nearly all in such products.

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::{TILE_ROWS, Tiles};
use crate::kernels::lanes::{LANES, Lanes, Quads};

pub const RUN: usize = 128;
const QUADS: usize = RUN / 4;

/// A run of values as signed bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    pub quads: [i32; QUADS],
    pub scale: f32,
    /// -128 times the sum of the levels.
    correction: i32,
}

impl Run {
    #[inline(always)]
    pub fn quantize<V: Lanes>(values: &[f32], runs: &mut [Self]) {
        for (values, run) in values.as_chunks::<RUN>().0.iter().zip(runs) {
            let vectors = values.as_chunks::<LANES>().0;
            let mut largest = V::splat(0.0);
            for vector in vectors {
                largest = largest.max(V::from_array(*vector).abs());
            }
            let scale = largest.largest() / 127.0;
            let inverse = V::splat(if scale > f32::MIN_POSITIVE { 1.0 / scale } else { 0.0 });
            let mut sum = V::splat(0.0);
            for (vector, bytes) in vectors.iter().zip(cast_slice_mut(&mut run.quads)) {
                let levels = (V::from_array(*vector) * inverse).round();
                *bytes = levels.to_i8();
                sum = sum + levels;
            }
            let sum = sum.sum();
            // `max` can drop a NaN; this keeps it, so that damaged weights are noticed.
            run.scale = scale + 0.0 * sum;
            run.correction = (-128.0 * sum) as i32;
        }
    }
}

pub struct Int8RunTiles<'a> {
    pub rows: &'a [Run],
    pub values: &'a [[Quads; QUADS]],
    pub scales: &'a [[f32; LANES]],
    /// In each row and each panel.
    pub runs: usize,
}

impl Tiles for Int8RunTiles<'_> {
    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        V::INT16_TILE
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        let runs = self.runs;
        let rows: [_; R] = std::array::from_fn(|r| &self.rows[(row + r) * runs..][..runs]);
        let values: [_; C] = std::array::from_fn(|c| &self.values[(panel + c) * runs..][..runs]);
        let scales: [_; C] = std::array::from_fn(|c| &self.scales[(panel + c) * runs..][..runs]);

        // The tiles of these panels fetch the next panels between them, at an even pace.
        let tiles = (self.rows.len() / runs).div_ceil(TILE_ROWS);
        let pace = (C * size_of::<Quads>()).div_ceil(2 * tiles);
        let next_panels = values[C - 1].as_ptr_range().end.cast::<u8>();
        let mut ahead = next_panels.wrapping_add(row / TILE_ROWS * runs * QUADS * 2 * pace);

        let mut sums = [[V::splat(0.0); C]; R];
        for run in 0..runs {
            let mut ints = [[V::splat_int(0); C]; R];
            for (ints, row) in ints.iter_mut().zip(rows).filter(|_| V::MULTIPLIES_UNSIGNED) {
                *ints = [V::splat_int(row[run].correction); C];
            }
            for i in 0..QUADS {
                V::prefetch(ahead);
                V::prefetch(ahead.wrapping_add(pace));
                ahead = ahead.wrapping_add(2 * pace);
                let mut weights = [V::bytes(&values[0][run][i]); C];
                for c in 1..C {
                    weights[c] = V::bytes(&values[c][run][i]);
                }
                for r in 0..R {
                    for c in 0..C {
                        ints[r][c] = V::dot_bytes(ints[r][c], weights[c], rows[r][run].quads[i]);
                    }
                }
            }
            for r in 0..R {
                for c in 0..C {
                    let scale = V::from_array(scales[c][run]) * V::splat(rows[r][run].scale);
                    sums[r][c] = V::from_ints(ints[r][c]).mul_add(scale, sums[r][c]);
                }
            }
        }
        sums
    }
}
