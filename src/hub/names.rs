//! From what a user types to a file: a path, a published name, a file on the hub, or a checkpoint.

use std::path::{Path, PathBuf};

use super::catalogue::{SPEAKER_CHECKPOINT, SPEAKER_MODEL, SPEAKER_PRESET, SPEAKER_WEIGHTS};
use super::checkpoint::Checkpoint;
use super::{Hub, Remote, catalogue};
use crate::error::{Error, Result, ensure};

const DEFAULT_PRESET: &str = "Q8_0";

impl Remote {
    /// A published name such as `moonshine-tiny` or `whisper-base:Q4_K_M`, or `OWNER/REPOSITORY:FILE`.
    pub fn named(name: &str) -> Result<Self> {
        match Source::named(name)? {
            Source::Remote(remote) | Source::Published(remote, _) => Ok(remote),
            _ => Err(Error::Model(format!("{name} is a checkpoint, and not a GGUF file"))),
        }
    }

    /// The terms of its weights, if those limit their use.
    pub fn terms(&self) -> Option<&'static str> {
        catalogue::terms(&self.repository)
    }
}

/// What a name stands for.
enum Source {
    File(PathBuf),
    Remote(Remote),
    /// The checkpoint serves if the hub refuses the file.
    Published(Remote, Checkpoint),
    Checkpoint(Checkpoint),
}

impl Source {
    /// A file comes before a name. So does a folder, unless the name is a published one.
    fn of(model: &Path) -> Result<Self> {
        let name = model.to_string_lossy();
        let weights = if model.is_dir() { model.join(SPEAKER_WEIGHTS) } else { model.to_owned() };
        if weights.extension().is_some_and(|extension| extension == "pt") && weights.is_file() {
            return Checkpoint::in_file(&weights, SPEAKER_PRESET).map(Self::Checkpoint);
        }
        if model.is_file() || name.ends_with(".gguf") && !name.contains(':') {
            return Ok(Self::File(model.to_owned()));
        }
        let (folder, preset) = match name.rsplit_once(':') {
            Some((folder, preset)) if !model.is_dir() && Path::new(folder).is_dir() => {
                (Path::new(folder), preset)
            }
            _ => (model, DEFAULT_PRESET),
        };
        let is_checkpoint = folder.join("config.json").is_file();
        match Self::named(&name) {
            Ok(published @ Self::Published(..)) if is_checkpoint => {
                tracing::warn!("{name} is taken for the published model; for the folder, write ./{name}");
                Ok(published)
            }
            _ if is_checkpoint => Checkpoint::in_folder(folder, preset).map(Self::Checkpoint),
            Ok(source @ Self::Published(..)) => Ok(source),
            _ if model.exists() || model.is_absolute() => Ok(Self::File(model.to_owned())),
            named => named.map_err(|error| Error::Model(format!("there is no file {name}, and {error}"))),
        }
    }

    fn named(name: &str) -> Result<Self> {
        if name.split(':').next() == Some(SPEAKER_MODEL) {
            let preset = name.split_once(':').map_or(SPEAKER_PRESET, |(_, preset)| preset);
            return Ok(Self::Checkpoint(Checkpoint::on_hub(SPEAKER_CHECKPOINT, preset)));
        }
        let (name, suffix) = name.split_once(':').unwrap_or((name, DEFAULT_PRESET));
        let is_id = name.split('/').count() == 2 && name.split('/').all(is_plain);
        if is_id && is_plain(suffix) && suffix.contains('.') {
            return Ok(Self::Remote(Remote { repository: name.into(), file: suffix.into() }));
        }
        if is_id {
            return Ok(Self::Checkpoint(Checkpoint::on_hub(name, suffix)));
        }
        if name.starts_with("distil-") && is_plain(name) {
            return Ok(Self::Checkpoint(Checkpoint::on_hub(&format!("distil-whisper/{name}"), suffix)));
        }
        let model = catalogue::find(name)?;
        let preset = suffix.to_uppercase();
        ensure!(
            model.presets.contains(&preset.as_str()),
            Model,
            "{} is published only as {}",
            model.name,
            model.presets.join(", ")
        );
        let checkpoint = Checkpoint::on_hub(&format!("{}/{}", model.makers, model.name), &preset);
        Ok(Self::Published(model.remote(&preset), checkpoint))
    }
}

/// Whether it can be a part of an address on the hub, and of a path in the cache.
fn is_plain(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Hub {
    /// The GGUF file for `model`: a path, a published or short name, or a checkpoint's hub id or folder. What
    /// is not cached is downloaded, and a checkpoint is converted. For each of those, `progress` gets the
    /// bytes so far and the bytes in all.
    pub fn resolve(&self, model: &Path, mut progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
        let source = Source::of(model)?;
        if let Some(file) = self.file_at_hand(&source) {
            return Ok(file);
        }
        match source {
            Source::File(file) => Ok(file),
            Source::Remote(remote) => self.fetch(&remote, progress),
            Source::Checkpoint(checkpoint) => self.convert(&checkpoint, progress),
            Source::Published(remote, checkpoint) => {
                match self.fetch_unless_refused(&remote, &mut progress)? {
                    Ok(file) => Ok(file),
                    Err(refusal) => {
                        tracing::warn!("{refusal}; taking its makers' checkpoint, {checkpoint}");
                        self.convert(&checkpoint, progress)
                            .map_err(|error| Error::Model(format!("{refusal}; {error}")))
                    }
                }
            }
        }
    }

    /// What [`resolve`](Self::resolve) gives, if that needs neither a download nor a conversion.
    pub fn resolve_cached(&self, model: &Path) -> Result<Option<PathBuf>> {
        Ok(self.file_at_hand(&Source::of(model)?))
    }

    /// Deletes the GGUF files that the cache has for `model`. False if it has none.
    pub fn forget(&self, model: &Path) -> Result<bool> {
        match Source::of(model)? {
            Source::File(_) => Ok(false),
            Source::Remote(remote) => self.remove(&remote),
            Source::Checkpoint(checkpoint) => self.remove_converted(&checkpoint),
            Source::Published(remote, checkpoint) => {
                Ok(self.remove(&remote)? | self.remove_converted(&checkpoint)?)
            }
        }
    }

    fn file_at_hand(&self, source: &Source) -> Option<PathBuf> {
        match source {
            Source::File(file) => Some(file.clone()),
            Source::Remote(remote) => self.cached(remote),
            Source::Checkpoint(checkpoint) => self.converted(checkpoint),
            Source::Published(remote, checkpoint) => {
                self.cached(remote).or_else(|| self.converted(checkpoint))
            }
        }
    }
}
