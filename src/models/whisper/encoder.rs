//! Whisper's front half: a log-mel spectrogram, two convolutions and an encoder. MOSS has it too.
//!
//! Reference: `AudioEncoder` in <https://github.com/openai/whisper/blob/main/whisper/model.py>

use crate::audio::{Mel, SAMPLE_RATE, mel};
use crate::decode::AudioWindow;
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Keys};
use crate::graph::{Array, ConvConfig, Reach, Runner, Tensor};
use crate::nn::{BlockShape, Conv1d, Embedding, Encoder, Loader};

/// The second convolution halves the rate of the spectrogram.
pub const SAMPLES_PER_FRAME: usize = 2 * mel::HOP;

pub struct AudioEncoder {
    mel: Mel,
    conv1: Conv1d,
    conv2: Conv1d,
    positions: Embedding,
    encoder: Encoder,
    /// It always takes this many, padding shorter audio.
    pub frames: usize,
}

impl AudioEncoder {
    pub fn load<'a>(file: &Gguf, keys: Keys, loader: &'a Loader<'a>) -> Result<Self> {
        let frontend = file.keys("stt.frontend");
        let w = loader.at("enc").allowing_int16();
        for (key, value) in [
            ("sample_rate", SAMPLE_RATE as usize),
            ("n_fft", mel::FFT),
            ("win_length", mel::FFT),
            ("hop_length", mel::HOP),
        ] {
            frontend.only(key, value as u32)?;
        }
        let bands = keys.size("num_mel_bins")?;
        let frames = keys.size("max_source_positions")?;
        let tables = loader.at("frontend");
        let filters = tables.optional_floats("mel_filterbank", &[bands, mel::BINS])?;
        let window = tables.optional_floats("window", &[mel::FFT])?;
        ensure!(bands < mel::BINS, Model, "a spectrogram cannot have {bands} bands");
        let mel = Mel::new(bands, filters.as_deref(), window.as_deref());
        let shape = BlockShape::read(keys, true)?;
        let conv = |name, inputs, stride| {
            Conv1d::load(w.at(name), [inputs, shape.width, 3], ConvConfig { stride, padding: 1 }, true)
        };
        Ok(Self {
            mel,
            conv1: conv("conv.0", bands, 1)?,
            conv2: conv("conv.1", shape.width, 2)?,
            positions: Embedding::load(w.at("pos_emb"), frames, shape.width)?,
            encoder: Encoder::load(&w, shape)?,
            frames,
        })
    }

    /// How many samples it takes at once.
    pub fn window(&self) -> usize {
        self.frames * SAMPLES_PER_FRAME
    }

    pub fn spectrogram(&self, pcm: &[f32]) -> AudioWindow {
        let mel = Array { values: self.mel.compute(pcm, 2 * self.frames), width: self.mel.bands() };
        AudioWindow { mel, samples: pcm.len() }
    }

    pub fn embed<'g>(&self, mel: Tensor<'g>) -> Tensor<'g> {
        let x = self.conv1.forward(mel).gelu_erf().tap("enc.conv1.out");
        let x = self.conv2.forward(x).gelu_erf().tap("enc.conv2.out");
        x + self.positions.forward(x.graph, &Vec::from_iter(0..x.rows as u32)).tap("enc.pos_emb")
    }

    /// `x` has the frames of one window after another.
    pub fn transform<'g>(&self, x: Tensor<'g>, runner: &mut Runner) -> Result<Tensor<'g>> {
        let lengths = vec![self.frames; x.rows / self.frames];
        let (_, at) = runner.sequences(x.graph, &lengths, self.encoder.shape.heads, 1, Reach::ALL)?;
        Ok(self.encoder.forward(x, at))
    }
}
