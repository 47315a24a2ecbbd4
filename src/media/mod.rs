//! Audio and video files to runs of samples, on the timeline that a player shows.
//!
//! [`Media::sound`] finds the format by content, chooses a track, and has it read by the built-in
//! readers, or else by ffmpeg. The caller pulls [`Decoded`] items; damage is an item, not an error.

mod builtin;
mod codec;
mod decoded;
mod decoder;
mod demuxer;
mod edits;
mod ending;
mod ffmpeg;
mod ffmpeg_log;
mod format;
mod matroska;
mod mp4;
mod ogg;
mod source;
mod timeline;
mod tracks;
mod wav;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::iter;
use std::path::{Path, PathBuf};

pub(crate) use decoded::{DAMAGE_REACH, Decoded, Run, Runs, Sound};
use format::Format;
use source::Source;
pub use tracks::{Track, TrackChoice};
pub use wav::RawFormat;
pub(crate) use wav::from_raw;

use symphonia::core::io::MediaSource;

use crate::error::{Error, Result, ensure};

/// An audio or video file whose track has yet to be chosen, for
/// [`Audio::from_media`](crate::Audio::from_media).
pub struct Media {
    source: Source,
    path: Option<PathBuf>,
    extension: Option<OsString>,
}

impl Media {
    /// Opens a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        ensure!(!path.is_dir(), Audio, "a folder, not an audio file");
        let file = File::open(path).map_err(source::read_failure)?;
        Ok(Self { path: Some(path.to_owned()), ..Self::from_file(file).named(path) })
    }

    /// Takes a file that is open, and at its start.
    pub fn from_file(file: File) -> Self {
        Self { source: Source::from_file(file), path: None, extension: None }
    }

    /// Takes a stream that cannot seek, such as a pipe.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Self {
        Self { source: Source::from_pipe(reader), path: None, extension: None }
    }

    /// Gives a reader its file name, by which a format without a header is known.
    pub fn named(self, name: &Path) -> Self {
        Self { extension: name.extension().map(OsString::from), ..self }
    }

    /// Whether it starts as a known kind of audio or video file does.
    pub fn is_known_format(&self) -> bool {
        self.format().is_ok_and(|format| format != Format::Unknown)
    }

    /// Whether its bytes come as another program writes them.
    pub(crate) fn is_pipe(&self) -> bool {
        self.source.byte_len().is_none()
    }

    fn format(&self) -> Result<Format> {
        Ok(Format::of(&self.source.start()?, self.extension.as_deref()))
    }

    pub(crate) fn sound(self, choice: &TrackChoice) -> Result<(Sound, Track)> {
        ensure!(!self.source.start()?.is_empty(), Audio, "the file is empty");
        let source = &self.source;
        let format = self.format()?;
        let listing = LazyCell::new(|| ffmpeg::probe(source, format));
        let listing = || listing.as_ref().map_err(Error::clone);
        let tracks =
            either_reader(format, || builtin::tracks(source, format), || Ok(listing()?.tracks.clone()))?;
        let decode = |track: &Track| {
            let by_ffmpeg = || ffmpeg::decode(source, format, listing()?, track.number);
            either_reader(format, || builtin::decode(source, format, track), by_ffmpeg)
        };
        let candidates = choice.candidates(&tracks)?;
        let mut notes = Vec::new();
        let track = match candidates[..] {
            [only] => only,
            _ => {
                source.spool()?;
                tracks::first_audible(&candidates, decode, &mut notes)?
            }
        };
        let mut sound = decode(track)?;
        source.stop_keeping();
        let ended = source.clone();
        let failure = iter::once_with(move || ended.failure().map(|cause| Decoded::cut(0.0, cause)));
        sound.runs = Box::new(sound.runs.chain(failure.flatten()));
        if tracks.len() > 1 {
            let file = self.path.map(|path| format!("{}: ", path.display())).unwrap_or_default();
            notes.insert(0, format!("taking track {track} of {}", tracks::list(&tracks)));
            tracing::warn!("{file}{}", notes.join("; "));
        }
        Ok((sound, track.clone()))
    }
}

/// What the built-in reader gives, or else ffmpeg. In an unknown format, ffmpeg goes first: the built-in
/// reader would take any MP3 or AAC frames within it for the whole file.
fn either_reader<T>(
    format: Format,
    builtin: impl FnOnce() -> Result<T>,
    ffmpeg: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let both = |own: Error, other: Error| match (own, other) {
        (Error::Audio(own), Error::Audio(other)) => Error::Audio(format!("{own}; {other}")),
        (Error::Audio(_), error) | (error, _) => error,
    };
    if format == Format::Unknown {
        return ffmpeg().or_else(|other| builtin().map_err(|own| both(own, other)));
    }
    match builtin() {
        Err(own @ Error::Audio(_)) => ffmpeg().map_err(|other| both(own, other)),
        result => result,
    }
}
