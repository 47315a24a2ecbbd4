//! MOSS-Transcribe-Diarize: Whisper's encoder feeds a Qwen3 language model, which writes who said
//! what and when as plain text.

mod embeddings;
mod ledger;
mod parser;
mod prompt;
mod qwen3;
mod reading;
mod screen;

use std::rc::Rc;

pub use ledger::Ledger;
use prompt::Prompt;
use qwen3::Qwen3;

use super::whisper::{AudioEncoder, SAMPLES_PER_FRAME};
use super::{Context, Family, Findings, Task, Traits};
use crate::audio::{Cutting, Piece, samples};
use crate::decode::{AudioWindow, Decoder, DecoderShape, Encoded, Step};
use crate::error::{Result, ensure};
use crate::gguf::{Gguf, Loader};
use crate::graph::{Array, NormKind, Runner, Taps, Tensor};
use crate::nn::{Embedding, LayerNorm, Linear};
use crate::options::Options;

/// The longest single pass, in seconds, unless the caller chooses another.
const WINDOW: f64 = 1800.0;
const LONGEST_OVERLAP: usize = samples(120.0);
/// Positions that a second of audio takes with its markers, and with a dense transcript too.
const PROMPT_RATE: f64 = 13.5;
const TOTAL_RATE: f64 = 26.0;

pub struct Moss {
    encoder: AudioEncoder,
    /// How many frames make one token.
    merge: usize,
    adaptor: Adaptor,
    embedding: Embedding,
    decoder: Qwen3,
    head: Linear,
    shape: DecoderShape,
    prompt: Prompt,
}

struct Adaptor {
    fc1: Linear,
    fc2: Linear,
    norm: LayerNorm,
}

impl Adaptor {
    fn forward<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.norm.forward(self.fc2.forward(self.fc1.forward(x).silu()))
    }
}

impl Moss {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Self> {
        let (keys, dec, w) = (file.keys("stt.moss"), loader.at("dec"), loader.at("adaptor"));
        keys.only("decoder.tie_word_embeddings", true)?;
        let (encoder, merge) =
            (AudioEncoder::load(file, keys.at("encoder"), loader)?, keys.size("audio_merge_size")?);
        ensure!(
            encoder.frames.is_multiple_of(merge),
            Model,
            "{} frames cannot be merged by {merge}",
            encoder.frames
        );
        let decoder = Qwen3::load(&dec, &keys.at("decoder"))?;
        let (width, vocabulary) = (decoder.width, keys.size("decoder.vocab_size")?);
        let adaptor = Adaptor {
            fc1: Linear::load(w.at("fc1"), keys.size("adaptor.input_dim")?, width, true)?,
            fc2: Linear::load(w.at("fc2"), width, width, true)?,
            norm: LayerNorm::load_kind(
                w.at("norm_out"),
                NormKind::Layer,
                width,
                keys.get("decoder.rms_norm_eps")?,
                true,
            )?,
        };
        let (embedding, head) = Embedding::load_tied(dec.at("token_embd"), vocabulary, width)?;
        let shape = DecoderShape {
            layers: decoder.layers(),
            heads: decoder.heads,
            positions: keys.size("decoder.max_position_embeddings")?,
            vocabulary,
            end_token: file.keys("tokenizer.ggml").token("eos_token_id", vocabulary)?,
            gated_step: 8,
            gates_whole_prompt: false,
        };
        Ok(Self {
            encoder,
            merge,
            adaptor,
            embedding,
            decoder,
            head,
            shape,
            prompt: Prompt::read(&keys, vocabulary)?,
        })
    }

    fn encode_windows(&self, runner: &mut Runner, windows: Vec<AudioWindow>) -> Result<Vec<Encoded>> {
        if let Some(first) = windows.first().filter(|_| runner.log.is_some()) {
            runner.keep_tap("enc.mel.in".into(), first.mel.transposed(), Taps::First);
        }
        let tokens = Vec::from_iter(
            windows.iter().map(|window| window.samples.div_ceil(self.merge * SAMPLES_PER_FRAME)),
        );
        let graph = runner.graph();
        let embed = |AudioWindow { mel, .. }| {
            self.encoder.embed(graph.input(mel.values, mel.width)).tap("enc.pos_add.out")
        };
        let Some(x) = windows.into_iter().map(embed).reduce(Tensor::above) else { return Ok(Vec::new()) };
        let x = self.encoder.transform(x, runner)?.tap("enc.ln_post.out");
        runner.run(&graph, &[x])?;

        let frames: Vec<_> = runner.rows(0).collect();
        let heard = frames
            .chunks(self.encoder.frames)
            .zip(&tokens)
            .flat_map(|(frames, tokens)| &frames[..tokens * self.merge]);
        let graph = runner.graph_with(Taps::Append);
        let merged =
            graph.input(Vec::from_iter(heard.copied()).concat(), self.merge * x.width).tap("enc.merge.out");
        runner.run(&graph, &[self.adaptor.forward(merged).tap("enc.adaptor.out")])?;
        let (mut rows, width) = (runner.rows(0), self.decoder.width);
        let own = |count| {
            self.audio(Rc::new(Array { values: Vec::from_iter(rows.by_ref().take(count)).concat(), width }))
        };
        Ok(tokens.into_iter().map(own).collect())
    }

    fn audio(&self, embeddings: Rc<Array>) -> Encoded {
        Encoded::Injected { embeddings, placeholder: self.prompt.audio_token }
    }

    /// How many samples fit the context, at `rate` positions a second.
    fn room(&self, rate: f64) -> usize {
        samples((self.shape.positions.saturating_sub(self.prompt.overhead() + 256) as f64 / rate).max(10.0))
    }
}

impl Decoder for Moss {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g> {
        let x = self.embedding.forward(step.at.graph, &step.tokens).tap("dec.token_emb");
        self.decoder.forward(step.inject_audio(x).tap("dec.audio_injected"), step.at)
    }

    fn head(&self) -> &Linear {
        &self.head
    }
}

impl Family for Moss {
    fn traits(&self) -> Traits {
        Traits {
            window: self.room(PROMPT_RATE),
            batch: 8,
            seat: samples(WINDOW / 8.0),
            takes_prompts: true,
            takes_window: true,
            times_segments: true,
            tells_speakers: true,
            takes_any_language: true,
            ..Traits::default()
        }
    }

    fn cutting(&self, options: &Options) -> Cutting {
        let window = samples(options.window.unwrap_or(WINDOW)).min(self.room(TOTAL_RATE));
        Cutting {
            shortest: window - window / 10,
            longest: window,
            whole: window,
            overlap: (window / 3).min(LONGEST_OVERLAP),
        }
    }

    fn read<'a>(&'a self, context: &'a Context, piece: Piece, _: Piece) -> Task<'a, Findings> {
        Box::pin(reading::read(self, context, piece))
    }
}
