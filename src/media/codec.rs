//! Packets to samples: symphonia's codecs, and Opus.

use opus_pure::{MAX_PACKET_SAMPLES, OpusMSDecoder};
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;

use super::decoded::Run;
use crate::error::Error;

/// Opus counts time at this rate, whatever it is decoded at.
const OPUS_RATE: u32 = 48_000;

pub enum Codec {
    Symphonia(Box<dyn AudioDecoder>),
    Opus {
        decoder: OpusMSDecoder,
        channels: usize,
        /// Frames at the start that are the encoder's delay.
        to_skip: usize,
    },
}

impl Codec {
    /// `own_name` is the container's name for the codec.
    pub fn new(parameters: &AudioCodecParameters, own_name: Option<&str>) -> Result<Self, Error> {
        let mut parameters = parameters.clone();
        let opened = if parameters.codec == CODEC_ID_OPUS {
            parameters.extra_data.as_deref().and_then(Self::opus)
        } else {
            if parameters.codec == CODEC_ID_AAC {
                parameters.extra_data = parameters.extra_data.map(without_band_replication);
            }
            // An MP3's count of frames would also trim away any file that is joined to its end.
            let options = AudioDecoderOptions::default().gapless(parameters.codec != CODEC_ID_MP3);
            let codec = symphonia::default::get_codecs().make_audio_decoder(&parameters, &options);
            codec.map(Self::Symphonia).ok()
        };
        let name = match parameters.codec {
            CODEC_ID_AAC => "AAC in surround, or of a rare kind",
            CODEC_ID_AC3 => "AC-3",
            CODEC_ID_AC4 => "AC-4",
            CODEC_ID_DCA => "DTS",
            CODEC_ID_EAC3 => "E-AC-3",
            CODEC_ID_MONKEYS_AUDIO => "Monkey's Audio",
            CODEC_ID_OPUS => "Opus, with a damaged header",
            CODEC_ID_SPEEX => "Speex",
            CODEC_ID_TRUEHD => "TrueHD",
            CODEC_ID_TTA => "TTA",
            CODEC_ID_WAVPACK => "WavPack",
            CODEC_ID_WMA => "WMA",
            _ => own_name.unwrap_or("in an unknown codec"),
        };
        opened.ok_or_else(|| Error::Audio(format!("the sound is {name}")))
    }

    /// From the identification header of RFC 7845.
    fn opus(header: &[u8]) -> Option<Self> {
        let &[version, channels, skip_a, skip_b, _, _, _, _, _, _, family, ..] =
            header.strip_prefix(b"OpusHead")?
        else {
            return None;
        };
        // MP4 keeps the same fields as version 0, and big-endian.
        let skip = if version == 0 {
            u16::from_be_bytes([skip_a, skip_b])
        } else {
            u16::from_le_bytes([skip_a, skip_b])
        };
        let decoder = OpusMSDecoder::new(OPUS_RATE as i32, channels.into(), family).ok()?;
        Some(Self::Opus { decoder, channels: channels.into(), to_skip: skip.into() })
    }

    /// `None` if it cannot be decoded. The decoders' reasons would mean nothing to a user.
    pub fn decode(&mut self, packet: &Packet) -> Option<Run> {
        match self {
            Self::Symphonia(decoder) => {
                let buffer = decoder.decode(packet).ok()?;
                let mut samples = Vec::new();
                buffer.copy_to_vec_interleaved(&mut samples);
                Some(Run { samples, channels: buffer.spec().channels().count(), rate: buffer.spec().rate() })
            }
            Self::Opus { decoder, channels, to_skip } => {
                let mut samples = vec![0.0; MAX_PACKET_SAMPLES * *channels];
                let frames = decoder.decode(&packet.data, MAX_PACKET_SAMPLES, &mut samples).ok()?;
                let skipped = frames.min(*to_skip);
                *to_skip -= skipped;
                samples.truncate(frames * *channels);
                samples.drain(..skipped * *channels);
                Some(Run { samples, channels: *channels, rate: OPUS_RATE })
            }
        }
    }
}

/// HE-AAC is AAC-LC at half the rate, plus hints for making up the higher band. Speech needs only the
/// first, so this rewrites an `AudioSpecificConfig` to describe just that.
fn without_band_replication(config: Box<[u8]>) -> Box<[u8]> {
    const LC: u8 = 2;
    match *config {
        // Five bits of type, four of rate and four of channels; the HE types then give a rate and the
        // core's type.
        [a, b, c, ..] if matches!(a >> 3, 5 | 29) && c >> 2 & 31 == LC => [LC << 3 | a & 7, b & 0xf8].into(),
        _ => config,
    }
}
