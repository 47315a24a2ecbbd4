//! Whisper's front half: a log-mel spectrogram, two convolutions and an encoder. MOSS has it too.
//!
//! Reference: `AudioEncoder` in <https://github.com/openai/whisper/blob/main/whisper/model.py>

use super::padding::KeptFrames;
use crate::audio::{Mel, SAMPLE_RATE, mel};
use crate::decode::{AudioWindow, PaddingFrames};
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Keys};
use crate::graph::{Array, Cache, ConvConfig, Graph, Heads, Positions, Reach, Runner, Span, Tensor};
use crate::nn::{BlockShape, Conv1d, Embedding, Encoder, Loader, Weights};

/// The second convolution halves the rate of the spectrogram.
pub const SAMPLES_PER_FRAME: usize = 2 * mel::HOP;
/// So many frames after its audio, a window's frames are all the same until the last one.
const SETTLING_FRAMES: usize = 3;

pub struct AudioEncoder {
    mel: Mel,
    conv1: Conv1d,
    conv2: Conv1d,
    positions: Embedding,
    encoder: Encoder,
    /// A window has this many. Shorter audio is padded.
    pub frames: usize,
}

impl AudioEncoder {
    /// `w` is the encoder's weights, at the precision that its family allows.
    pub fn load<'a>(file: &Gguf, keys: Keys, loader: &'a Loader<'a>, w: &Weights) -> Result<Self> {
        let frontend = file.keys("stt.frontend");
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
            encoder: Encoder::load(w, shape)?,
            frames,
        })
    }

    /// How many samples it takes at once.
    pub fn window(&self) -> usize {
        self.frames * SAMPLES_PER_FRAME
    }

    pub fn spectrogram(&self, pcm: &[f32], padding: PaddingFrames) -> AudioWindow {
        let frames = match padding {
            PaddingFrames::All => self.frames,
            // One frame stands for the padding, and one for the window's end.
            PaddingFrames::Sampled => self.frames.min(frames_of(pcm.len()) + SETTLING_FRAMES + 2),
        };
        let mel = Array { values: self.mel.compute(pcm, 2 * frames), width: self.mel.bands() };
        AudioWindow { mel, samples: pcm.len(), padding }
    }

    /// All the frames of a window.
    pub fn embed<'g>(&self, mel: Tensor<'g>) -> Tensor<'g> {
        let x = self.conv1.forward(mel).gelu_erf().tap("enc.conv1.out");
        let x = self.conv2.forward(x).gelu_erf().tap("enc.conv2.out");
        // If the spectrogram ends early, its last frame but one fills the rest.
        let last_row = x.rows as u32 - 1;
        let rows = (0..self.frames as u32 - 1).map(|frame| frame.min(last_row - 1)).chain([last_row]);
        let x = x.pick(&Vec::from_iter(rows));
        x + self.positions.forward(x.graph, &Vec::from_iter(0..x.rows as u32)).tap("enc.pos_emb")
    }

    /// `x` has every frame of each window, and the result has only the `kept` ones.
    pub fn transform<'g>(
        &self,
        x: Tensor<'g>,
        kept: &[KeptFrames],
        runner: &mut Runner,
    ) -> Result<Tensor<'g>> {
        let graph = x.graph;
        let heads = self.encoder.shape.heads;
        let (caches, at_all) =
            runner.sequences(graph, &vec![self.frames; kept.len()], heads, 1, Reach::ALL)?;
        let (_, at_kept) = kept_sequences(runner, graph, kept, heads, 1)?;
        let mut kept_rows = Vec::new();
        let mut spans = Vec::new();
        for (window, (cache, kept)) in caches.into_iter().zip(kept).enumerate() {
            kept_rows.extend(kept.positions.iter().map(|position| (window * self.frames) as u32 + position));
            spans.push(Span { cache, start: 0, rows: kept.positions.len(), keys: self.frames });
        }

        // In the first block, the kept frames attend to all.
        let first = &self.encoder.blocks[0];
        first.store_keys_values(x, at_all);
        let x = first.attend(x.pick(&kept_rows), graph.positions(spans, Reach::ALL)).tap("enc.block.0.out");
        Ok(self.encoder.forward_from(1, x, at_kept))
    }
}

pub fn frames_of(samples: usize) -> usize {
    samples.div_ceil(SAMPLES_PER_FRAME)
}

/// A cache for the kept frames of each window, and the positions of their rows.
pub fn kept_sequences<'g>(
    runner: &mut Runner,
    graph: &'g Graph,
    kept: &[KeptFrames],
    heads: Heads,
    layers: usize,
) -> Result<(Vec<Cache>, Positions<'g>)> {
    let lengths = Vec::from_iter(kept.iter().map(|kept| kept.positions.len()));
    let mut caches = runner.whole_caches(&lengths, heads, layers)?;
    let mut spans = Vec::new();
    for (cache, kept) in caches.iter_mut().zip(kept) {
        cache.key_bias.clone_from(&kept.key_bias);
        spans.push(Span::append(cache, 0, kept.positions.len()));
    }
    Ok((caches, graph.positions(spans, Reach::ALL)))
}
