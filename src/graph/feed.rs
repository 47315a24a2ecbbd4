//! The inputs of a lowered graph, and how each is filled from a record before a run.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice};
use half::f16;

use super::record::{Batch, Record};
use super::{Reach, Rope, Span};
use crate::ggml::{Context, DType, Node};

#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    /// An input of the record, and its width.
    Floats(usize, usize),
    Indices(usize),
    /// These three belong to the batch with that number.
    Positions(usize),
    Lengths(usize),
    RopeTable(usize, Rope),
    /// For a span of a batch.
    Mask(usize, usize),
}

/// Rounds positions up so that the result seldom changes, and to the 256 that a GPU's attention likes.
pub(super) fn in_steps(positions: usize) -> usize {
    positions.next_multiple_of((positions.next_power_of_two() / 8).max(256))
}

impl Batch {
    /// How many of a span's keys a stock graph looks at. Masked graphs round up, so that one serves
    /// many steps.
    pub(super) fn viewed_keys(&self, span: &Span) -> usize {
        match self.reach {
            Reach::ALL => span.keys,
            _ => in_steps(span.keys).min(span.cache.layout.capacity),
        }
    }

    pub(super) fn needs_mask(&self, span: &Span) -> bool {
        self.reach != Reach::ALL || span.cache.key_bias.is_some()
    }

    /// What is added to each row's scores.
    fn mask(&self, span: &Span) -> Vec<f16> {
        let bias =
            |key: usize| span.cache.key_bias.as_ref().map_or(f16::ZERO, |bias| f16::from_f32(bias[key]));
        let row = |position| {
            let visible = self.reach.visible(position, span.keys);
            (0..self.viewed_keys(span))
                .map(move |key| if visible.contains(&key) { bias(key) } else { f16::NEG_INFINITY })
        };
        (span.start..span.start + span.rows).flat_map(row).collect()
    }
}

impl Feed {
    pub(super) fn bytes(self, record: &Record) -> Cow<'_, [u8]> {
        fn owned(values: Vec<impl Pod>) -> Cow<'static, [u8]> {
            cast_slice(&values).to_vec().into()
        }
        let batches = &record.batches;
        match self {
            Self::Floats(input, _) | Self::Indices(input) => cast_slice(&record.inputs[input]).into(),
            Self::Positions(batch) => owned(batches[batch].positions()),
            Self::Lengths(batch) => owned(batches[batch].spans.iter().map(|span| span.keys as u32).collect()),
            Self::RopeTable(batch, rope) => owned(rope.table(&batches[batch].positions())),
            Self::Mask(batch, span) => owned(batches[batch].mask(&batches[batch].spans[span])),
        }
    }
}

/// Makes each input once.
pub(super) struct Feeds<'c> {
    pub context: &'c Context,
    pub record: &'c Record,
    pub made: Vec<(Feed, Node<'c>)>,
}

impl<'c> Feeds<'c> {
    pub fn get(&mut self, feed: Feed) -> Node<'c> {
        if let Some((_, node)) = self.made.iter().find(|(made, _)| *made == feed) {
            return *node;
        }
        let context = self.context;
        let Record { inputs, batches, .. } = self.record;
        let node = match feed {
            Feed::Floats(input, width) => context.input(DType::F32, [width, inputs[input].len() / width]),
            Feed::Indices(input) => context.indices(inputs[input].len()),
            Feed::Positions(batch) => context.indices(batches[batch].rows()),
            Feed::Lengths(batch) => context.indices(batches[batch].spans.len()),
            Feed::RopeTable(batch, rope) => context.input(DType::F32, [2 * rope.dims, batches[batch].rows()]),
            Feed::Mask(batch, span) => {
                let span = &batches[batch].spans[span];
                context.input(DType::F16, [batches[batch].viewed_keys(span), span.rows])
            }
        };
        self.made.push((feed, node));
        node
    }
}
