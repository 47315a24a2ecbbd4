//! Telling a file's format from its first bytes.

use std::ffi::OsStr;

use super::wav;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Wav,
    Caf,
    Ogg,
    Matroska,
    Mp4,
    /// AIFF, FLAC, MP3 or ADTS: one track, which needs no more than symphonia does.
    Simple,
    /// One that only ffmpeg reads, by its name.
    Foreign(&'static str),
    /// A telephone codec without any header, by ffmpeg's name for it, which is also its extension.
    Headerless(&'static str),
    Unknown,
}

/// With the offset of each signature. The first that fits counts.
const SIGNATURES: [(usize, &[u8], Format); 25] = [
    (28, b"Speex", Format::Foreign("Speex")),
    (0, b"OggS", Format::Ogg),
    (0, b"caff", Format::Caf),
    (0, b"\x1a\x45\xdf\xa3", Format::Matroska),
    // Photographs.
    (4, b"ftyphei", Format::Unknown),
    (4, b"ftypavi", Format::Unknown),
    (4, b"ftypmif1", Format::Unknown),
    (4, b"ftypcrx", Format::Unknown),
    (4, b"ftyp", Format::Mp4),
    (8, b"AIF", Format::Simple),
    (0, b"fLaC", Format::Simple),
    (0, b"ID3", Format::Simple),
    (0, ASF, Format::Foreign("WMA or WMV")),
    (0, b"#!AMR", Format::Foreign("AMR")),
    (0, b"\x0b\x77", Format::Foreign("AC-3 or E-AC-3")),
    (0, b"\x7f\xfe\x80\x01", Format::Foreign("DTS")),
    (0, b"wvpk", Format::Foreign("WavPack")),
    (0, b"MAC \x96", Format::Foreign("Monkey's Audio")),
    (0, b"FLV\x01", Format::Foreign("FLV")),
    (0, b".snd", Format::Foreign("Sun AU")),
    (0, b".RMF", Format::Foreign("RealMedia")),
    (0, b"\x06\x0e\x2b\x34", Format::Foreign("MXF")),
    (0, W64, Format::Foreign("W64")),
    (0, b"\0\0\x01\xba", Format::Foreign("an MPEG program stream")),
    (8, b"AVI ", Format::Foreign("AVI")),
];
pub const ASF: &[u8] = b"\x30\x26\xb2\x75";
pub const W64: &[u8] = b"riff\x2e\x91";

impl Format {
    pub fn of(start: &[u8], extension: Option<&OsStr>) -> Self {
        let has =
            |at: usize, signature: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(signature));
        let is_named = |name: &&str| extension.is_some_and(|extension| extension.eq_ignore_ascii_case(name));
        if wav::is_wav(start) {
            Self::Wav
        } else if let Some(&(.., format)) = SIGNATURES.iter().find(|(at, signature, _)| has(*at, signature)) {
            format
        } else if let Some(name) = ["g722", "gsm"].into_iter().find(is_named) {
            Self::Headerless(name)
        } else if transport_packets(start).is_some() {
            Self::Foreign("MPEG-TS")
        } else if starts_with_frame(start) && !has(0, b"\xff\xfe") {
            Self::Simple
        } else {
            Self::Unknown
        }
    }

    /// Whether it can be read as it comes, without seeking.
    pub fn can_stream(self) -> bool {
        match self {
            Self::Mp4 | Self::Caf | Self::Unknown => false,
            Self::Foreign(name) => ["MPEG-TS", "FLV", "AC-3 or E-AC-3", "DTS", "AMR"].contains(&name),
            _ => true,
        }
    }
}

/// Where the first sync byte of an MPEG-TS stream is, and how long its packets are: 188 bytes, or 192
/// in M2TS. A capture can start within one.
pub fn transport_packets(start: &[u8]) -> Option<(usize, usize)> {
    let is_synced =
        |&(first, len): &(usize, usize)| (0..4).all(|i| start.get(first + i * len) == Some(&0x47));
    [188, 192].into_iter().flat_map(|len| (0..len).map(move |first| (first, len))).find(is_synced)
}

/// Whether `bytes` start with the sync bits of an MP3, ADTS or FLAC frame.
pub fn starts_with_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [0xff, 0xe0..=0xff, ..])
}
