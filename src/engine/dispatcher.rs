//! A front end's way to the workers. Every wait here ends with [`Error::Cancelled`] once its job or
//! stream is cancelled or dropped.

use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::Model;
use super::pool::WorkerPool;
use super::slots::Slots;
use super::time_slicer::Priority;
use super::wait::block_on;
use super::worker::{Task, TaskOutcome};
use crate::error::{Error, Result};
use crate::models::{Embedder, Input, Labeller, Recognizer, ScriptConverter, Settings, SpeakerModel};
use crate::options::Options;

pub struct Dispatcher {
    pub model: Model,
    pub settings: Arc<Settings>,
    speaker_model: Option<Arc<SpeakerModel>>,
    cancel: CancellationToken,
    /// Weak, so that a front end whose reader never returns does not keep the workers.
    pool: Weak<WorkerPool>,
}

impl Dispatcher {
    pub fn new(pool: &Arc<WorkerPool>, options: &Options, cancel: CancellationToken) -> Self {
        let settings = Settings {
            options: options.clone(),
            tokenizer: pool.model.tokenizer().clone(),
            steering: pool.instruments.steering.clone(),
        };
        Self {
            model: pool.model.clone(),
            settings: Arc::new(settings),
            speaker_model: pool.model.speaker_model(options),
            cancel,
            pool: Arc::downgrade(pool),
        }
    }

    pub fn new_recognizer(&self) -> Result<Box<dyn Recognizer>> {
        let mut recognizer = self.model.family().clone().recognizer(self.settings.clone())?;
        if let Some(script) = self.settings.options.chinese_script {
            recognizer = Box::new(ScriptConverter::new(recognizer, script)?);
        }
        Ok(match self.speaker_model.clone() {
            Some(model) => Box::new(Embedder { recognizer, model }),
            None => recognizer,
        })
    }

    /// `None` unless the recognizers embed their speech.
    pub fn new_labeller(&self) -> Option<Labeller> {
        self.speaker_model.as_ref().map(|_| Labeller::new(self.settings.clone(), self.model.tells_speakers()))
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn wait_for<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        block_on(self.cancel.run_until_cancelled(future)).ok_or(Error::Cancelled)
    }

    pub fn take_slots(&self, priority: Priority, count: usize) -> Result<Slots> {
        let slots = self.pool()?.slots(priority);
        self.wait_for(slots.take(count))
    }

    /// Has a worker run `recognizer` on `input`, and then call `on_done`, which must not block.
    pub fn send(
        &self,
        recognizer: Box<dyn Recognizer>,
        input: Input,
        priority: Priority,
        started: Instant,
        on_done: impl FnOnce(TaskOutcome) + Send + 'static,
    ) -> Result<()> {
        let cancel = self.cancel.clone();
        self.pool()?.send(Task { recognizer, input, priority, cancel, started, on_done: Box::new(on_done) });
        Ok(())
    }

    fn pool(&self) -> Result<Arc<WorkerPool>> {
        self.pool.upgrade().ok_or(Error::Cancelled)
    }
}

/// For a task whose `on_done` was never called.
pub fn worker_stopped() -> Error {
    Error::Internal("a worker has stopped".into())
}
