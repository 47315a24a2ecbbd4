//! The lowering to our kernels, as ggml custom ops.
//!
//! Norms, RoPE, activations and SwiGLU become row ops that the next kernel applies as it reads its
//! rows. Linear layers in a row that share an input become one product, and a residual is added as
//! a product is stored. None of this changes a bit of any result.

use super::feed::{Feed, Feeds};
use super::record::{Id, Op, Place, Record, Site};
use super::{Cache, ConvConfig, Meter, NormKind, RelativePositions};
use crate::ggml::{Node, Slot};
use crate::kernels::{
    Attend, Beside, Conv2d, Depthwise, Flatten, Gather, Isa, Kernel, LANES, Lookup, MeanRow, Moments,
    Product, RowOp, Rows, Scores, Stack, Store, View,
};

/// A custom op has at most nine sources, and `Store` reads two chains of ops.
const MAX_ROW_OPS: usize = 3;
/// A depthwise convolution that reads each row more often than this has its ops applied beforehand.
const MAX_READS: usize = 3;

/// Lowers the record, and returns where its results will be.
pub fn lower(feeds: &mut Feeds, isa: Isa, meter: Option<Meter>) -> Vec<Place> {
    let record = feeds.record;
    let live = record.live();
    let mut users = vec![Vec::new(); record.nodes.len()];
    for &id in &live {
        record.nodes[id].sources().for_each(|source| users[source].push(id));
    }
    let values = vec![None; record.nodes.len()];
    let mut tuned = Tuned { feeds, record, isa, meter, users, values, tensors: Vec::new() };
    for (i, &id) in live.iter().enumerate() {
        if tuned.values[id].is_none() {
            tuned.node(id, &live[i..]);
        }
    }
    record.results().map(|id| tuned.place(id)).collect()
}

struct Tuned<'a, 'c> {
    feeds: &'a mut Feeds<'c>,
    record: &'c Record,
    isa: Isa,
    meter: Option<Meter>,
    users: Vec<Vec<Id>>,
    values: Vec<Option<Rows>>,
    tensors: Vec<Node<'c>>,
}

impl<'c> Tuned<'_, 'c> {
    /// Lowers the node `id`, the first of the `remaining`.
    fn node(&mut self, id: Id, remaining: &[Id]) {
        let node = &self.record.nodes[id];
        let source = |which| node.source(which);
        let rows = match &node.op {
            Op::Floats(input) => self.stored(id, |tuned| tuned.feed(Feed::Floats(*input, node.width))),
            Op::Indices(input) => self.stored(id, |tuned| tuned.feed(Feed::Indices(*input))),
            Op::Lookup(table) => {
                let indices = self.value(source(0)).view.slot;
                self.stored(id, |tuned| {
                    tuned.emit(Lookup { table: table.clone(), indices, count: node.rows })
                })
            }
            Op::Pick => {
                let rows = self.value(source(0));
                let indices = Some(self.value(source(1)).view.slot);
                self.stored(id, |tuned| tuned.emit(Gather { rows, indices, count: node.rows }))
            }
            Op::Stack => {
                let stack = Stack([self.value(source(0)), self.value(source(1))]);
                self.stored(id, |tuned| tuned.emit(stack))
            }
            Op::Beside => {
                let beside = Beside([self.value(source(0)), self.value(source(1))]);
                self.stored(id, |tuned| tuned.emit(beside))
            }
            Op::MeanRow => self.stored(id, |tuned| tuned.emit(MeanRow(tuned.value(source(0))))),
            Op::Conv2d(kernel) => {
                let conv = Conv2d { input: self.value(source(0)), kernel: kernel.clone() };
                self.stored(id, |tuned| tuned.emit(conv))
            }
            Op::Product(_, _, conv) => return self.product(remaining, *conv),
            Op::Depthwise(taps, bias) => {
                let patches = self.value(source(1));
                let is_read_often = patches.count > MAX_READS * self.value(source(0)).count;
                let input = if is_read_often { self.finished(source(0)) } else { self.value(source(0)) };
                let depthwise = Depthwise {
                    input,
                    patches: patches.view.slot,
                    taps: taps.clone(),
                    bias: bias.clone(),
                    count: node.rows,
                };
                self.stored(id, |tuned| tuned.emit(depthwise))
            }
            Op::Flatten(bins) => {
                let flatten = Flatten { input: self.value(source(0)), bins: *bins };
                self.stored(id, |tuned| tuned.emit(flatten))
            }
            Op::Norm(norm) => {
                let whole = (norm.kind == NormKind::Group).then(|| {
                    let each = self.emit(Moments::OfEachRow(self.value(source(0))));
                    View { slot: self.emit(Moments::OfAllRows(each)), offset: 0, stride: 2 }
                });
                self.with_op(source(0), RowOp::Norm(norm.clone(), whole))
            }
            Op::Rope(rope, batch) => {
                let table = View {
                    slot: self.feed(Feed::RopeTable(*batch, *rope)),
                    offset: 0,
                    stride: 2 * rope.dims,
                };
                self.with_op(source(0), RowOp::Rope(*rope, table))
            }
            Op::Activate(activation) => self.with_op(source(0), RowOp::Activate(*activation)),
            Op::Scale(factor) => self.with_op(source(0), RowOp::Scale(*factor)),
            Op::Add | Op::Mul => {
                let swap = self.value(source(0)).ops.is_empty();
                let (pending, other) = if swap { (source(1), source(0)) } else { (source(0), source(1)) };
                let other = self.finished(other).view;
                self.with_op(pending, if node.op == Op::Add { RowOp::Add(other) } else { RowOp::Mul(other) })
            }
            Op::MulRow => {
                let row = View { stride: 0, ..self.finished(source(1)).view };
                self.with_op(source(0), RowOp::Mul(row))
            }
            Op::Columns(start) => {
                let Rows { view, count, ops, .. } = self.finished(source(0));
                Rows { view: View { offset: view.offset + start, ..view }, count, width: node.width, ops }
            }
            Op::Best | Op::ForbidRange | Op::ForbidEach => {
                unreachable!("the CPU reads its logits where they lie")
            }
            Op::Store(site) => {
                let keys = self.value(source(0));
                let values = node.sources[1].map(|values| self.value(values));
                let positions = self.feed(Feed::Positions(site.batch));
                self.emit(Store {
                    keys,
                    values,
                    sequences: self.sequences(site),
                    layer: site.layer,
                    positions,
                });
                return;
            }
            Op::Scores(site, head) => {
                let queries = self.finished(source(0));
                let cache = self.sequences(site).remove(0).0;
                let scores = Scores { queries, cache, layer: site.layer, head: *head, keys: node.width };
                let view = View { stride: scores.size()[0], slot: self.emit(scores), offset: 0 };
                Rows { view, count: node.rows, width: node.width, ops: vec![] }
            }
            Op::Attend(site, relative) => {
                self.stored(id, |tuned| tuned.attend(source(0), site, relative.clone()))
            }
        };
        self.values[id] = Some(rows);
        // Row ops would be applied again for each reader; products alone are cheap enough to bear it.
        let users = &self.users[id];
        let is_product = |&user: &Id| matches!(self.record.nodes[user].op, Op::Product(..) | Op::Conv2d(_));
        if users.len() > 1 && !users.iter().all(is_product) {
            self.finished(id);
        }
    }

    fn product(&mut self, remaining: &[Id], conv: ConvConfig) {
        let nodes = &self.record.nodes;
        let id = remaining[0];
        let mut parts = Vec::new();
        for &next in remaining {
            let Op::Product(matrix, bias, own_window) = &nodes[next].op else { break };
            let alike = parts.first().is_none_or(|(first, _)| matrix.shares_input_with(first));
            if !alike || *own_window != conv || nodes[next].sources != nodes[id].sources {
                break;
            }
            parts.push((matrix.clone(), bias.clone()));
        }
        let residual = if parts.len() == 1 { self.residual(id) } else { None };
        let results = residual.map_or(remaining[..parts.len()].to_vec(), |(sum, _)| vec![sum]);
        let product = Product {
            input: self.value(nodes[id].source(0)),
            conv,
            parts,
            addend: residual.map(|(_, addend)| addend),
        };
        let stride = product.size()[0];
        let slot = self.emit(product);
        let mut offset = 0;
        for result in results {
            let count = nodes[result].rows;
            let width = nodes[result].width;
            self.values[result] =
                Some(Rows { view: View { slot, offset, stride }, count, width, ops: vec![] });
            offset += width.next_multiple_of(LANES);
        }
    }

    /// If the node is only ever added to something already stored: that sum, and the other term.
    fn residual(&self, id: Id) -> Option<(Id, View)> {
        let &[sum] = &self.users[id][..] else { return None };
        let other = self.values[self.record.nodes[sum].sources().find(|&source| source != id)?].as_ref()?;
        let fusable =
            self.record.nodes[sum].op == Op::Add && !self.record.results().any(|result| result == id);
        (fusable && other.ops.is_empty()).then_some((sum, other.view))
    }

    fn attend(&mut self, source: Id, site: &Site, relative: Option<RelativePositions>) -> Slot {
        // The kernel reads one head at a time, so only ops within a head can wait for it.
        let within_heads = self.value(source).ops.iter().all(|op| site.heads.dim.is_multiple_of(op.span()));
        let queries = if within_heads { self.value(source) } else { self.finished(source) };
        let positions = self.feed(Feed::Positions(site.batch));
        let lengths = self.feed(Feed::Lengths(site.batch));
        let reach = self.record.batches[site.batch].reach;
        self.emit(Attend {
            queries,
            sequences: self.sequences(site),
            layer: site.layer,
            reach,
            positions,
            lengths,
            relative,
        })
    }

    fn sequences(&self, site: &Site) -> Vec<(Cache, usize)> {
        self.record.batches[site.batch].spans.iter().map(|span| (span.cache.clone(), span.rows)).collect()
    }

    fn value(&self, id: Id) -> Rows {
        self.values[id].clone().expect("a node is lowered after its sources")
    }

    fn with_op(&mut self, id: Id, op: RowOp) -> Rows {
        let mut rows =
            if self.value(id).ops.len() < MAX_ROW_OPS { self.value(id) } else { self.finished(id) };
        rows.ops.push(op);
        rows
    }

    /// The node's rows with no op left, in a tensor of their own if need be.
    fn finished(&mut self, id: Id) -> Rows {
        let rows = self.value(id);
        if !rows.ops.is_empty() {
            self.values[id] =
                Some(self.stored(id, |tuned| tuned.emit(Gather { count: rows.count, rows, indices: None })));
        }
        self.value(id)
    }

    /// The node's rows as the dense tensor that `make` gives.
    fn stored(&mut self, id: Id, make: impl FnOnce(&mut Self) -> Slot) -> Rows {
        let count = self.record.nodes[id].rows;
        let width = self.record.nodes[id].width;
        Rows { view: View { slot: make(self), offset: 0, stride: width }, count, width, ops: vec![] }
    }

    fn place(&mut self, id: Id) -> Place {
        let View { slot, offset, stride } = self.finished(id).view;
        Place { output: self.tensor(slot).mark_output(), offset, stride }
    }

    fn feed(&mut self, feed: Feed) -> Slot {
        let tensor = self.feeds.get(feed);
        self.tensors.push(tensor);
        tensor.slot()
    }

    fn emit(&mut self, kernel: impl Kernel) -> Slot {
        let sources: Vec<_> = kernel.sources().into_iter().map(|slot| self.tensor(slot)).collect();
        let on_start = self.meter.clone().map(|meter| move |work| meter.start_node(work));
        let tensor = self.isa.schedule(self.feeds.context, kernel, &sources, on_start);
        self.tensors.push(tensor);
        tensor.slot()
    }

    fn tensor(&self, slot: Slot) -> Node<'c> {
        *self
            .tensors
            .iter()
            .rfind(|tensor| tensor.slot() == slot)
            .expect("every slot comes from `feed` or `emit`")
    }
}
