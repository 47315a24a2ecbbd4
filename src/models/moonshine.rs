//! Moonshine: three convolutions over the raw waveform, then an encoder and a decoder with RoPE.

use super::checks::read_checked;
use super::reading::{Reading, plausible_tokens};
use super::words::Alignable;
use super::{Context, Family, Findings, Task, Traits};
use crate::audio::{Cutting, Piece, SAMPLE_RATE, samples};
use crate::decode::{Decoder, DecoderShape, Encoded, Step};
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Keys, Loader, Weights};
use crate::graph::{NormKind, Reach, Rope, Runner, Span, Tensor, Window};
use crate::nn::{BlockShape, Conv1d, CrossDecoder, Embedding, Encoder, LayerNorm, Linear, tap_rope_tables};
use crate::options::Options;

pub struct Moonshine {
    stem: Stem,
    encoder: Encoder,
    embedding: Embedding,
    decoder: CrossDecoder,
    head: Linear,
    shape: DecoderShape,
    start_token: u32,
}

struct Stem {
    conv1: Conv1d,
    norm: LayerNorm,
    conv2: Conv1d,
    conv3: Conv1d,
}

impl Stem {
    fn load(w: Weights, keys: Keys) -> Result<Self> {
        let (channels, taps, strides) =
            (keys.sizes::<3>("channels")?, keys.sizes::<3>("kernel_sizes")?, keys.sizes::<3>("strides")?);
        let conv = |i: usize, inputs| {
            Conv1d::load(
                w.at(i),
                [inputs, channels[i], taps[i]],
                Window { stride: strides[i], padding: 0 },
                i > 0,
            )
        };
        keys.only("groupnorm_num_groups", 1)?;
        let eps = keys.or("groupnorm_eps", 1e-5)?;
        let stem = Self {
            conv1: conv(0, 1)?,
            norm: LayerNorm::load_kind(w.at("norm"), NormKind::Group, channels[0], eps, true)?,
            conv2: conv(1, channels[0])?,
            conv3: conv(2, channels[1])?,
        };
        ensure!(
            stem.samples_for(1) <= samples(1.0),
            Model,
            "the convolutions' strides are too long for speech"
        );
        Ok(stem)
    }

    fn forward<'g>(&self, pcm: Tensor<'g>) -> Tensor<'g> {
        let x = self.conv1.forward(pcm).tanh().tap("enc.conv1.out");
        let x = self.norm.forward(x).tap("enc.groupnorm.out");
        let x = self.conv2.forward(x).gelu_erf().tap("enc.conv2.out");
        self.conv3.forward(x).gelu_erf().tap("enc.conv3.out")
    }

    /// One frame of output needs 895 samples, and each further one 384.
    fn samples_for(&self, frames: usize) -> usize {
        self.conv1.inputs_for(self.conv2.inputs_for(self.conv3.inputs_for(frames)))
    }
}

impl Moonshine {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Self> {
        let (keys, enc, dec) = (file.keys("stt.moonshine"), loader.at("enc"), loader.at("dec"));
        file.keys("stt.frontend").only("sample_rate", SAMPLE_RATE)?;
        keys.only("attention_bias", false)?;
        keys.only("decoder.tie_word_embeddings", true)?;
        let encoder = Encoder::load(&enc, block_shape(&keys, "encoder")?)?;
        let decoder = CrossDecoder::load(&dec, block_shape(&keys, "decoder")?)?;
        let vocabulary = keys.size("decoder.vocab_size")?;
        let (embedding, head) = Embedding::load_tied(dec.at("token_embd"), vocabulary, decoder.shape.width)?;
        let shape = DecoderShape {
            layers: decoder.shape.layers,
            heads: decoder.shape.heads,
            positions: keys.size("decoder.max_position_embeddings")?,
            vocabulary,
            end_token: keys.token("eos_token_id", vocabulary)?,
            gated_step: 20,
            gates_whole_prompt: true,
        };
        let start_token = keys.token("decoder_start_token_id", vocabulary)?;
        let stem = Stem::load(enc.at("conv"), keys.at("conv_stem"))?;
        Ok(Self { stem, encoder, embedding, decoder, head, shape, start_token })
    }

    /// The group norm spans all of time, so each piece is encoded alone, never in a padded batch.
    fn encode(&self, runner: &mut Runner, pcm: &[f32]) -> Result<Encoded> {
        let mut pcm = pcm.to_vec();
        pcm.resize(pcm.len().max(self.stem.samples_for(1)), 0.0);
        let graph = runner.graph();
        let x = self.stem.forward(graph.input(pcm, 1).tap("enc.audio.in"));

        let frames = x.rows;
        let scratch = runner.cache(self.encoder.shape.heads, 1, frames)?;
        let at = graph.positions(vec![Span::append(&scratch, 0, frames)], Reach::ALL);
        self.encoder.shape.rope.inspect(|&rope| tap_rope_tables("enc.rope", rope, at));
        let x = self.encoder.forward(x, at).tap("enc.final");

        let cache = runner.cache(self.shape.heads, self.shape.layers, frames)?;
        self.decoder.remember(x, graph.positions(vec![Span::append(&cache, 0, frames)], Reach::ALL));
        runner.run(&graph, &[])?;
        Ok(Encoded::Attended { cache, frames })
    }
}

/// Self-attention rotates the leading part of each head, in neighbouring pairs.
fn block_shape(keys: &Keys, half: &str) -> Result<BlockShape> {
    let mut shape = BlockShape::read(keys.at(half), false)?;
    let (head_dim, multiple) = (shape.heads.dim, keys.or("pad_head_dim_to_multiple_of", 0u32)?);
    let dims = (head_dim as f32 * keys.or("partial_rotary_factor", 0.9)?) as usize / 2 * 2;
    let theta = keys.or("rope_theta", 10_000.0)?;
    ensure!(
        (2..=head_dim).contains(&dims) && theta > 1.0,
        Model,
        "RoPE cannot turn {dims} of {head_dim} values with base {theta}"
    );
    shape.heads.padded_dim = head_dim.next_multiple_of(multiple.clamp(1, 256) as usize);
    Ok(BlockShape { rope: Some(Rope { head_dim, dims, theta, interleaved: true }), ..shape })
}

impl Decoder for Moonshine {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g> {
        let x = self.embedding.forward(step.at.graph, &step.tokens).tap("dec.token_emb").tap("dec.embed_sum");
        self.decoder.forward(x, step.at, step.audio)
    }

    fn head(&self) -> &Linear {
        &self.head
    }
}

impl Family for Moonshine {
    fn traits(&self) -> Traits {
        Traits { window: samples(64.0), batch: 16, seat: usize::MAX, ..Traits::default() }
    }

    /// Shorter pieces cost less for each second, and on LibriSpeech these lose no accuracy.
    fn cutting(&self, _: &Options) -> Cutting {
        Cutting { shortest: samples(6.0), longest: samples(14.0), whole: samples(20.0), overlap: 0 }
    }

    fn read<'a>(&'a self, context: &'a Context, piece: Piece) -> Task<'a, Findings> {
        Box::pin(read_checked(context, piece, false, async move |piece| {
            let audio = context.encode(|runner| self.encode(runner, &piece.samples))?;
            let (prompt, samples_per_frame) =
                (vec![self.start_token], self.stem.samples_for(2) - self.stem.samples_for(1));
            let outcome =
                context.decode(context.job(audio.clone(), prompt.clone(), plausible_tokens(piece))).await?;
            let alignable = Alignable {
                audio,
                samples_per_frame,
                prompt,
                heads: Vec::new(),
                tokens: vec![outcome.scored_tokens()],
            };
            Ok(Reading { alignable: Some(alignable), ..Reading::untimed(context, piece, &outcome) })
        }))
    }
}
