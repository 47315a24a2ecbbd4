//! Keeping the tensors that a model taps, for `gates` to compare.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Taps;

/// A matrix in main memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Row after row.
    pub values: Vec<f32>,
    /// The number of columns.
    pub width: usize,
}

impl Array {
    pub fn transposed(&self) -> Self {
        let values =
            (0..self.width).flat_map(|column| self.values[column..].iter().step_by(self.width)).copied();
        Self { values: values.collect(), width: self.values.len() / self.width }
    }
}

/// Clones share their entries.
#[derive(Clone, Default)]
pub struct GateLog(Arc<Mutex<Entries>>);

#[derive(Default)]
pub struct Entries {
    pub taps: Vec<(String, Array)>,
    /// The ggml nodes of each graph that was built.
    pub ops: Vec<String>,
}

impl GateLog {
    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keep(&self, name: String, array: Array, mode: Taps) {
        let taps = &mut self.entries().taps;
        match taps.iter_mut().find(|(known, _)| *known == name) {
            Some((_, earlier)) if mode == Taps::Append => earlier.values.extend(array.values),
            Some(_) => {}
            None => taps.push((name, array)),
        }
    }
}
