//! Encoding the chunks that wait on a worker. Their frames are stacked without padding, so short chunks
//! share one reading of the weights, and no chunk's result depends on the others.

use std::sync::Arc;

use super::model::Parakeet;
use super::subsampling::FACTOR;
use crate::batch_queue::BatchWork;
use crate::error::Result;
use crate::graph::{Array, Cache, Runner};

/// More frames at once are no quicker on a processor. A device takes as many for each of its windows.
const BATCH_FRAMES: usize = 400;
/// The table of distances grows by so many frames.
const TABLE_STEP: usize = 64;

pub struct Encoder {
    model: Arc<Parakeet>,
    /// For the longest chunk so far.
    distances: Option<Cache>,
}

impl Encoder {
    pub fn new(model: Arc<Parakeet>) -> Self {
        Self { model, distances: None }
    }

    fn distances(&mut self, runner: &mut Runner, frames: usize) -> Result<Cache> {
        let table = match self.distances.take().filter(|table| table.layout.capacity >= 2 * frames) {
            Some(table) => table,
            None => self.model.conformer.project_distances(runner, frames.next_multiple_of(TABLE_STEP))?,
        };
        Ok(self.distances.insert(table).clone())
    }
}

impl BatchWork for Encoder {
    /// A spectrogram.
    type Input = Array;
    /// What the head needs of each frame.
    type Output = Array;

    fn fill(&self, runner: &Runner, mel: &Array) -> f32 {
        frame_count(mel) as f32 / (BATCH_FRAMES * runner.windows_at_once()) as f32
    }

    fn run(&mut self, runner: &mut Runner, mels: &[&Array]) -> Result<Vec<Array>> {
        let lengths = Vec::from_iter(mels.iter().map(|mel| frame_count(mel)));
        let distances = self.distances(runner, lengths.iter().copied().max().unwrap_or(1))?;
        let Parakeet { subsampling, conformer, head, .. } = &*self.model;
        let mut frames = Vec::new();
        for mel in mels {
            subsampling.run(runner, mel, &mut frames)?;
        }

        let graph = runner.graph();
        if graph.is_tapping() {
            let with_masked_frame =
                Array { values: [&mels[0].values[..], &vec![0.0; mels[0].width]].concat(), ..*mels[0] };
            let by_band = with_masked_frame.transposed();
            graph.tap_values("enc.mel.in", &by_band.values, by_band.width);
        }
        let x = graph.input(frames, conformer.shape.width).tap("enc.pre_encode.out");
        let x = conformer.forward(runner, x, &lengths, &distances)?.tap("enc.final").tap("dec.enc_out");
        let x = head.project(x);
        runner.run(&graph, &[x])?;

        let mut rows = runner.rows(0);
        let own_rows =
            |&len: &usize| Array { values: Vec::from_iter(rows.by_ref().take(len)).concat(), width: x.width };
        Ok(lengths.iter().map(own_rows).collect())
    }
}

fn frame_count(mel: &Array) -> usize {
    (mel.values.len() / mel.width).div_ceil(FACTOR)
}
