//! `POST /v1/audio/transcriptions` and `/v1/audio/translations`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::requests::TranscriptionRequest;
use super::responses::{Deltas, Shape};
use super::upload::{self, Form};
use super::work::Work;
use super::{ApiError, App, Shared, admit, models};
use crate::{Audio, Event, TrackChoice};

pub async fn transcribe(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, false).await
}

pub async fn translate(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, true).await
}

/// Ends a streamed request with the text so far. Hanging up would lose what is held back until the end,
/// as text with speakers is.
pub async fn cancel(State(app): Shared, Path(id): Path<String>) -> Result<StatusCode, ApiError> {
    let not_running =
        || ApiError::new(StatusCode::NOT_FOUND, "not_running", "no request of that id is running");
    app.cancellable().get(&id).ok_or_else(not_running)?.cancel();
    Ok(StatusCode::NO_CONTENT)
}

async fn answer(app: Arc<App>, request: Request, translates: bool) -> Result<Response, ApiError> {
    let permit = admit(&app.requests)?;
    let Form { file, fields } = upload::read(request, app.config.max_upload).await?;
    let request = TranscriptionRequest::read(&fields, translates)?;
    let (model, options) =
        models::choose(&app, fields.get("model"), &request.hints, |model| request.options(model))?;
    let audio = tokio::task::spawn_blocking(|| Audio::from_media(file, &TrackChoice::Auto))
        .await
        .map_err(ApiError::internal)??;
    let model_header = [("x-model", model.id.replace(|c: char| !c.is_ascii_graphic(), "_"))];
    let work = Work::start(app, model, audio, options, permit)?;
    let id_header = [("x-request-id", work.id.clone())];
    let response =
        if request.shape.streams { events(work, request.shape) } else { whole(work, request.shape).await? };
    Ok((id_header, model_header, response).into_response())
}

async fn whole(mut work: Work, shape: Shape) -> Result<Response, ApiError> {
    loop {
        if let Event::Finished(result) = work.next().await? {
            return Ok(shape.response(&result?));
        }
    }
}

fn events(work: Work, shape: Shape) -> Response {
    let failure = |error: ApiError| json!({ "type": "error", "error": error.body });
    let batches = stream::unfold(Some((work, Deltas::new(shape))), move |state| async move {
        let (mut work, mut deltas) = state?;
        Some(match work.next().await {
            Ok(Event::Segment(segment)) => (deltas.next(&segment), Some((work, deltas))),
            Ok(Event::Progress { done, total }) => (deltas.progress(done, total), Some((work, deltas))),
            Ok(Event::Finished(Ok(transcript))) => (vec![deltas.done(&transcript)], None),
            Ok(Event::Finished(Err(error))) => (vec![failure(error.into())], None),
            Err(error) => (vec![failure(error)], None),
        })
    });
    let events = batches
        .flat_map(stream::iter)
        .map(|event| Ok::<_, Infallible>(sse::Event::default().data(event.to_string())));
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
