//! Which loaded model answers a request, and `GET /v1/models`.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::app::Served;
use super::hints::Hints;
use super::{ApiError, App, Shared};
use crate::{Model, Options, StreamOptions};

/// The first model that `name` can mean and that `prepare` does not refuse, with the options for it.
pub fn choose(
    app: &App,
    name: Option<&str>,
    hints: &Hints,
    prepare: impl Fn(&Model) -> Result<Options, ApiError>,
) -> Result<(Served, Options), ApiError> {
    let mut refusals = Vec::new();
    for served in candidates(app, name.unwrap_or_default(), hints) {
        match prepare(served.session.model()) {
            Ok(options) => return Ok((served.clone(), options)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    Err(refusals.into_iter().reduce(ApiError::and).unwrap_or_else(|| not_found(app)))
}

/// The same for a stream. `complete` adds to the options that the hints give.
pub fn choose_live(
    app: &App,
    name: Option<&str>,
    hints: &Hints,
    stream: &StreamOptions,
    complete: impl Fn(Options) -> Options,
) -> Result<(Served, Options), ApiError> {
    choose(app, name, hints, |model| {
        let options = complete(hints.options(model));
        stream.check(model, &options)?;
        Ok(options)
    })
}

/// A model's id means that model. OpenAI's names, and none, mean each in turn.
fn candidates<'a>(app: &'a App, name: &str, hints: &Hints) -> Vec<&'a Served> {
    if let Some(named) = app.models.iter().find(|served| served.id.eq_ignore_ascii_case(name)) {
        return vec![named];
    }
    if !(name.is_empty() || name == "whisper-1" || name.starts_with("gpt-")) {
        return Vec::new();
    }
    let mut all = Vec::from_iter(&app.models);
    all.sort_by_key(|served| hints.drawbacks(served.session.model()));
    all
}

fn not_found(app: &App) -> ApiError {
    let loaded = Vec::from_iter(app.models.iter().map(|served| served.id.as_str()));
    let message = format!("no such model is loaded; there are {}", loaded.join(", "));
    ApiError::new(StatusCode::NOT_FOUND, "model_not_found", message).about("model")
}

pub async fn list(State(app): Shared) -> Json<Value> {
    let models = Value::from_iter(app.models.iter().map(|served| describe(&app, served)));
    Json(json!({ "object": "list", "data": models }))
}

pub async fn retrieve(State(app): Shared, Path(name): Path<String>) -> Result<Json<Value>, ApiError> {
    let (served, _) = choose(&app, Some(&name), &Hints::default(), |_| Ok(Options::default()))?;
    Ok(Json(describe(&app, &served)))
}

fn describe(app: &App, Served { id, session }: &Served) -> Value {
    let model = session.model();
    let capabilities = json!({
        "words": model.times_words(),
        "speakers": model.check(&Options { diarize: true, ..Options::default() }).is_ok(),
        "live": model.capabilities().streams,
        "languages": model.languages(),
    });
    json!({ "id": id, "object": "model", "created": app.metrics.started, "owned_by": "transcribe", "capabilities": capabilities })
}
