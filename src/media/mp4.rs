//! What symphonia does not tell of an MP4 file: which track is the default, its edit list, when its
//! fragments start, and whether it is whole. The boxes are those of ISO/IEC 14496-12.

use std::io::{Read, Seek, SeekFrom};

use super::edits::Edit;
use super::ending::{JOINED, MISSING};
use super::source::{Source, field, read_failure};
use super::timeline::{LONGEST_HOLE, SLACK, origin};
use super::tracks::Track;
use crate::error::{Error, Result, ensure};

/// The index of a film of several days is smaller.
const LARGEST_INDEX: u64 = 512 << 20;

#[derive(Default)]
pub struct Movie {
    /// Audio, video and all others.
    tracks: Vec<MovieTrack>,
    /// Why the file is not whole.
    pub flaw: Option<&'static str>,
}

struct MovieTrack {
    id: u32,
    /// `None` unless it is audio.
    audio: Option<Track>,
    timescale: f64,
    /// `None` if parts are reordered, repeated or played at another speed.
    edits: Option<Vec<Edit>>,
    /// How many packets have been listed so far.
    packets: u64,
    fragments: Vec<Fragment>,
}

/// When the packet with this index starts, in seconds.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub packet: u64,
    pub start: f64,
}

impl Movie {
    pub fn read(source: &Source) -> Result<Self> {
        let len = source.spool()?;
        let mut source = source.clone();
        let mut read = |start: u64, count: u64| {
            let mut bytes = Vec::new();
            source.seek(SeekFrom::Start(start)).map_err(read_failure)?;
            source.by_ref().take(count).read_to_end(&mut bytes).map(|_| bytes).map_err(read_failure)
        };
        let mut movie = Self::default();
        let mut position = 0;
        let mut lacks_samples = false;
        while let Some(header) = Header::parse(&read(position, 16)?, len - position) {
            // What is appended to a file, such as a tag, is not a box.
            let is_ours = [b"moov", b"moof", b"mdat"].contains(&&header.name);
            if header.size > len - position {
                lacks_samples |= is_ours;
                break;
            }
            let mut body = || {
                ensure!(header.size <= LARGEST_INDEX, Audio, "the file's index is larger than 512 MB");
                read(position + header.len, header.size - header.len)
            };
            match &header.name {
                b"moov" if movie.tracks.is_empty() => movie.read_tracks(&body()?),
                b"moov" => movie.flaw = Some(JOINED),
                b"moof" => movie.read_fragment(&body()?),
                _ => {}
            }
            if is_ours {
                lacks_samples = &header.name == b"moof";
            }
            position += header.size;
        }
        movie.flaw = movie.flaw.or(lacks_samples.then_some(MISSING));
        ensure!(!movie.tracks.is_empty(), Audio, "the file is damaged or cut short (it has no index)");
        Ok(movie)
    }

    fn read_tracks(&mut self, moov: &[u8]) {
        let timescale = find(moov, "mvhd").and_then(after_dates).map_or(1, |(timescale, _)| timescale.max(1));
        let is_fragmented = find(moov, "mvex").is_some();
        let tracks = children(moov, "trak")
            .filter_map(|trak| MovieTrack::parse(trak, timescale.into(), is_fragmented));
        self.tracks = tracks.collect();
        for (index, track) in self.tracks.iter_mut().filter_map(|track| track.audio.as_mut()).enumerate() {
            track.number = index + 1;
        }
    }

    fn read_fragment(&mut self, moof: &[u8]) {
        for traf in children(moof, "traf") {
            let id = find(traf, "tfhd").and_then(|tfhd| word(tfhd, 4));
            let Some(track) = self.tracks.iter_mut().find(|track| Some(track.id) == id) else { continue };
            if let Some(start) = find(traf, "tfdt").and_then(|tfdt| wide(tfdt, 4)) {
                track
                    .fragments
                    .push(Fragment { packet: track.packets, start: start as f64 / track.timescale });
            }
            track.packets +=
                children(traf, "trun").filter_map(|trun| word(trun, 4)).map(u64::from).sum::<u64>();
        }
    }

    pub fn is_fragmented(&self) -> bool {
        self.tracks.iter().any(|track| !track.fragments.is_empty())
    }

    pub fn audio_tracks(&self) -> Vec<Track> {
        self.tracks.iter().filter_map(|track| track.audio.clone()).collect()
    }

    /// The edits and the fragments of a track, with times from the start of the movie.
    pub fn timing(&self, id: Option<u32>) -> Result<(Vec<Edit>, Vec<Fragment>)> {
        let start = |track: &MovieTrack| match track.fragments.first() {
            Some(first) if first.packet == 0 => Some(first.start),
            _ => (track.packets > 0).then_some(0.0),
        };
        let origin = origin(self.tracks.iter().filter_map(start).reduce(f64::min).unwrap_or(0.0));
        let track = self.tracks.iter().find(|track| Some(track.id) == id);
        let Some((track, mut edits)) = track.and_then(|track| Some((track, track.edits.clone()?))) else {
            return Err(Error::Audio("the file's edit list reorders its sound, or changes its speed".into()));
        };
        edits
            .iter_mut()
            .for_each(|edit| edit.part = (edit.part.start - origin).max(0.0)..edit.part.end - origin);
        let fragments =
            track.fragments.iter().map(|&fragment| Fragment { start: fragment.start - origin, ..fragment });
        Ok((edits, fragments.collect()))
    }
}

impl MovieTrack {
    fn parse(trak: &[u8], movie_timescale: f64, is_fragmented: bool) -> Option<Self> {
        let tkhd = find(trak, "tkhd")?;
        let (id, _) = after_dates(tkhd)?;
        let mdhd = find(trak, "mdia/mdhd")?;
        let (timescale, rest) = after_dates(mdhd)?;
        let timescale = f64::from(timescale.max(1));
        let packed = field(rest, if mdhd[0] == 1 { 8 } else { 4 }).map_or(0, u16::from_be_bytes);
        // Below this, it is one of QuickTime's own numbers.
        let letters = [10, 5, 0].map(|shift| char::from(0x60 + (packed >> shift & 31) as u8));
        let language = if packed < 0x400 { String::new() } else { String::from_iter(letters) };
        let table = |name: &str| find(find(trak, "mdia/minf/stbl")?, name);
        let codec =
            table("stsd").and_then(|stsd| field::<4>(stsd, 12)).map(|name| name.escape_ascii().to_string());
        let is_enabled = tkhd[3] & 1 == 1;
        let is_audio = find(trak, "mdia/hdlr").and_then(|hdlr| field(hdlr, 8)) == Some(*b"soun");
        let audio =
            Track { id: Some(id), is_default: is_enabled, codec, ..Track::new(0) }.in_language(&language);
        let elst = find(trak, "edts/elst").unwrap_or_default();
        Some(Self {
            id,
            audio: is_audio.then_some(audio),
            timescale,
            edits: edits(elst, movie_timescale, timescale, is_fragmented),
            packets: table("stsz").and_then(|stsz| word(stsz, 8)).unwrap_or(0).into(),
            fragments: Vec::new(),
        })
    }
}

fn edits(elst: &[u8], movie_timescale: f64, timescale: f64, is_fragmented: bool) -> Option<Vec<Edit>> {
    const NORMAL_SPEED: u32 = 1 << 16;
    let is_wide = elst.first() == Some(&1);
    let mut edits: Vec<Edit> = Vec::new();
    let mut delay = 0.0;
    for entry in elst.get(8..).unwrap_or_default().chunks_exact(if is_wide { 20 } else { 12 }) {
        let (duration, start) = match is_wide {
            true => (u64::from_be_bytes(field(entry, 0)?), i64::from_be_bytes(field(entry, 8)?)),
            false => (word(entry, 0)?.into(), i32::from_be_bytes(field(entry, 4)?).into()),
        };
        let duration = duration as f64 / movie_timescale;
        if start < 0 {
            delay = LONGEST_HOLE.min(delay + duration);
            continue;
        }
        let start = start as f64 / timescale;
        if word(entry, entry.len() - 4)? != NORMAL_SPEED
            || edits.last().is_some_and(|last| start < last.part.end - SLACK)
        {
            return None;
        }
        edits.push(Edit { delay: std::mem::take(&mut delay), part: start..start + duration });
    }
    match edits.last_mut() {
        // Fragments come after the list was written.
        Some(last) if is_fragmented || last.part.is_empty() => last.part.end = f64::INFINITY,
        Some(_) => {}
        None => edits.push(Edit { delay, part: 0.0..f64::INFINITY }),
    }
    Some(edits)
}

struct Header {
    name: [u8; 4],
    /// Its own bytes, and those of the whole box.
    len: u64,
    size: u64,
}

impl Header {
    /// `room` is how many bytes there are from its start on.
    fn parse(bytes: &[u8], room: u64) -> Option<Self> {
        let (len, size) = match word(bytes, 0)? {
            0 => (8, room),
            1 => (16, u64::from_be_bytes(field(bytes, 8)?)),
            size => (8, size.into()),
        };
        (size >= len).then_some(Self { name: field(bytes, 4)?, len, size })
    }
}

/// The bodies of the boxes with this name.
fn children<'a>(mut bytes: &'a [u8], name: &str) -> impl Iterator<Item = &'a [u8]> {
    let all = std::iter::from_fn(move || {
        let header = Header::parse(bytes, bytes.len() as u64)?;
        let (own, rest) = bytes.split_at_checked(header.size.try_into().ok()?)?;
        bytes = rest;
        Some((header.name, &own[header.len as usize..]))
    });
    all.filter(move |(own_name, _)| *own_name == name.as_bytes()).map(|(_, body)| body)
}

fn find<'a>(bytes: &'a [u8], path: &str) -> Option<&'a [u8]> {
    path.split('/').try_fold(bytes, |parent, name| children(parent, name).next())
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    field(bytes, at).map(u32::from_be_bytes)
}

/// A field that has 64 bits in version 1 of its box, and else 32.
fn wide(body: &[u8], at: usize) -> Option<u64> {
    if *body.first()? == 1 { field(body, at).map(u64::from_be_bytes) } else { word(body, at).map(u64::from) }
}

/// The 32-bit field after a header's two dates, and the rest.
fn after_dates(body: &[u8]) -> Option<(u32, &[u8])> {
    let at = if *body.first()? == 1 { 20 } else { 12 };
    Some((word(body, at)?, &body[at + 4..]))
}
