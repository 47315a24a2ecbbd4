//! Opening each format that is read without ffmpeg.

use std::io::{self, Read, Seek, SeekFrom, Write};

use symphonia::core::io::MediaSource;

use super::decoded::{Damage, Sound};
use super::decoder::{Clock, Decoder};
use super::demuxer::Demuxer;
use super::edits::Edited;
use super::ending::{self, JOINED, MISSING};
use super::format::Format;
use super::mp4::Movie;
use super::source::{Source, end_of, read_failure};
use super::timeline::SLACK;
use super::tracks::Track;
use super::{matroska, ogg, wav};
use crate::error::{Error, Result, ensure};

pub fn tracks(source: &Source, format: Format) -> Result<Vec<Track>> {
    match format {
        Format::Foreign(name) => Err(Error::Audio(format!("the file is {name}"))),
        Format::Headerless(name) => Err(Error::Audio(format!("the file is {name} without a header"))),
        Format::Mp4 => Ok(Movie::read(source)?.audio_tracks()),
        Format::Matroska => Ok(matroska::audio_tracks(&matroska::track_list(source)?)),
        Format::Ogg | Format::Unknown => Demuxer::streaming(source.clone())?.audio_tracks(),
        Format::Wav | Format::Caf | Format::Simple => Ok(vec![Track::new(0)]),
    }
}

pub fn decode(source: &Source, format: Format, track: &Track) -> Result<Sound> {
    match format {
        Format::Wav => decode_wav(source, track),
        Format::Caf => decode_caf(source, track),
        Format::Ogg => decode_ogg(source, track),
        Format::Matroska => decode_matroska(source, track),
        Format::Mp4 => decode_mp4(source, track),
        Format::Simple => decode_simple(source, track),
        // The track may be one that ffmpeg has listed.
        _ => decode_simple(source, &tracks(source, format)?.swap_remove(0)),
    }
}

fn decode_wav(source: &Source, track: &Track) -> Result<Sound> {
    let (stream, duration) = wav::repair(source.clone()).map_err(read_failure)?;
    let mut decoder = Decoder::new(Demuxer::streaming(stream)?, track, Damage::default())?;
    // Its length is checked in bytes, as it is read.
    decoder.promised = None;
    decoder.duration = duration;
    decoder.start()
}

/// The CAF reader needs all of the samples that the header counts, and no second file; so it may get a
/// mended copy.
fn decode_caf(source: &Source, track: &Track) -> Result<Sound> {
    /// What a writer to a pipe puts.
    const UNKNOWN_SIZE: u64 = u64::MAX;
    let len = source.spool()?;
    let (at, size) = find_caf_samples(source.clone()).map_err(read_failure)?;
    let room = len.saturating_sub(at + 8);
    let decode = |demuxer| Decoder::new(demuxer, track, Damage::default())?.start();
    let is_joined = size <= room && ending::is_joined_at(source, at + 8 + size)?;
    if size <= room && !is_joined {
        return decode(Demuxer::seeking(source.clone())?);
    }
    let mend = || {
        let size = size.min(room);
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut source.clone().take(at + 8 + size), &mut copy)?;
        copy.seek(SeekFrom::Start(at))?;
        copy.write_all(&size.to_be_bytes())?;
        Ok(Source::from_file(copy))
    };
    let sound = decode(Demuxer::seeking(mend().map_err(Error::in_temporary_file)?)?)?;
    Ok(sound.ending_with((size != UNKNOWN_SIZE).then_some(if is_joined { JOINED } else { MISSING })))
}

/// Where the size of the samples is written, and that size.
fn find_caf_samples(mut source: Source) -> io::Result<(u64, u64)> {
    let mut start: u64 = 8;
    loop {
        let mut name = [0; 4];
        let mut size = [0; 8];
        source.seek(SeekFrom::Start(start))?;
        source.read_exact(&mut name)?;
        source.read_exact(&mut size)?;
        if &name == b"data" {
            return Ok((start + 4, u64::from_be_bytes(size)));
        }
        start = (start + 12).saturating_add(u64::from_be_bytes(size));
    }
}

fn decode_ogg(source: &Source, track: &Track) -> Result<Sound> {
    let damage = Damage::default();
    let mut decoder =
        Decoder::new(Demuxer::streaming(ogg::checked(source.clone(), damage.clone()))?, track, damage)?;
    decoder.duration = seeking(source, track).ok().and_then(|seeking| seeking.duration);
    // Beside a video, sound can start late. Alone, it does so only in a recording of a live stream.
    let has_video = end_of(b"\x80theora", &source.start()?).is_some();
    decoder.with_clock(if has_video { Clock::FromAnyTrack } else { Clock::FromFirstPacket }, SLACK).start()
}

fn decode_matroska(source: &Source, track: &Track) -> Result<Sound> {
    let damage = Damage::default();
    let files = matroska::Files::new(source.clone(), matroska::track_list(source)?, damage.clone());
    Decoder::of_files(files, track, damage)?.with_clock(Clock::FromAnyTrack, SLACK).start()
}

fn decode_mp4(source: &Source, track: &Track) -> Result<Sound> {
    let movie = Movie::read(source)?;
    let (edits, fragments) = movie.timing(track.id)?;
    let (decoder, flaw) = seeking_or_cut(source, track)?;
    let mut decoder = decoder.with_clock(Clock::FromZero, SLACK);
    decoder.fragments = fragments.into();
    let played = |end: f64| {
        edits.iter().map(|edit| edit.delay + edit.part.end.min(end) - edit.part.start.min(end)).sum()
    };
    let duration = decoder.duration.map(played);
    Ok(Sound::start(Edited::new(decoder, edits), duration)?.ending_with(movie.flaw.or(flaw)))
}

fn decode_simple(source: &Source, track: &Track) -> Result<Sound> {
    /// FLAC numbers its samples, so any hole is a frame that was lost.
    const FLAC_SLACK: f64 = 0.01;
    let is_joined = ending::flaw(source)? == Some(JOINED);
    let (mut decoder, flaw) = match source.is_seekable() {
        true => seeking_or_cut(source, track)?,
        false => (streaming(source, track)?, None),
    };
    match decoder.format_name() {
        // Without a count of frames, a reader that can seek makes up a length, fit only for a progress bar.
        "mp1" | "mp2" | "mp3" | "aac" if source.is_seekable() => {
            let guess = decoder.duration;
            decoder = streaming(source, track)?;
            decoder.duration = decoder.duration.or(guess);
        }
        "flac" => decoder = decoder.with_clock(Clock::FromFirstPacket, FLAC_SLACK).without_pauses(),
        _ => {}
    }
    Ok(decoder.start()?.ending_with(flaw.or(is_joined.then_some(JOINED))))
}

fn streaming(source: &Source, track: &Track) -> Result<Decoder> {
    Decoder::new(Demuxer::streaming(source.clone())?, track, Damage::default())
}

fn seeking(source: &Source, track: &Track) -> Result<Decoder> {
    ensure!(source.is_seekable(), Audio, "a pipe cannot seek");
    Decoder::new(Demuxer::seeking(source.clone())?, track, Damage::default())
}

/// A reader that can seek looks at the end first, and gives up on a file that is cut short.
fn seeking_or_cut(source: &Source, track: &Track) -> Result<(Decoder, Option<&'static str>)> {
    match seeking(source, track) {
        Ok(decoder) => Ok((decoder, None)),
        Err(error) => Ok((streaming(source, track).map_err(|_| error)?, Some(MISSING))),
    }
}
