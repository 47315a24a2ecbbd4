//! Transcripts in the shapes of the `openai` package's types.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ApiError;
use super::upload::Fields;
use crate::output::{self, segment_json, thousandths, without_nulls};
use crate::transcript::{compression_ratio, separator};
use crate::{Segment, Transcript};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Text,
    Srt,
    Vtt,
    VerboseJson,
    DiarizedJson,
}

/// What a request wants back.
#[derive(Clone, Copy)]
pub struct Shape {
    format: Format,
    pub streams: bool,
    pub words: bool,
    segments: bool,
    translates: bool,
}

impl Shape {
    pub fn read(fields: &Fields, translates: bool) -> Result<Self, ApiError> {
        let name = Value::from(fields.get("response_format").unwrap_or("json"));
        let format =
            Format::deserialize(name).map_err(|error| ApiError::invalid("response_format", error))?;
        let streams = fields
            .get("stream")
            .map_or(Ok(false), |flag| flag.to_lowercase().parse())
            .map_err(|error| ApiError::invalid("stream", error))?;
        let granularities: Vec<_> = fields.all("timestamp_granularities").collect();
        if !granularities.iter().all(|name| ["word", "segment"].contains(name)) {
            return Err(ApiError::invalid(
                "timestamp_granularities",
                "the granularities are word and segment",
            ));
        }
        let words = granularities.contains(&"word");
        let segments = granularities.is_empty() || granularities.contains(&"segment");
        Ok(Self { format, streams, words, segments, translates })
    }

    pub fn is_diarized(self) -> bool {
        self.format == Format::DiarizedJson
    }

    pub fn is_subtitles(self) -> bool {
        matches!(self.format, Format::Srt | Format::Vtt)
    }

    pub fn response(self, transcript: &Transcript) -> Response {
        let text = &transcript.text;
        let duration = thousandths(transcript.duration);
        let segments = transcript.segments.iter().enumerate();
        let usage = json!({ "type": "duration", "seconds": duration });
        let object = match self.format {
            Format::Text => return format!("{text}\n").into_response(),
            Format::Srt => return output::srt(transcript).into_response(),
            Format::Vtt => {
                return ([(header::CONTENT_TYPE, "text/vtt; charset=utf-8")], output::vtt(transcript))
                    .into_response();
            }
            Format::Json => json!({ "text": text, "usage": usage }),
            Format::DiarizedJson => {
                json!({ "task": "transcribe", "duration": duration, "text": text, "segments": Value::from_iter(segments.map(turn)), "usage": usage })
            }
            Format::VerboseJson => {
                let word = |word: &crate::Word| json!({ "word": word.word, "start": thousandths(word.start), "end": thousandths(word.end) });
                let words = self.words.then(|| {
                    Value::from_iter(transcript.segments.iter().flat_map(|segment| &segment.words).map(word))
                });
                let task = if self.translates { "translate" } else { "transcribe" };
                let language = transcript.language.as_deref().unwrap_or("unknown");
                let segments = self.segments.then(|| Value::from_iter(segments.map(verbose_segment)));
                json!({ "task": task, "language": language, "duration": duration, "text": text, "segments": segments, "words": words, "usage": usage })
            }
        };
        Json(without_nulls(object)).into_response()
    }
}

fn verbose_segment((id, segment): (usize, &Segment)) -> Value {
    let Segment { start, end, language, text, decoding, .. } = segment;
    without_nulls(json!({
        "id": id,
        "seek": (start * 100.0) as u64,
        "start": thousandths(*start),
        "end": thousandths(*end),
        "text": text,
        "tokens": decoding.tokens,
        "temperature": decoding.temperature,
        "avg_logprob": decoding.mean_log_prob,
        "compression_ratio": compression_ratio(text),
        "no_speech_prob": decoding.no_speech,
        "language": language,
    }))
}

fn turn((id, segment @ Segment { start, end, text, .. }): (usize, &Segment)) -> Value {
    let speaker = segment.speaker_label().unwrap_or("unknown".into());
    json!({ "type": "transcript.text.segment", "id": format!("seg_{id}"), "start": thousandths(*start), "end": thousandths(*end), "speaker": speaker, "text": text })
}

/// Server-sent events for each segment. Their deltas join up to the transcript's text.
pub struct Deltas {
    shape: Shape,
    count: usize,
    last: String,
}

impl Deltas {
    pub fn new(shape: Shape) -> Self {
        Self { shape, count: 0, last: String::new() }
    }

    pub fn next(&mut self, segment: &Segment) -> Vec<Value> {
        let delta = format!("{}{}", separator(&self.last, &segment.text), segment.text);
        self.last.clone_from(&segment.text);
        let turn = self.shape.is_diarized().then(|| turn((self.count, segment)));
        let id = turn.as_ref().map(|turn| turn["id"].clone());
        self.count += 1;
        let delta = json!({ "type": "transcript.text.delta", "delta": delta, "segment_id": id, "segment": segment_json(segment) });
        [without_nulls(delta)].into_iter().chain(turn).collect()
    }
}

#[derive(Deserialize)]
pub struct Saved {
    name: String,
    duration: f64,
    segments: Vec<Segment>,
}

/// Writes segments that a client already has in one of the command line's formats.
pub async fn reformat(
    Path(format): Path<String>,
    saved: Result<Json<Saved>, JsonRejection>,
) -> Result<String, ApiError> {
    let Json(Saved { name, duration, segments }) =
        saved.map_err(|error| ApiError::invalid("segments", error))?;
    let times = segments.iter().flat_map(|segment| {
        [segment.start, segment.end]
            .into_iter()
            .chain(segment.words.iter().flat_map(|word| [word.start, word.end]))
    });
    if !times.chain([duration]).all(|time| (0.0..1e9).contains(&time)) {
        return Err(ApiError::invalid("segments", "a time is out of range"));
    }
    let mut transcript = Transcript { duration, ..Transcript::default() };
    segments.into_iter().for_each(|segment| transcript.push(segment));
    let write = move || match format.as_str() {
        "rttm" => Ok(output::rttm(&name, &transcript)),
        _ => {
            let file =
                output::render(&transcript, &format).map_err(|error| ApiError::invalid("format", error))?;
            Ok(if file.ends_with('\n') { file } else { file + "\n" })
        }
    };
    tokio::task::spawn_blocking(write).await.map_err(ApiError::internal)?
}
