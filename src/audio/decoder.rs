//! Audio and video files to runs of samples. The format is found by content.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use symphonia::core::packet::Packet;
use symphonia::core::units::TimeBase;

use super::codec::{Codec, Run, unsupported};
use super::wav;
use crate::error::{Error, Result, ensure};

/// Containers round their times by less than this many seconds.
const SLACK: f64 = 0.1;
/// Sound that is missing is replaced by at most this many seconds of silence.
const LONGEST_HOLE: f64 = 3600.0;

/// Formats that we know of and do not read, by how they start.
const FOREIGN: [(usize, &[u8], &str); 11] = [
    (0, b"\x30\x26\xb2\x75", "WMA or WMV"),
    (0, b"#!AMR", "AMR"),
    (0, b"\x0b\x77", "AC-3"),
    (0, b"wvpk", "WavPack"),
    (0, b"MAC ", "Monkey's Audio"),
    (0, b"FLV\x01", "FLV"),
    (0, b".snd", "Sun AU"),
    (0, b"\0\0\x01\xba", "an MPEG program stream"),
    (0, b"\x47\x40", "an MPEG transport stream"),
    (8, b"AVI ", "AVI"),
    (28, b"Speex", "Speex"),
];

pub enum Decoded {
    Run(Run),
    /// So many seconds have no sound, for this reason if the file is to blame.
    Hole(f64, Option<String>),
    /// The file ends here, so many seconds early.
    Cut(f64, String),
}

pub struct Decoder {
    format: Box<dyn FormatReader>,
    track: Track,
    codec: Codec,
    /// In seconds: what it seems to last, and what its header promises.
    pub duration: Option<f64>,
    promised: Option<f64>,
    /// Those of the first run, which alone tells them for sure.
    pub channels: usize,
    pub rate: u32,
    /// What was decoded to find that run.
    opening: VecDeque<Decoded>,
    /// The container's time for the end of the last packet, and a packet that comes after a hole.
    expected: Option<f64>,
    waiting: Option<Packet>,
    /// Known from the start to end early.
    is_cut: bool,
    ended: bool,
}

fn io_failure(error: std::io::Error) -> Error {
    Error::Audio(if error.kind() == ErrorKind::UnexpectedEof {
        "the file is cut short in its header".into()
    } else {
        error.to_string()
    })
}

/// The decoders are other people's, and have met few damaged files.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

impl Decoder {
    pub fn from_file(file: File) -> Result<Self> {
        if !file.metadata().map_err(io_failure)?.is_file() {
            return Self::from_stream(file);
        }
        let start = BufReader::new(&file).fill_buf().map_err(io_failure)?.to_vec();
        let anew = || (&file).rewind().and_then(|()| file.try_clone()).map_err(io_failure);
        let seeking = || Self::probe(Box::new(anew()?), &start);
        let streaming = || Self::probe(Box::new(ReadOnlySource::new(anew()?)), &start);
        if wav::is_wav(&start) {
            return Self::from_stream(anew()?);
        }
        // A reader that can seek looks at the end first, and gives up on a file that is cut short.
        // For MP3 and AAC without a count it also makes up a length, which is fit only for a progress bar.
        match seeking() {
            Ok(guessing) if matches!(guessing.format_name(), "mp1" | "mp2" | "mp3" | "aac") => streaming()
                .map(|decoder| Self { duration: decoder.duration.or(guessing.duration), ..decoder }),
            Ok(decoder) => Ok(decoder),
            Err(error) => {
                let rest = if start.starts_with(b"caff") {
                    anew().and_then(|file| Self::cut_caf(file, &start))
                } else {
                    streaming()
                };
                rest.map(|decoder| Self { is_cut: true, ..decoder }).map_err(|_| error)
            }
        }
    }

    /// The CAF reader needs all of the samples that the header counts, so a copy gets a true count.
    fn cut_caf(mut file: File, start: &[u8]) -> Result<Self> {
        let mut mend = || {
            let at =
                start.windows(4).position(|name| name == b"data").ok_or(ErrorKind::UnexpectedEof)? as u64 + 4;
            let mut copy = tempfile::tempfile()?;
            let len = std::io::copy(&mut file, &mut copy)?;
            copy.seek(SeekFrom::Start(at))?;
            copy.write_all(&len.saturating_sub(at + 8).to_be_bytes())?;
            copy.rewind().map(|()| copy)
        };
        Self::probe(Box::new(mend().map_err(io_failure)?), start)
    }

    pub fn from_stream(mut stream: impl Read + Send + Sync + 'static) -> Result<Self> {
        let mut start = Vec::new();
        stream.by_ref().take(40).read_to_end(&mut start).map_err(io_failure)?;
        let mut stream = std::io::Cursor::new(start.clone()).chain(stream);
        if wav::is_wav(&start) {
            let (stream, duration) = wav::repair(stream).map_err(|error| {
                if error.kind() == ErrorKind::Unsupported {
                    unsupported(&error.to_string())
                } else {
                    io_failure(error)
                }
            })?;
            // Its length is checked in bytes, as it is read.
            Ok(Self {
                duration,
                promised: None,
                ..Self::probe(Box::new(ReadOnlySource::new(stream)), &start)?
            })
        } else if start.get(4..8) == Some(b"ftyp") || start.starts_with(b"caff") {
            // An MP4 or CAF file's index may come last, so it has to be on disk.
            let mut file = tempfile::tempfile().map_err(io_failure)?;
            std::io::copy(&mut stream, &mut file).and_then(|_| file.rewind()).map_err(io_failure)?;
            Self::from_file(file)
        } else {
            Self::probe(Box::new(ReadOnlySource::new(stream)), &start)
        }
    }

    fn probe(source: Box<dyn MediaSource>, start: &[u8]) -> Result<Self> {
        ensure!(!start.is_empty(), Audio, "the file is empty");
        if let Some((.., name)) = FOREIGN
            .iter()
            .find(|(at, magic, _)| start.get(*at..).is_some_and(|there| there.starts_with(magic)))
        {
            return Err(unsupported(&format!("the file is {name}, which cannot be read here")));
        }
        let (stream, probe) =
            (MediaSourceStream::new(source, Default::default()), symphonia::default::get_probe());
        let format =
            guarded(|| probe.probe(&Default::default(), stream, Default::default(), Default::default()));
        let format = format.unwrap_or(Err(Failure::DecodeError("malformed header")));
        let format = format.map_err(|error| {
            unsupported(&format!("not audio that can be read here, or its header is damaged ({error})"))
        })?;
        let (track, codec) = Self::sound_of(&*format)?;
        let rate = track.codec_params.as_ref().and_then(|parameters| parameters.audio()?.sample_rate);
        let counted = track.num_frames.zip(rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
        let duration = track
            .duration
            .and_then(|ticks| seconds(track.time_base, ticks.get() as f64))
            .or(counted)
            .filter(|&duration| duration > 0.0);
        let (media, promised) = (format.media_info(), duration);
        let duration = duration
            .or_else(|| seconds(media.time_base, media.duration?.get() as f64))
            .filter(|&duration| duration > 0.0);
        let (opening, expected, waiting) = Default::default();
        Self {
            format,
            track,
            codec,
            duration,
            promised,
            channels: 0,
            rate: 0,
            opening,
            expected,
            waiting,
            is_cut: false,
            ended: false,
        }
        .opened()
    }

    /// Decodes up to the first samples.
    fn opened(mut self) -> Result<Self> {
        while self.channels == 0
            && let Some(decoded) = self.decode()
        {
            if let Decoded::Run(run) = &decoded
                && !run.samples.is_empty()
            {
                (self.channels, self.rate) = (run.channels, run.rate);
            }
            self.opening.push_back(decoded);
        }
        let damage = self.opening.iter().find_map(|decoded| match decoded {
            Decoded::Hole(_, Some(reason)) | Decoded::Cut(_, reason) => Some(reason.as_str()),
            _ => None,
        });
        ensure!(self.channels > 0, Audio, "{}", damage.unwrap_or("the file holds no samples"));
        Ok(self)
    }

    fn format_name(&self) -> &str {
        self.format.format_info().short_name
    }

    fn sound_of(format: &dyn FormatReader) -> Result<(Track, Codec)> {
        let track = format.default_track(TrackType::Audio);
        let parameters = track.and_then(|track| track.codec_params.as_ref()?.audio());
        let (track, parameters) = track
            .zip(parameters)
            .ok_or_else(|| unsupported("the file has no sound in a codec that is known here"))?;
        Ok((
            track.clone(),
            guarded(|| Codec::new(parameters))
                .unwrap_or_else(|| Err(unsupported("the file's header is damaged")))?,
        ))
    }

    /// The next packet of our track; an error ends the file.
    fn next_packet(&mut self) -> Result<Option<Packet>, String> {
        loop {
            match guarded(|| self.format.next_packet()).ok_or("malformed container")? {
                Ok(Some(packet)) if packet.track_id != self.track.id => {}
                Ok(packet) => return Ok(packet),
                // Ogg files can be joined end to end.
                Err(Failure::ResetRequired) => {
                    (self.track, self.codec) =
                        Self::sound_of(&*self.format).map_err(|error| error.to_string())?;
                    (self.expected, self.promised, self.duration) = (None, None, None);
                }
                Err(Failure::IoError(error))
                    if error.kind() == ErrorKind::UnexpectedEof && self.may_end_anywhere() =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    /// Some formats have no mark at their end, nor has a recording that a browser makes.
    fn may_end_anywhere(&self) -> bool {
        !matches!(self.format_name(), "ogg" | "aac")
    }

    fn end(&mut self, failure: Option<String>) -> Option<Decoded> {
        self.ended = true;
        let missing = self.promised.map_or(0.0, |promised| promised - self.expected.unwrap_or(0.0)).max(0.0);
        let failure =
            failure.or((missing > 2.0 * SLACK).then(|| format!("{missing:.1} s less than its header says")));
        let failure = failure.or(self.is_cut.then(|| "its end is missing".into()));
        let missing = self.duration.map_or(0.0, |duration| duration - self.expected.unwrap_or(0.0)).max(0.0);
        failure.map(|failure| Decoded::Cut(missing, format!("the file is damaged or cut short ({failure})")))
    }

    fn decode(&mut self) -> Option<Decoded> {
        if self.ended {
            return None;
        }
        let packet = match self.waiting.take().map_or_else(|| self.next_packet(), |packet| Ok(Some(packet))) {
            Ok(Some(packet)) => packet,
            Ok(None) => return self.end(None),
            Err(failure) => return self.end(Some(failure)),
        };
        let start = seconds(self.track.time_base, packet.pts.get() as f64).unwrap_or(0.0);
        // Readers pass over damage in silence, but the times show it. Only video may pause its sound.
        let may_pause = matches!(self.format_name(), "matroska" | "isomp4");
        if let Some(hole) = self
            .expected
            .map(|expected| start - expected)
            .filter(|&hole| hole > if may_pause { SLACK } else { 0.01 })
        {
            (self.expected, self.waiting) = (None, Some(packet));
            return Some(Decoded::Hole(
                hole.min(LONGEST_HOLE),
                (!may_pause).then(|| "the file is damaged".into()),
            ));
        }
        let stated =
            seconds(self.track.time_base, (packet.dur.get() + packet.trim_start.get()) as f64).unwrap_or(0.0);
        let decode = |codec: &mut Codec| {
            guarded(|| codec.decode(&packet)).unwrap_or_else(|| Err("malformed packet".into()))
        };
        let decoded = decode(&mut self.codec).or_else(|reason| {
            // MP3 files of different rates can be joined end to end, and each needs its own decoder.
            let (_, mut fresh) =
                Self::sound_of(&*self.format).ok().filter(|_| self.format_name() == "mp3").ok_or(&reason)?;
            decode(&mut fresh).inspect(|_| self.codec = fresh)
        });
        let heard = decoded
            .as_ref()
            .map_or(0.0, |run| (run.samples.len() / run.channels.max(1)) as f64 / f64::from(run.rate));
        self.expected = Some(start + stated.max(heard));
        Some(decoded.map_or_else(
            |reason| Decoded::Hole(stated.min(1.0), Some(format!("the file is damaged ({reason})"))),
            Decoded::Run,
        ))
    }
}

fn seconds(base: Option<TimeBase>, ticks: f64) -> Option<f64> {
    base.map(|base| ticks * f64::from(base.numer.get()) / f64::from(base.denom.get()))
}

impl Iterator for Decoder {
    type Item = Decoded;

    fn next(&mut self) -> Option<Decoded> {
        self.opening.pop_front().or_else(|| self.decode())
    }
}
