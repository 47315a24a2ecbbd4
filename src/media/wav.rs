//! WAV streams whose sizes cannot be trusted: RF64, pipes, and recorders that never
//! went back to fill them in. Their header is rewritten to say "unknown", and the end is found here.

use std::io::{self, Cursor, Read};

use super::source::field;

/// No format chunk is longer.
const LONGEST_FORMAT: u32 = 1 << 16;

/// Codecs that turn up in WAV files and that we do not read, by their format tags.
const FOREIGN: [(u16, &str); 8] = [
    (0x22, "TrueSpeech"),
    (0x31, "GSM"),
    (0x45, "G.726"),
    (0x50, "MPEG audio"),
    (0x55, "MP3 within WAV"),
    (0x65, "G.722"),
    (0x28f, "G.722"),
    (0x2000, "AC-3"),
];

/// The sample types of raw PCM, all little-endian.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum RawFormat {
    U8,
    #[default]
    S16,
    S24,
    S32,
    F32,
    ALaw,
    MuLaw,
}

pub fn is_wav(start: &[u8]) -> bool {
    start.len() >= 12
        && [b"RIFF", b"RF64", b"BW64"].iter().any(|id| start.starts_with(*id))
        && &start[8..12] == b"WAVE"
}

fn header(format: &[u8]) -> Cursor<Vec<u8>> {
    let unknown = &u32::MAX.to_le_bytes();
    let len = &(format.len() as u32).to_le_bytes();
    Cursor::new([b"RIFF", &unknown[..], b"WAVEfmt ", len, format, b"data", unknown].concat())
}

/// Raw PCM as a WAV stream.
pub fn from_raw<R: Read>(samples: R, format: RawFormat, rate: u32, channels: u16) -> impl Read {
    let (tag, size): (u16, u16) = match format {
        RawFormat::U8 => (1, 1),
        RawFormat::S16 => (1, 2),
        RawFormat::S24 => (1, 3),
        RawFormat::S32 => (1, 4),
        RawFormat::F32 => (3, 4),
        RawFormat::ALaw => (6, 1),
        RawFormat::MuLaw => (7, 1),
    };
    let block = size.saturating_mul(channels);
    let halves = |value: u32| [value as u16, (value >> 16) as u16];
    let fields = [
        &[tag, channels][..],
        &halves(rate),
        &halves(rate.saturating_mul(block.into())),
        &[block, 8 * size, 0],
    ]
    .concat();
    header(&Vec::from_iter(fields.into_iter().flat_map(u16::to_le_bytes))).chain(samples)
}

/// The stream with only its format and its samples, and how many seconds the header promises.
pub fn repair<R: Read>(mut stream: R) -> io::Result<(impl Read + use<R>, Option<f64>)> {
    stream.read_exact(&mut [0; 12])?;
    let mut format = Vec::new();
    let mut long_size = None;
    let size = loop {
        let mut chunk = [[0; 4]; 2];
        stream.read_exact(chunk.as_flattened_mut())?;
        let size = u32::from_le_bytes(chunk[1]);
        if &chunk[0] == b"data" {
            break size;
        }
        let mut body = stream.by_ref().take(u64::from(size).next_multiple_of(2));
        let mut bytes = Vec::new();
        body.by_ref().take(LONGEST_FORMAT.into()).read_to_end(&mut bytes)?;
        io::copy(&mut body, &mut io::sink())?;
        match &chunk[0] {
            b"fmt " => format = bytes,
            b"ds64" => long_size = field(&bytes, 8).map(u64::from_le_bytes),
            _ => {}
        }
    };
    let tag = field(&format, 0).map_or(1, u16::from_le_bytes);
    if let Some((_, name)) = FOREIGN.iter().find(|foreign| foreign.0 == tag) {
        return Err(io::Error::other(format!("the sound is {name}")));
    }
    let promised = if is_placeholder(size) { long_size } else { Some(size.into()) };
    let byte_rate = field(&format, 8).map(u32::from_le_bytes).filter(|&rate| rate > 0);
    let duration =
        promised.filter(|&size| size > 0).zip(byte_rate).map(|(size, rate)| size as f64 / f64::from(rate));
    let samples = Samples {
        stream,
        left: promised,
        is_odd: promised.is_some_and(|size| size % 2 == 1),
        peeked: Cursor::default(),
    };
    Ok((header(&format).chain(samples), duration))
}

/// Writers to a pipe put 2 or 4 GB, or a little less, or nothing.
pub fn is_placeholder(size: u32) -> bool {
    matches!(size, 0x7fff_0000..=0x8000_0100 | 0xffff_0000..)
}

struct Samples<R> {
    stream: R,
    /// `None` if they go on to the end of the stream.
    left: Option<u64>,
    is_odd: bool,
    peeked: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Samples<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) && self.peeked.get_ref().is_empty() {
            self.stream.by_ref().take(12).read_to_end(self.peeked.get_mut())?;
            let next = self.peeked.get_ref();
            let ends = is_trailer(next) || self.is_odd && is_trailer(&next[1.min(next.len())..]);
            self.left = ends.then_some(0);
        }
        match &mut self.left {
            None => (&mut self.peeked).chain(&mut self.stream).read(buffer),
            Some(left) => {
                let count = self.stream.by_ref().take(*left).read(buffer)?;
                if count == 0 && *left > 1 && !buffer.is_empty() {
                    return Err(io::Error::other("it ends before its header says"));
                }
                *left -= count as u64;
                Ok(count)
            }
        }
    }
}

/// Whether what follows the promised samples is nothing, a tag or a chunk, and not more samples.
fn is_trailer(next: &[u8]) -> bool {
    let is_name =
        |name: &[u8]| name.iter().all(|&byte| byte.is_ascii_alphanumeric() || b" _".contains(&byte));
    next.len() < 8
        || next.starts_with(b"ID3")
        || next.starts_with(b"TAG")
        || is_name(&next[..4]) && next[7] < 2 && !is_wav(next)
}
