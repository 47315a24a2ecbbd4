//! Transcripts in the shapes of the `openai` package's types.

use axum::Json;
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
    progress: bool,
    pub translates: bool,
}

impl Shape {
    pub fn read(fields: &Fields, translates: bool) -> Result<Self, ApiError> {
        let name = Value::from(fields.get("response_format").unwrap_or("json"));
        let format =
            Format::deserialize(name).map_err(|error| ApiError::invalid("response_format", error))?;
        let streams = fields.flag("stream")?;
        if let Some(extra) = fields.all("include").find(|&extra| extra != "progress") {
            let reason = format!("include takes only progress, not {extra}; verbose_json has avg_logprob");
            return Err(ApiError::invalid("include", reason));
        }
        let progress = fields.get("include").is_some();
        if progress && !streams {
            return Err(ApiError::invalid("include", "progress needs stream=true"));
        }
        let granularities: Vec<_> = fields.all("timestamp_granularities").collect();
        if !granularities.iter().all(|name| ["word", "segment"].contains(name)) {
            return Err(ApiError::invalid(
                "timestamp_granularities",
                "the granularities are word and segment",
            ));
        }
        let words = granularities.contains(&"word");
        let segments = granularities.is_empty() || granularities.contains(&"segment");
        Ok(Self { format, streams, words, segments, progress, translates })
    }

    pub fn is_diarized(self) -> bool {
        self.format == Format::DiarizedJson
    }

    pub fn is_subtitles(self) -> bool {
        matches!(self.format, Format::Srt | Format::Vtt)
    }

    /// The language of the text, given the one that was spoken.
    fn written(self, spoken: &Option<String>) -> Option<&str> {
        if self.translates { Some("en") } else { spoken.as_deref() }
    }

    pub fn response(self, transcript: &Transcript) -> Response {
        let text = &transcript.text;
        let duration = thousandths(transcript.duration);
        let segments = transcript.segments.iter().enumerate();
        let usage = usage(transcript.duration);
        let language = self.written(&transcript.language);
        let object = match self.format {
            Format::Text => return format!("{text}\n").into_response(),
            Format::Srt => return output::srt(transcript).into_response(),
            Format::Vtt => {
                return ([(header::CONTENT_TYPE, "text/vtt; charset=utf-8")], output::vtt(transcript))
                    .into_response();
            }
            Format::Json => json!({ "text": text, "languages": languages(language), "usage": usage }),
            Format::DiarizedJson => {
                json!({ "task": "transcribe", "duration": duration, "text": text, "segments": Value::from_iter(segments.map(turn)), "usage": usage })
            }
            Format::VerboseJson => {
                let word = |word: &crate::Word| json!({ "word": word.word, "start": thousandths(word.start), "end": thousandths(word.end) });
                let words = self.words.then(|| {
                    Value::from_iter(transcript.segments.iter().flat_map(|segment| &segment.words).map(word))
                });
                let task = if self.translates { "translate" } else { "transcribe" };
                let language = language.unwrap_or("unknown");
                let segments =
                    self.segments.then(|| {
                        Value::from_iter(segments.map(|(id, segment)| {
                            verbose_segment(id, segment, self.written(&segment.language))
                        }))
                    });
                json!({ "task": task, "language": language, "duration": duration, "text": text, "segments": segments, "words": words, "usage": usage })
            }
        };
        Json(without_nulls(object)).into_response()
    }
}

/// Its seconds are rounded up, since older versions of LiteLLM take only a whole number.
pub fn usage(seconds: f64) -> Value {
    json!({ "type": "duration", "seconds": thousandths(seconds).ceil() as u64 })
}

pub fn languages(code: Option<&str>) -> Value {
    Value::from_iter(code.map(|code| json!({ "code": code })))
}

fn verbose_segment(id: usize, segment: &Segment, language: Option<&str>) -> Value {
    let Segment { start, end, text, decoding, .. } = segment;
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
        "speaker": segment.speaker_label(),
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

    pub fn progress(&self, done: f64, total: Option<f64>) -> Vec<Value> {
        let event = json!({ "type": "transcript.progress", "done": thousandths(done), "total": total.map(thousandths) });
        Vec::from_iter(self.shape.progress.then_some(event))
    }

    pub fn done(&self, Transcript { text, language, duration, .. }: &Transcript) -> Value {
        let languages = languages(self.shape.written(language));
        json!({ "type": "transcript.text.done", "text": text, "languages": languages, "duration": thousandths(*duration) })
    }
}
