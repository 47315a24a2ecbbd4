//! The fields of a session that are honoured. Parsing refuses any other by its name.

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    #[serde(rename = "type")]
    _kind: Option<SessionKind>,
    pub audio: Audio,
    #[serde(default)]
    pub include: Vec<Extra>,
}

/// Clients that use one class for conversations and for transcription send `realtime`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SessionKind {
    Transcription,
    Realtime,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Extra {
    Words,
    Tentative,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audio {
    pub input: Input,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub format: Format,
    #[serde(default)]
    pub transcription: Transcription,
    pub turn_detection: Option<TurnDetection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Format {
    #[serde(rename = "type")]
    pub codec: Codec,
    pub rate: Option<u32>,
}

#[derive(Deserialize)]
pub enum Codec {
    #[serde(rename = "audio/pcm")]
    Pcm,
    #[serde(rename = "audio/pcmu")]
    MuLaw,
    #[serde(rename = "audio/pcma")]
    ALaw,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transcription {
    pub model: Option<String>,
    pub language: Option<String>,
    pub languages: Vec<String>,
    pub prompt: Option<String>,
    pub keywords: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TurnDetection {
    #[serde(rename = "type")]
    _kind: Option<Detector>,
    pub threshold: Option<f32>,
    pub prefix_padding_ms: Option<f64>,
    pub silence_duration_ms: Option<f64>,
    /// These two are about a model's spoken answers, and a transcription session has none.
    #[serde(rename = "create_response")]
    _creates_response: Option<IgnoredAny>,
    #[serde(rename = "interrupt_response")]
    _interrupts_response: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Detector {
    ServerVad,
}
