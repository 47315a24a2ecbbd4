//! Finding the recordings that a command line names.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use transcribe::{Audio, Cancel, Error, Media, TrackChoice};
use walkdir::WalkDir;

use super::args::RunArgs;
use super::packet_reader::PacketReader;
use super::text_files::{is_text, read_lines};

/// A file with one of these is taken for a recording, so that it is reported if it cannot be read.
const MEDIA: &str = "3g2 3ga 3gp 3gpp aac ac3 adts aif aifc aiff amr ape asf au avi awb bwf caf ds2 dss dts dv eac3 ec3 f4a \
    f4v flac flv g722 gsm m2t m2ts m4a m4b m4p m4r m4v mka mkv mov mp2 mp3 mp4 mpa mpeg mpg mpga mxf oga ogg ogv opus \
    qta ra rf64 rm rmvb sph spx tta vob voc w64 wav wave weba webm wma wmv wtv wv";
/// MPEG-TS shares these with TypeScript.
const MEDIA_OR_TEXT: &str = "ts mts";
/// So many of the files that are passed over are named.
const NAMED: usize = 5;

#[derive(Clone)]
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

pub fn is_missing(path: &Path) -> bool {
    path != Path::new("-") && !path.exists()
}

/// If `path` is an address, why it is refused and what to run first.
pub fn url_refusal(path: &Path) -> Option<String> {
    let url = path.to_str().filter(|url| url.contains("://") && is_missing(path))?;
    let url = shlex::try_quote(url).ok()?;
    Some(format!(
        "a URL is not read; download it first, with `curl -LO -- {url}`, or from a video site with `yt-dlp -- {url}`"
    ))
}

/// A pipe that stalls ends when `cancel` is cancelled.
pub fn open(path: &Path, args: &RunArgs, cancel: &Cancel) -> transcribe::Result<Audio> {
    if let Some(refusal) = url_refusal(path) {
        return Err(Error::Audio(refusal));
    }
    let raw = &args.raw;
    let track = args.track.as_ref().unwrap_or(&TrackChoice::Auto);
    let unreadable = |error: io::Error| Error::Audio(error.to_string());
    let pipe = open_pipe(path, cancel).transpose().map_err(unreadable)?;
    let audio = match (raw.raw, pipe) {
        (None, Some(pipe)) => Audio::from_media(Media::from_reader(pipe).named(path), track),
        (None, None) => Audio::from_media(Media::open(path)?, track),
        (Some(format), Some(pipe)) => Audio::from_raw(pipe, format, raw.raw_rate, raw.raw_channels),
        (Some(format), None) => {
            Audio::from_raw(File::open(path).map_err(unreadable)?, format, raw.raw_rate, raw.raw_channels)
        }
    };
    audio.map_err(|error| if cancel.is_cancelled() { Error::Cancelled } else { error })
}

/// `None` for a file, a folder, or a path that does not exist.
fn open_pipe(path: &Path, cancel: &Cancel) -> Option<io::Result<PacketReader>> {
    if path == Path::new("-") {
        return Some(PacketReader::of_pipe(|| Ok(io::stdin()), cancel.clone()));
    }
    let is_pipe = path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    let path = path.to_owned();
    is_pipe.then(|| PacketReader::of_pipe(|| File::open(path), cancel.clone()))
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

/// The recordings in a folder and its subfolders.
pub fn recordings_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(within(folder)?.into_iter().map(|input| input.path).collect())
}

fn within(folder: &Path) -> Result<Vec<Input>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let mut inputs = Vec::new();
    let mut others = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        // What cannot be listed is passed on, to fail in its turn.
        let (path, is_file) = entry.map_or_else(
            |error| (error.path().unwrap_or(folder).to_owned(), None),
            |entry| (entry.path().to_owned(), Some(entry.file_type().is_file())),
        );
        let relative = path.strip_prefix(folder)?.to_owned();
        if is_file.is_none_or(|is_file| is_file && is_recording(&path)) {
            inputs.push(Input { relative, path });
        } else if !path.is_dir() {
            others.push(relative.display().to_string());
        }
    }
    if !others.is_empty() {
        let more =
            if others.len() > NAMED { format!(", and {} more", others.len() - NAMED) } else { String::new() };
        others.truncate(NAMED);
        tracing::warn!(
            "{}: passing over what is no recording: {}{more}",
            folder.display(),
            others.join(", ")
        );
    }
    ensure!(!inputs.is_empty(), "{}: the folder holds no recordings", folder.display());
    Ok(inputs)
}

fn has_extension_among(path: &Path, known: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    known.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

/// For a file whose content is not at hand.
pub fn may_be_recording(path: &Path) -> bool {
    has_extension_among(path, MEDIA) || has_extension_among(path, MEDIA_OR_TEXT)
}

/// By its extension, or else by its content.
pub fn is_recording(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_among = |known: &str| has_extension_among(path, known);
    let has_known_format = || Media::open(path).is_ok_and(|media| media.is_known_format());
    let opens = || extension.is_empty() && Audio::open(path).is_ok();
    is_among(MEDIA) || !is_text(path) && (is_among(MEDIA_OR_TEXT) || has_known_format() || opens())
}
