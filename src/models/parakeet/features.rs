//! Parakeet's log-mel spectrogram, normalised over the whole chunk.
//!
//! Reference: <https://github.com/huggingface/transformers/blob/main/src/transformers/models/parakeet/feature_extraction_parakeet.py>

use crate::audio::SAMPLE_RATE;
use crate::audio::filterbank::{Filterbank, hann_window, slaney_filters};
use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::Array;

pub const HOP: usize = 160;
const WINDOW: usize = 400;
const FFT: usize = 512;
const PRE_EMPHASIS: f32 = 0.97;
/// Added to a power before its logarithm, and to a deviation before dividing by it.
const POWER_GUARD: f32 = 1.0 / (1 << 24) as f32;
const DEVIATION_GUARD: f64 = 1e-5;
/// A variance needs so many frames.
const LEAST_FRAMES: usize = 2;

pub struct Features {
    filterbank: Filterbank,
    window: Vec<f32>,
}

impl Features {
    pub fn load(keys: &Keys) -> Result<Self> {
        keys.only("sample_rate", SAMPLE_RATE)?;
        keys.only("n_fft", FFT as u32)?;
        keys.only("win_length", WINDOW as u32)?;
        keys.only("hop_length", HOP as u32)?;
        keys.only("window", "hann")?;
        keys.only("normalize", "per_feature")?;
        keys.only("pre_emphasis", PRE_EMPHASIS)?;
        keys.only("f_min", 0.0)?;
        keys.only("f_max", SAMPLE_RATE as f32 / 2.0)?;
        let bands = keys.size("num_mels")?;
        ensure!(bands <= FFT / 2, Model, "a spectrogram cannot have {bands} bands");
        let filterbank = Filterbank::new(&slaney_filters(bands, FFT), FFT);
        Ok(Self { filterbank, window: hann_window(WINDOW, WINDOW - 1) })
    }

    pub fn bands(&self) -> usize {
        self.filterbank.bands()
    }

    /// A row for each whole hop. The reference has one more, which it masks.
    pub fn compute(&self, pcm: &[f32]) -> Array {
        let frames = (pcm.len() / HOP).max(LEAST_FRAMES);
        let mut padded = vec![0.0; WINDOW / 2];
        let previous = std::iter::once(&0.0).chain(pcm);
        padded.extend(pcm.iter().zip(previous).map(|(sample, previous)| sample - PRE_EMPHASIS * previous));
        padded.resize(frames * HOP + WINDOW, 0.0);

        let mut analyser = self.filterbank.analyser();
        let mut values = Vec::with_capacity(frames * self.bands());
        for frame in padded.windows(WINDOW).step_by(HOP).take(frames) {
            let windowed = frame.iter().zip(&self.window).map(|(sample, weight)| sample * weight);
            values.extend(analyser.powers(windowed).map(|power| (power as f32 + POWER_GUARD).ln()));
        }
        normalise_columns(&mut values, self.bands());
        Array { values, width: self.bands() }
    }
}

/// Gives each column a mean of 0 and a deviation of 1.
fn normalise_columns(values: &mut [f32], width: usize) {
    let rows = (values.len() / width) as f64;
    let mut sums = vec![0.0; width];
    let mut squares = vec![0.0; width];
    for row in values.chunks_exact(width) {
        for ((&value, sum), square) in row.iter().zip(&mut sums).zip(&mut squares) {
            *sum += f64::from(value);
            *square += f64::from(value).powi(2);
        }
    }
    let statistics = Vec::from_iter(sums.iter().zip(squares).map(|(sum, square)| {
        let variance = (square - sum * sum / rows).max(0.0) / (rows - 1.0);
        (sum / rows, 1.0 / (variance.sqrt() + DEVIATION_GUARD))
    }));
    for row in values.chunks_exact_mut(width) {
        for (value, (mean, scale)) in row.iter_mut().zip(&statistics) {
            *value = ((f64::from(*value) - mean) * scale) as f32;
        }
    }
}
