//! What all requests share: the models' sessions, the limits and the metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Config;
use super::error::ApiError;
use super::metrics::Metrics;
use crate::{Model, Scheduler, Session};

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
}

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
        })
    }

    /// The index of a loaded model. OpenAI's own names, or none, mean the first.
    pub fn model(&self, name: Option<&str>) -> Result<usize, ApiError> {
        let name = name.unwrap_or_default();
        let is_openais = name.is_empty() || name == "whisper-1" || name.starts_with("gpt-");
        self.models
            .iter()
            .position(|model| model.id.eq_ignore_ascii_case(name))
            .or(is_openais.then_some(0))
            .ok_or_else(|| {
                let loaded: Vec<_> = self.models.iter().map(|model| model.id.as_str()).collect();
                ApiError::new(
                    StatusCode::NOT_FOUND,
                    "model_not_found",
                    format!("no such model is loaded; there are {}", loaded.join(", ")),
                )
                .about("model")
            })
    }

    pub fn describe(&self, index: usize) -> Value {
        let Served { id, session } = &self.models[index];
        let model = session.model();
        let can = json!({ "words": model.times_words(), "speakers": model.tells_speakers(), "languages": model.languages() });
        json!({ "id": id, "object": "model", "created": self.metrics.started, "owned_by": "transcribe", "capabilities": can })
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
