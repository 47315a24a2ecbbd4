//! A lowered graph, and which later records it can compute.

use super::feed::Feed;
use super::groups::{Group, GroupShape};
use super::record::{Batch, Place, Record, Span};
use crate::ggml::LoadedGraph;

/// A device keeps so many steps, since its batch keeps changing between a few sizes.
const KEPT_STEPS: usize = 16;

/// Those of the groups of each batch; `None` in the tuned lowering.
pub(super) type Shapes = Option<Vec<Vec<GroupShape>>>;

pub(super) struct Program {
    /// The latest that it has computed.
    pub record: Record,
    pub shapes: Shapes,
    pub feeds: Vec<Feed>,
    pub places: Vec<Place>,
}

pub(super) fn shapes_of(groups: &[Vec<Group>]) -> Vec<Vec<GroupShape>> {
    groups.iter().map(|groups| groups.iter().map(|group| group.shape.clone()).collect()).collect()
}

impl Program {
    /// Whether the two records differ only in what is fed to the graph.
    pub fn serves(&self, new: &Record, new_shapes: &Shapes) -> bool {
        let old = &self.record;
        let same_batch = |(a, b): (&Batch, &Batch)| {
            let same_span = |(x, y): (&Span, &Span)| x.cache == y.cache && x.rows == y.rows;
            a.reach == b.reach
                && a.spans.len() == b.spans.len()
                && a.spans.iter().zip(&b.spans).all(same_span)
        };
        self.shapes == *new_shapes
            && old.nodes == new.nodes
            && old.results().eq(new.results())
            && (self.shapes.is_some() || old.batches.iter().zip(&new.batches).all(same_batch))
    }
}

/// Programs that are not loaded, with the one that was used last at the end.
#[derive(Default)]
pub(super) struct KeptPrograms(Vec<(Program, LoadedGraph)>);

impl KeptPrograms {
    pub fn keep(&mut self, program: Program, graph: LoadedGraph) {
        if self.0.len() == KEPT_STEPS {
            self.0.remove(0);
        }
        self.0.push((program, graph));
    }

    pub fn take(&mut self, record: &Record, shapes: &Shapes) -> Option<(Program, LoadedGraph)> {
        let index = self.0.iter().rposition(|(program, _)| program.serves(record, shapes))?;
        Some(self.0.remove(index))
    }
}
