//! Tiles of F32 sums.

use super::Tiles;
use crate::kernels::lanes::{LANES, Lanes};

pub struct FloatTiles<'a> {
    pub rows: &'a [f32],
    pub row_stride: usize,
    pub panels: &'a [f32],
    pub panel_stride: usize,
    /// From one input's sixteen values in a panel to the next input's.
    pub step: usize,
    /// How far ahead in `panels` to ask for memory.
    pub ahead: usize,
    pub depth: usize,
}

impl Tiles for FloatTiles<'_> {
    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        V::FLOAT_TILE
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        let Self { row_stride, panel_stride, step, depth, .. } = *self;
        let rows = self.rows[row * row_stride..][..(R - 1) * row_stride + depth].as_ptr();
        let panels =
            &self.panels[panel * panel_stride..][..(C - 1) * panel_stride + (depth - 1) * step + LANES];
        let mut sums = [[V::splat(0.0); C]; R];
        for k in 0..depth {
            let mut weights = [V::splat(0.0); C];
            for (c, weights) in weights.iter_mut().enumerate() {
                // SAFETY: `panels` was cut to reach exactly the last of these.
                *weights = V::from_array(unsafe { *panels.as_ptr().add(c * panel_stride + k * step).cast() });
            }
            if row == 0 {
                (0..C).for_each(|c| {
                    V::prefetch(panels.as_ptr().wrapping_add(c * panel_stride + k * step + self.ahead).cast())
                });
            }
            for (r, sums) in sums.iter_mut().enumerate() {
                // SAFETY: so was `rows`.
                let x = V::splat(unsafe { *rows.add(r * row_stride + k) });
                for c in 0..C {
                    sums[c] = weights[c].mul_add(x, sums[c]);
                }
            }
        }
        sums
    }
}
