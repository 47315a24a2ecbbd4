//! A graph as plain data: what [`Tensor`](super::Tensor)'s methods write, and the lowerings read.

use crate::ggml::Workload;
use crate::kernels::{
    Activation, Cache, ConvConfig, Kernel2d, Matrix, Norm, Reach, RelativePositions, Rope, Vector,
};

/// A node's place in its graph.
pub(super) type Id = usize;

#[derive(Clone, PartialEq)]
pub(super) enum Op {
    /// The graph's input with this number.
    Floats(usize),
    Indices(usize),
    Lookup(Matrix),
    Pick,
    /// The rows of one, then of the other.
    Stack,
    /// The columns of one, then of the other.
    Beside,
    MeanRow,
    /// A linear layer or a convolution.
    Product(Matrix, Option<Vector>, ConvConfig),
    Conv2d(Kernel2d),
    /// Its taps and its bias. The second source has the patches.
    Depthwise(Vector, Vector),
    /// So many rows become one.
    Flatten(usize),
    Norm(Norm),
    /// At the positions of the batch with this number.
    Rope(Rope, usize),
    Activate(Activation),
    Scale(f32),
    Add,
    Mul,
    /// The second source has one row.
    MulRow,
    /// From this column on.
    Columns(usize),
    /// Each row's largest column, that value, and its probability in a softmax.
    Best,
    /// The second source has two bounds for each row.
    ForbidRange,
    /// The second source has indices, which count through all the rows.
    ForbidEach,
    /// Keys, and values if there is a second source.
    Store(Site),
    Attend(Site, Option<RelativePositions>),
    /// Of this head, before the softmax.
    Scores(Site, usize),
}

/// The caches and the layer that attention works on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Site {
    pub batch: usize,
    pub layer: usize,
    pub heads: Heads,
}

#[derive(Clone, PartialEq)]
pub(super) struct Node {
    pub op: Op,
    pub sources: [Option<Id>; 2],
    pub rows: usize,
    pub width: usize,
}

impl Node {
    pub fn sources(&self) -> impl Iterator<Item = Id> {
        self.sources.into_iter().flatten()
    }

    pub fn source(&self, which: usize) -> Id {
        self.sources[which].expect("an op has the sources that it was recorded with")
    }
}

/// The sequences that the rows of a tensor belong to.
pub(super) struct Batch {
    pub spans: Vec<Span>,
    pub reach: Reach,
}

#[derive(Default)]
pub(super) struct Record {
    pub nodes: Vec<Node>,
    /// Floats and indices alike, as their bits.
    pub inputs: Vec<Vec<u32>>,
    pub batches: Vec<Batch>,
    pub outputs: Vec<Id>,
    pub taps: Vec<(String, Id)>,
    /// The first shape that did not fit. Such a graph never reaches ggml.
    pub mismatch: Option<String>,
}

impl Record {
    /// The nodes that an output, a tap or a cache needs, in order.
    pub fn live(&self) -> Vec<Id> {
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

    pub fn workload(&self) -> Workload {
        /// So many multiplications take one thread about ten milliseconds.
        const LONG: usize = 2 << 30;
        let multiplications = self.nodes.iter().map(|node| match &node.op {
            Op::Product(matrix, ..) => matrix.outputs * matrix.depth() * node.rows,
            _ => 0,
        });
        Workload { useful_threads: self.useful_threads(), is_long: multiplications.sum::<usize>() >= LONG }
    }

    /// More threads than this would spend longer meeting after each node than they save.
    fn useful_threads(&self) -> usize {
        /// A thread gets through about this many weights, or keys and values, in a microsecond.
        const LEAST_SHARE: usize = 64 << 10;
        /// So many rows cost little more than fetching their weights does.
        const FREE_ROWS: usize = 6;
        let costs = self.nodes.iter().filter_map(|node| match &node.op {
            Op::Product(matrix, ..) => Some(matrix.outputs * matrix.depth() * node.rows.div_ceil(FREE_ROWS)),
            Op::Attend(site, _) => {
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
    pub fn results(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().copied().chain(self.taps.iter().map(|&(_, id)| id))
    }
}

/// The shape of an attention layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    pub queries: usize,
    /// Heads of keys and of values; it divides `queries`.
    pub keys: usize,
    pub dim: usize,
    /// What the stock lowering on the CPU extends `dim` to, with zeros.
    pub padded_dim: usize,
}

/// Consecutive rows that belong to one sequence.
#[derive(Clone)]
pub struct Span {
    pub cache: Cache,
    /// The position of the first row.
    pub start: usize,
    pub rows: usize,
    /// How many positions the cache holds when the rows attend to it.
    pub keys: usize,
}

impl Span {
    /// Rows that add to a cache which holds `start` positions.
    pub fn append(cache: &Cache, start: usize, rows: usize) -> Self {
        Self { cache: cache.clone(), start, rows, keys: start + rows }
    }
}

impl Batch {
    pub(super) fn positions(&self) -> Vec<u32> {
        self.spans.iter().flat_map(|span| span.start as u32..(span.start + span.rows) as u32).collect()
    }

    pub(super) fn rows(&self) -> usize {
        self.spans.iter().map(|span| span.rows).sum()
    }
}

/// Where a result lies in one of a ggml graph's outputs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub output: usize,
    pub offset: usize,
    pub stride: usize,
}
