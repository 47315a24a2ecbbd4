//! Moonshine: a decoder with RoPE, behind the encoder of either generation.

mod streaming;
mod waveform;

pub use streaming::Progress;
use streaming::StreamingEncoder;
use waveform::WaveformEncoder;

use super::checks::{Checker, Habits, Reader};
use super::excerpt::Padding;
use super::loops::plausible_tokens;
use super::reading::{Reading, Request, decode, forbid_early_end};
use super::words::Alignable;
use super::{Context, Family, Findings, Task, Traits};
use crate::audio::{Cutting, Piece, SAMPLE_RATE, samples};
use crate::decode::{Decoder, DecoderShape, Encoded, Step};
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Keys, Loader};
use crate::graph::{Rope, Runner, Tensor};
use crate::nn::{BlockShape, CrossDecoder, Embedding, Linear};
use crate::options::Options;

pub struct Moonshine {
    encoder: AudioEncoder,
    embedding: Embedding,
    decoder: CrossDecoder,
    head: Linear,
    shape: DecoderShape,
    start_token: u32,
    knows_only_english: bool,
}

enum AudioEncoder {
    Waveform(WaveformEncoder),
    Streaming(StreamingEncoder),
}

impl Moonshine {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>, streaming: bool) -> Result<Self> {
        let (keys, dec) = (
            file.keys(if streaming { "stt.moonshine_streaming" } else { "stt.moonshine" }),
            loader.at("dec"),
        );
        file.keys("stt.frontend").only("sample_rate", SAMPLE_RATE)?;
        keys.only("attention_bias", false)?;
        keys.only("decoder.tie_word_embeddings", !streaming)?;
        let decoder =
            CrossDecoder::load(&dec, rotating_blocks(&keys, "decoder", if streaming { 0.8 } else { 0.9 })?)?;
        let (BlockShape { layers, width, heads, .. }, vocabulary) =
            (decoder.shape, keys.size("decoder.vocab_size")?);
        let (encoder, (embedding, head)) = if streaming {
            let embedding = Embedding::load(dec.at("token_embd"), vocabulary, width)?;
            let head = Linear::load(dec.at("lm_head"), width, vocabulary, false)?;
            (AudioEncoder::Streaming(StreamingEncoder::load(loader, &keys, width)?), (embedding, head))
        } else {
            let encoder =
                WaveformEncoder::load(&loader.at("enc"), &keys, rotating_blocks(&keys, "encoder", 0.9)?)?;
            (AudioEncoder::Waveform(encoder), Embedding::load_tied(dec.at("token_embd"), vocabulary, width)?)
        };
        let (positions, end_token) =
            (keys.size("decoder.max_position_embeddings")?, keys.token("eos_token_id", vocabulary)?);
        let shape = DecoderShape {
            layers,
            heads,
            positions,
            vocabulary,
            end_token,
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
            start_token: keys.token("decoder_start_token_id", vocabulary)?,
        })
    }

    /// `None` while a stream has not yet given the encoder enough for a frame.
    fn encode(&self, context: &Context, runner: &mut Runner, piece: &Piece) -> Result<Option<Encoded>> {
        match &self.encoder {
            AudioEncoder::Waveform(encoder) => {
                let graph = runner.graph();
                let x = encoder.forward(&graph, runner, &piece.samples)?;
                let (mut caches, at) = runner.sequences(x, 1, self.shape.heads, self.shape.layers)?;
                self.decoder.remember(x, at);
                runner.run(&graph, &[])?;
                Ok(Some(Encoded::Attended { cache: caches.remove(0), frames: x.rows }))
            }
            AudioEncoder::Streaming(encoder) => {
                let live = &mut *context.live.borrow_mut();
                let is_open = live.is_partial;
                let mut progress = match live.encoder.take().filter(|progress| progress.leads_to(piece)) {
                    Some(progress) => progress,
                    None => encoder.start(runner, &self.decoder, piece, is_open)?,
                };
                let encoded =
                    encoder.advance(runner, &self.decoder, &mut progress, &piece.samples, !is_open)?;
                live.encoder = is_open.then_some(progress);
                Ok(encoded)
            }
        }
    }

    async fn transcribe(&self, context: &Context<'_>, piece: &Piece, request: Request) -> Result<Reading> {
        let Some(audio) = context.encode(|runner| self.encode(context, runner, piece))? else {
            return Ok(Reading::default());
        };
        let (prompt, heads) = (vec![self.start_token], Vec::new());
        let mut job = context.job(audio.clone(), prompt.clone(), plausible_tokens(piece.duration()));
        if request == Request::Forced {
            job.rules.push(forbid_early_end(self.shape.end_token, 1));
        }
        let samples_per_frame = match &self.encoder {
            AudioEncoder::Waveform(encoder) => encoder.samples_per_frame(),
            AudioEncoder::Streaming(encoder) => {
                // Its makers' limit, without which it would go on for 4,096 tokens.
                job.max_tokens = context
                    .options
                    .max_tokens
                    .unwrap_or((6.5 * piece.duration()) as usize + 24)
                    .min(job.max_tokens);
                encoder.samples_per_frame()
            }
        };
        let (outcome, fault) = decode(context, job, piece, request).await?;
        let alignable =
            Alignable { audio, samples_per_frame, prompt, heads, tokens: vec![outcome.scored_tokens()] };
        Ok(Reading { alignable: Some(alignable), ..Reading::untimed(context, piece, &outcome, fault) })
    }
}

/// Blocks whose self-attention rotates the leading part of each head, in neighbouring pairs.
fn rotating_blocks(keys: &Keys, half: &str, usual_part: f32) -> Result<BlockShape> {
    let mut shape = BlockShape::read(keys.at(half), false)?;
    let (head_dim, multiple) = (shape.heads.dim, keys.or("pad_head_dim_to_multiple_of", 0u32)?);
    let counted =
        ((head_dim as f32 * keys.or("partial_rotary_factor", usual_part)?) as usize).min(2 * head_dim);
    // Given an odd count, transformers turns one value more, at the speeds of the odd count.
    let dims = counted.next_multiple_of(2);
    let theta = keys.or("rope_theta", 10_000f32)?.powf(dims as f32 / counted as f32);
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
        let window = match &self.encoder {
            AudioEncoder::Waveform(_) => samples(64.0),
            AudioEncoder::Streaming(encoder) => encoder.window(),
        };
        Traits { window, batch: 16, seat: usize::MAX, is_small: true, ..Traits::default() }
    }

    /// Shorter pieces cost less for each second, and on LibriSpeech these lose no accuracy.
    fn cutting(&self, _: &Options) -> Cutting {
        Cutting { shortest: samples(6.0), longest: samples(14.0), whole: samples(30.0), overlap: 0 }
    }

    fn read<'a>(&'a self, context: &'a Context, piece: Piece, following: Piece) -> Task<'a, Findings> {
        Box::pin(Checker { model: self, context }.read(piece, following))
    }
}

impl Reader for Moonshine {
    fn habits(&self) -> Habits {
        const PADDINGS: [Padding; 5] = [
            Padding { before: 0.5, after: 0.5 },
            Padding { before: 0.1, after: 0.5 },
            Padding { before: 0.5, after: 0.1 },
            Padding { before: 0.0, after: 0.0 },
            Padding { before: 1.0, after: 1.0 },
        ];
        Habits {
            pads_to_window: false,
            takes_lead_in: matches!(self.encoder, AudioEncoder::Waveform(_)),
            sentence_pause: 0.9,
            knows_only_english: self.knows_only_english,
            paddings: &PADDINGS,
        }
    }

    fn read_once<'a>(
        &'a self,
        context: &'a Context,
        piece: &'a Piece,
        request: Request,
    ) -> Task<'a, Reading> {
        Box::pin(self.transcribe(context, piece, request))
    }
}
