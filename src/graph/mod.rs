//! What models are written in: a [`Tensor`] with a dozen coarse ops, recorded in a [`Graph`].
//!
//! A [`Runner`] lowers the record to ggml, either as stock ops or as our fused kernels.

mod feed;
mod meter;
mod positions;
mod resident;
mod runner;
mod spares;
mod stock;
mod tensor;
mod tuned;

use std::cell::RefCell;

pub use meter::Meter;
pub use positions::{Heads, Positions, Span};
pub use resident::Resident;
pub use runner::{Array, Lowering, Runner};
pub use tensor::Tensor;

use crate::kernels::Activation;
pub use crate::kernels::{Cache, Matrix, Norm, NormKind, Reach, Rope, Vector, Window};

/// A node's place in its graph.
type Id = usize;

#[derive(Clone, PartialEq)]
enum Op {
    /// The graph's input with this number.
    Floats(usize),
    Indices(usize),
    Lookup(Matrix),
    Pick,
    /// The rows of one, then of the other.
    Stack,
    /// A linear layer or a convolution.
    Product(Matrix, Option<Vector>, Window),
    Norm(Norm),
    /// At the positions of the batch with this number.
    Rope(Rope, usize),
    Activate(Activation),
    Add,
    Mul,
    /// From this column on.
    Columns(usize),
    /// Each row's largest column, and that one's share in a softmax.
    Best,
    Store(Site),
    Attend(Site),
    /// Of this head, before the softmax.
    Scores(Site, usize),
}

/// The caches and the layer that attention works on.
#[derive(Clone, Copy, PartialEq)]
struct Site {
    batch: usize,
    layer: usize,
    heads: Heads,
}

#[derive(Clone, PartialEq)]
struct Node {
    op: Op,
    sources: [Option<Id>; 2],
    rows: usize,
    width: usize,
}

impl Node {
    fn sources(&self) -> impl Iterator<Item = Id> {
        self.sources.into_iter().flatten()
    }

    fn source(&self, which: usize) -> Id {
        self.sources[which].expect("an op has the sources that it was recorded with")
    }
}

/// The sequences that the rows of a tensor belong to.
struct Batch {
    spans: Vec<Span>,
    reach: Reach,
}

#[derive(Default)]
struct Record {
    nodes: Vec<Node>,
    /// Floats and indices alike, as their bits.
    inputs: Vec<Vec<u32>>,
    batches: Vec<Batch>,
    outputs: Vec<Id>,
    taps: Vec<(String, Id)>,
    /// The first shape that did not fit. Such a graph never reaches ggml.
    mismatch: Option<String>,
}

impl Record {
    /// The nodes that an output, a tap or a cache needs, in order.
    fn live(&self) -> Vec<Id> {
        let mut needed = vec![false; self.nodes.len()];
        self.results().for_each(|id| needed[id] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            needed[id] |= matches!(node.op, Op::Store(_));
            if needed[id] {
                node.sources().for_each(|source| needed[source] = true);
            }
        }
        (0..needed.len()).filter(|&id| needed[id]).collect()
    }

    /// More threads than this would spend longer meeting after each node than they save.
    fn useful_threads(&self) -> usize {
        /// A thread gets through about this many weights, or keys and values, in a microsecond.
        const LEAST_SHARE: usize = 64 << 10;
        /// So many rows cost little more than fetching their weights does.
        const FREE_ROWS: usize = 6;
        let costs = self.nodes.iter().filter_map(|node| match &node.op {
            Op::Product(matrix, ..) => Some(matrix.outputs * matrix.depth() * node.rows.div_ceil(FREE_ROWS)),
            Op::Attend(site) => {
                let spans = self.batches[site.batch].spans.iter();
                Some(
                    2 * node.width
                        * spans.map(|span| span.keys * span.rows.div_ceil(FREE_ROWS)).sum::<usize>(),
                )
            }
            _ => None,
        });
        costs.clone().sum::<usize>() / (LEAST_SHARE * costs.count().max(1))
    }

    /// The nodes that are read after a run: the outputs, then the taps.
    fn results(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().copied().chain(self.taps.iter().map(|tap| tap.1))
    }
}

/// One computation, with its input data. Recording takes microseconds, so a graph is recorded anew
/// for each run, and the runner reuses its lowering when only the data differs.
pub struct Graph {
    record: RefCell<Record>,
    taps: Taps,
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

    /// Whether `tap` keeps tensors.
    pub fn is_tapping(&self) -> bool {
        self.taps != Taps::Off
    }

    /// Row numbers, which must lie below `limit`.
    fn indices(&self, indices: &[u32], limit: usize) -> Id {
        self.check(indices.iter().all(|&index| (index as usize) < limit), "an index lies outside its table");
        self.push(Op::Indices(self.add_input(indices.to_vec())), [None; 2], indices.len(), 1).id
    }

    fn add_input(&self, bits: Vec<u32>) -> usize {
        let inputs = &mut self.record.borrow_mut().inputs;
        inputs.push(bits);
        inputs.len() - 1
    }

    fn push(&self, op: Op, sources: [Option<Id>; 2], rows: usize, width: usize) -> Tensor<'_> {
        self.check(rows > 0 && width > 0, "a tensor is empty");
        let nodes = &mut self.record.borrow_mut().nodes;
        nodes.push(Node { op, sources, rows, width });
        Tensor { graph: self, id: nodes.len() - 1, rows, width }
    }

    fn check(&self, fits: bool, problem: &str) {
        if !fits {
            self.record.borrow_mut().mismatch.get_or_insert_with(|| problem.to_owned());
        }
    }
}
