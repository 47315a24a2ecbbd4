//! Choosing a token on a device, in stock ops.

use crate::ggml::Node;

/// It is added to a logit, or takes its place. It is finite, since a row may have nothing else, and it stays so
/// when it is multiplied by the square of a vocabulary's size.
const FORBIDDEN: f32 = -1e20;

/// For each row: its largest column, that logit, and its probability in a softmax.
pub(super) fn best(logits: Node<'_>, rows: usize, columns: usize) -> Node<'_> {
    let best = logits.argmax().reshape([1, rows, 1]);
    let indices = best.to_indices();
    let [logit, share] = [logits, logits.soft_max(None, 1.0)]
        .map(|values| values.reshape([1, columns, rows]).get_rows(indices).reshape([1, rows, 1]));
    best.concat(logit, 0).concat(share, 0)
}

/// `bounds` has, for each row, the last column before the range and the first after it.
pub(super) fn forbid_range<'c>(logits: Node<'c>, bounds: Node<'c>, rows: usize) -> Node<'c> {
    let [before, after] = [0, 1].map(|i| bounds.view([i, 0, 0], [1, rows, 1]).dense([1, rows]));
    let columns = logits.scale(0.0).add(logits.column_numbers());
    let from_start = columns.add(before.scale(-1.0)).relu();
    let to_end = columns.scale(-1.0).add(after).relu();
    logits.add(from_start.mul(to_end).scale(FORBIDDEN))
}

/// `indices` count through all the rows.
pub(super) fn forbid_each<'c>(logits: Node<'c>, indices: Node<'c>, [width, rows]: [usize; 2]) -> Node<'c> {
    let column = logits.dense([1, width * rows]);
    // A softmax of one value is 1.
    let ones = column.get_rows(indices).soft_max(None, 1.0);
    column.set_rows(ones.scale(FORBIDDEN), indices).reshape([width, rows, 1])
}
