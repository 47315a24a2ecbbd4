//! `/metrics` in Prometheus's text format, and a log line for each request. Neither holds any transcript.

use std::fmt::Write;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{App, Shared};

pub async fn observe(State(app): Shared, request: Request, next: Next) -> Response {
    // The route's pattern, and not the path, which is the client's text.
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let started = Instant::now();
    let response = next.run(request).await;
    record(&app, &route, response.status(), started);
    response
}

pub fn record(app: &App, route: &str, status: StatusCode, started: Instant) {
    let seconds = started.elapsed().as_secs_f64();
    app.metrics.add("requests_total", &[("route", route), ("status", status.as_str())], 1.0);
    app.metrics.add("request_seconds_total", &[("route", route)], seconds);
    if route.starts_with("/v1/") || route == "wyoming" {
        tracing::info!("{route} {} {:.0} ms", status.as_str(), seconds * 1e3);
    }
}

pub async fn report(State(app): Shared) -> impl IntoResponse {
    let mut text = String::new();
    for (name, limit, room) in [
        ("open_requests", app.config.max_requests, &app.requests),
        ("live_sessions", app.config.max_live, &app.live),
    ] {
        let _ = writeln!(
            text,
            "# TYPE transcribe_{name} gauge\ntranscribe_{name} {}",
            limit - room.available_permits()
        );
    }
    for (name, series) in app.metrics.counters().iter() {
        let _ = writeln!(text, "# TYPE transcribe_{name} counter");
        for (labels, value) in series {
            let _ = writeln!(text, "transcribe_{name}{{{labels}}} {value}");
        }
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
