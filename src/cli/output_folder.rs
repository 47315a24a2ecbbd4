//! Naming the files of an output folder, and knowing which recording each is of.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::inputs::Input;

/// A line of JSON for each finished file. A later line replaces an earlier one for the same file.
const SOURCES: &str = ".transcribe-sources";
/// A recording is known by its length and so many blocks of it, spread evenly.
const BLOCKS: u64 = 16;
const BLOCK: u64 = 1 << 16;

/// Both paths are relative to the folder.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    output: String,
    input: String,
    /// `None` for a pipe, which is never taken for finished.
    fingerprint: Option<String>,
}

pub struct OutputFolder {
    path: PathBuf,
    extension: &'static str,
    /// By their outputs.
    finished: HashMap<String, Entry>,
    /// Each input that is to be done, and the name of its output.
    planned: Vec<(Input, PathBuf)>,
}

impl OutputFolder {
    pub fn open(path: &Path, extension: &'static str) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot write to {}", path.display()))?;
        let lines = fs::read(path.join(SOURCES)).unwrap_or_default();
        let entries =
            lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        let finished = entries.map(|entry| (entry.output.clone(), entry)).collect();
        Ok(Self { path: path.to_owned(), extension, finished, planned: Vec::new() })
    }

    /// The file for each of `inputs`: `talk.srt`, or `talk.wav.srt` if there is a `talk.mp3` too, or with a
    /// number if another recording has that name. When `skipping`, finished inputs are dropped, and no
    /// file is replaced.
    pub fn assign(&mut self, inputs: &mut Vec<Input>, skipping: bool) -> Vec<PathBuf> {
        // Some file systems ignore case.
        let key = |path: &Path| path.to_string_lossy().to_lowercase();
        let mut stems = HashMap::<_, usize>::new();
        inputs
            .iter()
            .for_each(|input| *stems.entry(key(&input.relative.with_extension(""))).or_default() += 1);
        let known = self.finished_recordings();
        let mut taken = HashSet::new();
        let mut numbers = HashMap::new();
        for input in inputs.drain(..) {
            let own = || Some((text(&input.relative), fingerprint(&input.path).ok()?));
            if skipping && own().is_some_and(|own| known.contains(&own)) {
                continue;
            }
            let stem = input.relative.with_extension("");
            let stem = if stems[&key(&stem)] > 1 { &input.relative } else { &stem };
            let usual = stem.with_added_extension(self.extension);
            let is_in_use =
                |name: &Path| taken.contains(&key(name)) || skipping && self.path.join(name).exists();
            let mut name = usual.clone();
            if is_in_use(&name) && !taken.contains(&key(&name)) && !self.finished.contains_key(&text(&name)) {
                // A file that has no entry can only go by its name. A folder that cannot be written is still finished.
                let _ = self.note(&input, &name);
                taken.insert(key(&name));
                continue;
            }
            let number = numbers.entry(key(&usual)).or_insert(1);
            while is_in_use(&name) {
                *number += 1;
                name = stem.with_added_extension(format!("{number}.{}", self.extension));
            }
            if name != usual {
                let [input, usual, name] = [&input.path, &usual, &name].map(|path| path.display());
                tracing::warn!("{input}: {usual} is of another recording, so this one goes to {name}");
            }
            taken.insert(key(&name));
            self.planned.push((input, name));
        }
        inputs.extend(self.planned.iter().map(|(input, _)| input.clone()));
        self.planned.iter().map(|(_, name)| self.path.join(name)).collect()
    }

    /// The names and fingerprints of the recordings whose files, in this format, are still there.
    fn finished_recordings(&self) -> HashSet<(String, String)> {
        let is_there = |entry: &&Entry| {
            Path::new(&entry.output).extension() == Some(self.extension.as_ref())
                && self.path.join(&entry.output).exists()
        };
        let entries = self.finished.values().filter(is_there);
        entries.filter_map(|entry| Some((entry.input.clone(), entry.fingerprint.clone()?))).collect()
    }

    pub fn is_finished(&self, file: &Path) -> bool {
        file.strip_prefix(&self.path).is_ok_and(|name| self.finished.contains_key(&text(name)))
    }

    pub fn note_finished(&self, index: usize) -> Result<()> {
        let (input, name) = &self.planned[index];
        self.note(input, name).with_context(|| self.path.join(SOURCES).display().to_string())
    }

    fn note(&self, input: &Input, name: &Path) -> io::Result<()> {
        let entry = Entry {
            output: text(name),
            input: text(&input.relative),
            fingerprint: fingerprint(&input.path).ok(),
        };
        let mut sources = File::options().append(true).create(true).open(self.path.join(SOURCES))?;
        // In one write, since several runs may share the folder.
        sources.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }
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
    let mut hash = Sha256::new_with_prefix(len.to_le_bytes());
    for start in (0..len).step_by(len.div_ceil(BLOCKS).max(BLOCK) as usize) {
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&file).take(BLOCK), &mut hash)?;
    }
    Ok(format!("{:x}", hash.finalize()))
}
