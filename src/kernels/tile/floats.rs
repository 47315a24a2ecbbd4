//! Tiles of F32 sums.

use bytemuck::Pod;
use half::{bf16, f16};

use super::Tiles;
use crate::kernels::lanes::{LANES, Lanes};

/// A type in which floats are stored.
pub trait Float: Pod {
    fn widen<V: Lanes>(values: [Self; LANES]) -> V;
}

impl Float for f32 {
    #[inline(always)]
    fn widen<V: Lanes>(values: [Self; LANES]) -> V {
        V::from_array(values)
    }
}

impl Float for f16 {
    #[inline(always)]
    fn widen<V: Lanes>(values: [Self; LANES]) -> V {
        V::from_f16(values)
    }
}

impl Float for bf16 {
    #[inline(always)]
    fn widen<V: Lanes>(values: [Self; LANES]) -> V {
        V::from_bf16(values)
    }
}

/// F32 rows times panels of floats.
pub struct FloatTiles<'a, E> {
    pub rows: &'a [f32],
    pub row_stride: usize,
    pub panels: &'a [E],
    pub panel_stride: usize,
    /// From one input's sixteen values in a panel to the next input's.
    pub step: usize,
    /// How far ahead in `panels` to ask for memory.
    pub ahead: usize,
    pub depth: usize,
}

impl<E: Float> Tiles for FloatTiles<'_, E> {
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
                *weights = E::widen(unsafe { *panels.as_ptr().add(c * panel_stride + k * step).cast() });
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
