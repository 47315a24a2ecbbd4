//! One head's cached keys and values, as floats or as int16, and the two products that read them.
//!
//! Keys lie in panels of sixteen positions, and values by position, so both products read memory in
//! order at any head size. As int16, keys pair neighbouring values, and values neighbouring positions;
//! each panel of keys ends with the units of its keys, then of its values.

use bytemuck::{cast_slice, cast_slice_mut};

use super::lanes::{LANES, Lanes};
use super::tile::{FloatTiles, Int16Tiles, Int16s, LENGTH, Target, in_units, to_int16};

/// How many keys are weighed at once.
pub const KEYS: usize = 256;
/// Over `KEYS` positions, a column of values is then no longer than twice `LENGTH`, and its product
/// with weights of that length fits 32 bits.
const LARGEST_VALUE: f32 = 2.0 * LENGTH / KEYS.isqrt() as f32;
/// How many four-byte items ahead memory is asked for.
const AHEAD: usize = 2048;

#[derive(Clone, Copy)]
pub struct HeadShape {
    pub dim: usize,
    pub is_int16: bool,
}

impl HeadShape {
    /// The four-byte items that sixteen positions of keys take. Their values take no more.
    pub fn panel_len(self) -> usize {
        LANES * if self.is_int16 { self.pairs() + 2 } else { self.dim }
    }

    fn pairs(self) -> usize {
        self.dim.div_ceil(2)
    }

    /// Writes one position. `int16s` has room for a head.
    ///
    /// # Safety
    /// The strips must hold that position, and no other thread may use it meanwhile.
    #[inline(always)]
    pub unsafe fn write<V: Lanes>(
        self,
        strips: [*mut f32; 2],
        position: usize,
        key: &[f32],
        value: Option<&[f32]>,
        int16s: &mut [Int16s],
    ) {
        let dim = self.dim;
        let panel = position / LANES * self.panel_len();
        // SAFETY: each place belongs to this position alone, and lies within its sixteen.
        unsafe {
            let lane = strips[0].add(panel + position % LANES);
            if !self.is_int16 {
                key[..dim].iter().enumerate().for_each(|(i, &key)| *lane.add(i * LANES) = key);
                if let Some(value) = value {
                    strips[1].add(position * dim).copy_from_nonoverlapping(value[..dim].as_ptr(), dim);
                }
                return;
            }
            *lane.add(self.pairs() * LANES) = to_int16::<V>(key, int16s);
            for (i, &pair) in cast_slice::<_, [i16; 2]>(int16s)[..self.pairs()].iter().enumerate() {
                *lane.add(i * LANES).cast() = pair;
            }
            let Some(value) = value else { return };
            *lane.add((self.pairs() + 1) * LANES) =
                in_units::<V>(reach::<V>(value) * (1.0 / LARGEST_VALUE), value, int16s);
            let half = strips[1].add(position / 2 * dim).cast::<i16>().add(position % 2);
            for (i, &int16) in int16s.as_flattened()[..dim].iter().enumerate() {
                *half.add(2 * i) = int16;
            }
        }
    }
}

/// The largest magnitude, or NaN if there is one.
#[inline(always)]
fn reach<V: Lanes>(values: &[f32]) -> f32 {
    let mut top = V::splat(0.0);
    let mut sum = V::splat(0.0);
    for chunk in values.chunks(LANES) {
        top = top.max(V::load(chunk).abs());
        sum = sum + V::load(chunk);
    }
    top.largest() + 0.0 * sum.sum()
}

/// Rows that meet a head: queries, or the weights of keys.
pub struct Operand<'a> {
    pub floats: &'a mut [f32],
    int16s: &'a mut [Int16s],
    units: &'a mut [f32],
    /// Of the floats and of the int16 values; a multiple of sixteen.
    pub stride: usize,
}

impl<'a> Operand<'a> {
    pub fn len(rows: usize, stride: usize) -> usize {
        (rows * stride * 3 / 2 + rows).next_multiple_of(LANES)
    }

    pub fn new(memory: &'a mut [f32], rows: usize, stride: usize) -> Self {
        let (floats, rest) = memory.split_at_mut(rows * stride);
        let (int16s, units) = rest.split_at_mut(rows * stride / 2);
        Self { floats, int16s: cast_slice_mut(int16s), units, stride }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize, len: usize) -> &mut [f32] {
        &mut self.floats[row * self.stride..][..len]
    }

    /// Notes a row's Euclidean norm, which gives its unit in int16.
    #[inline(always)]
    pub fn set_norm(&mut self, row: usize, norm: f32) {
        self.units[row] = norm * (1.0 / LENGTH);
    }

    #[inline(always)]
    fn int16_tiles<'b>(&'b self, panels: &'b [f32], pairs: usize) -> Int16Tiles<'b> {
        Int16Tiles {
            rows: cast_slice(self.int16s),
            row_stride: self.stride / 2,
            row_units: self.units,
            row_unit_stride: 1,
            panels: cast_slice(panels),
            panel_stride: LANES,
            step: LANES,
            panel_units: &[1.0; LANES],
            panel_unit_stride: 0,
            ahead: AHEAD,
            runs: 1,
            pairs,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub shape: HeadShape,
    pub keys: &'a [f32],
    pub values: &'a [f32],
}

impl Head<'_> {
    /// Readies the first `count` queries for `score`.
    #[inline(always)]
    pub fn prepare<V: Lanes>(self, queries: &mut Operand, count: usize) {
        for row in (0..count).filter(|_| self.shape.is_int16) {
            let start = row * queries.stride;
            queries.units[row] = to_int16::<V>(
                &queries.floats[start..][..self.shape.dim],
                &mut queries.int16s[start / LANES..],
            );
        }
    }

    /// The products of the queries with the keys from `start` on, which is a multiple of sixteen.
    #[inline(always)]
    pub fn score<V: Lanes>(self, queries: &Operand, start: usize, target: &Target) {
        let panel_stride = self.shape.panel_len();
        let pairs = self.shape.pairs();
        let panels = &self.keys[start / LANES * panel_stride..];
        if self.shape.is_int16 {
            let panel_units = &panels[pairs * LANES..];
            let panel_unit_stride = panel_stride;
            let tiles = Int16Tiles {
                panel_stride,
                panel_units,
                panel_unit_stride,
                ..queries.int16_tiles(panels, pairs)
            };
            return target.fill::<V, _>(&tiles);
        }
        let rows = &*queries.floats;
        let row_stride = queries.stride;
        target.fill::<V, _>(&FloatTiles {
            rows,
            row_stride,
            panels,
            panel_stride,
            step: LANES,
            ahead: AHEAD,
            depth: self.shape.dim,
        });
    }

    /// What one unit of each of `len` values from `start` on is worth. Then come zeros.
    #[inline(always)]
    pub fn value_units(self, start: usize, len: usize) -> [[f32; LANES]; KEYS / LANES] {
        let mut units = [[1.0; LANES]; KEYS / LANES];
        if self.shape.is_int16 {
            let panels = self.keys.chunks_exact(self.shape.panel_len()).skip(start / LANES);
            for (units, panel) in units.iter_mut().zip(panels).take(len.div_ceil(LANES)) {
                units.copy_from_slice(&panel[panel.len() - LANES..]);
            }
        }
        // What lies past the last position may be anything.
        units.as_flattened_mut()[len..].fill(0.0);
        units
    }

    /// The sums of `len` values from `start` on, by the first `count` rows of weights. Those are padded
    /// to a multiple of sixteen, are multiplied by the `value_units`, and have their norms set.
    #[inline(always)]
    pub fn mix<V: Lanes>(
        self,
        weights: &mut Operand,
        count: usize,
        start: usize,
        len: usize,
        target: &Target,
    ) {
        let HeadShape { dim, is_int16 } = self.shape;
        if !is_int16 {
            let rows = &*weights.floats;
            let row_stride = weights.stride;
            let panels = &self.values[start * dim..];
            return target.fill::<V, _>(&FloatTiles {
                rows,
                row_stride,
                panels,
                panel_stride: LANES,
                step: dim,
                ahead: AHEAD,
                depth: len,
            });
        }
        for row in 0..count {
            let start = row * weights.stride;
            let floats = &weights.floats[start..][..len.next_multiple_of(LANES)];
            in_units::<V>(weights.units[row], floats, &mut weights.int16s[start / LANES..]);
        }
        let tiles = weights.int16_tiles(&self.values[start / 2 * dim..], len.div_ceil(2));
        target.fill::<V, _>(&Int16Tiles { step: dim, ..tiles });
    }
}
