//! Attention over cached keys and values, for encoders, prompts and single steps alike.
//!
//! A few queries meet a chunk of keys at a time, with a running softmax, so the score matrix is
//! never held whole.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use half::f16;

use super::cache::Cache;
use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::limits::{Arithmetic, Work};
use super::math::{exp2, largest};
use super::rows::{Rows, own_rows};
use super::scratch::Scratch;
use super::tile::{Float, FloatTiles, TILE_ROWS, Target};
use crate::ggml::{Call, DType, Slot};

const QUERIES: usize = 2 * TILE_ROWS;
const KEYS: usize = 256;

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

/// Some queries that share a head of keys, with rows of `stride` values for each.
struct Group<'a> {
    queries: Vec<Query>,
    stride: usize,
    scaled: &'a mut [f32],
    sums: &'a mut [f32],
    scores: &'a mut [f32],
}

impl Kernel for Attend {
    fn sources(&self) -> Vec<Slot> {
        [self.queries.sources(), vec![self.positions, self.lengths]].concat()
    }

    fn size(&self) -> [usize; 2] {
        [self.queries.width, self.queries.count]
    }

    fn work(&self, call: &Call) -> Work {
        let (layout, mut positions) = (self.sequences[0].0.layout, call.indices(self.positions).iter());
        let (mut seen, mut held) = (0, 0);
        for ((_, rows), &keys) in self.sequences.iter().zip(call.indices(self.lengths)) {
            let visible = |&position: &u32| self.reach.visible(position as usize, keys as usize).len();
            seen += positions.by_ref().take(*rows).map(visible).sum::<usize>();
            held += keys as usize;
        }
        Work {
            name: "attention",
            arithmetic: if layout.dtype == DType::F32 { Arithmetic::F32 } else { Arithmetic::Int16 },
            operations: 4 * seen * self.queries.width,
            bytes: layout.dtype.size_of(2 * held * layout.strips * layout.width),
        }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let layout = self.sequences[0].0.layout;
        let (dim, stride) = (layout.width, layout.width.next_multiple_of(LANES));
        let sharing = self.queries.width / dim / layout.strips;
        let mut scratch = Scratch::borrow();
        let (rows, scores) = scratch.split(2 * QUERIES * stride, QUERIES * KEYS);
        let (scaled, sums) = rows.split_at_mut(QUERIES * stride);
        let mut group = Group { queries: Vec::with_capacity(QUERIES), stride, scaled, sums, scores };
        let (mut first_row, mut turn) = (0, 0);
        for ((cache, rows), &keys) in self.sequences.iter().zip(call.indices(self.lengths)) {
            for head in 0..layout.strips {
                for start in (0..rows * sharing).step_by(QUERIES) {
                    // Taking turns evens out causal attention, whose later rows cost more.
                    turn += 1;
                    if turn % call.threads != call.thread {
                        continue;
                    }
                    group.queries.clear();
                    group.queries.extend((start..(rows * sharing).min(start + QUERIES)).map(|i| {
                        let (row, column) = (first_row + i / sharing, (head * sharing + i % sharing) * dim);
                        let visible =
                            self.reach.visible(call.indices(self.positions)[row] as usize, keys as usize);
                        Query { row, column, visible, top: f32::MIN, total: 0.0 }
                    }));
                    match layout.dtype {
                        DType::F16 => self.attend::<V, f16>(call, &mut group, cache, head),
                        _ => self.attend::<V, f32>(call, &mut group, cache, head),
                    }
                }
            }
            first_row += rows;
        }
    }
}

impl Attend {
    #[inline(always)]
    fn attend<V: Lanes, E: Float>(&self, call: &Call, group: &mut Group, cache: &Cache, head: usize) {
        let (dim, [keys, values]) = (cache.layout.width, cache.head::<E>(self.layer, head));
        let Group { queries, stride, scaled, sums, scores } = group;
        let (count, stride) = (queries.len(), *stride);
        // Scores come out in units of ln 2, which is what `exp2` takes.
        let scale = V::splat(LOG2_E / (dim as f32).sqrt());
        for (query, scaled) in queries.iter().zip(scaled.chunks_exact_mut(stride)) {
            self.queries.read::<V>(call, query.row, query.column, &mut scaled[..dim]);
            update!(V, scaled[..dim], x => x * scale);
        }
        sums[..count * stride].fill(0.0);

        let first = queries.iter().map(|query| query.visible.start).min().unwrap_or(0) / LANES * LANES;
        let end = queries.iter().map(|query| query.visible.end).max().unwrap_or(0);
        for start in (first..end).step_by(KEYS) {
            let len = KEYS.min(end - start);
            let tiles = key_tiles(scaled, stride, &keys[start * dim..], dim);
            Target::new(scores, KEYS, count, len.div_ceil(LANES)).fill::<V, _>(&tiles);

            for ((query, scores), sums) in
                queries.iter_mut().zip(scores.chunks_exact_mut(KEYS)).zip(sums.chunks_exact_mut(stride))
            {
                query.weigh::<V>(start, &mut scores[..len.next_multiple_of(LANES)], sums);
            }

            let panels = &values[start * dim..];
            let tiles = FloatTiles {
                rows: scores,
                row_stride: KEYS,
                panels,
                panel_stride: LANES,
                step: dim,
                depth: len,
            };
            let mut target = Target::new(sums, stride, count, stride / LANES);
            target.accumulate = true;
            target.fill::<V, _>(&tiles);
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
    /// Turns the scores of the keys from `start` on into weights, and rescales the sums so far to match.
    #[inline(always)]
    fn weigh<V: Lanes>(&mut self, start: usize, scores: &mut [f32], sums: &mut [f32]) {
        let [from, to] =
            [self.visible.start, self.visible.end].map(|key| key.saturating_sub(start).min(scores.len()));
        scores[..from].fill(f32::NEG_INFINITY);
        scores[to..].fill(f32::NEG_INFINITY);
        let top = self.top.max(largest::<V>(scores));
        let mut total = V::splat(0.0);
        for chunk in scores.as_chunks_mut().0 {
            let weights = exp2(V::from_array(*chunk) - V::splat(top));
            (*chunk, total) = (weights.to_array(), total + weights);
        }
        let shrink = exp2(V::splat(self.top - top));
        update!(V, sums, sum => sum * shrink);
        (self.top, self.total) = (top, self.total * shrink.to_array()[0] + total.sum());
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

    fn size(&self) -> [usize; 2] {
        [self.keys.next_multiple_of(LANES), self.queries.count]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let (layout, width) = (self.cache.layout, self.size()[0]);
        let (dim, head) = (layout.width, self.head / (self.queries.width / layout.width / layout.strips));
        let mut query = vec![0.0; dim];
        for (row, scores) in own_rows(call, self.size()) {
            self.queries.read::<V>(call, row, self.head * dim, &mut query);
            update!(V, query, x => x / V::splat((dim as f32).sqrt()));
            let target = Target::new(scores, width, 1, width / LANES);
            match layout.dtype {
                DType::F16 => target.fill::<V, _>(&key_tiles(
                    &query,
                    dim,
                    self.cache.head::<f16>(self.layer, head)[0],
                    dim,
                )),
                _ => target.fill::<V, _>(&key_tiles(
                    &query,
                    dim,
                    self.cache.head::<f32>(self.layer, head)[0],
                    dim,
                )),
            }
        }
    }
}

fn key_tiles<'a, E>(rows: &'a [f32], row_stride: usize, panels: &'a [E], dim: usize) -> FloatTiles<'a, E> {
    FloatTiles { rows, row_stride, panels, panel_stride: dim * LANES, step: LANES, depth: dim }
}
