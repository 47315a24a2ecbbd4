//! A live session's settings, kept as the object that OpenAI's clients send and get back.

use audio_codec_algorithms::{decode_alaw, decode_ulaw};
use serde_json::{Value, json};

use crate::server::transcriptions::hinted;
use crate::server::{ApiError, App};
use crate::{Stream, StreamOptions, Timestamps};

pub struct Settings {
    pub session: Value,
    pub model: usize,
}

fn merge(old: &mut Value, new: &Value) {
    match (old.as_object_mut(), new.as_object()) {
        (Some(old), Some(new)) => {
            new.iter().for_each(|(key, value)| merge(old.entry(key).or_insert(Value::Null), value))
        }
        _ => *old = new.clone(),
    }
}

impl Settings {
    /// Unless it is named, the model is the first that can stream.
    pub fn new(app: &App, name: Option<&str>) -> Result<Self, ApiError> {
        let input = json!({ "format": { "type": "audio/pcm", "rate": 24_000 }, "transcription": { "model": name }, "turn_detection": { "type": "server_vad" } });
        Self::resolved(app, json!({ "type": "transcription", "audio": { "input": input } }))
    }

    pub fn updated(&self, app: &App, changes: &Value) -> Result<Self, ApiError> {
        let beta_names = ["input_audio_format", "input_audio_transcription", "turn_detection"];
        if let Some(name) = beta_names.into_iter().find(|name| changes.get(name).is_some()) {
            return Err(ApiError::invalid(
                "session",
                format!("{name} is from the beta API; use audio.input"),
            ));
        }
        let mut session = self.session.clone();
        merge(&mut session, changes);
        if session.to_string().len() > 1 << 20 || !session["audio"]["input"].is_object() {
            return Err(ApiError::invalid(
                "session",
                "the session must be an object with audio.input, of at most 1 MB",
            ));
        }
        Self::resolved(app, session)
    }

    fn resolved(app: &App, mut session: Value) -> Result<Self, ApiError> {
        let transcription = &mut session["audio"]["input"]["transcription"];
        let name = transcription["model"].as_str().unwrap_or_default();
        let first_live = app.models.iter().position(|model| model.session.model().capabilities().streams);
        let model = Some(app.model(Some(name))?)
            .filter(|&found| app.models[found].id.eq_ignore_ascii_case(name))
            .or(first_live)
            .unwrap_or(0);
        merge(transcription, &json!({ "model": app.models[model].id }));
        Ok(Self { session, model })
    }

    pub fn open(&self, app: &App) -> Result<Stream, ApiError> {
        let hints = &self.input()["transcription"];
        let session = &app.models[self.model].session;
        if !["audio/pcm", "audio/pcmu", "audio/pcma"].contains(&self.encoding()) {
            return Err(ApiError::invalid(
                "session.audio.input.format",
                "the formats are audio/pcm, audio/pcmu and audio/pcma",
            ));
        }
        let keywords = hints["keywords"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|word| Some(word.as_str()?.to_owned()));
        let mut options =
            hinted(session.model(), hints["language"].as_str(), hints["prompt"].as_str(), keywords.collect());
        options.timestamps = if self.includes("words") { Timestamps::Word } else { Timestamps::Auto };
        let stream = StreamOptions {
            sample_rate: self.rate(),
            ends_at_pauses: self.detects_turns(),
            ..StreamOptions::default()
        };
        Ok(session.stream(&options, &stream)?)
    }

    fn input(&self) -> &Value {
        &self.session["audio"]["input"]
    }

    fn encoding(&self) -> &str {
        self.input()["format"]["type"].as_str().unwrap_or_default()
    }

    pub fn rate(&self) -> u32 {
        let stated =
            self.input()["format"]["rate"].as_u64().map_or(24_000, |rate| rate.try_into().unwrap_or(0));
        if self.encoding() == "audio/pcm" { stated } else { 8_000 }
    }

    pub fn detects_turns(&self) -> bool {
        !self.input()["turn_detection"].is_null()
    }

    pub fn includes(&self, extra: &str) -> bool {
        self.session["include"].as_array().is_some_and(|extras| extras.contains(&extra.into()))
    }

    /// `odd_byte` carries half a sample from one call to the next.
    pub fn decode(&self, bytes: Vec<u8>, odd_byte: &mut Option<u8>) -> Vec<f32> {
        let levels: Vec<_> = match self.encoding() {
            "audio/pcmu" => bytes.into_iter().map(decode_ulaw).collect(),
            "audio/pcma" => bytes.into_iter().map(decode_alaw).collect(),
            _ => {
                let bytes = Vec::from_iter(odd_byte.take().into_iter().chain(bytes));
                let (pairs, rest) = bytes.as_chunks();
                *odd_byte = rest.first().copied();
                pairs.iter().copied().map(i16::from_le_bytes).collect()
            }
        };
        levels.into_iter().map(|level| f32::from(level) / 32_768.0).collect()
    }
}
