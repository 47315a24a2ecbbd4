//! An HTTP server that speaks OpenAI's transcription API, with a web page. `docs/server.md` describes it.

mod connections;
mod error;
mod guard;
mod metrics;
mod realtime;
mod responses;
mod transcriptions;
mod upload;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use error::ApiError;
use metrics::Metrics;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Result, ensure};
use crate::{Model, Scheduler, SessionOptions};

/// How a server listens, and what it lets in.
#[derive(Clone, Debug)]
pub struct Config {
    /// Any but a loopback address needs an `api_key`.
    pub address: SocketAddr,
    /// What clients must send as their bearer token.
    pub api_key: Option<String>,
    /// Host names that it answers to, besides `localhost` and its own addresses.
    pub hosts: Vec<String>,
    /// The largest upload, in bytes.
    pub max_upload: u64,
    /// The longest recording, in seconds.
    pub max_duration: f64,
    /// How many uploads may be in progress, running or waiting.
    pub max_requests: usize,
    /// How many live sessions may be open.
    pub max_live: usize,
    /// The threads and the batch size.
    pub session: SessionOptions,
}

impl Config {
    /// Refuses a set-up that would let anyone in.
    pub fn check(&self) -> Result<()> {
        let has_key = self.api_key.as_ref().is_some_and(|key| !key.trim().is_empty());
        ensure!(has_key || self.api_key.is_none(), Unsupported, "the API key is empty");
        ensure!(
            has_key || self.address.ip().is_loopback(),
            Unsupported,
            "listening on {} needs an API key",
            self.address.ip()
        );
        Ok(())
    }
}

struct App {
    config: Config,
    /// Each with its id in the API.
    models: Vec<(String, Model)>,
    scheduler: Scheduler,
    requests: Arc<Semaphore>,
    live: Arc<Semaphore>,
    metrics: Metrics,
    stopping: CancellationToken,
    /// What a stop waits for.
    running: TaskTracker,
}

type Shared = State<Arc<App>>;

impl App {
    /// The index of a loaded model. OpenAI's own names, or none, mean the first.
    fn model(&self, name: Option<&str>) -> Result<usize, ApiError> {
        let name = name.unwrap_or_default();
        let is_openais = name.is_empty() || name == "whisper-1" || name.starts_with("gpt-");
        self.models
            .iter()
            .position(|model| model.0.eq_ignore_ascii_case(name))
            .or(is_openais.then_some(0))
            .ok_or_else(|| {
                let loaded: Vec<_> = self.models.iter().map(|model| model.0.as_str()).collect();
                ApiError::new(
                    StatusCode::NOT_FOUND,
                    "model_not_found",
                    format!("no such model is loaded; there are {}", loaded.join(", ")),
                )
                .about("model")
            })
    }

    fn describe(&self, index: usize) -> Value {
        let (id, model) = &self.models[index];
        let can = json!({ "words": model.times_words(), "speakers": model.tells_speakers(), "languages": model.languages() });
        json!({ "id": id, "object": "model", "created": self.metrics.started, "owned_by": "transcribe", "capabilities": can })
    }
}

fn admit(room: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, ApiError> {
    room.clone().try_acquire_owned().map_err(|_| {
        ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "rate_limit_exceeded",
            "the queue is full; try again shortly",
        )
    })
}

/// Serves `models` until SIGTERM or Ctrl-C, then finishes what is running. `ready` gets the address.
pub fn serve(models: Vec<Model>, config: Config, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    config.check()?;
    ensure!(!models.is_empty(), Unsupported, "a server needs a model");
    let scheduler = Scheduler::new(&models, &config.session)?;
    let id = |i: usize| match models[..i].iter().filter(|earlier| earlier.name() == models[i].name()).count()
    {
        0 => models[i].name().to_owned(),
        earlier => format!("{}-{}", models[i].name(), earlier + 1),
    };
    let [requests, live] =
        [config.max_requests, config.max_live].map(|count| Arc::new(Semaphore::new(count.min(1 << 20))));
    let (models, (stopping, running)) =
        ((0..models.len()).map(id).zip(models.clone()).collect(), Default::default());
    let app = Arc::new(App {
        config,
        models,
        scheduler,
        requests,
        live,
        metrics: Metrics::new(),
        stopping,
        running,
    });

    let address = app.config.address;
    let failed = |error| Error::Runtime(format!("cannot serve on {address}: {error}"));
    // The scheduler's threads need the cores; one is plenty for moving bytes.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    runtime.block_on(connections::run(&app, router(app.clone()), ready)).map_err(failed)
}

fn router(app: Arc<App>) -> Router {
    let page = |kind: &'static str, body: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], body) })
    };
    let list = async |State(app): Shared| {
        Json(
            json!({ "object": "list", "data": Vec::from_iter((0..app.models.len()).map(|i| app.describe(i))) }),
        )
    };
    let one = async |State(app): Shared, id: axum::extract::Path<String>| {
        app.model(Some(&id)).map(|index| Json(app.describe(index)))
    };
    Router::new()
        .route(
            "/v1/audio/transcriptions",
            post(transcriptions::transcribe).layer(DefaultBodyLimit::disable()),
        )
        .route("/v1/audio/translations", post(transcriptions::translate).layer(DefaultBodyLimit::disable()))
        .route("/v1/realtime", get(realtime::connect))
        .route("/v1/formats/{format}", post(responses::reformat).layer(DefaultBodyLimit::max(64 << 20)))
        .route("/v1/models", get(list))
        .route("/v1/models/{id}", get(one))
        .route("/metrics", get(metrics::report))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::require_key))
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .route("/", page("html", include_str!("page/index.html")))
        .route("/style.css", page("css", include_str!("page/style.css")))
        .route("/app.js", page("javascript", include_str!("page/app.js")))
        .route("/view.js", page("javascript", include_str!("page/view.js")))
        .route("/capture.js", page("javascript", include_str!("page/capture.js")))
        .fallback(async || {
            ApiError::new(StatusCode::NOT_FOUND, "unknown_url", "there is nothing at this path")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this path takes another method",
            )
        })
        .layer(middleware::from_fn_with_state(app.clone(), guard::require_own_origin))
        .layer(middleware::from_fn_with_state(app.clone(), metrics::observe))
        .with_state(app)
}
