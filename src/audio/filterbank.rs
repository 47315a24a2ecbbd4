//! From one windowed frame to its power in each mel band. Every spectrogram is built on this.

use std::sync::Arc;

use realfft::num_complex::Complex;
use realfft::{RealFftPlanner, RealToComplex};

pub struct Filterbank {
    /// Each filter's first bin that is not zero, and its weights from there.
    filters: Vec<(usize, Vec<f32>)>,
    /// In F64, since F32 rounding shows in the quiet bands of a loud frame.
    fft: Arc<dyn RealToComplex<f64>>,
}

impl Filterbank {
    /// `weights` has a row of `fft_len / 2 + 1` for each band.
    pub fn new(weights: &[f32], fft_len: usize) -> Self {
        let trim = |weights: &[f32]| {
            let first = weights.iter().position(|&weight| weight != 0.0).unwrap_or(0);
            let last = weights.iter().rposition(|&weight| weight != 0.0).unwrap_or(0);
            (first, weights[first..=last].to_vec())
        };
        let filters = weights.chunks_exact(fft_len / 2 + 1).map(trim).collect();
        Self { filters, fft: RealFftPlanner::new().plan_fft_forward(fft_len) }
    }

    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    pub fn analyser(&self) -> Analyser<'_> {
        Analyser {
            filterbank: self,
            frame: self.fft.make_input_vec(),
            spectrum: self.fft.make_output_vec(),
            scratch: self.fft.make_scratch_vec(),
        }
    }
}

/// A filterbank with its working memory.
pub struct Analyser<'a> {
    filterbank: &'a Filterbank,
    frame: Vec<f64>,
    spectrum: Vec<Complex<f64>>,
    scratch: Vec<Complex<f64>>,
}

impl Analyser<'_> {
    /// The power in each band. A frame that is shorter than the FFT is padded with zeros.
    pub fn powers(&mut self, windowed: impl Iterator<Item = f32>) -> impl Iterator<Item = f64> {
        self.frame.fill(0.0);
        for (value, sample) in self.frame.iter_mut().zip(windowed) {
            *value = sample.into();
        }
        // It fails only for buffers of other sizes.
        let _ =
            self.filterbank.fft.process_with_scratch(&mut self.frame, &mut self.spectrum, &mut self.scratch);
        self.filterbank.filters.iter().map(|(first, weights)| {
            let bins = weights.iter().zip(&self.spectrum[*first..]);
            bins.map(|(&weight, bin)| f64::from(weight) * bin.norm_sqr()).sum()
        })
    }
}

/// `len` weights of a Hann window that is zero at 0 and at `period`.
pub fn hann_window(len: usize, period: usize) -> Vec<f32> {
    (0..len).map(|i| (std::f64::consts::PI * i as f64 / period as f64).sin().powi(2) as f32).collect()
}

/// Triangles of equal area, evenly spaced on a scale that is linear up to 1 kHz, then logarithmic.
pub fn slaney_filters(bands: usize, fft_len: usize) -> Vec<f32> {
    let bins = fft_len / 2 + 1;
    let step = 6.4f64.ln() / 27.0;
    let rate = f64::from(super::SAMPLE_RATE);
    let edge = |i: usize| match (15.0 + (rate / 2000.0).ln() / step) * i as f64 / (bands + 1) as f64 {
        mel @ ..15.0 => mel * 200.0 / 3.0,
        mel => 1000.0 * ((mel - 15.0) * step).exp(),
    };
    let weight = |i: usize| {
        let [low, middle, high] = [0, 1, 2].map(|k| edge(i / bins + k));
        let hertz = (i % bins) as f64 * rate / fft_len as f64;
        (((hertz - low) / (middle - low)).min((high - hertz) / (high - middle)).max(0.0) * 2.0 / (high - low))
            as f32
    };
    (0..bands * bins).map(weight).collect()
}
