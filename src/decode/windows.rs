//! Encoding the 30 s windows of several tasks together, which a GPU needs to be busy.

use std::sync::Arc;

use super::Encoded;
use crate::batch_queue::{BatchWork, run_batched};
use crate::compute::Compute;
use crate::error::Result;
use crate::graph::{Array, Runner};

/// A window's spectrogram, and how many samples of it are not padding.
pub struct AudioWindow {
    pub mel: Array,
    pub samples: usize,
    pub padding: PaddingFrames,
}

/// Which frames of a window's padding are encoded.
#[derive(Clone, Copy, PartialEq)]
pub enum PaddingFrames {
    All,
    /// A few stand for all, and the spectrogram ends soon after the audio.
    Sampled,
}

/// An encoder that was trained on windows of one length.
pub trait WindowEncoder {
    fn encode(&self, runner: &mut Runner, windows: &[&AudioWindow]) -> Result<Vec<Encoded>>;
}

/// Encodes `windows`: at once on the CPU, and on a device together with those of other tasks.
pub async fn encode_windows(
    compute: &mut Compute,
    encoder: Arc<dyn WindowEncoder>,
    windows: Vec<AudioWindow>,
) -> Result<Vec<Encoded>> {
    if windows.len() >= compute.with_runner(|runner| runner.windows_at_once()) {
        return compute.run_encoder(|runner| encoder.encode(runner, &Vec::from_iter(&windows)));
    }
    let (encoded, elapsed) = run_batched(compute, || encoder, windows).await?;
    compute.timings.encode += elapsed;
    Ok(encoded)
}

impl BatchWork for Arc<dyn WindowEncoder> {
    type Input = AudioWindow;
    type Output = Encoded;

    fn fill(&self, runner: &Runner, _: &AudioWindow) -> f32 {
        1.0 / runner.windows_at_once() as f32
    }

    fn run(&mut self, runner: &mut Runner, windows: &[&AudioWindow]) -> Result<Vec<Encoded>> {
        self.encode(runner, windows)
    }
}
