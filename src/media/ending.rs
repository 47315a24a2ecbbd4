//! Whether a file ends where its own structure says. Neither reader tells if it does not.

use std::io::{Read, Seek, SeekFrom};

use super::format::{ASF, W64, transport_packets};
use super::source::{Source, end_of, field, read_failure};
use super::wav;
use crate::error::Result;

pub const MISSING: &str = "its end is missing";
pub const JOINED: &str = "a second file is joined to it";

/// Some writers count the header's own bytes, or a byte of padding.
const SLACK: u64 = 16;
const ASF_FILE_PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11\x8e\xe4\x00\xc0\x0c\x20\x53\x65";

/// How many bytes the header says that the file has.
pub fn stated_len(start: &[u8]) -> Option<u64> {
    let unless_placeholder = |len: u32| (!wav::is_placeholder(len)).then_some(u64::from(len));
    let len = if start.starts_with(b"RIFF") {
        unless_placeholder(u32::from_le_bytes(field(start, 4)?))?
    } else if start.starts_with(b"FORM") {
        unless_placeholder(u32::from_be_bytes(field(start, 4)?))?
    } else if start.starts_with(W64) {
        u64::from_le_bytes(field(start, 16)?)
    } else if start.starts_with(ASF) {
        u64::from_le_bytes(field(start, end_of(ASF_FILE_PROPERTIES, start)? + 24)?)
    } else if start.starts_with(b"FLV") {
        f64::from_be_bytes(field(start, end_of(b"\x08filesize\0", start)?)?) as u64
    } else {
        return None;
    };
    // Writers to a pipe put nothing, or the most that fits.
    Some(len).filter(|len| (1..1 << 60).contains(len))
}

/// Why the file is not whole, by the length that it states or by that of its packets. A pipe that states
/// none must have been read to its end.
pub fn flaw(source: &Source) -> Result<Option<&'static str>> {
    let start = source.start()?;
    if let Some(stated) = stated_len(&start) {
        let is_cut = stated > source.spool()? + SLACK;
        return Ok(if is_cut { Some(MISSING) } else { is_joined_at(source, stated)?.then_some(JOINED) });
    }
    // M2TS has four bytes before each sync byte.
    let is_cut = |(sync, len): (usize, usize)| {
        !(source.len() - sync as u64 + len as u64 - 188).is_multiple_of(len as u64)
    };
    Ok(transport_packets(&start).is_some_and(is_cut).then_some(MISSING))
}

/// Whether another file of the same kind starts at `end`, or just after it.
pub fn is_joined_at(source: &Source, end: u64) -> Result<bool> {
    let start = source.start()?;
    let mut source = source.clone();
    let mut rest = Vec::new();
    source.seek(SeekFrom::Start(end)).map_err(read_failure)?;
    source.take(SLACK + 12).read_to_end(&mut rest).map_err(read_failure)?;
    // The four bytes between these are a length.
    let signature = |header: &[u8]| [0, 8].map(|at| field::<4>(header, at));
    Ok(rest.windows(12).any(|header| signature(header) == signature(&start)))
}
