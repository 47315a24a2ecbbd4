//! Whisper: an encoder over 30 s of log-mel frames, and a decoder that is told its task by tokens.

mod encoder;
mod reading;
mod tokens;

use encoder::AudioEncoder;
use tokens::Tokens;

use super::{Context, Family, Reading, Task, Traits};
use crate::audio::{Cutting, Piece};
use crate::decode::{Decoder, DecoderShape, Encoded, Step};
use crate::error::Result;
use crate::gguf::{Gguf, Loader};
use crate::graph::{Reach, Span, Tensor};
use crate::nn::{BlockShape, CrossDecoder, Embedding, Linear};

/// What the caches of encoded audio may take, over all the pieces of a batch.
const BATCH_BYTES: usize = 512 << 20;

pub struct Whisper {
    encoder: AudioEncoder,
    embedding: Embedding,
    positions: Embedding,
    decoder: CrossDecoder,
    head: Linear,
    shape: DecoderShape,
    tokens: Tokens,
}

impl Whisper {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Self> {
        let (keys, dec) = (file.keys("stt.whisper"), loader.at("dec"));
        keys.only("decoder.tie_word_embeddings", true)?;
        keys.only("decoder.scale_embedding", false)?;
        let encoder = AudioEncoder::load(file, keys.at("encoder"), loader)?;
        let decoder = CrossDecoder::load(&dec, BlockShape::read(keys.at("decoder"), true)?)?;
        let BlockShape { layers, width, heads, .. } = decoder.shape;
        let (vocabulary, context) =
            (keys.size("decoder.vocab_size")?, keys.size("decoder.max_target_positions")?);
        let (embedding, head) = Embedding::load_tied(dec.at("token_embd"), vocabulary, width)?;
        let positions = Embedding::load(dec.at("pos_emb"), context, width)?;
        let tokens = Tokens::read(file, vocabulary)?;
        let shape = DecoderShape {
            layers,
            heads,
            positions: context,
            vocabulary,
            end_token: tokens.end,
            gated_step: 20,
        };
        Ok(Self { encoder, embedding, positions, decoder, head, shape, tokens })
    }

    fn encode(&self, context: &Context, pcm: &[f32]) -> Result<Encoded> {
        let (mel, bands) = context.spectrogram(|| self.encoder.spectrogram(pcm));
        context.encode(|runner| {
            let (graph, frames) = (runner.graph(), self.encoder.frames);
            let mel = graph.input(mel, bands).tap("enc.mel.in");
            let x = self.encoder.forward(mel, &self.encoder.scratch(runner)?).tap("enc.final");
            let cache = runner.cache(self.shape.heads, self.shape.layers, frames)?;
            self.decoder.remember(x, graph.positions(vec![Span::append(&cache, 0, frames)], Reach::ALL));
            runner.run(&graph, &[])?;
            Ok(Encoded { cache, frames })
        })
    }
}

impl Decoder for Whisper {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g> {
        let tokens = self.embedding.forward(step.at.graph, &step.tokens).tap("dec.token_emb");
        let positions = self.positions.forward(step.at.graph, &step.at.indices()).tap("dec.pos_emb");
        let x = self.decoder.forward((tokens + positions).tap("dec.embed_sum"), step.at, step.audio);
        // The gate holds every row; unless it is recorded, only the wanted ones are computed.
        self.head.forward(x).tap("dec.logits_raw");
        self.head.forward(x.pick(&step.wanted))
    }
}

impl Family for Whisper {
    fn traits(&self) -> Traits {
        let (window, BlockShape { layers, width, .. }) = (self.encoder.window(), self.decoder.shape);
        Traits {
            window,
            // Every piece costs a whole window, so pieces are long.
            cutting: Cutting { shortest: window * 2 / 3, longest: window, whole: window },
            batch: (BATCH_BYTES / (4 * layers * width * self.encoder.frames)).clamp(1, 8),
            translates: self.tokens.translate.is_some(),
            takes_prompts: true,
            times_segments: true,
        }
    }

    fn read<'a>(&'a self, context: &'a Context, piece: &'a Piece) -> Task<'a, Reading> {
        Box::pin(reading::read(self, context, piece))
    }
}
