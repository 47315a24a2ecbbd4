//! Finding the recordings that a command line names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use transcribe::Audio;
use walkdir::WalkDir;

use crate::args::RawArgs;

/// Within a folder, these are taken for recordings. So is a file without an extension that opens as one.
const MEDIA: &str = "3gp aac ac3 aif aifc aiff amr ape au avi caf flac flv m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg oga ogg ogv opus rf64 spx wav wave weba webm wma wmv wv";

pub struct Input {
    pub path: PathBuf,
    /// Its place within an output folder.
    pub relative: PathBuf,
}

impl Input {
    fn named(path: PathBuf) -> Self {
        let name =
            if path == Path::new("-") { "stdin".as_ref() } else { path.file_name().unwrap_or_default() };
        Self { relative: name.into(), path }
    }
}

pub fn open(path: &Path, raw: &RawArgs) -> transcribe::Result<Audio> {
    match (raw.raw, path == Path::new("-")) {
        (None, true) => Audio::from_reader(io::stdin()),
        (None, false) => Audio::open(path),
        (Some(format), true) => Audio::from_raw(io::stdin(), format, raw.raw_rate, raw.raw_channels),
        (Some(format), false) => {
            let file = File::open(path).map_err(|error| transcribe::Error::Audio(error.to_string()))?;
            Audio::from_raw(file, format, raw.raw_rate, raw.raw_channels)
        }
    }
}

pub fn gather(paths: &[PathBuf], list: Option<&Path>) -> Result<Vec<Input>> {
    if let Some(list) = list {
        return Ok(read_lines(list)?
            .iter()
            .map(|line| Input::named(line.trim_matches('"').into()))
            .collect());
    }
    let mut inputs = Vec::new();
    for path in paths {
        inputs.extend(if path.is_dir() { within(path)? } else { vec![Input::named(path.clone())] });
    }
    Ok(inputs)
}

fn within(folder: &Path) -> Result<Vec<Input>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let mut inputs = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        // What cannot be listed is passed on, to fail in its turn.
        let (path, is_file) = entry.map_or_else(
            |error| (error.path().unwrap_or(folder).to_owned(), None),
            |entry| (entry.path().to_owned(), Some(entry.file_type().is_file())),
        );
        let is_media = || match path.extension() {
            Some(extension) => MEDIA.split(' ').any(|known| extension.eq_ignore_ascii_case(known)),
            None => Audio::open(&path).is_ok(),
        };
        if is_file.is_none_or(|is_file| is_file && is_media()) {
            inputs.push(Input { relative: path.strip_prefix(folder)?.to_owned(), path });
        }
    }
    ensure!(!inputs.is_empty(), "{}: the folder holds no recordings", folder.display());
    Ok(inputs)
}

/// The lines of a UTF-8 text file that are not blank, trimmed. A file without any is a mistake.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    ensure!(!text.contains('\0'), "{}: not UTF-8 text", path.display());
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    ensure!(!lines.is_empty(), "{}: the list is empty", path.display());
    Ok(lines)
}
