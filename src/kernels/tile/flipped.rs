//! Many rows times 8-bit weights, for AVX2, whose sum of two neighbouring products can saturate.
//!
//! It cannot if their signs differ. So where two activations have the same sign, the second is negated,
//! and meets a complemented weight. A block of weights is laid out once for each of the four ways to
//! flip a quad, and each quad of each row picks its own. The sums are those of [`Int8Tiles`], bit for bit.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable, cast, cast_ref};

use super::{BLOCK, Int8Tiles, Levels, TILE_ROWS, Tiles};
use crate::kernels::lanes::{LANES, Lanes};

const QUADS: usize = BLOCK / 4;
const PANELS: usize = 2;

/// The bytes of a quad that each way flips.
const FLIPS: [u32; 4] = [0, 0xff00, 0xff00_0000, 0xff00_ff00];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; LANES]);

/// A block of activations in which no two neighbours have the same sign.
#[derive(Clone, Copy)]
struct Flipped {
    quads: [i32; QUADS],
    /// Of each quad, in bytes from the first way's weights.
    ways: [u32; QUADS],
    scale: f32,
    correction: i32,
}

impl Flipped {
    #[inline(always)]
    fn new(levels: &Levels) -> Self {
        let mut quads = levels.quads;
        let mut ways = [0; QUADS];
        let mut moved = 0;
        for (quad, way) in quads.iter_mut().zip(&mut ways) {
            // All ones for a pair to flip.
            let [low, high] = [16, 0].map(|shift| !((*quad ^ (*quad << 8)) << shift) >> 31);
            let [second, fourth] = [(*quad << 16 >> 24) & low, (*quad >> 24) & high];
            *quad ^= ((second ^ -second) & 0xff) << 8 | (fourth ^ -fourth) << 24;
            *way = ((low & 1 | high & 2) as usize * PANELS * size_of::<Line>()) as u32;
            moved += second + fourth;
        }
        // Such a product comes out 127 times its activation too low, and not 128 times too high.
        Self { quads, ways, scale: levels.scale, correction: levels.correction + 255 * moved }
    }
}

pub struct FlippedTiles<'a> {
    plain: Int8Tiles<'a, false>,
    /// Block after block, each for all the rows.
    rows: Vec<Flipped>,
    /// Of the current panels, for each row.
    sums: RefCell<Vec<[Line; PANELS]>>,
}

impl<'a> FlippedTiles<'a> {
    #[inline(always)]
    pub fn new(plain: Int8Tiles<'a, false>, count: usize) -> Self {
        let mut rows = Vec::with_capacity(plain.blocks * count);
        for block in 0..plain.blocks {
            for row in 0..count {
                rows.push(Flipped::new(&plain.rows[row * plain.row_stride + block]));
            }
        }
        Self { plain, rows, sums: RefCell::new(vec![Zeroable::zeroed(); count]) }
    }
}

impl Tiles for FlippedTiles<'_> {
    #[inline(always)]
    fn capacity<V: Lanes>() -> usize {
        PANELS * TILE_ROWS
    }

    #[inline(always)]
    fn begin<V: Lanes>(&self, panel: usize, count: usize) {
        let Int8Tiles { values, scales, blocks, .. } = self.plain;
        let sums = &mut **self.sums.borrow_mut();
        let mut weights = [[Line::zeroed(); FLIPS.len() * PANELS]; QUADS];
        sums.fill(Zeroable::zeroed());
        for (b, rows) in self.rows.chunks_exact(sums.len()).enumerate() {
            let mut factors = [V::splat(0.0); PANELS];
            for c in 0..PANELS {
                // A last panel that is alone is computed twice.
                let block = (panel + c.min(count - 1)) * blocks + b;
                factors[c] = V::from_f16(scales[block]);
                for (weights, stored) in weights.iter_mut().zip(&values[block * QUADS..]) {
                    V::prefetch(stored.as_ptr().wrapping_add(BLOCK * LANES));
                    for (way, flip) in FLIPS.into_iter().enumerate() {
                        weights[way * PANELS + c] =
                            Line(cast::<_, [u32; LANES]>(*stored).map(|quad| quad ^ flip));
                    }
                }
            }
            for (x, sums) in rows.iter().zip(&mut *sums) {
                let mut ints = [V::splat_int(x.correction); PANELS];
                for (i, weights) in weights.iter().enumerate() {
                    for (c, ints) in ints.iter_mut().enumerate() {
                        // SAFETY: the way is one of the four.
                        let line = unsafe { &*weights.as_ptr().byte_add(x.ways[i] as usize).add(c) };
                        *ints = V::dot_unsigned(*ints, cast_ref(line), x.quads[i]);
                    }
                }
                for c in 0..PANELS {
                    let so_far = V::from_array(cast(sums[c]));
                    sums[c] = cast(
                        V::from_ints(ints[c]).mul_add(factors[c] * V::splat(x.scale), so_far).to_array(),
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, _panel: usize) -> [[V; C]; R] {
        let all = self.sums.borrow();
        let mut sums = [[V::splat(0.0); C]; R];
        for r in 0..R {
            for c in 0..C.min(PANELS) {
                sums[r][c] = V::from_array(cast(all[row + r][c]));
            }
        }
        sums
    }
}
