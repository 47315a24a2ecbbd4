//! Walking the elements of a Matroska or WebM stream (RFC 9559) on their way to symphonia, which
//! says nothing of a cut or of damage, and stops at the second of two joined files.
//!
//! It gets only whole elements, one file at a time. Segments and clusters lose their sizes, so that
//! what is damaged can be left out.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::decoded::Damage;
use super::ending::MISSING;
use super::source::{Blocks, Source, read_failure};
use super::tracks::Track;
use crate::error::{Result, ensure};

const HEADER: u64 = 0x1a45_dfa3;
const SEGMENT: u64 = 0x1853_8067;
const CLUSTER: u64 = 0x1f43_b675;
const TRACKS: u64 = 0x1654_ae6b;
/// Info, Timestamp, SimpleBlock and BlockGroup.
const NEEDED: [u64; 6] = [HEADER, TRACKS, 0x1549_a966, 0xe7, 0xa3, 0xa0];
/// SeekHead, Cues, Attachments, Chapters, Tags, Void, CRC-32, Position, PrevSize and SilentTracks.
const NEEDLESS: [u64; 10] =
    [0x114d_9b74, 0x1c53_bb6b, 0x1941_a469, 0x1043_a770, 0x1254_c367, 0xec, 0xbf, 0xa7, 0xab, 0x5854];
/// No frame of video is larger.
const LARGEST_ELEMENT: u64 = 256 << 20;

const TRACK_ENTRY: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const TRACK_TYPE: u64 = 0x83;
const AUDIO: u64 = 2;
const FLAG_DEFAULT: u64 = 0x88;
const CODEC_ID: u64 = 0x86;
const LANGUAGE: u64 = 0x22_b59c;
const LANGUAGE_BCP47: u64 = 0x22_b59d;

/// The files of a stream, one after the other.
#[derive(Clone)]
pub struct Files(Arc<Mutex<Walker>>);

impl Files {
    /// `tracks` is the first file's list of tracks, in case that follows its clusters.
    pub fn new(stream: impl Read + Send + 'static, tracks: Vec<u8>, damage: Damage) -> Self {
        Self(Arc::new(Mutex::new(Walker { late_tracks: tracks, ..Walker::new(stream, damage) })))
    }

    fn walker(&self) -> MutexGuard<'_, Walker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The current file.
    pub fn reader(&self) -> impl Read + Send + Sync + 'static {
        let files = self.clone();
        Blocks::new(move || {
            let walker = &mut *files.walker();
            match walker.next_element() {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    walker.damage.report(MISSING);
                    Ok(Vec::new())
                }
                element => element,
            }
        })
    }

    /// Goes on to the next file, if the current one has ended at one.
    pub fn advance(&self) -> bool {
        let walker = &mut *self.walker();
        let has_next = walker.next_id == Some(HEADER);
        walker.has_header &= !has_next;
        has_next
    }
}

struct Walker {
    /// Its limit counts down, and so tells the position.
    stream: io::Take<BufReader<Box<dyn Read + Send>>>,
    damage: Damage,
    has_header: bool,
    late_tracks: Vec<u8>,
    /// Where the open segment and cluster end, if they say.
    segment_end: Option<u64>,
    cluster_end: Option<u64>,
    /// An ID that has been read already.
    next_id: Option<u64>,
}

impl Walker {
    fn new(stream: impl Read + Send + 'static, damage: Damage) -> Self {
        let stream: Box<dyn Read + Send> = Box::new(stream);
        Self {
            stream: BufReader::with_capacity(1 << 16, stream).take(u64::MAX),
            damage,
            has_header: false,
            late_tracks: Vec::new(),
            segment_end: None,
            cluster_end: None,
            next_id: None,
        }
    }

    fn position(&self) -> u64 {
        u64::MAX - self.stream.limit()
    }

    /// The next element that symphonia needs; nothing at the end of a file.
    fn next_element(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let start = self.position();
            let id = self.read_id()?;
            if id.is_none() || id == Some(HEADER) && self.has_header {
                self.next_id = id;
                let promised = self.segment_end.take().max(self.cluster_end.take());
                return if promised > Some(start) {
                    Err(ErrorKind::UnexpectedEof.into())
                } else {
                    Ok(Vec::new())
                };
            }
            let id = id.unwrap_or_default();
            let size = read_size(&mut self.stream)?;
            let end = size.map(|size| self.position() + size);
            let fits = |parent_end: Option<u64>| parent_end <= Some(start) || end <= parent_end;
            match size.filter(|_| fits(self.cluster_end) && fits(self.segment_end)) {
                _ if id == SEGMENT => {
                    self.segment_end = end;
                    return Ok(header(id, None));
                }
                _ if id == CLUSTER => {
                    self.cluster_end = end;
                    return Ok([std::mem::take(&mut self.late_tracks), header(id, None)].concat());
                }
                Some(size) if NEEDED.contains(&id) && size <= LARGEST_ELEMENT => {
                    self.has_header = true;
                    if id == TRACKS {
                        self.late_tracks.clear();
                    }
                    let mut element = header(id, Some(size));
                    self.copy(size, &mut element)?;
                    return Ok(element);
                }
                Some(size) if NEEDLESS.contains(&id) => self.copy(size, &mut io::sink())?,
                _ => {
                    self.damage.report("a block cannot be read");
                    self.next_id = self.find_start()?;
                }
            }
        }
    }

    /// `None` at the end of the stream.
    fn read_id(&mut self) -> io::Result<Option<u64>> {
        if self.next_id.is_some() || self.stream.fill_buf()?.is_empty() {
            Ok(self.next_id.take())
        } else if self.segment_end.take_if(|end| *end <= u64::MAX - self.stream.limit()).is_some() {
            // Anything may follow a whole file.
            self.find_start()
        } else {
            read_number(&mut self.stream).map(|(id, _)| Some(id))
        }
    }

    /// Reads up to the ID of the next cluster or file.
    fn find_start(&mut self) -> io::Result<Option<u64>> {
        let mut id = 0;
        for byte in self.stream.by_ref().bytes() {
            id = (id << 8 | u64::from(byte?)) & 0xffff_ffff;
            if id == CLUSTER || id == HEADER {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn copy(&mut self, size: u64, to: &mut impl io::Write) -> io::Result<()> {
        let is_whole = io::copy(&mut self.stream.by_ref().take(size), to)? == size;
        if is_whole { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

/// A number whose first set bit tells its length; and the place of that bit.
fn read_number(stream: &mut impl Read) -> io::Result<(u64, u32)> {
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes[..1])?;
    let len = if bytes[0] == 0 { 1 } else { bytes[0].leading_zeros() + 1 };
    stream.read_exact(&mut bytes[1..len as usize])?;
    Ok((u64::from_be_bytes(bytes) >> (64 - 8 * len), 7 * len))
}

/// `None` if it is unknown or invalid.
fn read_size(stream: &mut impl Read) -> io::Result<Option<u64>> {
    let (number, marker) = read_number(stream)?;
    Ok(number.checked_sub(1 << marker).filter(|&size| size != (1 << marker) - 1))
}

fn header(id: u64, size: Option<u64>) -> Vec<u8> {
    const MARKER: u64 = 1 << 56;
    let size = MARKER | size.unwrap_or(MARKER - 1);
    [&id.to_be_bytes()[id.leading_zeros() as usize / 8..], &size.to_be_bytes()].concat()
}

/// The bodies of the elements with this ID.
fn children(mut bytes: &[u8], id: u64) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let (id, _) = read_number(&mut bytes).ok()?;
        let size = read_size(&mut bytes).ok()??;
        Some((id, bytes.split_off(..usize::try_from(size).ok()?)?))
    });
    all.filter(move |(own_id, _)| *own_id == id).map(|(_, body)| body)
}

/// The element that lists the tracks of the first file.
pub fn track_list(source: &Source) -> Result<Vec<u8>> {
    let mut walker = Walker::new(source.clone(), Damage::default());
    loop {
        let element = walker.next_element().map_err(read_failure)?;
        ensure!(!element.is_empty(), Audio, "the file is damaged or cut short (it lists no tracks)");
        if children(&element, TRACKS).next().is_some() {
            return Ok(element);
        }
    }
}

pub fn audio_tracks(track_list: &[u8]) -> Vec<Track> {
    let number = |entry, id| {
        let bytes = children(entry, id).next().filter(|bytes| !bytes.is_empty())?;
        Some(bytes.iter().fold(0, |number: u64, &byte| number << 8 | u64::from(byte)))
    };
    let text = |entry, id| {
        let bytes = children(entry, id).next()?.split(|&byte| byte == 0).next()?;
        Some(bytes.escape_ascii().to_string())
    };
    let track = |(index, entry)| {
        let language = text(entry, LANGUAGE_BCP47).or_else(|| text(entry, LANGUAGE));
        Track {
            id: number(entry, TRACK_NUMBER).map(|id| id as u32),
            is_default: number(entry, FLAG_DEFAULT) != Some(0),
            codec: text(entry, CODEC_ID),
            ..Track::new(index).in_language(language.as_deref().unwrap_or("eng"))
        }
    };
    let entries = children(track_list, TRACKS).flat_map(|tracks| children(tracks, TRACK_ENTRY));
    entries.filter(|entry| number(entry, TRACK_TYPE) == Some(AUDIO)).enumerate().map(track).collect()
}
