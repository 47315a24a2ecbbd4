//! The first Moonshine's encoder: three convolutions over the raw waveform, then blocks with RoPE.
//!
//! Reference: `MoonshineEncoder` in <https://github.com/huggingface/transformers/blob/main/src/transformers/models/moonshine/modeling_moonshine.py>

use crate::audio::samples;
use crate::decode::Encoded;
use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::{ConvConfig, NormKind, Reach, Runner, Tensor};
use crate::nn::{BlockShape, Conv1d, CrossDecoder, Encoder, LayerNorm, Weights, tap_rope_tables};

pub struct WaveformEncoder {
    conv1: Conv1d,
    norm: LayerNorm,
    conv2: Conv1d,
    conv3: Conv1d,
    encoder: Encoder,
}

impl WaveformEncoder {
    pub fn load(w: &Weights, keys: &Keys, shape: BlockShape) -> Result<Self> {
        let stem = w.at("conv");
        let keys = keys.at("conv_stem");
        let channels = keys.sizes::<3>("channels")?;
        let kernel_sizes = keys.sizes::<3>("kernel_sizes")?;
        let strides = keys.sizes::<3>("strides")?;
        let conv = |i: usize, inputs| {
            Conv1d::load(
                stem.at(i),
                [inputs, channels[i], kernel_sizes[i]],
                ConvConfig { stride: strides[i], padding: 0 },
                i > 0,
            )
        };
        keys.only("groupnorm_num_groups", 1)?;
        let eps = keys.or("groupnorm_eps", 1e-5)?;
        let loaded = Self {
            conv1: conv(0, 1)?,
            norm: LayerNorm::load_kind(stem.at("norm"), NormKind::Group, channels[0], eps, true)?,
            conv2: conv(1, channels[0])?,
            conv3: conv(2, channels[1])?,
            encoder: Encoder::load(w, shape)?,
        };
        ensure!(
            loaded.samples_for(2) <= samples(1.0),
            Model,
            "the convolutions' strides are too long for speech"
        );
        Ok(loaded)
    }

    /// The group norm spans all of time, so each chunk is encoded alone, never in a padded batch.
    pub fn encode(&self, runner: &mut Runner, decoder: &CrossDecoder, pcm: &[f32]) -> Result<Encoded> {
        let mut pcm = pcm.to_vec();
        pcm.resize(pcm.len().max(self.samples_for(1)), 0.0);
        let graph = runner.graph();
        let x = self.stem(graph.input(pcm, 1).tap("enc.audio.in"));
        let (_, at) = runner.sequences(&graph, &[x.rows], self.encoder.shape.heads, 1, Reach::ALL)?;
        if let Some(rope) = self.encoder.shape.rope {
            tap_rope_tables("enc.rope", rope, at);
        }
        let x = self.encoder.forward(x, at).tap("enc.final");

        let (mut caches, at) =
            runner.sequences(&graph, &[x.rows], decoder.shape.heads, decoder.shape.layers, Reach::ALL)?;
        decoder.store_keys_values(x, at);
        runner.run(&graph, &[])?;
        Ok(Encoded::Attended { cache: caches.remove(0), frames: x.rows })
    }

    fn stem<'g>(&self, pcm: Tensor<'g>) -> Tensor<'g> {
        let x = self.conv1.forward(pcm).tanh().tap("enc.conv1.out");
        let x = self.norm.forward(x).tap("enc.groupnorm.out");
        let x = self.conv2.forward(x).gelu_erf().tap("enc.conv2.out");
        self.conv3.forward(x).gelu_erf().tap("enc.conv3.out")
    }

    /// One frame needs 895 samples, and each further one 384.
    fn samples_for(&self, frames: usize) -> usize {
        self.conv1.inputs_for(self.conv2.inputs_for(self.conv3.inputs_for(frames)))
    }

    pub fn samples_per_frame(&self) -> usize {
        self.samples_for(2) - self.samples_for(1)
    }
}
