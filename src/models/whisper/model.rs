//! Whisper's weights, and the graphs of its encoder and its decoder.
//!
//! Reference: <https://github.com/openai/whisper/blob/main/whisper/model.py>

use super::alignment_heads;
use super::encoder::{AudioEncoder, frames_of, kept_sequences};
use super::padding::{KeptFrames, Sampling};
use super::tokens::Tokens;
use crate::decode::{
    AudioWindow, Decoder, DecoderInput, DecoderShape, Encoded, PaddingFrames, WindowEncoder,
};
use crate::error::Result;
use crate::gguf::Gguf;
use crate::graph::{Runner, Tensor};
use crate::nn::{BlockShape, CrossDecoder, Embedding, Linear, Loader};

const BASE_WIDTH: usize = 512;

pub struct Whisper {
    pub encoder: AudioEncoder,
    /// Whether it is wider than whisper-base.
    pub is_wide: bool,
    pub sampling: Option<Sampling>,
    embedding: Embedding,
    positions: Embedding,
    decoder: CrossDecoder,
    head: Linear,
    pub shape: DecoderShape,
    pub tokens: Tokens,
    /// The layers and heads whose attention follows the speech, if they are known.
    pub alignment_heads: Vec<[usize; 2]>,
}

impl Whisper {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Self> {
        let keys = file.keys("stt.whisper");
        let dec = loader.at("dec");
        keys.only("decoder.tie_word_embeddings", true)?;
        keys.only("decoder.scale_embedding", false)?;
        let is_wide = keys.size("encoder.d_model")? > BASE_WIDTH;
        // With coarser scales, whisper-base comes too near the bounds of its gates.
        let enc = if is_wide { loader.at("enc").allowing_int8() } else { loader.at("enc").allowing_int16() };
        let encoder = AudioEncoder::load(file, keys.at("encoder"), loader, &enc)?;
        let decoder = CrossDecoder::load(&dec, BlockShape::read(keys.at("decoder"), true)?, enc.precision)?;
        let BlockShape { layers, width, heads, .. } = decoder.shape;
        let vocab_size = keys.size("decoder.vocab_size")?;
        let max_positions = keys.size("decoder.max_target_positions")?;
        let (embedding, head) = Embedding::load_tied(dec.at("token_embd"), vocab_size, width)?;
        let positions = Embedding::load(dec.at("pos_emb"), max_positions, width)?;
        let mut tokens = Tokens::read(file, vocab_size)?;
        let encoder_layers = keys.size("encoder.n_layers")?;
        // Turbo's decoder was cut down and retrained to transcribe only, yet its files say that it translates.
        tokens.translate.take_if(|_| layers < encoder_layers);
        let shape = DecoderShape {
            layers,
            heads,
            positions: max_positions,
            vocab_size,
            end_token: tokens.end,
            gated_step: 20,
            gates_whole_prompt: true,
        };
        let known_pairs = alignment_heads::of_variant(file.keys("stt").or("variant", "")?);
        let pairs = keys.or("alignment_heads", known_pairs.to_vec())?;
        let pairs = pairs.as_chunks::<2>().0.iter().map(|pair| pair.map(|index| index as usize));
        let alignment_heads = pairs.filter(|&[layer, head]| layer < layers && head < heads.queries).collect();
        let sampling = Sampling::of(width, keys.size("encoder.num_mel_bins")?, layers);
        Ok(Self {
            encoder,
            is_wide,
            sampling,
            embedding,
            positions,
            decoder,
            head,
            shape,
            tokens,
            alignment_heads,
        })
    }

    fn kept_frames(&self, window: &AudioWindow) -> KeptFrames {
        match self.sampling.filter(|_| window.padding == PaddingFrames::Sampled) {
            Some(sampling) => KeptFrames::sampled(frames_of(window.samples), self.encoder.frames, sampling),
            None => KeptFrames::all(self.encoder.frames),
        }
    }
}

impl WindowEncoder for Whisper {
    fn encode(&self, runner: &mut Runner, windows: &[&AudioWindow]) -> Result<Vec<Encoded>> {
        let graph = runner.graph();
        let kept = Vec::from_iter(windows.iter().map(|window| self.kept_frames(window)));
        let embed = |&AudioWindow { mel, .. }: &&AudioWindow| {
            self.encoder
                .embed(graph.input(mel.values.clone(), mel.width).tap("enc.mel.in"))
                .tap("enc.embed.out")
        };
        let Some(x) = windows.iter().map(embed).reduce(Tensor::above) else { return Ok(Vec::new()) };
        let x = self.encoder.transform(x, &kept, runner)?.tap("enc.final");
        let (caches, at) = kept_sequences(runner, &graph, &kept, self.shape.heads, self.shape.layers)?;
        self.decoder.store_keys_values(x, at);
        runner.run(&graph, &[])?;
        let encoded =
            |(cache, kept): (_, KeptFrames)| Encoded::Attended { cache, frames: kept.positions.len() };
        Ok(caches.into_iter().zip(kept).map(encoded).collect())
    }
}

impl Decoder for Whisper {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g> {
        let tokens = self.embedding.forward(input.at.graph, &input.tokens).tap("dec.token_emb");
        let positions = self.positions.forward(input.at.graph, &input.at.indices()).tap("dec.pos_emb");
        self.decoder.forward((tokens + positions).tap("dec.embed_sum"), input.at, input.audio)
    }

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        self.head.forward(hidden)
    }
}
