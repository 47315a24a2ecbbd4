//! The server's counters.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

pub struct Metrics {
    /// In seconds since 1970.
    pub started: u64,
    /// By name, then by labels.
    counters: Mutex<BTreeMap<&'static str, BTreeMap<String, f64>>>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            started: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
            counters: Mutex::default(),
        }
    }

    pub fn add(&self, name: &'static str, labels: &[(&str, &str)], amount: f64) {
        let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> =
            labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escaped(value))).collect();
        *self.counters().entry(name).or_default().entry(labels.join(",")).or_default() += amount;
    }

    pub fn counters(&self) -> MutexGuard<'_, BTreeMap<&'static str, BTreeMap<String, f64>>> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
