//! From what a user types to a file: a path, a published name, or a file on the hub.

use std::path::{Path, PathBuf};

use super::{Hub, Remote, catalogue};
use crate::error::{Error, Result};

impl Remote {
    /// A published name such as `moonshine-tiny` or `whisper-base:Q4_K_M`, or `OWNER/REPOSITORY:FILE`.
    pub fn named(name: &str) -> Result<Self> {
        let is_plain = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match name
            .split_once(':')
            .and_then(|(repository, file)| Some((repository.split_once('/')?, repository, file)))
        {
            Some(((owner, own), repository, file)) if [owner, own, file].into_iter().all(is_plain) => {
                Ok(Self { repository: repository.into(), file: file.into() })
            }
            _ => catalogue::find(name),
        }
    }

    /// The terms of its weights, if those limit their use.
    pub fn terms(&self) -> Option<&'static str> {
        catalogue::terms(&self.repository)
    }
}

impl Hub {
    /// `model` itself if there is such a file, or else the published model of that name, downloaded if
    /// need be. `progress` gets the bytes so far and the bytes in all.
    pub fn resolve(&self, model: &Path, progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
        let name = model.to_string_lossy();
        let is_path = name.ends_with(".gguf") && !name.contains(':') || model.is_absolute();
        match Remote::named(&name) {
            _ if model.is_file() || is_path => Ok(model.to_owned()),
            Ok(remote) => self.fetch(&remote, progress),
            Err(_) if model.exists() => Ok(model.to_owned()),
            Err(error) => Err(Error::Model(format!("there is no file {name}, and {error}"))),
        }
    }
}
