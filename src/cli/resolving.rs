//! From `-m`, or the lack of it, to a GGUF file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use transcribe::Options;
use transcribe::hub::{Hub, SPEAKER_MODEL, default_model, published};

pub fn resolve(model: &Path) -> Result<PathBuf> {
    Ok(Hub::from_env().resolve(model, super::progress::bytes())?)
}

/// The user has not asked for this download, so it is announced.
pub fn resolve_default(options: &Options) -> Result<PathBuf> {
    let name = default_model(options)?;
    let is_cached = Hub::from_env().resolve_cached(name.as_ref())?.is_some();
    if let Some(model) = published().iter().find(|model| model.name == name && !is_cached) {
        tracing::warn!(
            "using {name} ({} MB); choose another with -m, from `transcribe-cli models`",
            model.megabytes
        );
    }
    resolve(name.as_ref())
}

pub fn resolve_speaker_model(named: Option<&Path>) -> Result<PathBuf> {
    let usual = || {
        resolve(SPEAKER_MODEL.as_ref())
            .context("the speaker model is needed, and --speaker-model names no copy")
    };
    named.map_or_else(usual, resolve)
}
