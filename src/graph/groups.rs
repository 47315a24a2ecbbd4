//! Which spans of a batch share an attention op in the stock lowering.
//!
//! The short spans of one slab are a group. Their rows are gathered into a *grid*, with the same number of rows for
//! each cell from the first in use to the last. Any other span is a group by itself.

use std::ops::Range;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::record::{Batch, Span};
use super::{Cache, Reach};

/// This covers a step with beams or a short prompt. A longer span fills a GPU alone, and would make every cell of
/// a grid as long.
const MOST_GATHERED_ROWS: usize = 16;

/// Rounds positions up so that the result seldom changes, and to the 256 that a GPU's attention likes.
pub(super) fn in_steps(positions: usize) -> usize {
    positions.next_multiple_of((positions.next_power_of_two() / 8).max(256))
}

pub(super) struct Group<'b> {
    /// Each span, with its rows in the batch.
    spans: Vec<(&'b Span, Range<usize>)>,
    reach: Reach,
    /// That of its first cell.
    pub cache: &'b Cache,
    pub shape: GroupShape,
}

/// All that a lowered graph depends on. The rest is fed to it.
#[derive(Clone, PartialEq)]
pub(super) struct GroupShape {
    /// The address of the buffer, which the graph keeps alive.
    buffer: usize,
    pub cells: Range<usize>,
    pub rows_per_cell: usize,
    pub rows: usize,
    /// Where its rows start in the batch, unless they are gathered.
    pub first_row: Option<usize>,
    /// How many positions attention looks at.
    pub keys: usize,
    pub is_masked: bool,
}

fn is_gathered(span: &Span) -> bool {
    // An encoder's own attention may have relative positions, which count within one sequence.
    let is_encoders = span.cache.layout.is_whole && span.rows == span.keys;
    span.cache.cell().is_some() && span.rows <= MOST_GATHERED_ROWS && !is_encoders
}

fn cell_of(span: &Span) -> usize {
    span.cache.cell().unwrap_or(0)
}

impl Batch {
    pub(super) fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: Vec<Vec<(&Span, Range<usize>)>> = Vec::new();
        let mut end = 0;
        for span in &self.spans {
            end += span.rows;
            let is_mate = |other: &Span| {
                is_gathered(span)
                    && is_gathered(other)
                    && Arc::ptr_eq(&span.cache.buffer, &other.cache.buffer)
            };
            match groups.iter_mut().find(|group| is_mate(group[0].0)) {
                Some(group) => group.push((span, end - span.rows..end)),
                None => groups.push(vec![(span, end - span.rows..end)]),
            }
        }
        groups.into_iter().map(|spans| Group::new(spans, self.reach)).collect()
    }
}

impl<'b> Group<'b> {
    fn new(mut spans: Vec<(&'b Span, Range<usize>)>, reach: Reach) -> Self {
        spans.sort_by_key(|(span, _)| cell_of(span));
        let (first, first_rows) = spans[0].clone();
        let by_cell = spans.chunk_by(|a, b| cell_of(a.0) == cell_of(b.0));
        let count_rows = |spans: &[(&Span, _)]| spans.iter().map(|(span, _)| span.rows).sum();
        let keys = spans.iter().map(|(span, _)| span.keys).max().unwrap_or(0);
        let is_exact = reach == Reach::ALL && !is_gathered(first);
        let shape = GroupShape {
            buffer: Arc::as_ptr(&first.cache.buffer).addr(),
            cells: cell_of(first)..cell_of(spans[spans.len() - 1].0) + 1,
            rows_per_cell: by_cell.map(count_rows).max().unwrap_or(0),
            rows: count_rows(&spans),
            first_row: (!is_gathered(first)).then_some(first_rows.start),
            // A masked graph rounds up, so that it serves many steps.
            keys: if is_exact { keys } else { in_steps(keys).min(first.cache.layout.capacity) },
            is_masked: !is_exact || first.cache.key_bias.is_some(),
        };
        Self { spans, reach, cache: &first.cache, shape }
    }

    pub fn grid_rows(&self) -> usize {
        self.shape.cells.len() * self.shape.rows_per_cell
    }

    /// Its rows, cell by cell.
    pub fn rows(&self) -> impl Iterator<Item = Row<'b>> {
        let by_cell = self.spans.chunk_by(|a, b| cell_of(a.0) == cell_of(b.0));
        by_cell.flat_map(|spans| {
            let cell = cell_of(spans[0].0) - self.shape.cells.start;
            let rows = spans
                .iter()
                .flat_map(|(span, rows)| rows.clone().zip(span.start..).map(move |row| (*span, row)));
            rows.zip(cell * self.shape.rows_per_cell..).map(move |((span, (in_batch, position)), in_grid)| {
                Row {
                    span,
                    position,
                    in_batch,
                    in_grid,
                    in_cache: cell * span.cache.layout.rows() + position,
                }
            })
        })
    }

    /// For each row of the grid, the batch's. Those that only fill it take any.
    pub fn grid(&self) -> Vec<u32> {
        let mut grid = vec![0; self.grid_rows()];
        self.rows().for_each(|row| grid[row.in_grid] = row.in_batch as u32);
        grid
    }

    /// CUDA reads a mask in whole tiles of rows, so past the last cell's too.
    pub fn mask_rows(&self) -> usize {
        self.grid_rows() + self.shape.rows_per_cell.next_power_of_two().clamp(8, 64)
    }

    /// What is added to the scores of each row of the grid.
    pub fn mask(&self) -> Vec<f16> {
        let keys = self.shape.keys;
        let mut mask = vec![f16::NEG_INFINITY; self.mask_rows() * keys];
        // A softmax over nothing is not a number.
        mask.iter_mut().step_by(keys).for_each(|first| *first = f16::ZERO);
        for Row { span, position, in_grid, .. } in self.rows() {
            let own = &mut mask[in_grid * keys..][..keys];
            let visible = self.reach.visible(position, span.keys);
            own[0] = f16::NEG_INFINITY;
            match &span.cache.key_bias {
                Some(bias) => own[visible.clone()].convert_from_f32_slice(&bias[visible]),
                None => own[visible].fill(f16::ZERO),
            }
        }
        mask
    }
}

pub(super) struct Row<'b> {
    span: &'b Span,
    position: usize,
    pub in_batch: usize,
    pub in_grid: usize,
    /// Where its key goes, counted from that strip of the group's first cell.
    pub in_cache: usize,
}

/// For each row of the batch, its row in the grids of all the groups, one after the other.
pub(super) fn places_in_grids(groups: &[Group]) -> Vec<u32> {
    let mut places = vec![0; groups.iter().map(|group| group.shape.rows).sum()];
    let mut start = 0;
    for group in groups {
        group.rows().for_each(|row| places[row.in_batch] = (start + row.in_grid) as u32);
        start += group.grid_rows();
    }
    places
}
