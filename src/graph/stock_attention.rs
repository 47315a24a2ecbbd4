//! Attention in stock ops: one op for each [group](super::groups) of a batch.

use super::feed::{Feed, Feeds};
use super::groups::{Group, GroupShape};
use super::record::Site;
use super::{Cache, DeviceWeights, Heads, RelativePositions};
use crate::ggml::Node;

pub(super) struct Queries<'a, 'c> {
    pub for_content: Node<'c>,
    pub for_positions: Option<(Node<'c>, &'a RelativePositions)>,
}

/// The site's heads, padded as its caches have them.
fn padded_heads(feeds: &Feeds, site: Site) -> Heads {
    let cached = feeds.record.batches[site.batch].spans.first().map(|span| span.cache.layout.width);
    Heads { padded_dim: cached.map_or(site.heads.dim, |width| width / site.heads.keys), ..site.heads }
}

/// So many rows from the start of a layer's keys (`half` 0) or values (1).
fn cached<'c>(feeds: &Feeds<'c>, cache: &Cache, layer: usize, half: usize, rows: usize) -> Node<'c> {
    let offset = cache.offsets(layer, 0)[half];
    feeds.context.state(&cache.buffer, offset, cache.layout.dtype, [cache.layout.width, rows])
}

/// The same for a group, up to that position of its last cell.
fn cached_cells<'c>(
    feeds: &Feeds<'c>,
    group: &Group,
    layer: usize,
    half: usize,
    positions: usize,
) -> Node<'c> {
    let rows = (group.shape.cells.len() - 1) * group.cache.layout.rows() + positions;
    cached(feeds, group.cache, layer, half, rows)
}

/// A group's rows of `x`: where they lie, or else those that `indices` names.
fn rows_of<'c>(feeds: &mut Feeds<'c>, x: Node<'c>, width: usize, group: &Group, indices: Feed) -> Node<'c> {
    match group.shape.first_row {
        Some(first) => x.view([0, first, 0], [width, group.shape.rows, 1]),
        None => x.get_rows(feeds.get(indices)),
    }
}

/// Extends each head of a matrix with zeros.
fn pad(x: Node<'_>, Heads { dim, padded_dim, .. }: Heads, count: usize, rows: usize) -> Node<'_> {
    x.reshape([dim, count, rows]).pad(padded_dim - dim).reshape([count * padded_dim, rows, 1])
}

pub(super) fn store<'c>(feeds: &mut Feeds<'c>, x: Node<'c>, site: Site, half: usize) {
    let heads = padded_heads(feeds, site);
    let padded = pad(x, heads, heads.keys, feeds.record.batches[site.batch].rows());
    for (i, group) in feeds.groups[site.batch].iter().enumerate() {
        let layout = group.cache.layout;
        let own = rows_of(feeds, padded, layout.width, group, Feed::BatchRows(site.batch, i));
        let places = feeds.get(Feed::CacheRows(site.batch, i));
        cached_cells(feeds, group, site.layer, half, layout.capacity).set_rows(own, places).schedule();
    }
}

pub(super) fn scores<'c>(
    feeds: &Feeds<'c>,
    x: Node<'c>,
    site: Site,
    head: usize,
    [width, rows]: [usize; 2],
) -> Node<'c> {
    let cache = &feeds.record.batches[site.batch].spans[0].cache;
    let Heads { queries, keys, dim, padded_dim } = padded_heads(feeds, site);
    let first_column = head / (queries / keys) * padded_dim;
    let cached = cached(feeds, cache, site.layer, 0, width).view([first_column, 0, 0], [dim, width, 1]);
    let own = x.view([head * dim, 0, 0], [dim, rows, 1]).dense([dim, rows]);
    cached.dense([dim, width]).mul_mat(own).scale(1.0 / (dim as f32).sqrt())
}

/// The `2 * len - 1` rows of the table that a sequence of `len` positions needs, head by head.
fn distances<'c>(
    feeds: &Feeds<'c>,
    relative: &RelativePositions,
    len: usize,
    [dim, heads]: [usize; 2],
) -> Node<'c> {
    let end = relative.centre() + len;
    let table = cached(feeds, &relative.table, relative.layer, 0, end).reshape([dim, heads, end]);
    table.view([0, 0, relative.centre() + 1 - len], [dim, heads, 2 * len - 1]).swap_outer_axes()
}

pub(super) fn attend<'c>(
    feeds: &mut Feeds<'c>,
    weights: Option<&DeviceWeights>,
    x: Queries<'_, 'c>,
    site: Site,
) -> Node<'c> {
    let heads @ Heads { queries, dim, padded_dim, .. } = padded_heads(feeds, site);
    let rows = feeds.record.batches[site.batch].rows();
    let padded = Queries {
        for_content: pad(x.for_content, heads, queries, rows),
        for_positions: x.for_positions.map(|(x, relative)| (pad(x, heads, queries, rows), relative)),
    };
    let groups = &feeds.groups[site.batch];
    let each = (0..groups.len()).map(|group| attend_group(feeds, weights, &padded, site, group));
    let mut mixed = each.reduce(|above, below| above.concat(below, 1)).unwrap_or(padded.for_content);
    if groups.iter().any(|group| group.shape.first_row.is_none()) {
        mixed = mixed.get_rows(feeds.get(Feed::PlacesInGrids(site.batch)));
    }
    if dim == padded_dim {
        return mixed;
    }
    mixed.reshape([padded_dim, queries, rows]).view([0; 3], [dim, queries, rows]).dense([queries * dim, rows])
}

/// A row for each of the group's grid.
fn attend_group<'c>(
    feeds: &mut Feeds<'c>,
    weights: Option<&DeviceWeights>,
    x: &Queries<'_, 'c>,
    site: Site,
    index: usize,
) -> Node<'c> {
    let Heads { queries, keys: key_heads, dim, padded_dim } = padded_heads(feeds, site);
    let group = &feeds.groups[site.batch][index];
    let GroupShape { rows_per_cell: rows, keys, is_masked, .. } = group.shape;
    let cells = group.shape.cells.len();
    let layout = group.cache.layout;
    let width = queries * padded_dim;
    let by_head = |feeds: &mut Feeds<'c>, x| {
        rows_of(feeds, x, width, group, Feed::Grid(site.batch, index)).runs_by_head(
            [padded_dim, queries],
            rows,
            cells,
            rows,
        )
    };
    let q = by_head(feeds, x.for_content);
    let stride = if cells > 1 { layout.rows() } else { keys };
    let [k, v] = [0, 1].map(|half| {
        cached_cells(feeds, group, site.layer, half, keys).runs_by_head(
            [padded_dim, key_heads],
            keys,
            cells,
            stride,
        )
    });
    let mask = is_masked.then(|| {
        let padded = feeds.get(Feed::Mask(site.batch, index));
        padded.view([0; 3], [keys, group.grid_rows(), 1]).reshape_4d([keys, rows, 1, cells])
    });
    let scale = 1.0 / (dim as f32).sqrt();

    let has_flash = weights.is_none_or(|weights| weights.flash_size(dim, layout.dtype).is_some());
    if has_flash && x.for_positions.is_none() {
        return q.flash_attention(k, v, mask, scale).reshape([width, group.grid_rows(), 1]);
    }
    let mut scores = k.mul_mat(q);
    if let Some((for_positions, relative)) = x.for_positions {
        let distances = distances(feeds, relative, rows, [padded_dim, key_heads]);
        let shifted = distances.mul_mat(by_head(feeds, for_positions)).skewed().dense([rows, rows * queries]);
        scores = scores.add(shifted.reshape([rows, rows, queries]).pad(keys - rows));
    }
    v.transposed().mul_mat(scores.soft_max(mask, scale)).swap_outer_axes().dense([width, group.grid_rows()])
}
