//! Tiles of 8-bit activations times 8-bit weights, with a scale for each run of [`RUN`] inputs.
//!
//! With a scale for each block of 32, a third of the instructions only scale sums, and half of the
//! registers hold them. These tiles are for an encoder whose time is nearly all in such products.

use bytemuck::cast;

use super::{BLOCK, RUN, Run, TILE_ROWS, Tiles};
use crate::kernels::lanes::{LANES, Lanes, Quads};

const QUADS: usize = RUN / 4;
const QUADS_PER_BLOCK: usize = BLOCK / 4;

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
        // AVX2 has 16-bit sums beside the 32-bit ones.
        if V::CAN_SATURATE { V::INT8_TILE } else { V::INT16_TILE }
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R] {
        let runs = self.runs;
        let rows: [_; R] = std::array::from_fn(|r| &self.rows[(row + r) * runs..][..runs]);
        let values: [_; C] = std::array::from_fn(|c| &self.values[(panel + c) * runs..][..runs]);
        let scales: [_; C] = std::array::from_fn(|c| &self.scales[(panel + c) * runs..][..runs]);

        // The tiles of these panels fetch the next panels between them, at an even pace.
        let height = TILE_ROWS.min(Self::capacity::<V>());
        let fetches = C.div_ceil(2);
        let pace = (C * size_of::<Quads>()).div_ceil(fetches * (self.rows.len() / runs).div_ceil(height));
        let next_panels = values[C - 1].as_ptr_range().end.cast::<u8>();
        let mut ahead = next_panels.wrapping_add(row / height * runs * QUADS * fetches * pace);
        let mut fetch = || {
            for _ in 0..fetches {
                V::prefetch(ahead);
                ahead = ahead.wrapping_add(pace);
            }
        };

        let mut sums = [[V::splat(0.0); C]; R];
        for run in 0..runs {
            let x: [_; R] = std::array::from_fn(|r| &rows[r][run]);
            let weights: [_; C] = std::array::from_fn(|c| &values[c][run]);
            let ints = match V::CAN_SATURATE {
                true => dot_in_16_bits::<V, R, C>(x, weights, &mut fetch),
                false => dot::<V, R, C>(x, weights, &mut fetch),
            };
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

/// One run of each row times one run of each panel.
#[inline(always)]
fn dot<V: Lanes, const R: usize, const C: usize>(
    x: [&Run; R],
    panels: [&[Quads; QUADS]; C],
    fetch: &mut impl FnMut(),
) -> [[V::Ints; C]; R] {
    let mut ints = [[V::splat_int(0); C]; R];
    for (ints, x) in ints.iter_mut().zip(x).filter(|_| V::MULTIPLIES_UNSIGNED) {
        *ints = [V::splat_int(x.correction); C];
    }
    for i in 0..QUADS {
        fetch();
        let mut weights = [V::bytes(&panels[0][i]); C];
        for c in 1..C {
            weights[c] = V::bytes(&panels[c][i]);
        }
        for r in 0..R {
            for c in 0..C {
                ints[r][c] = V::dot_bytes(ints[r][c], weights[c], x[r].quads[i]);
            }
        }
    }
    ints
}

/// The same for AVX2, which saves nearly half of its multiplications by widening only once for each block.
/// The sums wrap on the way, but [`Run`] is scaled so that they end within 16 bits.
#[inline(always)]
fn dot_in_16_bits<V: Lanes, const R: usize, const C: usize>(
    x: [&Run; R],
    panels: [&[Quads; QUADS]; C],
    fetch: &mut impl FnMut(),
) -> [[V::Ints; C]; R] {
    let mut ints = [[V::splat_int(0); C]; R];
    for block in 0..RUN / BLOCK {
        let mut halves = [[V::splat_int(0); C]; R];
        for r in 0..R {
            halves[r] = [V::splat_int(cast(x[r].half_corrections[block])); C];
        }
        for quad in 0..QUADS_PER_BLOCK {
            let i = block * QUADS_PER_BLOCK + quad;
            fetch();
            for r in 0..R {
                for c in 0..C {
                    halves[r][c] = V::dot_halves(halves[r][c], &panels[c][i], x[r].quads[i]);
                }
            }
        }
        for r in 0..R {
            for c in 0..C {
                ints[r][c] = V::add_halves(ints[r][c], halves[r][c], cast(x[r].half_factors[block]));
            }
        }
    }
    ints
}
