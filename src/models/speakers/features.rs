//! Kaldi's filterbank features, as CAM++ was trained on them.

use std::f64::consts::PI;

use crate::audio::SAMPLE_RATE;
use crate::audio::filterbank::Filterbank;

pub const BANDS: usize = 80;
pub const HOP: usize = 160;
const FRAME_LEN: usize = 400;
const FFT_LEN: usize = 512;
const PRE_EMPHASIS: f32 = 0.97;
const LOWEST_HERTZ: f64 = 20.0;

pub struct Fbank {
    filterbank: Filterbank,
    window: Vec<f32>,
}

impl Fbank {
    pub fn new() -> Self {
        let povey = |i: usize| (PI * i as f64 / (FRAME_LEN - 1) as f64).sin().powi(2).powf(0.85) as f32;
        Self {
            filterbank: Filterbank::new(&mel_filters(), FFT_LEN),
            window: (0..FRAME_LEN).map(povey).collect(),
        }
    }

    /// A row of log powers for each frame, less each band's mean.
    pub fn compute(&self, samples: &[f32]) -> Vec<f32> {
        let mut analyser = self.filterbank.analyser();
        let mut features = Vec::new();
        for frame in samples.windows(FRAME_LEN).step_by(HOP) {
            let offset = frame.iter().sum::<f32>() / FRAME_LEN as f32;
            let previous = frame[..1].iter().chain(frame);
            let emphasised =
                frame.iter().zip(previous).map(|(x, last)| x - offset - PRE_EMPHASIS * (last - offset));
            let powers = analyser.powers(emphasised.zip(&self.window).map(|(x, weight)| x * weight));
            features.extend(powers.map(|power| (power as f32).max(f32::EPSILON).ln()));
        }
        let frames = features.len() / BANDS;
        for band in 0..BANDS {
            let mean = features.iter().skip(band).step_by(BANDS).sum::<f32>() / frames as f32;
            features.iter_mut().skip(band).step_by(BANDS).for_each(|value| *value -= mean);
        }
        features
    }
}

/// Triangles of height 1, which are straight and evenly spaced on the mel scale.
fn mel_filters() -> Vec<f32> {
    let bins = FFT_LEN / 2 + 1;
    let rate = f64::from(SAMPLE_RATE);
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let spacing = (mel(rate / 2.0) - mel(LOWEST_HERTZ)) / (BANDS + 1) as f64;
    let weight = |i: usize| {
        let centre = mel(LOWEST_HERTZ) + spacing * (i / bins + 1) as f64;
        let hertz = (i % bins) as f64 * rate / FFT_LEN as f64;
        (1.0 - (mel(hertz) - centre).abs() / spacing).max(0.0) as f32
    };
    (0..BANDS * bins).map(weight).collect()
}
