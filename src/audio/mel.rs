//! Whisper's log-mel spectrogram.

use super::filterbank::{Filterbank, hann_window, slaney_filters};

pub const FFT: usize = 400;
pub const HOP: usize = 160;
pub const BINS: usize = FFT / 2 + 1;

/// The least power that is told apart, as a logarithm; and the range that is kept below the loudest.
const FLOOR: f32 = -10.0;
const RANGE: f32 = 8.0;

pub struct Mel {
    filterbank: Filterbank,
    window: Vec<f32>,
}

impl Mel {
    /// `filterbank` has [`BINS`] weights for each band, and `window` has [`FFT`]. A file need not
    /// hold them if they are Whisper's own.
    pub fn new(bands: usize, filterbank: Option<&[f32]>, window: Option<&[f32]>) -> Self {
        let weights = filterbank.map_or_else(|| slaney_filters(bands, FFT), <[f32]>::to_vec);
        let window = window.map_or_else(|| hann_window(FFT, FFT), <[f32]>::to_vec);
        Self { filterbank: Filterbank::new(&weights, FFT), window }
    }

    pub fn bands(&self) -> usize {
        self.filterbank.bands()
    }

    /// `frames` rows of bands, for `pcm` cut or padded with zeros to that length.
    pub fn compute(&self, pcm: &[f32], frames: usize) -> Vec<f32> {
        let last = (frames * HOP - 1) as isize;
        let reflected = |i: isize| pcm.get((last - (last - i.abs()).abs()) as usize).copied().unwrap_or(0.0);
        let mut analyser = self.filterbank.analyser();
        let mut mel = vec![FLOOR; frames * self.bands()];
        // Frames that see only padding stay at the floor.
        let heard = (pcm.len() + FFT / 2).div_ceil(HOP);
        for (row, bands) in mel.chunks_exact_mut(self.bands()).enumerate().take(heard) {
            let start = (row * HOP) as isize - (FFT / 2) as isize;
            let windowed = self.window.iter().zip(start..).map(|(weight, i)| reflected(i) * weight);
            for (band, power) in bands.iter_mut().zip(analyser.powers(windowed)) {
                *band = ((power.ln() * std::f64::consts::LOG10_E) as f32).max(FLOOR);
            }
        }
        let floor = mel.iter().copied().fold(FLOOR, f32::max) - RANGE;
        mel.iter_mut().for_each(|value| *value = (value.max(floor) + 4.0) / 4.0);
        mel
    }
}
