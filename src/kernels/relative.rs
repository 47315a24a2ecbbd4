//! The term that relative positions add to attention's scores, as in Transformer-XL.

use std::ops::Range;

use super::cache::Cache;
use super::head::{Head, KEYS, Operand};
use super::lanes::{LANES, Lanes};
use super::tile::Target;
use super::weights::Vector;

/// A score is `(query + content_bias) · key + (query + position_bias) · table[distance]`.
#[derive(Clone, PartialEq)]
pub struct RelativePositions {
    /// Its keys are the projected distances, from the furthest back to the furthest ahead.
    pub table: Cache,
    pub layer: usize,
    pub content_bias: Vector,
    pub position_bias: Vector,
}

impl RelativePositions {
    /// The table's row for a key at the query's own position. A key `n` later has the row `n` later.
    pub fn centre(&self) -> usize {
        self.table.layout.capacity / 2 - 1
    }
}

/// Consecutive queries of one head, as they meet the table.
pub struct PositionScorer<'a> {
    pub queries: Operand<'a>,
    /// A row of `products_stride` for each query.
    pub products: &'a mut [f32],
}

impl PositionScorer<'_> {
    /// Room for a block of keys, for the shift between so many queries, and for starting at a whole panel.
    pub const fn products_stride(queries: usize) -> usize {
        (KEYS + queries + LANES).next_multiple_of(LANES)
    }

    /// Adds the term to the `scores` of the queries at `positions` for some `keys`.
    #[inline(always)]
    pub fn add_to<V: Lanes>(
        &mut self,
        scores: &mut Operand,
        table: Head,
        centre: usize,
        positions: Range<usize>,
        keys: Range<usize>,
    ) {
        let table_row = |position: usize, key: usize| centre + key - position;
        let first = table_row(positions.end - 1, keys.start) / LANES * LANES;
        let panels = (table_row(positions.start, keys.end) - first).div_ceil(LANES);
        let stride = Self::products_stride(positions.len());
        table.score::<V>(&self.queries, first, &Target::new(self.products, stride, positions.len(), panels));
        for (i, position) in positions.enumerate() {
            let shifted = &self.products[i * stride + table_row(position, keys.start) - first..];
            update!(V, scores.row(i, keys.len()), score, term in shifted => score + term);
        }
    }
}
