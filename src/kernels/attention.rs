//! Attention over cached keys and values, for encoders, prompts and single steps alike.
//!
//! A few queries meet a block of keys at a time, with a running softmax, so the score matrix is
//! never held whole.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::cache::Cache;
use super::head::{Head, KEYS, Operand};
use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::math::{exp2, largest};
use super::relative::{PositionScorer, RelativePositions};
use super::rows::{Rows, own_rows};
use super::scratch::Scratch;
use super::tile::{TILE_ROWS, Target};
use super::work::{Arithmetic, Work};
use crate::ggml::{Call, SharedBuffer, Slot};

const QUERIES: usize = 4 * TILE_ROWS;

/// How many positions before and after its own a query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub back: usize,
    pub ahead: usize,
}

impl Reach {
    pub const ALL: Self = Self { back: usize::MAX, ahead: usize::MAX };
    pub const CAUSAL: Self = Self { back: usize::MAX, ahead: 0 };

    /// Which of the first `keys` positions are seen from `position`.
    pub fn visible(self, position: usize, keys: usize) -> Range<usize> {
        position.saturating_sub(self.back)..keys.min(position.saturating_add(self.ahead).saturating_add(1))
    }
}

/// Softmax attention, scaled by the root of the head size. Query heads may share key heads.
pub struct Attend {
    pub queries: Rows,
    /// Each sequence's cache, and how many of the rows are its own.
    pub sequences: Vec<(Cache, usize)>,
    pub layer: usize,
    pub reach: Reach,
    /// Each row's position.
    pub positions: Slot,
    /// How many positions each sequence's cache holds.
    pub lengths: Slot,
    /// With these, no heads may be shared, and each sequence must lie within half of their table.
    pub relative: Option<RelativePositions>,
}

/// One head of one row, and the state of its softmax.
#[derive(Clone, Default)]
struct Query {
    row: usize,
    column: usize,
    visible: Range<usize>,
    top: f32,
    total: f32,
}

/// Some queries that share a head of keys, with a row of each of these for each.
struct Group<'a> {
    queries: Vec<Query>,
    scaled: Operand<'a>,
    weights: Operand<'a>,
    sums: &'a mut [f32],
    position_scorer: PositionScorer<'a>,
}

impl Kernel for Attend {
    fn sources(&self) -> Vec<Slot> {
        [self.queries.sources(), vec![self.positions, self.lengths]].concat()
    }

    fn buffers(&self) -> Vec<&SharedBuffer> {
        let table = self.relative.iter().map(|relative| &relative.table);
        self.sequences.iter().map(|(cache, _)| cache).chain(table).map(|cache| &*cache.buffer).collect()
    }

    fn size(&self) -> [usize; 2] {
        [self.queries.width, self.queries.count]
    }

    fn work(&self, call: &Call) -> Work {
        let layout = self.sequences[0].0.layout;
        let mut positions = call.indices(self.positions).iter();
        let mut seen = 0;
        let mut held = 0;
        for ((_, rows), &keys) in self.sequences.iter().zip(call.indices(self.lengths)) {
            let visible = |&position: &u32| self.reach.visible(position as usize, keys as usize);
            let ranges = Vec::from_iter(positions.by_ref().take(*rows).map(visible));
            seen += ranges.iter().map(Range::len).sum::<usize>();
            held += ranges[rows - 1].end.saturating_sub(ranges[0].start);
        }
        Work {
            name: "attention",
            arithmetic: if layout.head().is_int16 { Arithmetic::Int16 } else { Arithmetic::F32 },
            operations: if self.relative.is_some() { 6 } else { 4 } * seen * self.queries.width,
            bytes: layout.dtype.size_of(2 * held * layout.strips * layout.width),
        }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let layout = self.sequences[0].0.layout;
        let dim = layout.width;
        let stride = layout.width.next_multiple_of(LANES);
        let sharing = self.queries.width / dim / layout.strips;
        let mut scratch = Scratch::borrow();
        let lens = [stride, KEYS].map(|stride| Operand::len(QUERIES, stride));
        let products_len = QUERIES * PositionScorer::products_stride(QUERIES);
        let (operands, floats) = scratch.split(2 * lens[0] + lens[1], QUERIES * stride + products_len);
        let (scaled, rest) = operands.split_at_mut(lens[0]);
        let (for_positions, weights) = rest.split_at_mut(lens[0]);
        let (sums, products) = floats.split_at_mut(QUERIES * stride);
        let mut group = Group {
            queries: Vec::with_capacity(QUERIES),
            scaled: Operand::new(scaled, QUERIES, stride),
            weights: Operand::new(weights, QUERIES, KEYS),
            sums,
            position_scorer: PositionScorer {
                queries: Operand::new(for_positions, QUERIES, stride),
                products,
            },
        };

        let groups = |rows: usize| (rows * sharing).div_ceil(QUERIES);
        let count = self.sequences.iter().map(|sequence| groups(sequence.1) * layout.strips).sum();
        let mut sequence = 0;
        let mut first_row = 0;
        let mut first_task = 0;
        for task in call.claim(count) {
            while let Some(&(_, rows)) = self.sequences.get(sequence)
                && task >= first_task + groups(rows) * layout.strips
            {
                sequence += 1;
                first_row += rows;
                first_task += groups(rows) * layout.strips;
            }
            let (cache, rows) = &self.sequences[sequence];
            let keys = call.indices(self.lengths)[sequence];
            let head = (task - first_task) / groups(*rows);
            let start = (task - first_task) % groups(*rows) * QUERIES;
            group.queries.clear();
            group.queries.extend((start..(rows * sharing).min(start + QUERIES)).map(|i| {
                let row = first_row + i / sharing;
                let column = (head * sharing + i % sharing) * dim;
                let visible = self.reach.visible(call.indices(self.positions)[row] as usize, keys as usize);
                Query { row, column, visible, top: f32::MIN, total: 0.0 }
            }));
            // SAFETY: `buffers` names the cache and the table.
            let (own, table) = unsafe {
                let table = self.relative.as_ref().map(|relative| relative.table.head(relative.layer, head));
                (cache.head(self.layer, head), table)
            };
            self.attend::<V>(call, &mut group, own, table, cache.key_bias.as_deref());
        }
    }
}

impl Attend {
    /// Fills the group's operands with its queries.
    #[inline(always)]
    fn read_queries<V: Lanes>(&self, call: &Call, group: &mut Group, dim: usize) {
        // Scores come out in units of ln 2, which is what `exp2` takes.
        let scale = V::splat(LOG2_E / (dim as f32).sqrt());
        for (i, query) in group.queries.iter().enumerate() {
            let scaled = group.scaled.row(i, dim);
            self.queries.read::<V>(call, query.row, query.column, scaled);
            if let Some(relative) = &self.relative {
                let for_positions = group.position_scorer.queries.row(i, dim);
                let [content_bias, position_bias] =
                    [&relative.content_bias, &relative.position_bias].map(|bias| &bias[query.column..]);
                update!(V, for_positions, _old, x in scaled, bias in position_bias => (x + bias) * scale);
                update!(V, scaled, x, bias in content_bias => x + bias);
            }
            update!(V, scaled, x => x * scale);
        }
    }

    #[inline(always)]
    fn attend<V: Lanes>(
        &self,
        call: &Call,
        group: &mut Group,
        head: Head,
        table: Option<Head>,
        key_bias: Option<&[f32]>,
    ) {
        let dim = head.shape.dim;
        self.read_queries::<V>(call, group, dim);
        let Group { queries, scaled, weights, sums, position_scorer } = group;
        let count = queries.len();
        let stride = scaled.stride;
        head.prepare::<V>(scaled, count);
        if let Some(table) = table {
            table.prepare::<V>(&mut position_scorer.queries, count);
        }
        sums[..count * stride].fill(0.0);

        let first = queries.iter().map(|query| query.visible.start).min().unwrap_or(0) / LANES * LANES;
        let end = queries.iter().map(|query| query.visible.end).max().unwrap_or(0);
        for start in (first..end).step_by(KEYS) {
            let len = KEYS.min(end - start);
            head.score::<V>(scaled, start, &Target::new(weights.floats, KEYS, count, len.div_ceil(LANES)));
            if let Some((table, relative)) = table.zip(self.relative.as_ref()) {
                let position = call.indices(self.positions)[queries[0].row] as usize;
                position_scorer.add_to::<V>(
                    weights,
                    table,
                    relative.centre(),
                    position..position + count,
                    start..start + len,
                );
            }
            let value_units = head.value_units(start, len);
            for (i, (query, sums)) in queries.iter_mut().zip(sums.chunks_exact_mut(stride)).enumerate() {
                if let Some(key_bias) = key_bias {
                    update!(V, weights.row(i, len), x, bias in key_bias[start..] => bias.mul_add(V::splat(LOG2_E), x));
                }
                let norm =
                    query.weigh::<V>(start, weights.row(i, len.next_multiple_of(LANES)), &value_units, sums);
                weights.set_norm(i, norm);
            }
            let mut target = Target::new(sums, stride, count, stride / LANES);
            target.accumulate = true;
            head.mix::<V>(weights, count, start, len, &target);
        }

        for (query, sums) in queries.iter().zip(sums.chunks_exact(stride)) {
            let start = query.row * self.queries.width + query.column;
            // SAFETY: each head of each row is one query, and one thread's.
            let output = unsafe { call.output(start..start + dim) };
            update!(V, output, _old, sum in sums => sum * V::splat(1.0 / query.total));
        }
    }
}

impl Query {
    /// Turns the scores of the keys from `start` on into weights of their values' units, and rescales the
    /// sums so far to match. Returns the weights' norm.
    #[inline(always)]
    fn weigh<V: Lanes>(
        &mut self,
        start: usize,
        scores: &mut [f32],
        value_units: &[[f32; LANES]],
        sums: &mut [f32],
    ) -> f32 {
        let [from, to] =
            [self.visible.start, self.visible.end].map(|key| key.saturating_sub(start).min(scores.len()));
        if to - from < scores.len() {
            scores[..from].fill(f32::NEG_INFINITY);
            scores[to..].fill(f32::NEG_INFINITY);
        }
        let top = self.top.max(largest::<V>(scores));
        if top > self.top {
            let shrink = exp2(V::splat(self.top - top));
            update!(V, sums, sum => sum * shrink);
            self.total *= shrink.to_array()[0];
            self.top = top;
        }
        let mut total = V::splat(0.0);
        let mut squares = V::splat(0.0);
        for (chunk, units) in scores.as_chunks_mut().0.iter_mut().zip(value_units) {
            let weights = exp2(V::from_array(*chunk) - V::splat(top));
            total = total + weights;
            let scaled = weights * V::from_array(*units);
            squares = scaled.mul_add(scaled, squares);
            *chunk = scaled.to_array();
        }
        self.total += total.sum();
        squares.sum().sqrt()
    }
}

/// The scaled products of one head's queries with the first `keys` of one cache.
pub struct Scores {
    pub queries: Rows,
    pub cache: Cache,
    pub layer: usize,
    pub head: usize,
    pub keys: usize,
}

impl Kernel for Scores {
    fn sources(&self) -> Vec<Slot> {
        self.queries.sources()
    }

    fn buffers(&self) -> Vec<&SharedBuffer> {
        vec![&self.cache.buffer]
    }

    fn size(&self) -> [usize; 2] {
        [self.keys.next_multiple_of(LANES), self.queries.count]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let layout = self.cache.layout;
        let width = self.size()[0];
        let dim = layout.width;
        let head = self.head / (self.queries.width / layout.width / layout.strips);
        // SAFETY: `buffers` names the cache.
        let head = unsafe { self.cache.head(self.layer, head) };
        let stride = dim.next_multiple_of(LANES);
        let mut memory = vec![0.0; Operand::len(1, stride)];
        let mut query = Operand::new(&mut memory, 1, stride);
        // SAFETY: this is the only use of the output.
        for (row, scores) in unsafe { own_rows(call, self.size()) } {
            self.queries.read::<V>(call, row, self.head * dim, query.row(0, dim));
            update!(V, query.row(0, dim), x => x / V::splat((dim as f32).sqrt()));
            head.prepare::<V>(&mut query, 1);
            head.score::<V>(&query, 0, &Target::new(scores, width, 1, width / LANES));
        }
    }
}
