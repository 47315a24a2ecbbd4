//! A live session's settings: the object that OpenAI's clients send and get back, and what it means.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{Codec, Extra, Format, Session, Transcription, TurnDetection};
use crate::server::app::Served;
use crate::server::hints::{Hints, vad_sensitivity};
use crate::server::pcm::{Encoding, PcmFormat};
use crate::server::{ApiError, App, models};
use crate::{Options, Stream, StreamOptions, Timestamps};

/// OpenAI's models without a VAD. Their clients end each turn themselves.
const MANUAL_TURNS: [&str; 2] = ["gpt-live-transcribe", "gpt-realtime-whisper"];
const MODEL: &str = "/audio/input/transcription/model";

pub struct Settings {
    /// As the client has set it, so that a name of OpenAI's is resolved anew after each change.
    requested: Value,
    pub model: Served,
    pub format: PcmFormat,
    pub shows_tentative: bool,
    options: Options,
    stream_options: StreamOptions,
}

impl Settings {
    pub fn new(app: &App, model: Option<&str>) -> Result<Self, ApiError> {
        let input = json!({ "format": { "type": "audio/pcm", "rate": 24_000 }, "turn_detection": { "type": "server_vad" } });
        let defaults = json!({ "type": "transcription", "audio": { "input": input } });
        let changes = json!({ "audio": { "input": { "transcription": { "model": model } } } });
        Self::resolve(app, changed(defaults, &changes))
    }

    pub fn updated(&self, app: &App, changes: &Value) -> Result<Self, ApiError> {
        let beta_names = ["input_audio_format", "input_audio_transcription", "turn_detection"];
        if let Some(name) = beta_names.into_iter().find(|name| changes.get(name).is_some()) {
            return Err(ApiError::invalid(
                "session",
                format!("{name} is from the beta API; use audio.input"),
            ));
        }
        let requested = changed(self.requested.clone(), changes);
        if requested.to_string().len() > 1 << 20 {
            return Err(ApiError::invalid("session", "the session is larger than 1 MB"));
        }
        Self::resolve(app, requested)
    }

    fn resolve(app: &App, requested: Value) -> Result<Self, ApiError> {
        let Session { audio, include, .. } = Session::deserialize(&requested).map_err(|error| {
            ApiError::invalid("session", format!("the session is not supported: {error}"))
        })?;
        let Transcription { model, language, languages, prompt, keywords } = audio.input.transcription;
        let hints = Hints::new(language.as_deref(), &languages, prompt.as_deref(), keywords)?;
        let format = pcm_format(&audio.input.format)?;
        let turns = audio.input.turn_detection;
        let stream_options = stream_options(format.rate, turns.as_ref())?;
        let threshold = turns.and_then(|turns| turns.threshold);
        let vad_sensitivity = threshold.map(|threshold| vad_sensitivity("session", threshold)).transpose()?;
        let timestamps = if include.contains(&Extra::Words) { Timestamps::Word } else { Timestamps::Auto };
        let complete = |options| Options { timestamps, vad_sensitivity, ..options };
        let (model, options) = models::choose_live(app, model.as_deref(), &hints, &stream_options, complete)?;
        let shows_tentative = include.contains(&Extra::Tentative);
        Ok(Self { requested, model, format, shows_tentative, options, stream_options })
    }

    /// The object that the client gets back.
    pub fn session(&self, id: &str) -> Value {
        let mut session = self.requested.clone();
        session["id"] = id.into();
        session["object"] = "realtime.transcription_session".into();
        session["type"] = "transcription".into();
        let input = &mut session["audio"]["input"];
        input["transcription"]["model"] = self.model.id.as_str().into();
        if !self.detects_turns() {
            input["turn_detection"] = Value::Null;
        }
        session
    }

    pub fn open(&self) -> Result<Stream, ApiError> {
        Ok(self.model.session.stream(&self.options, &self.stream_options)?)
    }

    pub fn detects_turns(&self) -> bool {
        self.stream_options.ends_at_pauses
    }
}

/// A session after a client's changes.
fn changed(mut session: Value, changes: &Value) -> Value {
    let is_manual = |session: &Value| {
        let model = session.pointer(MODEL).and_then(Value::as_str).unwrap_or_default();
        MANUAL_TURNS.iter().any(|name| model.starts_with(name))
    };
    // What the changes imply comes first, so that they can overrule it.
    let input = &changes["audio"]["input"];
    let mut implied = json!({});
    if is_manual(changes) && !is_manual(&session) {
        implied["turn_detection"] = Value::Null;
    }
    if ["language", "languages"].iter().any(|name| !input["transcription"][name].is_null()) {
        implied["transcription"] = json!({ "language": null, "languages": null });
    }
    if input["format"]["type"].as_str().is_some_and(|codec| codec != "audio/pcm") {
        implied["format"] = json!({ "rate": null });
    }
    merge(&mut session["audio"]["input"], &implied);
    merge(&mut session, changes);
    // A client may send back the object that it got.
    merge(&mut session, &json!({ "id": null, "object": null }));
    session
}

/// A field that is left out stays, and null removes one.
fn merge(old: &mut Value, new: &Value) {
    let Some(fields) = new.as_object() else { return old.clone_from(new) };
    if !old.is_object() {
        *old = json!({});
    }
    for (name, value) in fields {
        merge(&mut old[name], value);
    }
    if let Some(fields) = old.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

fn pcm_format(Format { codec, rate }: &Format) -> Result<PcmFormat, ApiError> {
    let (encoding, rate) = match (codec, *rate) {
        (Codec::Pcm, rate) => (Encoding::Linear { width: 2 }, rate.unwrap_or(24_000)),
        (Codec::MuLaw, None | Some(8_000)) => (Encoding::MuLaw, 8_000),
        (Codec::ALaw, None | Some(8_000)) => (Encoding::ALaw, 8_000),
        _ => return Err(ApiError::invalid("rate", "the rate of G.711 is 8000")),
    };
    Ok(PcmFormat { encoding, rate, channels: 1 })
}

fn stream_options(sample_rate: u32, turns: Option<&TurnDetection>) -> Result<StreamOptions, ApiError> {
    let usual = StreamOptions { sample_rate, ..StreamOptions::default() };
    let Some(turns) = turns else { return Ok(StreamOptions { ends_at_pauses: false, ..usual }) };
    let pause = seconds("silence_duration_ms", turns.silence_duration_ms, StreamOptions::ENDPOINT_PAUSES)?;
    Ok(StreamOptions {
        endpoint_pause: pause.unwrap_or(usual.endpoint_pause),
        prefix_padding: seconds(
            "prefix_padding_ms",
            turns.prefix_padding_ms,
            StreamOptions::PREFIX_PADDINGS,
        )?,
        reports_turns: true,
        ..usual
    })
}

fn seconds(
    name: &str,
    milliseconds: Option<f64>,
    range: RangeInclusive<f64>,
) -> Result<Option<f64>, ApiError> {
    let seconds = milliseconds.map(|milliseconds| milliseconds / 1e3);
    if seconds.is_some_and(|seconds| !range.contains(&seconds)) {
        let reason = format!("{name} must be from {} to {}", range.start() * 1e3, range.end() * 1e3);
        return Err(ApiError::invalid(name, reason));
    }
    Ok(seconds)
}
