//! Naming the files of an output folder, and knowing which recording each is of.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use digest_io::IoWrapper;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use transcribe::TrackChoice;

use super::inputs::Input;

/// A line of JSON for each finished file. A later line replaces an earlier one for the same file.
const SOURCES: &str = ".transcribe-sources";
/// A recording is known by its length and so many blocks of it, spread evenly.
const BLOCKS: u64 = 16;
const BLOCK: u64 = 1 << 12;
/// The extensions that were taken for recordings in folders that have no such list.
const UNLISTED_EXTENSIONS: &str = "3gp aac ac3 aif aifc aiff amr ape au avi caf flac flv m4a m4b m4v mka mkv mov mp2 mp3 \
    mp4 mpeg mpg oga ogg ogv opus rf64 spx wav wave weba webm wma wmv wv";

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Relative to the folder.
    output: String,
    #[serde(flatten)]
    recording: Recording,
}

#[derive(Clone, Serialize, Deserialize)]
struct Recording {
    /// Its name within the input folder.
    input: String,
    /// Hashes of its whole path, and of its content. A pipe has no content, and is never taken for finished.
    place: String,
    fingerprint: Option<String>,
}

pub struct OutputFolder {
    path: PathBuf,
    extension: &'static str,
    track: Option<TrackChoice>,
    /// By their outputs.
    finished: HashMap<String, Recording>,
    /// By the name of its output, each recording that is to be done.
    planned: HashMap<PathBuf, Recording>,
}

impl OutputFolder {
    pub fn open(path: &Path, extension: &'static str, track: Option<TrackChoice>) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot write to {}", path.display()))?;
        let lines = fs::read(path.join(SOURCES)).unwrap_or_default();
        let entries =
            lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        let finished = entries.map(|entry| (entry.output, entry.recording)).collect();
        Ok(Self { path: path.to_owned(), extension, track, finished, planned: HashMap::new() })
    }

    /// The file for each of `inputs`: `talk.srt`, or `talk.wav.srt` if there is a `talk.mp3` too, or with a
    /// number if another recording has that name. When `skipping`, a finished input has none, and no
    /// file is replaced.
    pub fn assign(&mut self, inputs: &[Input], skipping: bool) -> Vec<Option<PathBuf>> {
        let stems = Stems::of(inputs.iter());
        let unlisted_stems = Stems::of(inputs.iter().filter(|input| has_unlisted_extension(input)));
        let known = self.finished_recordings();
        let mut taken = HashSet::new();
        let mut numbers = HashMap::new();
        let mut files = vec![None; inputs.len()];
        for (input, file) in inputs.iter().zip(&mut files) {
            let recording = self.recognise(input);
            if skipping && known.contains(&(recording.input.clone(), recording.fingerprint.clone())) {
                continue;
            }
            // A file that is not listed can only go by its name.
            let stem = if has_unlisted_extension(input) { &unlisted_stems } else { &stems }.stem(input);
            let unlisted = stem.with_added_extension(self.extension);
            if skipping && self.track.is_none() && self.is_unlisted(&unlisted) && taken.insert(key(&unlisted))
            {
                // A folder that cannot be written is finished all the same.
                let _ = self.note(recording, &unlisted);
                continue;
            }
            let stem = stems.stem(input);
            let usual = stem.with_added_extension(self.extension);
            let mut name = usual.clone();
            let number = numbers.entry(key(&usual)).or_insert(1);
            while taken.contains(&key(&name)) || !self.is_free(&name, &recording, skipping) {
                *number += 1;
                name = stem.with_added_extension(format!("{number}.{}", self.extension));
            }
            if name != usual {
                let [input, usual, name] = [&input.path, &usual, &name].map(|path| path.display());
                tracing::warn!("{input}: {usual} is of another recording, so this one goes to {name}");
            }
            taken.insert(key(&name));
            *file = Some(self.path.join(&name));
            self.planned.insert(name, recording);
        }
        files
    }

    fn recognise(&self, input: &Input) -> Recording {
        // These spellings are stored, so they must not change.
        let track = match &self.track {
            Some(TrackChoice::Number(number)) => format!(" Number({number})"),
            Some(TrackChoice::Language(code)) => format!(" Language({code:?})"),
            _ => String::new(),
        };
        let place = Sha256::digest(text(&input.path.canonicalize().unwrap_or_default()));
        let fingerprint = fingerprint(&input.path).ok().map(|hash| hash + &track);
        Recording { input: text(&input.relative), place: hex::encode(place), fingerprint }
    }

    /// The names and fingerprints of the recordings whose files, in this format, are still there.
    fn finished_recordings(&self) -> HashSet<(String, Option<String>)> {
        let is_there = |output: &Path| {
            output.extension() == Some(self.extension.as_ref()) && self.path.join(output).exists()
        };
        let there = self
            .finished
            .iter()
            .filter(|(output, own)| own.fingerprint.is_some() && is_there(output.as_ref()));
        there.map(|(_, own)| (own.input.clone(), own.fingerprint.clone())).collect()
    }

    fn is_unlisted(&self, name: &Path) -> bool {
        !self.finished.contains_key(&text(name)) && self.path.join(name).exists()
    }

    /// A recording that is done again replaces its own file, even if it has changed or moved.
    fn is_free(&self, name: &Path, recording: &Recording, skipping: bool) -> bool {
        let is_same =
            |owner: &Recording| owner.place == recording.place || owner.fingerprint == recording.fingerprint;
        !self.path.join(name).exists() || !skipping && self.finished.get(&text(name)).is_none_or(is_same)
    }

    pub fn is_finished(&self, file: &Path) -> bool {
        file.strip_prefix(&self.path).is_ok_and(|name| self.finished.contains_key(&text(name)))
    }

    pub fn note_finished(&self, file: &Path) -> Result<()> {
        let name = file.strip_prefix(&self.path)?;
        self.note(self.planned[name].clone(), name)
            .with_context(|| self.path.join(SOURCES).display().to_string())
    }

    fn note(&self, recording: Recording, name: &Path) -> io::Result<()> {
        let line = serde_json::to_string(&Entry { output: text(name), recording })? + "\n";
        // In one write, since several runs may share the folder.
        File::options().append(true).create(true).open(self.path.join(SOURCES))?.write_all(line.as_bytes())
    }
}

/// How many inputs have each name, without its extension.
struct Stems(HashMap<String, usize>);

impl Stems {
    fn of<'a>(inputs: impl Iterator<Item = &'a Input>) -> Self {
        let mut counts = HashMap::new();
        inputs.for_each(|input| *counts.entry(key(&input.relative.with_extension(""))).or_default() += 1);
        Self(counts)
    }

    /// An input's name, with its extension only if another needs telling from it.
    fn stem(&self, input: &Input) -> PathBuf {
        let stem = input.relative.with_extension("");
        if self.0.get(&key(&stem)) > Some(&1) { input.relative.clone() } else { stem }
    }
}

fn has_unlisted_extension(input: &Input) -> bool {
    let is_among =
        |own: &std::ffi::OsStr| UNLISTED_EXTENSIONS.split(' ').any(|known| own.eq_ignore_ascii_case(known));
    input.relative.extension().is_none_or(is_among)
}

/// Some file systems ignore case.
fn key(path: &Path) -> String {
    text(path).to_lowercase()
}

fn text(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// It stays the same when the file is moved or copied.
fn fingerprint(path: &Path) -> io::Result<String> {
    if !path.is_file() {
        return Err(io::ErrorKind::NotSeekable.into());
    }
    let mut file = File::open(path)?;
    let len = file.metadata()?.len();
    let mut hash = IoWrapper(Sha256::new_with_prefix(len.to_le_bytes()));
    for start in (0..len).step_by(len.div_ceil(BLOCKS).max(BLOCK) as usize) {
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&file).take(BLOCK), &mut hash)?;
    }
    Ok(hex::encode(hash.0.finalize()))
}
