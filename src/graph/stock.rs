//! The lowering to ggml's own ops, as the forward maps name them.

use super::feed::{Feed, Feeds};
use super::record::{self, Op, Place, Site};
use super::{
    Cache, ConvConfig, DeviceWeights, Heads, Kernel2d, Matrix, Norm, NormKind, RelativePositions, Vector,
};
use crate::ggml::{Bytes, DType, Node};
use crate::kernels::Activation;

/// More would make small values subnormal.
const HEADROOM: f32 = 32.0;

/// Lowers the record, and returns where its results will be.
pub fn lower(feeds: &mut Feeds, weights: Option<&DeviceWeights>) -> Vec<Place> {
    let record = feeds.record;
    let mut lowered = vec![None; record.nodes.len()];
    let mut stock = Stock { feeds, weights };
    for id in record.live() {
        let node = &record.nodes[id];
        let sources: Vec<_> = node.sources().filter_map(|source| lowered[source]).collect();
        lowered[id] = Some(stock.node(node, &sources).schedule());
    }
    let place = |id: usize| {
        Some(Place { output: lowered[id]?.mark_output(), offset: 0, stride: record.nodes[id].width })
    };
    record.results().filter_map(place).collect()
}

struct Stock<'a, 'c> {
    feeds: &'a mut Feeds<'c>,
    weights: Option<&'a DeviceWeights>,
}

impl<'c> Stock<'_, 'c> {
    fn node(&mut self, node: &record::Node, x: &[Node<'c>]) -> Node<'c> {
        let rows = node.rows;
        let width = node.width;
        let record = self.feeds.record;
        let source = || &record.nodes[node.source(0)];
        match &node.op {
            Op::Floats(input) => self.feeds.get(Feed::Floats(*input, width)),
            Op::Indices(input) => self.feeds.get(Feed::Indices(*input)),
            Op::Lookup(table) => self.matrix(table).get_rows(x[0]),
            Op::Pick => x[0].get_rows(x[1]),
            Op::Stack => x[0].concat(x[1], 1),
            Op::Beside => x[0].concat(x[1], 0),
            Op::MeanRow => {
                let columns = x[0].transposed();
                let zeros = columns.view([0; 3], [source().rows, 1, 1]).dense([source().rows, 1]).scale(0.0);
                columns.mul_mat(zeros.soft_max(None, 1.0))
            }
            Op::Conv2d(kernel) => self.conv2d(kernel, x[0], rows, width),
            // A GPU rounds a product's input to F16, whatever it sums in, and SwiGLU's output can overflow
            // that.
            Op::Product(weight, bias, conv) if self.weights.is_some() && source().op == Op::Mul => {
                let product = self.product(weight, x[0].scale(1.0 / HEADROOM), *conv, rows);
                self.biased(product.scale(HEADROOM), bias.as_ref())
            }
            Op::Product(weight, bias, conv) => {
                self.biased(self.product(weight, x[0], *conv, rows), bias.as_ref())
            }
            Op::Depthwise(taps, bias) => {
                self.biased(self.depthwise(x[0], x[1], taps, rows, width), Some(bias))
            }
            Op::Flatten(bins) => {
                x[0].reshape([width / bins, *bins, rows]).transposed().reshape([width, rows, 1])
            }
            Op::Norm(norm) => self.norm(x[0], norm, rows, width),
            Op::Rope(rope, batch) => {
                let heads = x[0].reshape([rope.head_dim, width / rope.head_dim, rows]);
                let positions = self.feeds.get(Feed::Positions(*batch));
                heads.rope(positions, rope.dims, rope.theta, rope.interleaved).reshape([width, rows, 1])
            }
            Op::Activate(Activation::Tanh) => x[0].tanh(),
            Op::Activate(Activation::GeluErf) => x[0].gelu_erf(),
            Op::Activate(Activation::Silu) => x[0].silu(),
            Op::Activate(Activation::Relu) => x[0].relu(),
            Op::Activate(Activation::Sigmoid) => x[0].sigmoid(),
            Op::Scale(factor) => x[0].scale(*factor),
            Op::Add => x[0].add(x[1]),
            Op::Mul | Op::MulRow => x[0].mul(x[1]),
            Op::Columns(start) => x[0].view([*start, 0, 0], [width, rows, 1]).dense([width, rows]),
            Op::Best => {
                let best = x[0].argmax().reshape([1, rows, 1]);
                let columns = source().width;
                let shares = x[0].soft_max(None, 1.0).reshape([1, columns, rows]).get_rows(best.to_indices());
                best.concat(shares.reshape([1, rows, 1]), 0)
            }
            Op::Store(site) => {
                for (half, &rows) in x.iter().enumerate() {
                    self.store(rows, *site, half);
                }
                x[0]
            }
            Op::Scores(site, head) => {
                let span = &self.feeds.record.batches[site.batch].spans[0];
                let Heads { queries, keys, dim, padded_dim } = self.heads(*site);
                let cached = self
                    .cached(&span.cache, site.layer, 0, width)
                    .view([head / (queries / keys) * padded_dim, 0, 0], [dim, width, 1]);
                let own = x[0].view([head * dim, 0, 0], [dim, rows, 1]).dense([dim, rows]);
                cached.dense([dim, width]).mul_mat(own).scale(1.0 / (dim as f32).sqrt())
            }
            Op::Attend(site, relative) => self.attend(x[0], *site, relative.as_ref(), rows),
        }
    }

    fn weight(&self, bytes: &Bytes, dtype: DType, size: [usize; 2]) -> Node<'c> {
        match self.weights {
            Some(weights) => weights.weight(self.feeds.context, bytes, dtype, size),
            None => self.feeds.context.weight(bytes, dtype, size),
        }
    }

    /// The site's heads, padded as its caches have them.
    fn heads(&self, site: Site) -> Heads {
        let cached = self.feeds.record.batches[site.batch].spans.first().map(|span| span.cache.layout.width);
        Heads { padded_dim: cached.map_or(site.heads.dim, |width| width / site.heads.keys), ..site.heads }
    }

    fn matrix(&self, matrix: &Matrix) -> Node<'c> {
        self.weight(&matrix.bytes, matrix.dtype, [matrix.depth(), matrix.outputs])
    }

    fn vector(&self, vector: &Vector) -> Node<'c> {
        self.weight(&vector.0, DType::F32, [vector.len(), 1])
    }

    fn biased(&self, x: Node<'c>, bias: Option<&Vector>) -> Node<'c> {
        bias.map_or(x, |bias| x.add(self.vector(bias)))
    }

    fn product(&self, weight: &Matrix, x: Node<'c>, conv: ConvConfig, rows: usize) -> Node<'c> {
        if weight.taps == 1 && conv == ConvConfig::LINEAR {
            return self.matrix(weight).mul_mat(x);
        }
        // `ggml_conv_1d` would round its input to F16, and miss the gates.
        let matrix = self.matrix(weight).cast(DType::F32);
        let kernel = matrix.reshape([weight.taps, weight.inputs, weight.outputs]);
        matrix.mul_mat(kernel.im2col(x.transposed(), conv.stride, conv.padding).reshape([
            weight.depth(),
            rows,
            1,
        ]))
    }

    fn conv2d(&self, kernel: &Kernel2d, x: Node<'c>, frames: usize, width: usize) -> Node<'c> {
        let Kernel2d { weight, bias, stride } = kernel;
        let bins = width / weight.outputs;
        let matrix = self.matrix(weight).cast(DType::F32);
        let patches = matrix
            .view([0; 3], [weight.depth(), 1, 1])
            .reshape([weight.taps, weight.inputs, 1])
            .im2col_2d(x.transposed(), [1, stride * kernel.channels()], [weight.taps / 2, kernel.padding()]);
        let sums =
            self.biased(matrix.mul_mat(patches.reshape([weight.depth(), frames * bins, 1])), Some(bias));
        sums.reshape([weight.outputs, frames, bins]).swap_outer_axes().dense([width, frames])
    }

    fn depthwise(
        &self,
        x: Node<'c>,
        patches: Node<'c>,
        taps: &Vector,
        rows: usize,
        width: usize,
    ) -> Node<'c> {
        let count = taps.len() / width;
        let zeros = x.view([0; 3], [width, 1, 1]).dense([width, 1]).scale(0.0);
        let covered = x.concat(zeros, 1).get_rows(patches).reshape([width, count, rows]);
        let weighted = covered.mul(self.vector(taps).reshape([width, count, 1]));
        let tap = |tap: usize| weighted.view([0, tap, 0], [width, 1, rows]);
        (1..count).map(tap).fold(tap(0), Node::add).dense([width, rows])
    }

    fn norm(&self, x: Node<'c>, norm: &Norm, rows: usize, width: usize) -> Node<'c> {
        let runs = x.reshape([norm.gain.len(), rows * width / norm.gain.len(), 1]);
        let standard = match norm.kind {
            NormKind::Layer => runs.norm(norm.eps),
            NormKind::Rms => runs.rms_norm(norm.eps),
            NormKind::Group => runs.group_norm(1, norm.eps),
            NormKind::Batch => runs,
        };
        self.biased(standard.mul(self.vector(&norm.gain)), norm.bias.as_ref()).reshape([width, rows, 1])
    }

    /// The first `positions` of a layer's keys (`half` 0) or values (1).
    fn cached(&self, cache: &Cache, layer: usize, half: usize, positions: usize) -> Node<'c> {
        self.feeds.context.state(
            &cache.buffer,
            cache.offsets(layer, 0)[half],
            cache.layout.dtype,
            [cache.layout.width, positions],
        )
    }

    /// The `2 * len - 1` rows of the table that a sequence of `len` positions needs, head by head.
    fn distances(&self, relative: &RelativePositions, len: usize, [dim, heads]: [usize; 2]) -> Node<'c> {
        let end = relative.centre() + len;
        let table = self.cached(&relative.table, relative.layer, 0, end).reshape([dim, heads, end]);
        table.view([0, 0, relative.centre() + 1 - len], [dim, heads, 2 * len - 1]).swap_outer_axes()
    }

    fn store(&mut self, x: Node<'c>, site: Site, half: usize) {
        let batch = &self.feeds.record.batches[site.batch];
        let Heads { keys, dim, padded_dim, .. } = self.heads(site);
        let rows = batch.rows();
        let width = keys * padded_dim;
        let padded = x.reshape([dim, keys, rows]).pad(padded_dim - dim).reshape([width, rows, 1]);
        let positions = self.feeds.get(Feed::Positions(site.batch));
        let mut first = 0;
        for span in &batch.spans {
            let own = padded.view([0, first, 0], [width, span.rows, 1]);
            let at = positions.view([first, 0, 0], [span.rows, 1, 1]);
            self.cached(&span.cache, site.layer, half, span.cache.layout.capacity)
                .set_rows(own, at)
                .schedule();
            first += span.rows;
        }
    }

    fn attend(
        &mut self,
        x: Node<'c>,
        site: Site,
        relative: Option<&RelativePositions>,
        rows: usize,
    ) -> Node<'c> {
        let batch = &self.feeds.record.batches[site.batch];
        let Heads { queries, keys, dim, padded_dim } = self.heads(site);
        let by_head = |x: Node<'c>| x.reshape([dim, queries, rows]).pad(padded_dim - dim);
        let padded = by_head(self.biased(x, relative.map(|relative| &relative.content_bias)));
        let for_positions = relative.map(|relative| by_head(self.biased(x, Some(&relative.position_bias))));
        let mut end = 0;
        let each = batch.spans.iter().enumerate().map(|(i, span)| {
            end += span.rows;
            let own = |x: Node<'c>| {
                x.view([0, 0, end - span.rows], [padded_dim, queries, span.rows]).swap_outer_axes()
            };
            let viewed = batch.viewed_keys(span);
            let [k, v] = [0, 1].map(|half| {
                self.cached(&span.cache, site.layer, half, viewed)
                    .reshape([padded_dim, keys, viewed])
                    .swap_outer_axes()
            });
            let mask = batch.needs_mask(span).then(|| self.feeds.get(Feed::Mask(site.batch, i)));
            let scale = 1.0 / (dim as f32).sqrt();
            let has_flash =
                self.weights.is_none_or(|weights| weights.flash_size(dim, span.cache.layout.dtype).is_some());
            if has_flash && relative.is_none() {
                return own(padded).flash_attention(k, v, mask, scale);
            }
            let mut scores = k.mul_mat(own(padded));
            if let Some((relative, for_positions)) = relative.zip(for_positions) {
                let distances = self.distances(relative, span.rows, [padded_dim, keys]);
                let shifted =
                    distances.mul_mat(own(for_positions)).skewed().dense([span.rows, span.rows * queries]);
                scores = scores.add(shifted.reshape([span.rows, span.rows, queries]).pad(viewed - span.rows));
            }
            let mixed = v.transposed().mul_mat(scores.soft_max(mask, scale));
            mixed
                .swap_outer_axes()
                .dense([padded_dim * queries, span.rows])
                .reshape([padded_dim, queries, span.rows])
        });
        let mixed = each.reduce(|above, below| above.concat(below, 2)).unwrap_or(padded);
        match dim == padded_dim {
            true => mixed.reshape([queries * dim, rows, 1]),
            false => mixed.view([0; 3], [dim, queries, rows]).dense([queries * dim, rows]),
        }
    }
}
