//! The models' sample rate, and times as samples or seconds.

/// The rate at which the models hear.
pub const SAMPLE_RATE: u32 = 16_000;

pub const fn seconds(samples: usize) -> f64 {
    samples as f64 / SAMPLE_RATE as f64
}

pub const fn samples(seconds: f64) -> usize {
    (seconds * SAMPLE_RATE as f64 + 0.5) as usize
}
