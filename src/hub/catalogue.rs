//! The models that transcribe.cpp publishes.

use super::Remote;
use crate::error::{Error, Result, ensure};

const DEFAULT_PRESET: &str = "Q8_0";
const ALL_PRESETS: &[&str] = &["F32", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"];
const MOONSHINE_LANGUAGES: [&str; 6] = ["-ar", "-ja", "-ko", "-uk", "-vi", "-zh"];

/// A model that can be had by name.
pub struct Published {
    /// Such as `whisper-tiny.en`.
    pub name: String,
    /// The types that it comes in. A name alone means `Q8_0`.
    pub presets: &'static [&'static str],
}

impl Published {
    /// Its file for one of the presets.
    pub fn remote(&self, preset: &str) -> Remote {
        Remote {
            repository: format!("handy-computer/{}-gguf", self.name),
            file: format!("{}-{preset}.gguf", self.name),
        }
    }
}

/// Every published model.
pub fn published() -> Vec<Published> {
    let mut all = Vec::new();
    let mut add = |stems: &[&str], endings: &[&str], presets| {
        all.extend(stems.iter().flat_map(|stem| {
            endings.iter().map(move |ending| Published { name: format!("{stem}{ending}"), presets })
        }));
    };
    add(
        &["moonshine-tiny", "moonshine-base"],
        &[&[""][..], &MOONSHINE_LANGUAGES].concat(),
        &ALL_PRESETS[..3],
    );
    add(&["moonshine-streaming-"], &["tiny", "small", "medium"], &ALL_PRESETS[..3]);
    add(&["whisper-tiny", "whisper-base", "whisper-small", "whisper-medium"], &["", ".en"], ALL_PRESETS);
    add(&["whisper-large"], &["", "-v2"], ALL_PRESETS);
    add(&["whisper-large-v3"], &["", "-turbo"], &ALL_PRESETS[1..]);
    add(
        &["MOSS-Transcribe-Diarize", "Breeze-ASR-25"],
        &[""],
        &["BF16", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"],
    );
    add(&["parakeet-tdt-"], &["0.6b-v3", "0.6b-v2", "1.1b"], ALL_PRESETS);
    add(&["parakeet-tdt_ctc-"], &["110m", "1.1b"], ALL_PRESETS);
    add(&["parakeet-rnnt-", "parakeet-ctc-"], &["0.6b", "1.1b"], ALL_PRESETS);
    add(&["parakeet-unified-en-0.6b"], &[""], ALL_PRESETS);
    all
}

/// Moonshine AI's licence keeps the first generation's models for languages other than English from MIT.
pub fn terms(repository: &str) -> Option<&'static str> {
    let name = repository.strip_prefix("handy-computer/moonshine-")?.strip_suffix("-gguf")?;
    let is_limited = MOONSHINE_LANGUAGES.iter().any(|language| name.ends_with(language));
    is_limited.then_some("under its makers' non-commercial Moonshine Community License")
}

pub fn find(name: &str) -> Result<Remote> {
    let (name, preset) = name.split_once(':').unwrap_or((name, DEFAULT_PRESET));
    let all = published();
    let lower = name.to_lowercase();
    let preset = preset.to_uppercase();
    let likeness = |model: &&Published| strsim::jaro_winkler(&model.name.to_lowercase(), &lower);
    let most_alike = all.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let first_of_family = all.iter().find(|model| model.name.starts_with(&format!("{lower}-")));
    let nearest = match most_alike {
        Some(model) if model.name.eq_ignore_ascii_case(name) => most_alike,
        _ => first_of_family.or(most_alike.filter(|model| likeness(model) > 0.7)),
    };
    let Some(model) = nearest.filter(|model| model.name.eq_ignore_ascii_case(name)) else {
        let hint = nearest.map_or("`transcribe-cli models` lists them".into(), |model| {
            format!("did you mean {}?", model.name)
        });
        return Err(Error::Model(format!("no published model is named {name:?}; {hint}")));
    };
    ensure!(
        model.presets.contains(&preset.as_str()),
        Model,
        "{} is published only as {}",
        model.name,
        model.presets.join(", ")
    );
    Ok(model.remote(&preset))
}
