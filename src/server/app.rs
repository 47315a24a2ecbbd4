//! What all requests share: the models' sessions, the limits and the metrics.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::State;
use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Config;
use super::error::ApiError;
use super::metrics::Metrics;
use crate::{Cancel, Model, Scheduler, Session};

pub struct App {
    pub config: Config,
    pub models: Vec<Served>,
    /// Places for uploads, and for live sessions.
    pub requests: Arc<Semaphore>,
    pub live: Arc<Semaphore>,
    pub metrics: Metrics,
    pub stopping: CancellationToken,
    /// The connections and live sessions that a shutdown waits for.
    pub running: TaskTracker,
    /// The running requests, by their ids.
    cancellable: Mutex<HashMap<String, Cancel>>,
}

#[derive(Clone)]
pub struct Served {
    /// The model's name in the API.
    pub id: String,
    pub session: Session,
}

pub type Shared = State<Arc<App>>;

impl App {
    pub fn new(models: &[Model], config: Config) -> crate::Result<Self> {
        let scheduler = Scheduler::new(&config.session);
        let mut served = Vec::new();
        for (i, model) in models.iter().enumerate() {
            let id = match models[..i].iter().filter(|earlier| earlier.name() == model.name()).count() {
                0 => model.name().to_owned(),
                earlier => format!("{}-{}", model.name(), earlier + 1),
            };
            served.push(Served { id, session: scheduler.session(model)? });
        }
        let places = |count: usize| Arc::new(Semaphore::new(count.min(1 << 20)));
        Ok(Self {
            models: served,
            requests: places(config.max_requests),
            live: places(config.max_live),
            config,
            metrics: Metrics::new(),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
            cancellable: Mutex::default(),
        })
    }

    pub fn count_audio(&self, model: &Served, seconds: f64) {
        self.metrics.add("audio_seconds_total", &[("model", &model.id)], seconds);
    }

    pub fn check_duration(&self, seconds: f64) -> Result<(), ApiError> {
        let limit = self.config.max_duration;
        if seconds > limit {
            return Err(ApiError::too_large(format!("the recording is longer than {limit:.0} s")));
        }
        Ok(())
    }

    pub fn cancellable(&self) -> MutexGuard<'_, HashMap<String, Cancel>> {
        self.cancellable.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes one of the places, or refuses the request.
pub fn admit(room: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, ApiError> {
    room.clone().try_acquire_owned().map_err(|_| {
        ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "rate_limit_exceeded",
            "the queue is full; try again shortly",
        )
    })
}

/// An id that other clients cannot guess from their own.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", RandomState::new().hash_one(prefix))
}
