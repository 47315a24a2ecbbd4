//! Checkpoints, and the GGUF files that are made from them. Each is kept in the hub's cache as a repository of
//! its own, `converted/OWNER--NAME`, so that the hub's tools can list and delete it apart from its source.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Hub, Remote, catalogue, converter};
use crate::error::{Error, Result};
use crate::gguf::{Gguf, Preset, quantize};

/// A checkpoint, and the preset that is wanted of it.
pub struct Checkpoint {
    /// A hub id, or an absolute path.
    source: PathBuf,
    preset: String,
    converted: Remote,
    /// For a path, it changes with its files.
    version: String,
}

impl Checkpoint {
    pub fn on_hub(id: &str, preset: &str) -> Self {
        Self::new(id.into(), &id.to_lowercase().replace('/', "--"), preset, "main".into())
    }

    pub fn in_folder(folder: &Path, preset: &str) -> Result<Self> {
        let folder = folder.canonicalize().map_err(Error::in_file(folder))?;
        let is_read = |file: &PathBuf| {
            file.extension().is_some_and(|extension| extension == "json" || extension == "safetensors")
                || file.ends_with("merges.txt")
        };
        let entries = fs::read_dir(&folder).map_err(Error::in_file(&folder))?.flatten();
        let files = entries.map(|entry| entry.path()).filter(is_read).collect();
        Ok(Self::local(folder, files, preset))
    }

    pub fn in_file(file: &Path, preset: &str) -> Result<Self> {
        // A link keeps its extension, by which the converter knows it.
        let file = std::path::absolute(file).map_err(Error::in_file(file))?;
        Ok(Self::local(file.clone(), vec![file], preset))
    }

    fn local(source: PathBuf, mut files: Vec<PathBuf>, preset: &str) -> Self {
        files.sort();
        let states = Vec::from_iter(files.iter().filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some((file.file_name()?, metadata.len(), metadata.modified().ok()))
        }));
        let id = format!("folder--{}", digest(&source));
        Self::new(source, &id, preset, digest(&states))
    }

    fn new(source: PathBuf, id: &str, preset: &str, version: String) -> Self {
        let preset = preset.to_uppercase();
        let converted = Remote { repository: format!("converted/{id}"), file: format!("{preset}.gguf") };
        Self { source, preset, converted, version }
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.display().fmt(f)
    }
}

fn digest(value: &impl fmt::Debug) -> String {
    hex::encode(&Sha256::digest(format!("{value:?}"))[..8])
}

impl Hub {
    fn snapshot_of(&self, checkpoint: &Checkpoint) -> PathBuf {
        self.folder(&checkpoint.converted).join("snapshots").join(&checkpoint.version)
    }

    pub(super) fn converted(&self, checkpoint: &Checkpoint) -> Option<PathBuf> {
        Some(self.snapshot_of(checkpoint).join(&checkpoint.converted.file)).filter(|file| file.is_file())
    }

    pub(super) fn convert(&self, checkpoint: &Checkpoint, progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
        let preset: Preset = checkpoint.preset.parse()?;
        if let Some(terms) = catalogue::terms(&checkpoint.to_string()) {
            tracing::warn!("{checkpoint} is {terms}");
        }
        let folder = self.folder(&checkpoint.converted);
        let locks = self.locks(&checkpoint.converted);
        fs::create_dir_all(&locks).map_err(Error::in_file(&locks))?;
        let lock = File::create(locks.join("convert.lock")).map_err(Error::in_file(&locks))?;
        lock.lock().map_err(Error::in_file(&locks))?;
        if let Some(file) = self.converted(checkpoint) {
            return Ok(file);
        }

        // This also drops the file of a folder's earlier contents, and what an interrupted run has left.
        self.remove_converted(checkpoint)?;
        let scratch = folder.join(SCRATCH);
        fs::create_dir_all(&scratch).map_err(Error::in_file(&scratch))?;
        let snapshot = self.snapshot_of(checkpoint);
        let file = snapshot.join(&checkpoint.converted.file);
        let result = converter::run(self, &checkpoint.source, &scratch, progress).and_then(|floats| {
            fs::create_dir_all(&snapshot).map_err(Error::in_file(&snapshot))?;
            quantize(&Gguf::open(floats)?, &file, preset)
        });
        let _ = fs::remove_dir_all(&scratch);
        // A name that was mistyped leaves no empty folder.
        let _ = fs::remove_dir(&folder);
        result.map(|()| file)
    }

    pub(super) fn remove_converted(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let _ = fs::remove_dir_all(self.folder(&checkpoint.converted).join(SCRATCH));
        self.remove(&checkpoint.converted)
    }
}

/// The folder for the converter's file, which is as large as the checkpoint.
const SCRATCH: &str = "converting";
