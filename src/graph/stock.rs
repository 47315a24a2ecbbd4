//! The lowering to ggml's own ops, as the forward maps name them.

use super::feed::{Feed, Feeds};
use super::record::{self, Op, Place};
use super::stock_attention::{Queries, attend, scores, store};
use super::stock_logits::{best, forbid_each, forbid_range};
use super::{ConvConfig, DeviceWeights, Kernel2d, Matrix, Norm, NormKind, Vector};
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
            Op::Best => best(x[0], rows, source().width),
            Op::ForbidRange => forbid_range(x[0], x[1], rows),
            Op::ForbidEach => forbid_each(x[0], x[1], [width, rows]),
            Op::Store(site) => {
                for (half, &rows) in x.iter().enumerate() {
                    store(self.feeds, rows, *site, half);
                }
                x[0]
            }
            Op::Scores(site, head) => scores(self.feeds, x[0], *site, *head, [width, rows]),
            Op::Attend(site, relative) => {
                let with_bias = |bias| self.biased(x[0], Some(bias));
                let queries = match relative {
                    None => Queries { for_content: x[0], for_positions: None },
                    Some(relative) => Queries {
                        for_content: with_bias(&relative.content_bias),
                        for_positions: Some((with_bias(&relative.position_bias), relative)),
                    },
                };
                attend(self.feeds, self.weights, queries, *site)
            }
        }
    }

    fn weight(&self, bytes: &Bytes, dtype: DType, size: [usize; 2]) -> Node<'c> {
        match self.weights {
            Some(weights) => weights.weight(self.feeds.context, bytes, dtype, size),
            None => self.feeds.context.weight(bytes, dtype, size),
        }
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
}
