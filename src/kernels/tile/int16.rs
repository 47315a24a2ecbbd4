//! Tiles of 16-bit integers: twice the speed of floats, at about the accuracy of F16.
//!
//! A dot product is summed in runs. Both vectors of a run are scaled to a length just under 2^15, so
//! no sum can overflow.

use super::Tiles;
use crate::kernels::lanes::{LANES, Lanes};

pub const LENGTH: f32 = 32_700.0;
/// A longer run would leave each value fewer bits than F16 has.
pub const LONGEST_RUN: usize = 256;

pub type Int16s = [i16; LANES];

/// Fills `int16s`, padding with zeros, and returns what one unit of them is worth.
#[inline(always)]
pub fn to_int16<V: Lanes>(values: &[f32], int16s: &mut [Int16s]) -> f32 {
    let mut squares = V::splat(0.0);
    for chunk in values.chunks(LANES) {
        squares = V::load(chunk).mul_add(V::load(chunk), squares);
    }
    in_units::<V>(squares.sum().sqrt() * (1.0 / LENGTH), values, int16s)
}

/// The same for a given unit.
#[inline(always)]
pub fn in_units<V: Lanes>(unit: f32, values: &[f32], int16s: &mut [Int16s]) -> f32 {
    // Below this, squares have underflowed and the length is too short.
    let inverse = V::splat(if unit > 1e-20 { 1.0 / unit } else { 0.0 });
    let (whole, rest) = values.as_chunks::<LANES>();
    for (values, int16s) in whole.iter().zip(&mut *int16s) {
        *int16s = (V::from_array(*values) * inverse).to_i16();
    }
    if !rest.is_empty() {
        int16s[whole.len()] = (V::load_short(rest) * inverse).to_i16();
    }
    unit
}

/// Each `i32` is a pair of int16 values. Strides count in items of the slice that they belong to.
pub struct Int16Tiles<'a> {
    pub rows: &'a [i32],
    pub row_stride: usize,
    /// One for each run.
    pub row_units: &'a [f32],
    pub row_unit_stride: usize,
    pub panels: &'a [i32],
    pub panel_stride: usize,
    /// From one pair's sixteen values in a panel to the next pair's.
    pub step: usize,
    /// Sixteen for each run.
    pub panel_units: &'a [f32],
    pub panel_unit_stride: usize,
    /// How far ahead in `panels` to ask for memory.
    pub ahead: usize,
    pub runs: usize,
    /// In each run.
    pub pairs: usize,
}

impl Tiles for Int16Tiles<'_> {
    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        V::INT16_TILE
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        // The first tile of some panels asks for the next ones.
        match R == 1 || row == 0 {
            true => self.all_runs::<V, R, C, true>(row, panel),
            false => self.all_runs::<V, R, C, false>(row, panel),
        }
    }
}

impl Int16Tiles<'_> {
    #[inline(always)]
    fn all_runs<V: Lanes, const R: usize, const C: usize, const FETCHES: bool>(
        &self,
        row: usize,
        panel: usize,
    ) -> [[V; C]; R] {
        let mut sums = self.run::<V, R, C, FETCHES>(row, panel, 0);
        for run in 1..self.runs {
            let more = self.run::<V, R, C, FETCHES>(row, panel, run);
            for r in 0..R {
                for c in 0..C {
                    sums[r][c] = sums[r][c] + more[r][c];
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn run<V: Lanes, const R: usize, const C: usize, const FETCHES: bool>(
        &self,
        row: usize,
        panel: usize,
        run: usize,
    ) -> [[V; C]; R] {
        let Self { row_stride, panel_stride, step, pairs, .. } = *self;
        let rows = self.rows[row * row_stride + run * pairs..][..(R - 1) * row_stride + pairs].as_ptr();
        let panels = &self.panels[panel * panel_stride + run * pairs * step..];
        let panels = panels[..(C - 1) * panel_stride + (pairs - 1) * step + LANES].as_ptr();
        let mut ints = [[V::splat_int(0); C]; R];
        for k in 0..pairs {
            let at = |c: usize| panels.wrapping_add(c * panel_stride + k * step);
            if FETCHES {
                (0..C).for_each(|c| V::prefetch(at(c).wrapping_add(self.ahead).cast()));
            }
            for (r, ints) in ints.iter_mut().enumerate() {
                for (c, ints) in ints.iter_mut().enumerate() {
                    // SAFETY: both slices were cut to reach exactly the last of these.
                    *ints = unsafe { V::dot_int16(*ints, &*at(c).cast(), *rows.add(r * row_stride + k)) };
                }
            }
        }
        let mut sums = [[V::splat(0.0); C]; R];
        let mut units = [V::splat(0.0); C];
        for (c, unit) in units.iter_mut().enumerate() {
            *unit = V::load(&self.panel_units[(panel + c) * self.panel_unit_stride + run * LANES..][..LANES]);
        }
        for r in 0..R {
            let unit = V::splat(self.row_units[(row + r) * self.row_unit_stride + run]);
            for c in 0..C {
                sums[r][c] = V::from_ints(ints[r][c]) * units[c] * unit;
            }
        }
        sums
    }
}
