//! `POST /v1/audio/transcriptions` and `/v1/audio/translations`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::responses::{Deltas, Shape};
use super::upload::{self, Fields, Form};
use super::{ApiError, App, Shared, admit};
use crate::{Audio, Cancel, Event, Model, Options, Segment, Timestamps, TrackChoice, Transcript};

pub async fn transcribe(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, false).await
}

pub async fn translate(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, true).await
}

/// What OpenAI's hints mean for a model. Only Whisper continues from a prompt; MOSS takes it as
/// hotwords, so that its instruction stands, and Moonshine has no use for it.
pub fn hinted(model: &Model, language: Option<&str>, prompt: Option<&str>, keywords: Vec<String>) -> Options {
    let mut options = Options { vocabulary: keywords, ..Options::default() };
    options.language = language
        .and_then(|tag| tag.split(['-', '_']).next())
        .map(str::to_lowercase)
        .filter(|code| !["", "auto"].contains(&code.as_str()));
    if model.tells_speakers() {
        let phrases =
            prompt.into_iter().flat_map(|prompt| prompt.split([',', '，', '。', ';', '\n'])).map(str::trim);
        let terms = phrases.flat_map(|phrase| {
            if phrase.len() > 100 { phrase.split_whitespace().collect() } else { vec![phrase] }
        });
        options.vocabulary.extend(terms.filter(|term| !term.is_empty()).map(str::to_owned));
    } else if model.times_segments() {
        options.initial_prompt = prompt.map(str::to_owned);
    }
    options
}

fn options(model: &Model, fields: &Fields, shape: Shape) -> Result<Options, ApiError> {
    let only_language = fields.get("languages").filter(|_| fields.all("languages").count() == 1);
    let options = hinted(
        model,
        fields.get("language").or(only_language),
        fields.get("prompt"),
        fields.all("keywords").map(str::to_owned).collect(),
    );
    let temperature = fields
        .get("temperature")
        .map_or(Some(0.0), |text| text.parse().ok())
        .filter(|value| (0.0..=1.0).contains(value));
    let temperature =
        temperature.ok_or_else(|| ApiError::invalid("temperature", "the temperature must be from 0 to 1"))?;
    // Clients send a temperature out of habit, and keywords on purpose.
    let temperature = if options.vocabulary.is_empty() { temperature } else { 0.0 };
    let times_words = shape.words || shape.is_subtitles() && model.times_words();
    Ok(Options {
        temperature,
        timestamps: if times_words { Timestamps::Word } else { Timestamps::Auto },
        ..options
    })
}

async fn answer(app: Arc<App>, request: Request, translate: bool) -> Result<Response, ApiError> {
    let permit = admit(&app.requests)?;
    let Form { file, fields } = upload::read(request, app.config.max_upload).await?;
    let index = app.model(fields.get("model"))?;
    let (model, shape) = (&app.models[index].1, Shape::read(&fields, &app.models[index].1, translate)?);
    let options = Options { translate, ..options(model, &fields, shape)? };
    model.check(&options)?;
    let audio = tokio::task::spawn_blocking(|| Audio::from_media(file, &TrackChoice::Auto))
        .await
        .map_err(ApiError::internal)??;
    let mut work = Work::start(app, index, audio, options, permit)?;
    if !shape.streams {
        loop {
            if let News::Finished(transcript) = work.next().await? {
                return Ok(shape.response(&transcript));
            }
        }
    }
    let batches = stream::unfold(Some((work, Deltas::new(shape))), async |state| {
        let (mut work, mut deltas) = state?;
        Some(match work.next().await {
            Ok(News::Segment(segment)) => (deltas.next(&segment), Some((work, deltas))),
            Ok(News::Finished(transcript)) => {
                (vec![json!({ "type": "transcript.text.done", "text": transcript.text })], None)
            }
            Err(error) => (vec![json!({ "type": "error", "error": error.body })], None),
        })
    });
    let events = batches
        .flat_map(stream::iter)
        .map(|event| Ok::<_, Infallible>(sse::Event::default().data(event.to_string())));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

enum News {
    Segment(Segment),
    Finished(Transcript),
}

/// A request in the scheduler. A client that hangs up drops it, which cancels the work.
struct Work {
    app: Arc<App>,
    model: usize,
    events: mpsc::UnboundedReceiver<Event>,
    cancel: Cancel,
    counted: f64,
}

impl Work {
    fn start(
        app: Arc<App>,
        model: usize,
        audio: Audio,
        options: Options,
        permit: OwnedSemaphorePermit,
    ) -> Result<Self, ApiError> {
        let (sender, events) = mpsc::unbounded_channel();
        let work = Self { app, model, events, cancel: options.cancel.clone(), counted: 0.0 };
        work.check_duration(audio.duration().unwrap_or(0.0))?;
        let mut permit = Some(permit);
        work.app.scheduler.transcribe(model, audio, options, move |event| {
            // The request has its place for as long as the scheduler works on it.
            permit.take_if(|_| matches!(event, Event::Finished(_)));
            let _ = sender.send(event);
        })?;
        Ok(work)
    }

    async fn next(&mut self) -> Result<News, ApiError> {
        loop {
            match self
                .events
                .recv()
                .await
                .ok_or_else(|| ApiError::internal("the model's thread has stopped"))?
            {
                Event::Segment(segment) => return Ok(News::Segment(segment)),
                Event::Finished(result) => return Ok(News::Finished(result?)),
                Event::Progress { done, .. } => {
                    let new = done - std::mem::replace(&mut self.counted, done);
                    self.app.metrics.add(
                        "audio_seconds_total",
                        &[("model", &self.app.models[self.model].0)],
                        new,
                    );
                    self.check_duration(done)?;
                }
            }
        }
    }

    fn check_duration(&self, seconds: f64) -> Result<(), ApiError> {
        let limit = self.app.config.max_duration;
        if seconds > limit {
            Err(ApiError::too_large(format!("the recording is longer than {limit:.0} s")))
        } else {
            Ok(())
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
