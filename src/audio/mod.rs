//! Recordings as a stream of 16 kHz mono samples, and cutting them into pieces.

mod cutter;
mod decoder;
pub(crate) mod mel;
mod resampler;
mod speech;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub(crate) use cutter::{Cutter, Cutting, Piece};
use decoder::Decoder;
pub(crate) use mel::Mel;
use resampler::Resampler;
pub(crate) use speech::Speech;
use symphonia::core::io::ReadOnlySource;

use crate::error::{Error, Result, ensure};

/// The rate at which the models hear.
pub const SAMPLE_RATE: u32 = 16_000;

pub(crate) fn seconds(samples: usize) -> f64 {
    samples as f64 / f64::from(SAMPLE_RATE)
}

pub(crate) const fn samples(seconds: f64) -> usize {
    (seconds * SAMPLE_RATE as f64 + 0.5) as usize
}

/// A recording. It is decoded and resampled as it is transcribed, so memory does not grow with it.
pub struct Audio {
    /// Runs of mono samples at the recording's own rate.
    source: Box<dyn Iterator<Item = Result<Vec<f32>>> + Send>,
    resampler: Resampler,
    /// Set once the source has ended, with what is still to be reported.
    ending: Option<Result<()>>,
}

impl Audio {
    /// Opens a WAV or FLAC file, at any rate and with any number of channels.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ensure!(!path.as_ref().is_dir(), Audio, "a folder, not an audio file");
        let file = File::open(path).map_err(|error| Error::Audio(error.to_string()))?;
        Self::decoded(Decoder::new(Box::new(file))?)
    }

    /// Reads the same formats from a stream that cannot seek, such as a pipe.
    pub fn from_reader(reader: impl Read + Send + Sync + 'static) -> Result<Self> {
        Self::decoded(Decoder::new(Box::new(ReadOnlySource::new(reader)))?)
    }

    /// Mono samples from -1 to 1, at `rate` per second.
    pub fn from_samples(samples: impl Into<Vec<f32>>, rate: u32) -> Result<Self> {
        const RUN: usize = 1 << 16;
        let samples = samples.into();
        let starts = (0..samples.len()).step_by(RUN);
        Self::new(starts.map(move |start| Ok(samples[start..samples.len().min(start + RUN)].to_vec())), rate)
    }

    fn decoded(decoder: Decoder) -> Result<Self> {
        let rate = decoder.rate;
        Self::new(decoder, rate)
    }

    fn new(source: impl Iterator<Item = Result<Vec<f32>>> + Send + 'static, rate: u32) -> Result<Self> {
        Ok(Self { source: Box::new(source), resampler: Resampler::new(rate)?, ending: None })
    }

    /// The whole recording at [`SAMPLE_RATE`].
    pub fn into_samples(mut self) -> Result<Vec<f32>> {
        let mut samples = Vec::new();
        while self.read(&mut samples)? {}
        Ok(samples)
    }

    /// Appends more samples. False means the end; an error comes after all that could be read.
    pub(crate) fn read(&mut self, samples: &mut Vec<f32>) -> Result<bool> {
        if let Some(ending) = &mut self.ending {
            return std::mem::replace(ending, Ok(())).map(|()| false);
        }
        let ending = match self.source.next() {
            Some(Ok(run)) => {
                let valid = valid_prefix(&run);
                self.resampler.push(valid, samples)?;
                if valid.len() == run.len() {
                    return Ok(true);
                }
                Err(Error::Audio(
                    "the audio holds values that are not numbers, or are far out of range".into(),
                ))
            }
            Some(Err(error)) => Err(error),
            None => Ok(()),
        };
        self.ending = Some(ending);
        self.resampler.finish(samples)?;
        Ok(true)
    }
}

/// The samples before the first that is NaN, or too large for any recording.
fn valid_prefix(samples: &[f32]) -> &[f32] {
    let valid = |sample: &f32| sample.abs() < 1e6;
    // The first pass has no branch, so it is vectorised.
    match samples.iter().fold(true, |all, sample| all & valid(sample)) {
        true => samples,
        false => &samples[..samples.iter().take_while(|sample| valid(sample)).count()],
    }
}
