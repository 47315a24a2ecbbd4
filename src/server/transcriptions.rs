//! `POST /v1/audio/transcriptions` and `/v1/audio/translations`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::responses::{Deltas, Shape};
use super::upload::{self, Fields, Form};
use super::{ApiError, App, Shared, admit};
use crate::models::PromptUse;
use crate::{Audio, Event, Job, Model, Options, Segment, Timestamps, TrackChoice, Transcript};

pub async fn transcribe(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, false).await
}

pub async fn translate(State(app): Shared, request: Request) -> Result<Response, ApiError> {
    answer(app, request, true).await
}

/// What OpenAI's hints mean for a model. Their prompt is text that the speech follows. A model
/// whose prompt is an instruction takes it as terms instead, so that the instruction stands.
pub fn hinted(model: &Model, language: Option<&str>, prompt: Option<&str>, keywords: Vec<String>) -> Options {
    let mut options = Options { vocabulary: keywords, ..Options::default() };
    options.set_language(language.unwrap_or_default());
    let prompt_use = model.capabilities().prompt;
    if prompt_use == PromptUse::Instruction {
        let phrases =
            prompt.into_iter().flat_map(|prompt| prompt.split([',', '，', '。', ';', '\n'])).map(str::trim);
        let terms = phrases.flat_map(|phrase| {
            if phrase.len() > 100 { phrase.split_whitespace().collect() } else { vec![phrase] }
        });
        options.vocabulary.extend(terms.filter(|term| !term.is_empty()).map(str::to_owned));
    } else if prompt_use == PromptUse::PrecedingText {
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
    let speakers = fields.get("speakers").map(str::parse).transpose();
    let speakers = speakers
        .map_err(|_| ApiError::invalid("speakers", "the number of speakers must be a whole number"))?;
    if fields.get("known_speaker_names").is_some() {
        let reason = "voices are not matched with samples; speaker_names names them in order of appearance";
        return Err(ApiError::invalid("known_speaker_names", reason));
    }
    let speaker_names = Vec::from_iter(fields.all("speaker_names").map(str::to_owned));
    if (speakers.is_some() || !speaker_names.is_empty()) && !shape.is_diarized() {
        return Err(ApiError::invalid("response_format", "speakers and speaker_names need diarized_json"));
    }
    Ok(Options {
        temperature,
        diarize: shape.is_diarized(),
        speakers,
        speaker_names,
        timestamps: if times_words { Timestamps::Word } else { Timestamps::Auto },
        ..options
    })
}

async fn answer(app: Arc<App>, request: Request, translate: bool) -> Result<Response, ApiError> {
    let permit = admit(&app.requests)?;
    let Form { file, fields } = upload::read(request, app.config.max_upload).await?;
    let index = app.model(fields.get("model"))?;
    let model = app.models[index].session.model();
    let shape = Shape::read(&fields, translate)?;
    let options = Options { translate, ..options(model, &fields, shape)? };
    if model.lacks_speaker_model(&options)? {
        let reason = format!(
            "{} does not tell speakers apart unless the server is started with --diarize",
            model.name()
        );
        return Err(ApiError::invalid("response_format", reason));
    }
    model.check(&options)?;
    let audio = tokio::task::spawn_blocking(|| Audio::from_media(file, &TrackChoice::Auto))
        .await
        .map_err(ApiError::internal)??;
    let mut work = Work::start(app, index, audio, &options, permit)?;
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

/// A request's job. A client that hangs up drops it, which cancels the work.
struct Work {
    app: Arc<App>,
    model: usize,
    job: Job,
    /// The seconds of audio that the metrics have been told of.
    counted: f64,
    /// The request has its place until the job has finished.
    permit: Option<OwnedSemaphorePermit>,
}

impl Work {
    fn start(
        app: Arc<App>,
        model: usize,
        audio: Audio,
        options: &Options,
        permit: OwnedSemaphorePermit,
    ) -> Result<Self, ApiError> {
        check_duration(&app, audio.duration().unwrap_or(0.0))?;
        let job = app.models[model].session.submit(audio, options)?;
        Ok(Self { app, model, job, counted: 0.0, permit: Some(permit) })
    }

    async fn next(&mut self) -> Result<News, ApiError> {
        loop {
            match self
                .job
                .next_event_async()
                .await
                .ok_or_else(|| ApiError::internal("the job has finished"))?
            {
                Event::Segment(segment) => return Ok(News::Segment(segment)),
                Event::Finished(result) => {
                    self.permit = None;
                    return Ok(News::Finished(result?));
                }
                Event::Progress { done, .. } => {
                    let labels = [("model", self.app.models[self.model].id.as_str())];
                    self.app.metrics.add("audio_seconds_total", &labels, done - self.counted);
                    self.counted = done;
                    check_duration(&self.app, done)?;
                }
            }
        }
    }
}

fn check_duration(app: &App, seconds: f64) -> Result<(), ApiError> {
    let limit = app.config.max_duration;
    if seconds > limit {
        return Err(ApiError::too_large(format!("the recording is longer than {limit:.0} s")));
    }
    Ok(())
}
