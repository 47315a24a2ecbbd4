//! Audio files to runs of mono samples.

use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream};

use crate::error::{Error, Result, ensure};

pub struct Decoder {
    pub rate: u32,
    format: Box<dyn FormatReader>,
    codec: Box<dyn AudioDecoder>,
    track: u32,
    promised: Option<u64>,
    decoded: u64,
}

impl Decoder {
    pub fn new(source: Box<dyn MediaSource>) -> Result<Self> {
        ensure!(source.byte_len() != Some(0) || !source.is_seekable(), Audio, "the file is empty");
        let unreadable =
            |error| Error::Audio(format!("not WAV or FLAC audio, or its header is damaged ({error})"));
        let stream = MediaSourceStream::new(source, Default::default());
        let format = symphonia::default::get_probe()
            .probe(&Hint::new(), stream, Default::default(), Default::default())
            .map_err(unreadable)?;
        let missing = || Error::Audio("the file has no sound".into());
        let track = format.default_track(TrackType::Audio).ok_or_else(missing)?;
        let parameters =
            track.codec_params.as_ref().and_then(|parameters| parameters.audio()).ok_or_else(missing)?;
        let codec = symphonia::default::get_codecs()
            .make_audio_decoder(parameters, &Default::default())
            .map_err(unreadable)?;
        Ok(Self {
            rate: parameters.sample_rate.ok_or_else(missing)?,
            track: track.id,
            promised: track.num_frames,
            decoded: 0,
            codec,
            format,
        })
    }

    fn next_run(&mut self) -> Result<Option<Vec<f32>>> {
        let damaged = |error| Error::Audio(format!("the file is damaged or cut short ({error})"));
        while let Some(packet) = self.format.next_packet().map_err(damaged)? {
            if packet.track_id == self.track {
                let buffer = self.codec.decode(&packet).map_err(damaged)?;
                let (channels, mut interleaved) = (buffer.spec().channels().count(), Vec::<f32>::new());
                buffer.copy_to_vec_interleaved(&mut interleaved);
                self.decoded += buffer.frames() as u64;
                return Ok(Some(
                    interleaved
                        .chunks_exact(channels)
                        .map(|frame| frame.iter().sum::<f32>() / channels as f32)
                        .collect(),
                ));
            }
        }
        ensure!(self.decoded > 0, Audio, "the file holds no samples");
        ensure!(
            self.promised.is_none_or(|promised| self.decoded >= promised),
            Audio,
            "the file is cut short"
        );
        Ok(None)
    }
}

impl Iterator for Decoder {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_run().transpose()
    }
}
