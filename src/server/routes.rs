//! Starting the server, and which handler each path has.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;

use super::app::{App, Shared};
use super::error::ApiError;
use super::{Config, connections, guard, monitoring, realtime, responses, transcriptions};
use crate::Model;
use crate::error::{Error, Result, ensure};

/// Serves `models` until SIGTERM or Ctrl-C, then finishes what is running. `ready` gets the address.
pub fn serve(models: Vec<Model>, config: Config, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    config.check()?;
    ensure!(!models.is_empty(), Unsupported, "a server needs a model");
    let app = Arc::new(App::new(&models, config)?);
    let address = app.config.address;
    let failed = |error| Error::Runtime(format!("cannot serve on {address}: {error}"));
    // The workers need the cores; one is plenty for moving bytes.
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
        .route("/metrics", get(monitoring::report))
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
        .layer(middleware::from_fn_with_state(app.clone(), monitoring::observe))
        .with_state(app)
}
