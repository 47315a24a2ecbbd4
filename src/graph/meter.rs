//! Adding up where the tuned kernels' time goes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::kernels::{Arithmetic, Work};

/// All the runs of one kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub time: Duration,
    pub operations: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Measurements {
    /// By whether the graph was a step, the kernel's name, and its arithmetic.
    pub totals: BTreeMap<(bool, &'static str, Arithmetic), Total>,
    pub steps: usize,
    /// From recording a step's graph to choosing its tokens.
    pub step_time: Duration,
    /// When each node of the running graph started.
    running: Vec<(Instant, Work)>,
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Measurements>>);

impl Meter {
    pub(super) fn start_node(&self, work: Work) {
        if let Ok(mut measurements) = self.0.lock() {
            measurements.running.push((Instant::now(), work));
        }
    }

    /// A node lasts until the next one starts, so the wait for its slowest thread counts.
    pub(super) fn end_graph(&self, is_step: bool) {
        let mut end = Instant::now();
        let Ok(mut measurements) = self.0.lock() else { return };
        while let Some((start, work)) = measurements.running.pop() {
            let total = measurements.totals.entry((is_step, work.name, work.arithmetic)).or_default();
            total.time += end - start;
            end = start;
            total.operations += work.operations;
            total.bytes += work.bytes;
        }
    }

    pub fn count_step(&self, time: Duration) {
        if let Ok(mut measurements) = self.0.lock() {
            measurements.steps += 1;
            measurements.step_time += time;
        }
    }

    pub fn take(&self) -> Measurements {
        self.0.lock().map(|mut measurements| std::mem::take(&mut *measurements)).unwrap_or_default()
    }
}
