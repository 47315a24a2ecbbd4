//! Whisper's log-mel spectrogram.

use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

pub const FFT: usize = 400;
pub const HOP: usize = 160;
pub const BINS: usize = FFT / 2 + 1;

/// The least power that is told apart, as a logarithm; and the range that is kept below the loudest.
const FLOOR: f32 = -10.0;
const RANGE: f32 = 8.0;

pub struct Mel {
    /// Each filter's first bin that is not zero, and its weights from there.
    filters: Vec<(usize, Vec<f32>)>,
    window: Vec<f32>,
    /// In F64, since F32 rounding shows in the quiet bands of a loud frame.
    fft: Arc<dyn RealToComplex<f64>>,
}

impl Mel {
    /// `filterbank` has [`BINS`] weights for each band, and `window` has [`FFT`]. A file need not
    /// hold them if they are Whisper's own.
    pub fn new(bands: usize, filterbank: Option<&[f32]>, window: Option<&[f32]>) -> Self {
        let filterbank = filterbank.map_or_else(|| slaney_filters(bands), <[f32]>::to_vec);
        let hann = |i: usize| (std::f64::consts::PI * i as f64 / FFT as f64).sin().powi(2) as f32;
        let window = window.map_or_else(|| (0..FFT).map(hann).collect(), <[f32]>::to_vec);
        let trim = |weights: &[f32]| {
            let first = weights.iter().position(|&weight| weight != 0.0).unwrap_or(0);
            (first, weights[first..=weights.iter().rposition(|&weight| weight != 0.0).unwrap_or(0)].to_vec())
        };
        let fft = RealFftPlanner::new().plan_fft_forward(FFT);
        Self { filters: filterbank.chunks_exact(BINS).map(trim).collect(), window, fft }
    }

    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    /// `frames` rows of bands, for `pcm` cut or padded with zeros to that length.
    pub fn compute(&self, pcm: &[f32], frames: usize) -> Vec<f32> {
        let last = (frames * HOP - 1) as isize;
        let reflected = |i: isize| pcm.get((last - (last - i.abs()).abs()) as usize).copied().unwrap_or(0.0);
        let mut frame = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let mut mel = vec![FLOOR; frames * self.bands()];
        // Frames that see only padding stay at the floor.
        let heard = (pcm.len() + FFT / 2).div_ceil(HOP);
        for (row, bands) in mel.chunks_exact_mut(self.bands()).enumerate().take(heard) {
            let start = (row * HOP) as isize - (FFT / 2) as isize;
            for (i, (value, &weight)) in frame.iter_mut().zip(&self.window).enumerate() {
                *value = f64::from(reflected(start + i as isize) * weight);
            }
            // It fails only for buffers of other sizes.
            let _ = self.fft.process_with_scratch(&mut frame, &mut spectrum, &mut scratch);
            for (band, (first, weights)) in bands.iter_mut().zip(&self.filters) {
                let power: f64 = weights
                    .iter()
                    .zip(&spectrum[*first..])
                    .map(|(&weight, bin)| f64::from(weight) * bin.norm_sqr())
                    .sum();
                *band = ((power.ln() * std::f64::consts::LOG10_E) as f32).max(FLOOR);
            }
        }
        let floor = mel.iter().copied().fold(FLOOR, f32::max) - RANGE;
        mel.iter_mut().for_each(|value| *value = (value.max(floor) + 4.0) / 4.0);
        mel
    }
}

/// Triangles of equal area, evenly spaced on a scale that is linear up to 1 kHz, then logarithmic.
fn slaney_filters(bands: usize) -> Vec<f32> {
    let step = 6.4f64.ln() / 27.0;
    let rate = f64::from(super::SAMPLE_RATE);
    let edge = |i: usize| match (15.0 + (rate / 2000.0).ln() / step) * i as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * ((mel - 15.0) * step).exp(),
    };
    let weight = |i: usize| {
        let [low, middle, high] = [0, 1, 2].map(|k| edge(i / BINS + k));
        let hertz = (i % BINS) as f64 * rate / FFT as f64;
        (((hertz - low) / (middle - low)).min((high - hertz) / (high - middle)).max(0.0) * 2.0 / (high - low))
            as f32
    };
    (0..bands * BINS).map(weight).collect()
}
