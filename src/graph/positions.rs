//! Which sequence and position each row has, and the ops that depend on that: RoPE and attention.

use super::record::{Batch, Op, Site};
use super::{Graph, Heads, Reach, RelativePositions, Rope, Span, Tensor};

/// Where the rows of a tensor are: in which sequences, at which positions, in which cached layer.
#[derive(Clone, Copy)]
pub struct Positions<'g> {
    pub graph: &'g Graph,
    batch: usize,
    layer: usize,
}

impl Graph {
    pub fn positions(&self, spans: Vec<Span>, reach: Reach) -> Positions<'_> {
        let is_held = |span: &Span| {
            let is_biased_throughout =
                span.cache.key_bias.as_ref().is_none_or(|bias| span.keys <= bias.len());
            span.rows > 0 && (1..=span.cache.layout.capacity).contains(&span.keys) && is_biased_throughout
        };
        self.check(spans.iter().all(is_held), "a sequence does not fit its cache");
        let batches = &mut self.record.borrow_mut().batches;
        batches.push(Batch { spans, reach });
        Positions { graph: self, batch: batches.len() - 1, layer: 0 }
    }
}

impl<'g> Positions<'g> {
    /// The same rows in another layer of the caches.
    pub fn layer(self, layer: usize) -> Self {
        Self { layer, ..self }
    }

    /// Each row's position.
    pub fn indices(self) -> Vec<u32> {
        self.with_batch(Batch::positions)
    }

    /// Writes the rows' keys and values to their caches.
    pub fn store(self, keys: Tensor<'g>, values: Tensor<'g>, heads: Heads) {
        self.graph
            .check((values.rows, values.width) == (keys.rows, keys.width), "values do not fit their keys");
        self.write(keys, Some(values), heads);
    }

    /// Writes keys alone, for a table of [`RelativePositions`].
    pub fn store_keys(self, keys: Tensor<'g>, heads: Heads) {
        self.write(keys, None, heads);
    }

    fn write(self, keys: Tensor<'g>, values: Option<Tensor<'g>>, heads: Heads) {
        let within =
            self.with_batch(|batch| batch.spans.iter().all(|span| span.start + span.rows <= span.keys));
        self.graph.check(within && keys.width == heads.keys * heads.dim, "keys do not fit");
        let sources = [Some(keys.id), values.map(|values| values.id)];
        self.graph.push(Op::Store(self.site(keys, heads)), sources, 1, 1);
    }

    /// Softmax attention of the rows over what their caches hold.
    pub fn attend(self, queries: Tensor<'g>, heads: Heads) -> Tensor<'g> {
        self.attend_with(queries, heads, None)
    }

    /// The same for whole sequences, with a term for the distance from each query to each key.
    pub fn attend_relative(
        self,
        queries: Tensor<'g>,
        heads: Heads,
        relative: RelativePositions,
    ) -> Tensor<'g> {
        let table = relative.table.layout;
        let fits_table = |span: &Span| {
            let own = span.cache.layout;
            span.rows == span.keys
                && 2 * span.keys <= table.capacity
                && (own.strips, own.width) == (table.strips, table.width)
        };
        let biases = [&relative.content_bias, &relative.position_bias];
        let fits = self.with_batch(|batch| batch.spans.iter().all(fits_table))
            && biases.iter().all(|bias| bias.len() == queries.width)
            && relative.layer < table.layers
            && heads.queries == heads.keys;
        self.graph.check(fits, "relative positions do not fit their sequences");
        self.attend_with(queries, heads, Some(relative))
    }

    fn attend_with(
        self,
        queries: Tensor<'g>,
        heads: Heads,
        relative: Option<RelativePositions>,
    ) -> Tensor<'g> {
        let fits = queries.width == heads.queries * heads.dim && heads.queries.is_multiple_of(heads.keys);
        self.graph.check(fits, "queries do not fit their heads");
        queries.then(Op::Attend(self.site(queries, heads), relative), queries.rows, queries.width)
    }

    /// What one head's softmax took in, when the rows of a single sequence attended here: a column
    /// for each of the first `keys`. `None` if there is no such head.
    pub fn scores(self, head: usize, keys: usize) -> Option<Tensor<'g>> {
        let (queries, rows, site) =
            self.graph.record.borrow().nodes.iter().find_map(|node| match node.op {
                Op::Attend(site, None) if (site.batch, site.layer) == (self.batch, self.layer) => {
                    Some((node.sources[0], node.rows, site))
                }
                _ => None,
            })?;
        self.graph.check(
            self.with_batch(|batch| matches!(&batch.spans[..], [only] if keys <= only.keys)),
            "scores need one sequence",
        );
        (head < site.heads.queries)
            .then(|| self.graph.push(Op::Scores(site, head), [queries, None], rows, keys))
    }

    pub fn rotate(self, x: Tensor<'g>, rope: Rope) -> Tensor<'g> {
        let pairs = rope.dims.is_multiple_of(2) && (2..=rope.head_dim).contains(&rope.dims);
        let fits = x.width.is_multiple_of(rope.head_dim) && x.rows == self.with_batch(Batch::rows);
        self.graph.check(pairs && fits, "RoPE does not fit its input");
        x.then(Op::Rope(rope, self.batch), x.rows, x.width)
    }

    fn site(self, x: Tensor<'g>, heads: Heads) -> Site {
        let fits = self.with_batch(|batch| {
            batch.rows() == x.rows && batch.spans.iter().all(|span| self.layer < span.cache.layout.layers)
        });
        self.graph.check(fits, "rows do not match their positions");
        Site { batch: self.batch, layer: self.layer, heads }
    }

    fn with_batch<T>(self, read: impl FnOnce(&Batch) -> T) -> T {
        read(&self.graph.record.borrow().batches[self.batch])
    }
}
