//! The ops that models call. They only record, and check shapes; a mismatch fails the graph's run.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::{Add, Mul, Range};

use super::record::{Id, Node, Op, Record};
use crate::kernels::{Activation, ConvConfig, Kernel2d, Matrix, Norm, NormKind, Vector};

/// One computation, with its input data. Recording takes microseconds, so a graph is recorded anew
/// for each run, and the runner reuses its lowering when only the data differs.
pub struct Graph {
    pub(super) record: RefCell<Record>,
    pub(super) taps: Taps,
    /// For the profile: whether it only adds tokens to sequences that are past their prompts.
    pub is_step: bool,
}

/// What becomes of a graph's taps while gates are being recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taps {
    Off,
    /// Of a name that recurs, the first tensor is kept.
    First,
    /// Its rows are added to those of earlier graphs.
    Append,
}

impl Graph {
    /// A matrix of `width` columns.
    pub fn input(&self, values: Vec<f32>, width: usize) -> Tensor<'_> {
        self.check(values.len().is_multiple_of(width), "an input is not a whole number of rows");
        let rows = values.len() / width.max(1);
        self.push(Op::Floats(self.add_input(bytemuck::cast_vec(values))), [None; 2], rows, width)
    }

    /// Marks a gate that is computed outside the graph.
    pub fn tap_values(&self, name: &str, values: &[f32], width: usize) {
        if self.is_tapping() {
            self.input(values.to_vec(), width).tap(name);
        }
    }

    /// The rows of `table` at `indices`.
    pub fn lookup(&self, table: &Matrix, indices: &[u32]) -> Tensor<'_> {
        let source = self.indices(indices, table.outputs);
        self.push(Op::Lookup(table.clone()), [Some(source), None], indices.len(), table.inputs)
    }

    /// Whether `tap` keeps tensors.
    pub fn is_tapping(&self) -> bool {
        self.taps != Taps::Off
    }

    /// Row numbers, which must lie below `limit`.
    pub(super) fn indices(&self, indices: &[u32], limit: usize) -> Id {
        self.check(indices.iter().all(|&index| (index as usize) < limit), "an index lies outside its table");
        self.push(Op::Indices(self.add_input(indices.to_vec())), [None; 2], indices.len(), 1).id
    }

    fn add_input(&self, bits: Vec<u32>) -> usize {
        let inputs = &mut self.record.borrow_mut().inputs;
        inputs.push(bits);
        inputs.len() - 1
    }

    pub(super) fn push(&self, op: Op, sources: [Option<Id>; 2], rows: usize, width: usize) -> Tensor<'_> {
        self.check(rows > 0 && width > 0, "a tensor is empty");
        let nodes = &mut self.record.borrow_mut().nodes;
        nodes.push(Node { op, sources, rows, width });
        Tensor { graph: self, id: nodes.len() - 1, rows, width }
    }

    pub(super) fn check(&self, fits: bool, problem: &str) {
        if !fits {
            self.record.borrow_mut().mismatch.get_or_insert_with(|| problem.to_owned());
        }
    }
}

/// A matrix of F32 with one row for each frame or token.
#[derive(Clone, Copy)]
pub struct Tensor<'g> {
    pub graph: &'g Graph,
    pub(super) id: Id,
    pub rows: usize,
    pub width: usize,
}

impl Tensor<'_> {
    pub(super) fn then(self, op: Op, rows: usize, width: usize) -> Self {
        self.graph.push(op, [Some(self.id), None], rows, width)
    }

    /// Marks a gate. It costs nothing unless gates are being recorded, and never changes a result.
    pub fn tap(self, name: impl Display) -> Self {
        if self.graph.is_tapping() {
            self.graph.record.borrow_mut().taps.push((name.to_string(), self.id));
        }
        self
    }

    /// Convolves along the rows. With [`ConvConfig::LINEAR`] and one tap, that is a linear layer.
    pub fn product(self, weight: &Matrix, bias: Option<&Vector>, conv: ConvConfig) -> Self {
        let fits = weight.inputs == self.width && bias.is_none_or(|bias| bias.len() == weight.outputs);
        self.graph.check(fits && conv.stride > 0, "a weight does not fit its input");
        let rows = if conv.stride > 0 { conv.output_rows(self.rows, weight.taps) } else { 0 };
        self.then(Op::Product(weight.clone(), bias.cloned(), conv), rows, weight.outputs)
    }

    /// Convolves an image whose rows are frames, with the channels of each bin side by side.
    pub fn conv2d(self, kernel: &Kernel2d) -> Self {
        self.graph.check(kernel.fits(self.width), "a kernel does not fit its image");
        let width = kernel.output_bins(self.width) * kernel.weight.outputs;
        self.then(Op::Conv2d(kernel.clone()), self.rows, width)
    }

    pub fn norm(self, norm: &Norm) -> Self {
        let run = norm.gain.len();
        let fits =
            if norm.kind == NormKind::Group { self.width == run } else { self.width.is_multiple_of(run) };
        let biased_alike = norm.bias.as_ref().map_or(norm.kind != NormKind::Batch, |bias| bias.len() == run);
        self.graph.check(fits && biased_alike && norm.eps >= 0.0, "a norm does not fit its input");
        self.then(Op::Norm(norm.clone()), self.rows, self.width)
    }

    pub fn tanh(self) -> Self {
        self.then(Op::Activate(Activation::Tanh), self.rows, self.width)
    }

    pub fn gelu_erf(self) -> Self {
        self.then(Op::Activate(Activation::GeluErf), self.rows, self.width)
    }

    pub fn silu(self) -> Self {
        self.then(Op::Activate(Activation::Silu), self.rows, self.width)
    }

    pub fn relu(self) -> Self {
        self.then(Op::Activate(Activation::Relu), self.rows, self.width)
    }

    pub fn sigmoid(self) -> Self {
        self.then(Op::Activate(Activation::Sigmoid), self.rows, self.width)
    }

    pub fn scale(self, factor: f32) -> Self {
        self.then(Op::Scale(factor), self.rows, self.width)
    }

    /// The left and the right half of the columns.
    pub fn halves(self) -> [Self; 2] {
        self.graph.check(self.width.is_multiple_of(2), "an odd width has no halves");
        [0, self.width / 2].map(|start| self.columns(start..start + self.width / 2))
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        self.graph.check(range.end <= self.width, "a column lies outside its matrix");
        self.then(Op::Columns(range.start), self.rows, range.len())
    }

    /// For each row of logits: the likeliest token, its logit and its probability. Only for a device.
    pub fn best(self) -> Self {
        self.then(Op::Best, self.rows, 3)
    }

    /// Makes a range of each row's logits far too low to be chosen. Only for a device.
    pub fn forbid_ranges(self, ranges: impl Iterator<Item = Range<usize>>) -> Self {
        let bounds = ranges.flat_map(|range| [range.start as f32 - 1.0, range.end as f32]);
        let bounds = self.graph.input(bounds.collect(), 2);
        self.graph.check(bounds.rows == self.rows, "a row of logits has no range");
        self.graph.push(Op::ForbidRange, [Some(self.id), Some(bounds.id)], self.rows, self.width)
    }

    /// The same for single logits, which are counted through all the rows.
    pub fn forbid_each(self, indices: &[u32]) -> Self {
        let indices = self.graph.indices(indices, self.rows * self.width);
        self.graph.push(Op::ForbidEach, [Some(self.id), Some(indices)], self.rows, self.width)
    }

    /// The rows at `indices`.
    pub fn pick(self, indices: &[u32]) -> Self {
        if indices.iter().copied().eq(0..self.rows as u32) {
            return self;
        }
        let sources = [Some(self.id), Some(self.graph.indices(indices, self.rows))];
        self.graph.push(Op::Pick, sources, indices.len(), self.width)
    }

    /// The first `count` rows, unless that is none.
    pub fn first_rows(self, count: usize) -> Option<Self> {
        (count > 0).then(|| self.pick(&Vec::from_iter(0..count as u32)))
    }

    /// These rows, then those of `below`.
    pub fn above(self, below: Self) -> Self {
        self.graph.check(self.width == below.width, "two widths differ");
        self.graph.push(Op::Stack, [Some(self.id), Some(below.id)], self.rows + below.rows, self.width)
    }

    /// These columns, then those of `right`.
    pub fn beside(self, right: Self) -> Self {
        self.graph.check(self.rows == right.rows, "two heights differ");
        self.graph.push(Op::Beside, [Some(self.id), Some(right.id)], self.rows, self.width + right.width)
    }

    /// One row, with the mean of each column.
    pub fn mean_row(self) -> Self {
        self.then(Op::MeanRow, 1, self.width)
    }

    /// Multiplies every row by the one that `row` has.
    pub fn times_row(self, row: Self) -> Self {
        self.graph.check((row.rows, row.width) == (1, self.width), "a row does not fit its matrix");
        self.graph.push(Op::MulRow, [Some(self.id), Some(row.id)], self.rows, self.width)
    }

    fn combine(self, op: Op, other: Self) -> Self {
        self.graph.check((self.rows, self.width) == (other.rows, other.width), "two shapes differ");
        self.graph.push(op, [Some(self.id), Some(other.id)], self.rows, self.width)
    }
}

impl Add for Tensor<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(Op::Add, other)
    }
}

impl Mul for Tensor<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.combine(Op::Mul, other)
    }
}
