//! Silero VAD at 16 kHz: a spectrum, four convolutions, an LSTM and one output for every 32 ms.
//!
//! It mirrors `tinygrad_model.py` in the makers' wheel. Only the LSTM links one frame to the next, so
//! the rest is computed for many frames at once.

use std::array::from_fn;
use std::sync::{Arc, LazyLock};

use realfft::{RealFftPlanner, RealToComplex};
use safetensors::SafeTensors;

use crate::kernels::{Dense, Isa};

pub const FRAME: usize = 512;
/// The network also sees this much of the frame before.
pub const CONTEXT: usize = 64;
pub type Input = [f32; CONTEXT + FRAME];

const FFT: usize = 256;
const HOP: usize = FFT / 2;
const BINS: usize = FFT / 2 + 1;
const HIDDEN: usize = 128;

pub static SILERO: LazyLock<Silero> = LazyLock::new(|| {
    let file = SafeTensors::deserialize(include_bytes!(env!("SILERO_VAD_WEIGHTS")));
    Silero::load(&file.expect("the embedded weights are a safetensors file"))
});

pub struct Silero {
    /// The file's `stft_conv` is a Fourier transform under this Hann window.
    window: [f32; FFT],
    fft: Arc<dyn RealToComplex<f32>>,
    convs: [Conv; 4],
    lstm_input: Dense,
    lstm_hidden: Dense,
    lstm_bias: Vec<f32>,
    output: Vec<f32>,
    output_bias: f32,
}

/// The LSTM's memory.
pub struct State {
    hidden: [f32; HIDDEN],
    cell: [f32; HIDDEN],
}

impl Default for State {
    fn default() -> Self {
        Self { hidden: [0.0; HIDDEN], cell: [0.0; HIDDEN] }
    }
}

/// For each position within a frame, a matrix with a row of channels for each frame.
type Features = Vec<Vec<f32>>;

/// Three taps, with a position of zeros on each side, and a ReLU.
struct Conv {
    taps: [Dense; 3],
    bias: Vec<f32>,
    stride: usize,
}

impl Silero {
    fn load(file: &SafeTensors) -> Self {
        let tensor = |name: &str| -> Vec<f32> {
            bytemuck::pod_collect_to_vec(file.tensor(name).expect("the embedded weights are whole").data())
        };
        let conv = |name: &str, stride| {
            let weight = tensor(&format!("{name}.weight"));
            let bias = tensor(&format!("{name}.bias"));
            let inputs = weight.len() / bias.len() / 3;
            let tap = |tap| Dense::new(inputs, bias.len(), |o, i| weight[(o * inputs + i) * 3 + tap]);
            Conv { taps: from_fn(tap), bias, stride }
        };
        let gates = |name: &str| {
            let weight = tensor(name);
            Dense::new(HIDDEN, 4 * HIDDEN, |o, i| weight[o * HIDDEN + i])
        };
        let biases = tensor("lstm_cell.bias_ih").into_iter().zip(tensor("lstm_cell.bias_hh"));
        Self {
            window: from_fn(|i| (std::f64::consts::PI * i as f64 / FFT as f64).sin().powi(2) as f32),
            fft: RealFftPlanner::new().plan_fft_forward(FFT),
            convs: [conv("conv1", 1), conv("conv2", 2), conv("conv3", 2), conv("conv4", 1)],
            lstm_input: gates("lstm_cell.weight_ih"),
            lstm_hidden: gates("lstm_cell.weight_hh"),
            lstm_bias: biases.map(|(a, b)| a + b).collect(),
            output: tensor("final_conv.weight"),
            output_bias: tensor("final_conv.bias")[0],
        }
    }

    /// The probability of speech in each of `frames`. It does not depend on how they are batched.
    pub fn forward(&self, isa: Isa, frames: &[Input], state: &mut State) -> Vec<f32> {
        let mut x = self.spectrum(frames);
        for conv in &self.convs {
            x = conv.forward(isa, &x, frames.len());
        }
        let hidden = self.lstm(isa, &x[0], state);
        hidden.chunks(HIDDEN).map(|hidden| self.probability(hidden)).collect()
    }

    fn spectrum(&self, frames: &[Input]) -> Features {
        let mut windowed = self.fft.make_input_vec();
        let mut bins = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let mut features = Vec::from_iter((0..4).map(|_| Vec::with_capacity(frames.len() * BINS)));
        let mut padded = [0.0; 2 * CONTEXT + FRAME];
        for frame in frames {
            let (own, reflection) = padded.split_at_mut(frame.len());
            own.copy_from_slice(frame);
            reflection.copy_from_slice(&frame[FRAME - 1..][..CONTEXT]);
            reflection.reverse();
            for (samples, magnitudes) in padded.windows(FFT).step_by(HOP).zip(&mut features) {
                for ((value, sample), weight) in windowed.iter_mut().zip(samples).zip(&self.window) {
                    *value = sample * weight;
                }
                // It fails only for buffers of other sizes.
                let _ = self.fft.process_with_scratch(&mut windowed, &mut bins, &mut scratch);
                magnitudes.extend(bins.iter().map(|bin| bin.norm_sqr().sqrt()));
            }
        }
        features
    }

    /// The hidden state after each row of `x`.
    fn lstm(&self, isa: Isa, x: &[f32], state: &mut State) -> Vec<f32> {
        let mut gates = self.lstm_bias.repeat(x.len() / HIDDEN);
        self.lstm_input.add_product(isa, x, &mut gates);
        let mut hidden = Vec::with_capacity(x.len());
        for gates in gates.chunks_mut(4 * HIDDEN) {
            self.lstm_hidden.add_product(isa, &state.hidden, gates);
            isa.lstm_cell(gates, &mut state.cell, &mut state.hidden);
            hidden.extend(state.hidden);
        }
        hidden
    }

    fn probability(&self, hidden: &[f32]) -> f32 {
        let logit: f32 = hidden.iter().zip(&self.output).map(|(x, weight)| x.max(0.0) * weight).sum();
        1.0 / (1.0 + (-logit - self.output_bias).exp())
    }
}

impl Conv {
    fn forward(&self, isa: Isa, x: &Features, frames: usize) -> Features {
        let output_at = |position: usize| {
            let mut sums = self.bias.repeat(frames);
            for (tap, weights) in self.taps.iter().enumerate() {
                if let Some(rows) = (position + tap).checked_sub(1).and_then(|source| x.get(source)) {
                    weights.add_product(isa, rows, &mut sums);
                }
            }
            sums.iter_mut().for_each(|sum| *sum = sum.max(0.0));
            sums
        };
        (0..x.len()).step_by(self.stride).map(output_at).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Audio;

    /// `goldens/silero.py` writes the reference, and says which frames it keeps.
    #[test]
    fn every_gate_agrees_with_the_makers_model_on_every_instruction_set() {
        let bytes = std::fs::read("goldens/silero-vad/gates.safetensors").unwrap();
        let goldens = SafeTensors::deserialize(&bytes).unwrap();
        let pcm = Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap();
        let pcm = [vec![0.0; CONTEXT], pcm].concat();
        let frames: Vec<Input> =
            pcm.windows(CONTEXT + FRAME).step_by(FRAME).map(|frame| frame.try_into().unwrap()).collect();
        for isa in Isa::available() {
            let gate = |name: &str, found: &[Vec<f32>], every: usize| {
                let expected: Vec<f32> = bytemuck::pod_collect_to_vec(goldens.tensor(name).unwrap().data());
                let kept =
                    found.iter().flat_map(|rows| rows.chunks(rows.len() / frames.len()).step_by(every));
                let found = Vec::from_iter(kept.flatten());
                assert_eq!(found.len(), expected.len(), "{name}");
                let size = expected.iter().fold(0.0, |size, value| value.abs().max(size));
                let error = found.iter().zip(&expected).map(|(a, b)| (*a - b).abs()).max_by(f32::total_cmp);
                assert!(error.unwrap() <= 1e-4 * size, "{name} on {}: {error:?} of {size}", isa.name());
            };
            let mut x = SILERO.spectrum(&frames);
            gate("stft", &x, 40);
            for (i, conv) in SILERO.convs.iter().enumerate() {
                x = conv.forward(isa, &x, frames.len());
                gate(&format!("conv{}", i + 1), &x, 40);
            }
            gate("lstm", &[SILERO.lstm(isa, &x[0], &mut State::default())], 40);
            gate("probability", &[SILERO.forward(isa, &frames, &mut State::default())], 1);
        }
    }
}
