//! The raw audio of a live session as mono samples.

use audio_codec_algorithms::{decode_alaw, decode_ulaw};

use crate::audio::Mixer;
use crate::media::Run;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Little-endian integers of 1 to 4 bytes. A single byte is unsigned, as in a WAV file.
    Linear {
        width: usize,
    },
    MuLaw,
    ALaw,
}

#[derive(Clone, Copy, PartialEq)]
pub struct PcmFormat {
    pub encoding: Encoding,
    pub rate: u32,
    pub channels: usize,
}

pub struct PcmDecoder {
    pub format: PcmFormat,
    /// The start of a frame whose rest has yet to come.
    pending: Vec<u8>,
    mixer: Mixer,
}

impl PcmDecoder {
    pub fn new(format: PcmFormat) -> Self {
        Self { format, pending: Vec::new(), mixer: Mixer::default() }
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Vec<f32> {
        let PcmFormat { encoding, rate, channels } = self.format;
        let width = if let Encoding::Linear { width } = encoding { width } else { 1 };
        let mut whole = [&self.pending, bytes].concat();
        self.pending = whole.split_off(whole.len() - whole.len() % (width * channels));
        let samples = whole.chunks(width).map(|bytes| sample(encoding, bytes)).collect();
        self.mixer.mix(Run { samples, channels, rate })
    }
}

fn sample(encoding: Encoding, bytes: &[u8]) -> f32 {
    match encoding {
        Encoding::MuLaw => f32::from(decode_ulaw(bytes[0])) / 32_768.0,
        Encoding::ALaw => f32::from(decode_alaw(bytes[0])) / 32_768.0,
        Encoding::Linear { width: 1 } => f32::from(bytes[0]) / 128.0 - 1.0,
        Encoding::Linear { width } => {
            let mut widened = [0; 4];
            widened[4 - width..].copy_from_slice(bytes);
            i32::from_le_bytes(widened) as f32 / -(i32::MIN as f32)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn any_width_and_any_division_give_the_same_samples(
            levels in prop::collection::vec(any::<i8>(), 0..200),
            width in 1..=4_usize,
            channels in 1..=3_usize,
            step in 1..20_usize,
        ) {
            let frame = |&level: &i8| {
                let top = if width == 1 { level.cast_unsigned() ^ 0x80 } else { level.cast_unsigned() };
                [vec![0; width - 1], vec![top]].concat().repeat(channels)
            };
            let bytes = Vec::from_iter(levels.iter().flat_map(frame));
            let mut decoder = PcmDecoder::new(PcmFormat { encoding: Encoding::Linear { width }, rate: 16_000, channels });
            let samples = Vec::from_iter(bytes.chunks(step).flat_map(|part| decoder.decode(part)));
            prop_assert_eq!(samples, Vec::from_iter(levels.iter().map(|&level| f32::from(level) / 128.0)));
        }
    }
}
