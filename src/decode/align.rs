//! When each token was spoken, from where cross-attention looks during one teacher-forced pass.

use super::logits::{self, argmax};
use super::{Decoder, DecoderInput, Encoded};
use crate::error::Result;
use crate::graph::{Array, Reach, Runner, Span, Taps};

/// Without known alignment heads, the candidates are the sharpest of the last layers.
const SEARCHED_LAYERS: usize = 6;
const CANDIDATES: usize = 18;
const CHOSEN: usize = 6;

/// The frame at which each of `tokens` starts, and at which the last one ends.
///
/// Only the first `frames` of the audio count. `heads` are layers and heads known to follow the speech.
pub fn align(
    runner: &mut Runner,
    decoder: &dyn Decoder,
    audio: &Encoded,
    frames: usize,
    prompt: &[u32],
    tokens: &[u32],
    heads: &[[usize; 2]],
) -> Result<Vec<usize>> {
    let Encoded::Attended { cache, frames: keys } = audio else { return Ok(Vec::new()) };
    let shape = decoder.shape();
    let rows = prompt.len() + tokens.len();
    let graph = runner.graph_with(Taps::Off);
    let own_cache = runner.cache(shape.heads, shape.layers, rows)?;
    let at = graph.positions(vec![Span::append(&own_cache, 0, rows)], Reach::CAUSAL);
    let audio = graph.positions(vec![Span { cache: cache.clone(), start: 0, rows, keys: *keys }], Reach::ALL);
    decoder.forward(&DecoderInput { tokens: [prompt, tokens].concat(), at, audio, injected: Vec::new() });

    let searched = (shape.layers.saturating_sub(SEARCHED_LAYERS)..shape.layers)
        .flat_map(|layer| (0..shape.heads.queries).map(move |head| [layer, head]));
    let heads = if heads.is_empty() { searched.collect() } else { heads.to_vec() };
    let frames = frames.clamp(1, *keys);
    let scores: Vec<_> =
        heads.iter().filter_map(|&[layer, head]| audio.layer(layer).scores(head, frames)).collect();
    runner.run(&graph, &scores)?;

    // A token's row is the one that predicts it; the last row predicts the end.
    let weights = (0..scores.len()).map(|i| softmax(runner.rows(i).skip(prompt.len() - 1), frames));
    let mut ranked: Vec<_> = weights.map(|weights| (sharpness(&weights), weights)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let candidates: Vec<_> = ranked.into_iter().take(CANDIDATES).map(|(_, weights)| weights).collect();
    let mut similarity = Array { values: vec![0.0; (tokens.len() + 1) * frames], width: frames };
    for weights in furthest_ahead(&candidates) {
        similarity.values.iter_mut().zip(&weights.values).for_each(|(sum, weight)| *sum += weight);
    }
    // Each frame goes to the token that looks at it most, however little that is.
    let norms = column_norms(&similarity);
    similarity.values.iter_mut().zip(norms.iter().cycle()).for_each(|(value, norm)| *value /= norm + 1e-12);
    Ok(best_path(&similarity))
}

/// The heads whose peaks lie latest. They look at the token to come, and the others at the one just written.
fn furthest_ahead(heads: &[Array]) -> impl Iterator<Item = &Array> {
    let peaks = |head: &Array| {
        Vec::from_iter(head.values.chunks(head.width).map(|row| argmax(row).unwrap_or(0) as i64))
    };
    let peaks: Vec<_> = heads.iter().map(peaks).collect();
    let median = |mut values: Vec<i64>| {
        let middle = values.len() / 2;
        *values.select_nth_unstable(middle).1
    };
    let usual: Vec<_> = (0..peaks.first().map_or(0, Vec::len))
        .map(|row| median(peaks.iter().map(|head| head[row]).collect()))
        .collect();
    let mut order = Vec::from_iter(0..heads.len());
    order.sort_by_cached_key(|&head| {
        let leads: Vec<_> = peaks[head].iter().zip(&usual).map(|(peak, usual)| peak - usual).collect();
        (median(leads.clone()), leads.iter().map(|lead| lead.clamp(&-9, &9)).sum::<i64>())
    });
    order.into_iter().rev().take(CHOSEN).map(|head| &heads[head])
}

fn softmax<'a>(rows: impl Iterator<Item = &'a [f32]>, width: usize) -> Array {
    let mut values = Vec::new();
    for row in rows {
        let start = values.len();
        values.extend_from_slice(row);
        logits::softmax(&mut values[start..]);
    }
    Array { values, width }
}

fn column_norms(array: &Array) -> Vec<f32> {
    let mut sums = vec![0.0; array.width];
    array
        .values
        .chunks(array.width)
        .for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value));
    sums.into_iter().map(f32::sqrt).collect()
}

/// High for a head whose tokens each look at a few frames, and at different ones.
fn sharpness(weights: &Array) -> f32 {
    column_norms(weights).into_iter().sum()
}

/// Dynamic time warping: the column at which the best monotonic path enters each row.
fn best_path(similarity: &Array) -> Vec<usize> {
    let width = similarity.width;
    // The best sum of a path to each cell.
    let mut totals = similarity.values.clone();
    for column in 1..width {
        totals[column] += totals[column - 1];
    }
    for start in (width..totals.len()).step_by(width) {
        let (above, own) = totals[start - width..start + width].split_at_mut(width);
        own[0] += above[0];
        for column in 1..width {
            own[column] += above[column - 1].max(above[column]).max(own[column - 1]);
        }
    }
    let total = |row: usize, column: usize| totals[row * width + column];
    let mut entries = vec![0; totals.len() / width];
    let mut column = width - 1;
    for row in (1..entries.len()).rev() {
        while column > 0 && total(row, column - 1) > total(row - 1, column - 1).max(total(row - 1, column)) {
            column -= 1;
        }
        entries[row] = column;
        if column > 0 && total(row - 1, column - 1) >= total(row - 1, column) {
            column -= 1;
        }
    }
    entries
}
