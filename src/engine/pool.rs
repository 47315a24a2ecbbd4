//! The workers of one model, and which of them gets a task. A session owns the pool, and the
//! dispatchers of its jobs and streams send it tasks.
//!
//! Workers are started as they are needed. A busy worker has tasks of one priority, so an urgent task
//! never waits behind a long recording's encoder. If no further worker can be started, those that
//! there are take the task.

use std::sync::{Arc, Mutex, PoisonError};

use super::Model;
use super::front_end_threads::FrontEndThreads;
use super::slots::BatchSlots;
use super::time_slicer::{CoreShare, Priority, TimeSlicer};
use super::worker::{Task, Worker};
use crate::decode::LogitsProcessor;
use crate::error::Result;
use crate::ggml::DType;
use crate::graph::{GateLog, Lowering, Meter, Runner, batch_size};
use crate::options::{CacheType, SessionOptions};

/// With fewer chunks than this in its batch, a worker spends its steps on reading weights.
const SLOTS_PER_WORKER: usize = 4;

/// What gates, profiles and tests attach to a session.
#[derive(Clone, Default)]
pub struct Instruments {
    pub gate_log: Option<GateLog>,
    pub meter: Option<Meter>,
    /// See [`Settings::steering`](crate::models::Settings::steering).
    pub steering: Option<Arc<dyn LogitsProcessor>>,
}

/// Sessions, jobs and streams keep it alive. The last to go stops the workers.
pub struct WorkerPool {
    pub model: Model,
    pub options: SessionOptions,
    pub instruments: Instruments,
    pub time_slicer: Arc<TimeSlicer>,
    pub front_end_threads: FrontEndThreads,
    /// How many chunks of each priority may be on the workers.
    pub slot_count: usize,
    urgent_slots: Arc<BatchSlots>,
    bulk_slots: Arc<BatchSlots>,
    /// How many workers may be busy at each priority.
    most_workers: usize,
    workers: Mutex<Vec<Worker>>,
}

impl WorkerPool {
    /// Starts the first worker, so that a machine that cannot run one is refused at once.
    pub fn new(
        model: Model,
        options: SessionOptions,
        instruments: Instruments,
        time_slicer: Arc<TimeSlicer>,
    ) -> Result<Self> {
        let capabilities = model.capabilities();
        // A device is best used by one batch, and gates and profiles follow one.
        let is_observed = instruments.gate_log.is_some() || instruments.meter.is_some();
        let needs_one_batch = is_observed || model.lowering().device().is_some();
        let most_workers =
            if needs_one_batch { 1 } else { capabilities.most_workers.clamp(1, time_slicer.cores) };
        let least_slots = most_workers * SLOTS_PER_WORKER.min(capabilities.chunks_per_batch);
        let slot_count = match model.lowering().device() {
            Some(device) if options.batch_size == 0 => batch_size(device, capabilities.bytes_per_slot),
            Some(_) => options.batch_size,
            // Each recording that the caller wants worked on at once needs a slot.
            None => options.batch_size.max(capabilities.chunks_per_batch).max(least_slots),
        };
        let mut pool = Self {
            model,
            options,
            instruments,
            time_slicer,
            front_end_threads: FrontEndThreads::default(),
            slot_count,
            urgent_slots: Arc::new(BatchSlots::new(slot_count)),
            bulk_slots: Arc::new(BatchSlots::new(slot_count)),
            most_workers,
            workers: Mutex::default(),
        };
        pool.workers = Mutex::new(vec![pool.start_worker(pool.time_slicer.cores)?]);
        Ok(pool)
    }

    pub fn slots(&self, priority: Priority) -> Arc<BatchSlots> {
        match priority {
            Priority::Urgent => self.urgent_slots.clone(),
            Priority::Bulk => self.bulk_slots.clone(),
        }
    }

    /// Gives the task to an idle worker, or to the least loaded one of its priority.
    pub fn send(&self, task: Task) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        let loads = Vec::from_iter(workers.iter().map(Worker::load));
        let is_peer = |&i: &usize| loads[i] > 0 && workers[i].priority == task.priority;
        let peers = Vec::from_iter((0..workers.len()).filter(is_peer));
        let least_loaded = peers.iter().copied().min_by_key(|&i| loads[i]);
        let idle = if peers.len() < self.most_workers { self.idle_or_new_worker(&mut workers) } else { None };
        workers[idle.or(least_loaded).unwrap_or(0)].send(task);
    }

    /// Its index, or `None` if none is idle and none can be started.
    fn idle_or_new_worker(&self, workers: &mut Vec<Worker>) -> Option<usize> {
        if let Some(idle) = workers.iter().position(|worker| worker.load() == 0) {
            return Some(idle);
        }
        workers.push(self.start_worker(1).ok()?);
        Some(workers.len() - 1)
    }

    fn start_worker(&self, threads: usize) -> Result<Worker> {
        let share = self.time_slicer.add_worker();
        let worker =
            self.new_runner(threads, share.clone()).and_then(|runner| Worker::start(runner, share.clone()));
        worker.inspect_err(|_| share.remove())
    }

    fn new_runner(&self, threads: usize, share: CoreShare) -> Result<Runner> {
        let lowering = self.model.lowering();
        // The stock ops on the CPU are the reference.
        let is_exact = self.model.dtype() == DType::F32 || matches!(lowering, Lowering::Stock);
        let cache_type = match self.options.cache_type {
            CacheType::F32 => DType::F32,
            CacheType::Auto if is_exact => DType::F32,
            CacheType::Auto | CacheType::F16 => DType::F16,
        };
        let mut runner = Runner::new(lowering.clone(), cache_type, threads, move || share.threads())?;
        runner.expect_batch(self.slot_count);
        runner.gate_log = self.instruments.gate_log.clone();
        runner.meter = self.instruments.meter.clone();
        Ok(runner)
    }
}
