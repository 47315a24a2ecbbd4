//! Tiles of 16-bit integers: twice the speed of floats, at about the accuracy of F16.
//!
//! Both vectors of a dot product are scaled to a length just under 2^15, so no sum can overflow.

use super::Tiles;
use crate::kernels::lanes::{LANES, Lanes, Quads};
use crate::kernels::math::moments;

const LENGTH: f32 = 32_700.0;

/// Fills `words`, padding with zeros, and returns what one unit of them is worth.
#[inline(always)]
pub fn to_words<V: Lanes>(values: &[f32], words: &mut [[i16; LANES]]) -> f32 {
    let scale = (moments::<V>(values, false).1 * values.len() as f32).sqrt() / LENGTH;
    // Below this, squares have underflowed and the length is too short.
    let inverse = V::splat(if scale > 1e-20 { 1.0 / scale } else { 0.0 });
    for (values, words) in values.chunks(LANES).zip(words) {
        *words = (V::load(values) * inverse).to_i16();
    }
    scale
}

/// Strides count in items of the slice that they belong to.
pub struct WordTiles<'a> {
    /// Two words in each.
    pub rows: &'a [i32],
    pub row_stride: usize,
    pub row_scales: &'a [f32],
    pub row_scale_stride: usize,
    /// For each pair of inputs, two words in each lane.
    pub panels: &'a [Quads],
    pub panel_stride: usize,
    pub panel_scales: &'a [[f32; LANES]],
    pub panel_scale_stride: usize,
    pub pairs: usize,
}

impl Tiles for WordTiles<'_> {
    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        V::WORD_TILE
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        let Self { row_stride, panel_stride, pairs, .. } = *self;
        let rows = &self.rows[row * row_stride..][..(R - 1) * row_stride + pairs];
        let panels = &self.panels[panel * panel_stride..][..(C - 1) * panel_stride + pairs];
        let mut ints = [[V::start(0); C]; R];
        for k in 0..pairs {
            for (r, ints) in ints.iter_mut().enumerate() {
                for (c, ints) in ints.iter_mut().enumerate() {
                    // SAFETY: both slices were cut to reach exactly the last of these.
                    let (weights, pair) = unsafe {
                        (panels.get_unchecked(c * panel_stride + k), rows.get_unchecked(r * row_stride + k))
                    };
                    *ints = V::dot_words(*ints, weights, *pair);
                }
            }
        }
        let mut sums = [[V::splat(0.0); C]; R];
        for c in 0..C {
            let factor = V::from_array(self.panel_scales[(panel + c) * self.panel_scale_stride]);
            for r in 0..R {
                sums[r][c] = V::from_ints(ints[r][c])
                    * factor
                    * V::splat(self.row_scales[(row + r) * self.row_scale_stride]);
            }
        }
        sums
    }
}
