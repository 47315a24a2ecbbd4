//! Any sample rate to 16 kHz, as a stream, with no delay or length added.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};

use super::SAMPLE_RATE;
use crate::error::{Error, Result, ensure};

const RATES: RangeInclusive<u32> = 1_000..=768_000;

pub struct Resampler {
    /// `None` if the rate is right already.
    filter: Option<Fft<f32>>,
    pub rate: u32,
    pending: Vec<f32>,
    /// Samples taken in, and samples out of the filter, its delay included.
    taken: u64,
    produced: usize,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Audio(format!("cannot resample: {error}"))
}

impl Resampler {
    pub fn new(rate: u32) -> Result<Self> {
        ensure!(
            RATES.contains(&rate),
            Audio,
            "the sample rate is {rate} Hz; it must be from {} to {}",
            RATES.start(),
            RATES.end()
        );
        // A filter as long as 32 ms keeps the band up to 7.8 kHz.
        let new = || {
            Fft::new_custom(
                rate as usize,
                SAMPLE_RATE as usize,
                rate as usize / 32,
                1,
                1,
                rubato::WindowFunction::BlackmanHarris2,
                FixedSync::Both,
            )
        };
        let filter = (rate != SAMPLE_RATE).then(new).transpose().map_err(failed)?;
        Ok(Self { filter, rate, pending: Vec::new(), taken: 0, produced: 0 })
    }

    pub fn push(&mut self, input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        self.taken += input.len() as u64;
        self.filter_run(input, output)
    }

    /// Gives the samples that are still within the filter, and starts anew at `rate`.
    pub fn restart(&mut self, rate: u32, output: &mut Vec<f32>) -> Result<()> {
        if let Some(filter) = self.filter.as_ref().filter(|_| self.taken > 0) {
            self.filter_run(&vec![0.0; 2 * filter.input_frames_next()], output)?;
        }
        if self.taken > 0 || rate != self.rate {
            *self = Self::new(rate)?;
        }
        Ok(())
    }

    fn filter_run(&mut self, input: &[f32], output: &mut Vec<f32>) -> Result<()> {
        let Some(filter) = &mut self.filter else {
            output.extend_from_slice(input);
            return Ok(());
        };
        self.pending.extend_from_slice(input);
        let delay = filter.output_delay();
        let len = filter.input_frames_next();
        let wanted = delay..delay + (self.taken * u64::from(SAMPLE_RATE)).div_ceil(self.rate.into()) as usize;
        for run in self.pending.chunks_exact(len) {
            let filtered = filter
                .process(&InterleavedSlice::new(run, 1, len).map_err(failed)?, None)
                .map_err(failed)?
                .take_data();
            let within = |index: usize| index.saturating_sub(self.produced).min(filtered.len());
            output.extend_from_slice(&filtered[within(wanted.start)..within(wanted.end)]);
            self.produced += filtered.len();
        }
        self.pending.drain(..self.pending.len() / len * len);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    #[test]
    fn a_tone_keeps_its_length_and_its_phase_at_every_rate() {
        let tone = |rate: u32, len: usize| {
            (0..len).map(move |i| (TAU * 200.0 * i as f64 / f64::from(rate)).sin() as f32)
        };
        for rate in [8_000, 11_025, 22_050, 44_100, 44_101, 48_000, 192_000] {
            let input: Vec<_> = tone(rate, rate as usize * 3).collect();
            let mut resampler = Resampler::new(rate).unwrap();
            let mut output = Vec::new();
            input.chunks(777).for_each(|run| resampler.push(run, &mut output).unwrap());
            resampler.restart(rate, &mut output).unwrap();
            assert_eq!(output.len(), 48_000, "{rate} Hz");
            // One sample of delay would be an error of 0.079.
            let errors = output.iter().zip(tone(SAMPLE_RATE, 47_000)).skip(1_000).map(|(a, b)| (a - b).abs());
            assert!(errors.fold(0.0, f32::max) < 0.07, "{rate} Hz");
        }
    }
}
