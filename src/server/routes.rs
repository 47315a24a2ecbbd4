//! Starting the server, and which handler each path has.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;

use super::{
    ApiError, App, Config, connections, formats, guard, models, monitoring, page, realtime, transcriptions,
};
use crate::Model;
use crate::error::{Error, Result, ensure};

/// Serves `models` until SIGTERM or Ctrl-C, then finishes what is running. `ready` gets the address.
pub fn serve(models: Vec<Model>, config: Config, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    config.check()?;
    ensure!(!models.is_empty(), Unsupported, "a server needs a model");
    ensure!(
        config.wyoming.is_none() || models.iter().any(|model| model.capabilities().streams),
        Unsupported,
        "Wyoming needs a model that can stream"
    );
    let app = Arc::new(App::new(&models, config)?);
    let failed = |error: std::io::Error| Error::Runtime(error.to_string());
    // The workers need the cores; one is plenty for moving bytes.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    runtime.block_on(connections::run(&app, router(app.clone()), ready)).map_err(failed)
}

fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(
            "/v1/audio/transcriptions",
            post(transcriptions::transcribe).layer(DefaultBodyLimit::disable()),
        )
        .route("/v1/audio/translations", post(transcriptions::translate).layer(DefaultBodyLimit::disable()))
        .route("/v1/requests/{id}/cancel", post(transcriptions::cancel))
        .route("/v1/realtime", get(realtime::connect))
        .route("/v1/formats/{format}", post(formats::write).layer(DefaultBodyLimit::max(64 << 20)))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{id}", get(models::retrieve))
        .route("/metrics", get(monitoring::report))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::require_key))
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .merge(page::files())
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
        .layer(guard::cors(app.config.clone()))
        .layer(middleware::from_fn_with_state(app.clone(), guard::require_allowed_origin))
        .layer(middleware::from_fn_with_state(app.clone(), monitoring::observe))
        .with_state(app)
}
