//! MOSS's weights, and the graphs of its encoder, its adaptor and its decoder.
//!
//! Reference: <https://huggingface.co/OpenMOSS-Team/MOSS-Transcribe-Diarize>

use std::sync::Arc;

use super::prompt::Prompt;
use super::qwen3::Qwen3;
use crate::audio::samples;
use crate::decode::{AudioWindow, Decoder, DecoderInput, DecoderShape, Encoded, WindowEncoder};
use crate::error::{Result, ensure};
use crate::gguf::Gguf;
use crate::graph::{Array, NormKind, Runner, Taps, Tensor};
use crate::models::whisper::{AudioEncoder, KeptFrames, SAMPLES_PER_FRAME};
use crate::nn::{Embedding, LayerNorm, Linear, Loader};

pub struct Moss {
    pub encoder: AudioEncoder,
    /// How many frames make one token.
    merge: usize,
    adaptor: Adaptor,
    embedding: Embedding,
    pub decoder: Qwen3,
    head: Linear,
    pub shape: DecoderShape,
    pub prompt: Prompt,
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
        let keys = file.keys("stt.moss");
        let dec = loader.at("dec");
        let w = loader.at("adaptor");
        keys.only("decoder.tie_word_embeddings", true)?;
        let encoder =
            AudioEncoder::load(file, keys.at("encoder"), loader, &loader.at("enc").allowing_int16())?;
        let merge = keys.size("audio_merge_size")?;
        ensure!(
            encoder.frames.is_multiple_of(merge),
            Model,
            "{} frames cannot be merged by {merge}",
            encoder.frames
        );
        let decoder = Qwen3::load(&dec, &keys.at("decoder"))?;
        let width = decoder.width;
        let vocab_size = keys.size("decoder.vocab_size")?;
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
        let (embedding, head) = Embedding::load_tied(dec.at("token_embd"), vocab_size, width)?;
        let shape = DecoderShape {
            layers: decoder.layers(),
            heads: decoder.heads,
            positions: keys.size("decoder.max_position_embeddings")?,
            vocab_size,
            end_token: file.keys("tokenizer.ggml").token("eos_token_id", vocab_size)?,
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
            prompt: Prompt::read(&keys, vocab_size)?,
        })
    }

    pub fn audio(&self, embeddings: Arc<Array>) -> Encoded {
        Encoded::Injected { embeddings, placeholder: self.prompt.audio_token }
    }

    /// How many samples fit the decoder's positions, at `rate` positions a second.
    pub fn samples_that_fit(&self, rate: f64) -> usize {
        let positions = self.shape.positions.saturating_sub(self.prompt.overhead() + 256);
        samples((positions as f64 / rate).max(10.0))
    }
}

impl WindowEncoder for Moss {
    fn encode(&self, runner: &mut Runner, windows: &[&AudioWindow]) -> Result<Vec<Encoded>> {
        if let Some((log, first)) = runner.gate_log.as_ref().zip(windows.first()) {
            log.keep("enc.mel.in".into(), first.mel.transposed(), Taps::First);
        }
        let samples_per_token = self.merge * SAMPLES_PER_FRAME;
        let token_counts =
            Vec::from_iter(windows.iter().map(|window| window.samples.div_ceil(samples_per_token)));
        let graph = runner.graph();
        let embed = |&AudioWindow { mel, .. }: &&AudioWindow| {
            self.encoder.embed(graph.input(mel.values.clone(), mel.width)).tap("enc.pos_add.out")
        };
        let Some(x) = windows.iter().map(embed).reduce(Tensor::above) else { return Ok(Vec::new()) };
        let all_frames = Vec::from_iter(windows.iter().map(|_| KeptFrames::all(self.encoder.frames)));
        let x = self.encoder.transform(x, &all_frames, runner)?.tap("enc.ln_post.out");
        runner.run(&graph, &[x])?;

        // The frames of each window's padding are dropped.
        let frames: Vec<_> = runner.rows(0).collect();
        let by_window = frames.chunks(self.encoder.frames).zip(&token_counts);
        let kept = by_window.flat_map(|(frames, tokens)| &frames[..tokens * self.merge]);
        let graph = runner.graph_with(Taps::Append);
        let merged =
            graph.input(Vec::from_iter(kept.copied()).concat(), self.merge * x.width).tap("enc.merge.out");
        runner.run(&graph, &[self.adaptor.forward(merged).tap("enc.adaptor.out")])?;

        let mut rows = runner.rows(0);
        let of_window = |count| {
            let values = Vec::from_iter(rows.by_ref().take(count)).concat();
            self.audio(Arc::new(Array { values, width: self.decoder.width }))
        };
        Ok(token_counts.into_iter().map(of_window).collect())
    }
}

impl Decoder for Moss {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g> {
        let x = self.embedding.forward(input.at.graph, &input.tokens).tap("dec.token_emb");
        self.decoder.forward(input.inject_audio(x).tap("dec.audio_injected"), input.at)
    }

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        self.head.forward(hidden)
    }
}
