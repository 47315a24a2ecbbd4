//! Row-wise operations. They have no nodes of their own: the kernel that needs a row applies them
//! as it reads it, while the row is in the core's first cache.

use std::ops::Range;

use super::isa::Kernel;
use super::lanes::Lanes;
use super::math::{Activation, moments};
use super::weights::{Matrix, Vector};
use crate::ggml::{Call, Slot};

/// Where a matrix lies within a tensor.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub slot: Slot,
    pub offset: usize,
    pub stride: usize,
}

impl View {
    /// The tensor's values from this row and column on.
    #[inline(always)]
    pub(super) fn at<'a>(&self, call: &Call<'a>, row: usize, column: usize) -> &'a [f32] {
        &call.floats(self.slot)[self.offset + row * self.stride + column..]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    Layer,
    Rms,
    /// One group that spans all rows and columns.
    Group,
    /// A batch norm, whose stored mean and variance are folded into the gain and the bias.
    Batch,
}

/// Normalises each run of `gain.len()` columns: a whole row, or one head.
#[derive(Clone, PartialEq)]
pub struct Norm {
    pub kind: NormKind,
    pub eps: f32,
    pub gain: Vector,
    pub bias: Option<Vector>,
}

/// Rotates the first `dims` values of each head by angles that grow with the position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rope {
    pub head_dim: usize,
    pub dims: usize,
    pub theta: f32,
    /// Whether neighbours are paired (GPT-J), and not the two halves (NeoX).
    pub interleaved: bool,
}

impl Rope {
    /// For each position, `dims` cosines and `dims` sines, signed and ordered as `apply` needs them.
    pub fn table(&self, positions: &[u32]) -> Vec<f32> {
        let pairs = self.dims / 2;
        let speeds: Vec<_> = (0..pairs).map(|i| 1.0 / self.theta.powf(i as f32 / pairs as f32)).collect();
        let mut table = vec![0.0; positions.len() * 2 * self.dims];
        for (row, &position) in table.chunks_exact_mut(2 * self.dims).zip(positions) {
            for (i, speed) in speeds.iter().enumerate() {
                let (sin, cos) = (position as f32 * speed).sin_cos();
                let (a, b) = if self.interleaved { (2 * i, 2 * i + 1) } else { (i, i + pairs) };
                row[a] = cos;
                row[b] = cos;
                row[self.dims + a] = -sin;
                row[self.dims + b] = sin;
            }
        }
        table
    }

    #[inline(always)]
    fn apply<V: Lanes>(&self, head: &mut [f32], table: &[f32]) {
        let turning = &mut head[..self.dims];
        let (cosines, sines) = table.split_at(self.dims);
        if self.interleaved {
            return update!(V, turning, x, cos in cosines, sin in sines => x.swap_pairs().mul_add(sin, x * cos));
        }
        let (low, high) = turning.split_at_mut(self.dims / 2);
        for i in (0..low.len()).step_by(super::LANES) {
            let a = V::load(&low[i..]);
            let b = V::load(&high[i..]);
            let cos = V::load(&cosines[i..]);
            let sin = V::load(&sines[i..]);
            b.mul_add(sin, a * cos).store(&mut low[i..]);
            (b * cos - a * sin).store(&mut high[i..]);
        }
    }
}

#[derive(Clone)]
pub enum RowOp {
    /// A group norm comes with the mean and the variance of the whole tensor.
    Norm(Norm, Option<View>),
    /// With its table.
    Rope(Rope, View),
    Activate(Activation),
    Scale(f32),
    Add(View),
    Mul(View),
}

impl RowOp {
    fn operand(&self) -> Option<&View> {
        match self {
            Self::Norm(_, whole) => whole.as_ref(),
            Self::Rope(_, view) | Self::Add(view) | Self::Mul(view) => Some(view),
            Self::Activate(_) | Self::Scale(_) => None,
        }
    }

    /// How many neighbouring columns it must see together.
    pub fn span(&self) -> usize {
        match self {
            Self::Norm(norm, _) => norm.gain.len(),
            Self::Rope(rope, _) => rope.head_dim,
            _ => 1,
        }
    }

    #[inline(always)]
    fn apply<V: Lanes>(&self, call: &Call, row: usize, column: usize, values: &mut [f32]) {
        match self {
            Self::Norm(Norm { kind: NormKind::Batch, gain, bias: Some(bias), .. }, _) => {
                for run in values.chunks_exact_mut(gain.len()) {
                    update!(V, run, x, g in gain, b in bias => x.mul_add(g, b));
                }
            }
            Self::Norm(norm, whole) => {
                for run in values.chunks_exact_mut(norm.gain.len()) {
                    let (mean, variance) = match whole {
                        Some(whole) => (whole.at(call, 0, 0)[0], whole.at(call, 0, 0)[1]),
                        None => moments::<V>(run, norm.kind == NormKind::Layer),
                    };
                    let mean = V::splat(mean);
                    let scale = V::splat(1.0 / (variance + norm.eps).sqrt());
                    match &norm.bias {
                        Some(bias) => {
                            update!(V, run, x, g in norm.gain, b in bias => ((x - mean) * scale).mul_add(g, b))
                        }
                        None => update!(V, run, x, g in norm.gain => (x - mean) * scale * g),
                    }
                }
            }
            Self::Rope(rope, table) => {
                let table = table.at(call, row, 0);
                for head in values.chunks_exact_mut(rope.head_dim) {
                    rope.apply::<V>(head, table);
                }
            }
            Self::Activate(activation) => activation.apply::<V>(values),
            Self::Scale(factor) => update!(V, values, x => x * V::splat(*factor)),
            Self::Add(other) => update!(V, values, x, y in other.at(call, row, column) => x + y),
            Self::Mul(other) => update!(V, values, x, y in other.at(call, row, column) => x * y),
        }
    }
}

/// A stored matrix, and the ops that are still to be applied to its rows.
#[derive(Clone)]
pub struct Rows {
    pub view: View,
    pub count: usize,
    pub width: usize,
    pub ops: Vec<RowOp>,
}

impl Rows {
    pub fn sources(&self) -> Vec<Slot> {
        self.ops.iter().filter_map(RowOp::operand).chain([&self.view]).map(|view| view.slot).collect()
    }

    /// A whole row with its ops applied: where it lies if there are none, and otherwise in `buffer`.
    #[inline(always)]
    pub(super) fn finished<'a, V: Lanes>(
        &self,
        call: &Call<'a>,
        row: usize,
        buffer: &'a mut [f32],
    ) -> &'a [f32] {
        if self.ops.is_empty() {
            return &self.view.at(call, row, 0)[..self.width];
        }
        self.read::<V>(call, row, 0, buffer);
        buffer
    }

    /// Fills `values` with the finished row from `column` on.
    #[inline(always)]
    pub(super) fn read<V: Lanes>(&self, call: &Call, row: usize, column: usize, values: &mut [f32]) {
        vectorized!(V, {
            update!(V, values, _old, x in self.view.at(call, row, column) => x);
            for op in &self.ops {
                op.apply::<V>(call, row, column, values);
            }
        });
    }
}

/// Writes finished rows to a tensor: all of them, or `count` that a list of indices names.
pub struct Gather {
    pub rows: Rows,
    pub indices: Option<Slot>,
    pub count: usize,
}

impl Kernel for Gather {
    fn sources(&self) -> Vec<Slot> {
        self.rows.sources().into_iter().chain(self.indices).collect()
    }

    fn size(&self) -> [usize; 2] {
        [self.rows.width, self.count]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        // SAFETY: this is the only use of the output.
        for (i, values) in unsafe { own_rows(call, self.size()) } {
            let row = self.indices.map_or(i, |indices| call.indices(indices)[i] as usize);
            self.rows.read::<V>(call, row, 0, values);
        }
    }
}

/// Looks up `count` rows of a table.
pub struct Lookup {
    pub table: Matrix,
    pub indices: Slot,
    pub count: usize,
}

impl Kernel for Lookup {
    fn sources(&self) -> Vec<Slot> {
        vec![self.indices]
    }

    fn size(&self) -> [usize; 2] {
        [self.table.inputs, self.count]
    }

    fn run<V: Lanes>(&self, call: &Call) {
        // SAFETY: this is the only use of the output.
        for (i, values) in unsafe { own_rows(call, self.size()) } {
            self.table.read_row(call.indices(self.indices)[i] as usize, values);
        }
    }
}

/// Writes the finished rows of one matrix, then of another.
pub struct Stack(pub [Rows; 2]);

impl Kernel for Stack {
    fn sources(&self) -> Vec<Slot> {
        self.0.iter().flat_map(Rows::sources).collect()
    }

    fn size(&self) -> [usize; 2] {
        [self.0[0].width, self.0[0].count + self.0[1].count]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        // SAFETY: this is the only use of the output.
        for (i, values) in unsafe { own_rows(call, self.size()) } {
            let (rows, row) = i.checked_sub(self.0[0].count).map_or((&self.0[0], i), |row| (&self.0[1], row));
            rows.read::<V>(call, row, 0, values);
        }
    }
}

/// Writes the finished rows of two matrices side by side.
pub struct Beside(pub [Rows; 2]);

impl Kernel for Beside {
    fn sources(&self) -> Vec<Slot> {
        self.0.iter().flat_map(Rows::sources).collect()
    }

    fn size(&self) -> [usize; 2] {
        [self.0[0].width + self.0[1].width, self.0[0].count]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        // SAFETY: this is the only use of the output.
        for (row, values) in unsafe { own_rows(call, self.size()) } {
            let (left, right) = values.split_at_mut(self.0[0].width);
            self.0[0].read::<V>(call, row, 0, left);
            self.0[1].read::<V>(call, row, 0, right);
        }
    }
}

/// Writes the mean of the finished rows.
pub struct MeanRow(pub Rows);

impl Kernel for MeanRow {
    fn sources(&self) -> Vec<Slot> {
        self.0.sources()
    }

    fn size(&self) -> [usize; 2] {
        [self.0.width, 1]
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let share = V::splat(1.0 / self.0.count as f32);
        // SAFETY: this is the only use of the output.
        for (_, means) in unsafe { own_rows(call, self.size()) } {
            let mut buffer = vec![0.0; means.len()];
            means.fill(0.0);
            for row in 0..self.0.count {
                let values = self.0.finished::<V>(call, row, &mut buffer);
                update!(V, means, mean, x in values => x.mul_add(share, mean));
            }
        }
    }
}

/// This thread's share of the output's rows, with their numbers.
///
/// # Safety
/// A kernel may ask only once in a run, and use the output in no other way.
pub(super) unsafe fn own_rows<'a>(
    call: &'a Call,
    [width, count]: [usize; 2],
) -> impl Iterator<Item = (usize, &'a mut [f32])> {
    let Range { start, end } = call.share(count);
    // SAFETY: the shares of the threads do not overlap, and the caller asks once.
    (start..end).zip(unsafe { call.output(start * width..end * width) }.chunks_exact_mut(width))
}

/// The mean and the variance that a group norm needs, in two nodes.
pub enum Moments {
    OfEachRow(Rows),
    /// From the output of the first.
    OfAllRows(Slot),
}

impl Kernel for Moments {
    fn sources(&self) -> Vec<Slot> {
        match self {
            Self::OfEachRow(rows) => rows.sources(),
            Self::OfAllRows(each) => vec![*each],
        }
    }

    fn size(&self) -> [usize; 2] {
        match self {
            Self::OfEachRow(rows) => [2, rows.count],
            Self::OfAllRows(_) => [2, 1],
        }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let mut values = Vec::new();
        // SAFETY: this is the only use of the output.
        for (row, out) in unsafe { own_rows(call, self.size()) } {
            (out[0], out[1]) = match self {
                Self::OfEachRow(rows) => {
                    values.resize(rows.width, 0.0);
                    rows.read::<V>(call, row, 0, &mut values);
                    moments::<V>(&values, true)
                }
                Self::OfAllRows(each) => {
                    let each = call.floats(*each).as_chunks::<2>().0.iter().map(|pair| pair.map(f64::from));
                    let count = each.len() as f64;
                    let mean = each.clone().map(|[mean, _]| mean).sum::<f64>() / count;
                    let variance =
                        each.map(|[own, spread]| spread + (own - mean).powi(2)).sum::<f64>() / count;
                    (mean as f32, variance as f32)
                }
            };
        }
    }
}
