//! What the fields of an upload ask for. Each is honoured, or refused by name.

use serde_json::{Map, Value};

use super::ApiError;
use super::hints::{Hints, vad_sensitivity};
use super::responses::Shape;
use super::upload::Fields;
use crate::{Model, Options, Timestamps};

/// `user` only names the caller, for a provider's records.
const FIELDS: [&str; 15] = [
    "model",
    "language",
    "languages",
    "prompt",
    "keywords",
    "temperature",
    "response_format",
    "stream",
    "timestamp_granularities",
    "include",
    "chunking_strategy",
    "speakers",
    "speaker_names",
    "separate_channels",
    "user",
];

pub struct TranscriptionRequest {
    pub hints: Hints,
    pub shape: Shape,
    temperature: f32,
    speakers: Option<usize>,
    speaker_names: Vec<String>,
    separate_channels: bool,
    vad_sensitivity: Option<f32>,
}

impl TranscriptionRequest {
    pub fn read(fields: &Fields, translates: bool) -> Result<Self, ApiError> {
        fields.iter().try_for_each(|(name, _)| check_name(name))?;
        let all = |name| fields.all(name).map(str::to_owned);
        let languages = Vec::from_iter(all("languages"));
        let request = Self {
            hints: Hints::new(
                fields.get("language"),
                &languages,
                fields.get("prompt"),
                all("keywords").collect(),
            )?,
            shape: Shape::read(fields, translates)?,
            temperature: fields.parse("temperature", "a number from 0 to 1")?.unwrap_or(0.0),
            speakers: fields.parse("speakers", "a whole number")?,
            speaker_names: all("speaker_names").collect(),
            separate_channels: fields.flag("separate_channels")?,
            vad_sensitivity: chunking(fields)?,
        };
        if !(0.0..=1.0).contains(&request.temperature) {
            return Err(ApiError::invalid("temperature", "the temperature must be from 0 to 1"));
        }
        if (request.speakers.is_some() || !request.speaker_names.is_empty()) && !request.shape.is_diarized() {
            return Err(ApiError::invalid(
                "response_format",
                "speakers and speaker_names need diarized_json",
            ));
        }
        Ok(request)
    }

    /// Refuses a model that cannot do what is asked.
    pub fn options(&self, model: &Model) -> Result<Options, ApiError> {
        let hinted = self.hints.options(model);
        let times_words = self.shape.words || self.shape.is_subtitles() && model.times_words();
        let options = Options {
            translate: self.shape.translates,
            // Clients send a temperature out of habit, and keywords on purpose.
            temperature: if hinted.vocabulary.is_empty() { self.temperature } else { 0.0 },
            diarize: self.shape.is_diarized(),
            speakers: self.speakers,
            speaker_names: self.speaker_names.clone(),
            separate_channels: self.separate_channels,
            vad_sensitivity: self.vad_sensitivity,
            timestamps: if times_words { Timestamps::Word } else { Timestamps::Auto },
            ..hinted
        };
        if model.lacks_speaker_model(&options)? {
            let reason = format!(
                "{} does not tell speakers apart unless the server is started with --diarize",
                model.name()
            );
            return Err(ApiError::invalid("response_format", reason));
        }
        Ok(options)
    }
}

fn check_name(name: &str) -> Result<(), ApiError> {
    if FIELDS.contains(&name) || chunking_key(name).is_some() {
        return Ok(());
    }
    let reason = match name {
        "known_speaker_names" | "known_speaker_references" => {
            "voices are not matched with samples; speaker_names names them in order of appearance".into()
        }
        _ => format!("the fields are file, {}", FIELDS.join(", ")),
    };
    Err(ApiError::invalid(name, format!("{name} is not supported: {reason}")))
}

fn chunking_key(name: &str) -> Option<&str> {
    name.strip_prefix("chunking_strategy[")?.strip_suffix(']')
}

/// The VAD's sensitivity from `chunking_strategy`. Clients send that object as JSON, or as a field for each key.
fn chunking(fields: &Fields) -> Result<Option<f32>, ApiError> {
    const PARAM: &str = "chunking_strategy";
    let refusal = |what: &str| {
        ApiError::invalid(
            PARAM,
            format!("{PARAM} is auto, or server_vad with at most a threshold; {what} is not supported"),
        )
    };
    let mut strategy: Map<String, Value> = match fields.get(PARAM) {
        None | Some("auto") => Map::new(),
        Some(text) => serde_json::from_str(text).map_err(|_| refusal(text))?,
    };
    let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    strategy
        .extend(fields.iter().filter_map(|(name, text)| Some((chunking_key(name)?.to_owned(), value(text)))));
    let mut sensitivity = None;
    for (key, value) in strategy {
        match (key.as_str(), value.as_f64()) {
            ("type", _) if value == "server_vad" => {}
            ("threshold", Some(threshold)) => sensitivity = Some(vad_sensitivity(PARAM, threshold as f32)?),
            _ => return Err(refusal(&format!("{key} = {value}"))),
        }
    }
    Ok(sensitivity)
}
