//! Moonshine's weights, and its decoder.
//!
//! Reference: <https://github.com/huggingface/transformers/blob/main/src/transformers/models/moonshine/modeling_moonshine.py>

use super::streaming::StreamingEncoder;
use super::waveform::WaveformEncoder;
use crate::audio::{SAMPLE_RATE, samples};
use crate::decode::{Decoder, DecoderInput, DecoderShape};
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Keys};
use crate::graph::{Rope, Tensor};
use crate::nn::{BlockShape, CrossDecoder, Embedding, Linear, Loader};

pub struct Moonshine {
    pub encoder: MoonshineEncoder,
    embedding: Embedding,
    pub decoder: CrossDecoder,
    head: Linear,
    shape: DecoderShape,
    pub start_token: u32,
    pub knows_only_english: bool,
}

impl Moonshine {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>, is_streaming: bool) -> Result<Self> {
        let keys = file.keys(if is_streaming { "stt.moonshine_streaming" } else { "stt.moonshine" });
        file.keys("stt.frontend").only("sample_rate", SAMPLE_RATE)?;
        keys.only("attention_bias", false)?;
        keys.only("decoder.tie_word_embeddings", !is_streaming)?;

        let dec = loader.at("dec");
        let usual_rotary_part = if is_streaming { 0.8 } else { 0.9 };
        let blocks = rotating_blocks(&keys, "decoder", usual_rotary_part)?;
        let decoder = CrossDecoder::load(&dec, blocks, dec.precision)?;
        let BlockShape { layers, width, heads, .. } = decoder.shape;
        let vocab_size = keys.size("decoder.vocab_size")?;
        let (embedding, head) = if is_streaming {
            let embedding = Embedding::load(dec.at("token_embd"), vocab_size, width)?;
            (embedding, Linear::load(dec.at("lm_head"), width, vocab_size, false)?)
        } else {
            Embedding::load_tied(dec.at("token_embd"), vocab_size, width)?
        };

        let enc = loader.at("enc").allowing_int16();
        let encoder = if is_streaming {
            MoonshineEncoder::Streaming(StreamingEncoder::load(&enc, &loader.at("adapter"), &keys, width)?)
        } else {
            let blocks = rotating_blocks(&keys, "encoder", usual_rotary_part)?;
            MoonshineEncoder::Waveform(WaveformEncoder::load(&enc, &keys, blocks)?)
        };
        let shape = DecoderShape {
            layers,
            heads,
            positions: keys.size("decoder.max_position_embeddings")?,
            vocab_size,
            end_token: keys.token("eos_token_id", vocab_size)?,
            gated_step: 20,
            gates_whole_prompt: true,
        };
        Ok(Self {
            encoder,
            embedding,
            decoder,
            head,
            shape,
            knows_only_english: file.keys("general").or("languages", Vec::<&str>::new())? == ["en"],
            start_token: keys.token("decoder_start_token_id", vocab_size)?,
        })
    }
}

impl Decoder for Moonshine {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g> {
        let x =
            self.embedding.forward(input.at.graph, &input.tokens).tap("dec.token_emb").tap("dec.embed_sum");
        self.decoder.forward(x, input.at, input.audio)
    }

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        self.head.forward(hidden)
    }
}

pub enum MoonshineEncoder {
    Waveform(WaveformEncoder),
    Streaming(StreamingEncoder),
}

impl MoonshineEncoder {
    /// In samples.
    pub fn longest_input(&self) -> usize {
        match self {
            Self::Waveform(_) => samples(64.0),
            Self::Streaming(encoder) => encoder.longest_input(),
        }
    }

    pub fn samples_per_frame(&self) -> usize {
        match self {
            Self::Waveform(encoder) => encoder.samples_per_frame(),
            Self::Streaming(encoder) => encoder.samples_per_frame(),
        }
    }
}

/// Blocks whose self-attention rotates the leading part of each head, in neighbouring pairs.
fn rotating_blocks(keys: &Keys, half: &str, usual_part: f32) -> Result<BlockShape> {
    let mut shape = BlockShape::read(keys.at(half), false)?;
    let head_dim = shape.heads.dim;
    let multiple = keys.or("pad_head_dim_to_multiple_of", 0u32)?;
    let counted =
        ((head_dim as f32 * keys.or("partial_rotary_factor", usual_part)?) as usize).min(2 * head_dim);
    // Given an odd count, transformers rotates one value more, at the speeds of the odd count.
    let dims = counted.next_multiple_of(2);
    let theta = keys.or("rope_theta", 10_000f32)?.powf(dims as f32 / counted as f32);
    ensure!(
        (2..=head_dim).contains(&dims) && theta > 1.0,
        Model,
        "RoPE cannot rotate {dims} of {head_dim} values with base {theta}"
    );
    shape.heads.padded_dim = head_dim.next_multiple_of(multiple.clamp(1, 256) as usize);
    Ok(BlockShape { rope: Some(Rope { head_dim, dims, theta, interleaved: true }), ..shape })
}
