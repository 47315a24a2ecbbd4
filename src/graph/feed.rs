//! The inputs of a lowered graph, and how each is filled from a record before a run.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice};

use super::Rope;
use super::groups::{Group, places_in_grids};
use super::record::Record;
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
    /// See [`places_in_grids`].
    PlacesInGrids(usize),
    /// These belong to a batch, and to a group of it. The first two have its rows: in the batch, and in the caches.
    BatchRows(usize, usize),
    CacheRows(usize, usize),
    Grid(usize, usize),
    Mask(usize, usize),
}

impl Feed {
    /// `groups` has those of each batch.
    pub(super) fn bytes<'r>(self, record: &'r Record, groups: &[Vec<Group>]) -> Cow<'r, [u8]> {
        fn owned(values: Vec<impl Pod>) -> Cow<'static, [u8]> {
            cast_slice(&values).to_vec().into()
        }
        let batches = &record.batches;
        match self {
            Self::Floats(input, _) | Self::Indices(input) => cast_slice(&record.inputs[input]).into(),
            Self::Positions(batch) => owned(batches[batch].positions()),
            Self::Lengths(batch) => owned(batches[batch].spans.iter().map(|span| span.keys as u32).collect()),
            Self::RopeTable(batch, rope) => owned(rope.table(&batches[batch].positions())),
            Self::PlacesInGrids(batch) => owned(places_in_grids(&groups[batch])),
            Self::BatchRows(batch, group) => {
                owned(groups[batch][group].rows().map(|row| row.in_batch as u32).collect())
            }
            Self::CacheRows(batch, group) => {
                owned(groups[batch][group].rows().map(|row| row.in_cache as u32).collect())
            }
            Self::Grid(batch, group) => owned(groups[batch][group].grid()),
            Self::Mask(batch, group) => owned(groups[batch][group].mask()),
        }
    }
}

/// Makes each input once.
pub(super) struct Feeds<'c> {
    pub context: &'c Context,
    pub record: &'c Record,
    /// Of each batch. The tuned lowering has none.
    pub groups: &'c [Vec<Group<'c>>],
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
            Feed::Positions(batch) | Feed::PlacesInGrids(batch) => context.indices(batches[batch].rows()),
            Feed::Lengths(batch) => context.indices(batches[batch].spans.len()),
            Feed::RopeTable(batch, rope) => context.input(DType::F32, [2 * rope.dims, batches[batch].rows()]),
            Feed::BatchRows(batch, group) | Feed::CacheRows(batch, group) => {
                context.indices(self.groups[batch][group].shape.rows)
            }
            Feed::Grid(batch, group) => context.indices(self.groups[batch][group].grid_rows()),
            Feed::Mask(batch, group) => {
                let group = &self.groups[batch][group];
                context.input(DType::F16, [group.shape.keys, group.mask_rows()])
            }
        };
        self.made.push((feed, node));
        node
    }
}
