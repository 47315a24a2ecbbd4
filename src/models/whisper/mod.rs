//! Whisper: an encoder over 30 s of log-mel frames, and a decoder that is told its task by tokens.

mod encoder;
mod language;
mod reading;
mod tokens;

pub(super) use encoder::{AudioEncoder, SAMPLES_PER_FRAME};
use tokens::Tokens;

use super::checks::{Checker, Habits, Reader};
use super::excerpt::Padding;
use super::reading::{Reading, Request};
use super::{Context, Family, Findings, Task, Traits};
use crate::audio::{Cutting, Piece};
use crate::decode::{AudioWindow, Decoder, DecoderShape, Encoded, Step};
use crate::error::Result;
use crate::gguf::{Gguf, Loader};
use crate::graph::{Runner, Tensor};
use crate::nn::{BlockShape, CrossDecoder, Embedding, Linear};
use crate::options::Options;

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
    /// The layers and heads whose attention follows the speech, if the file names them.
    alignment_heads: Vec<[usize; 2]>,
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
        let mut tokens = Tokens::read(file, vocabulary)?;
        let encoder_layers = keys.size("encoder.n_layers")?;
        // Turbo's decoder was cut down and retrained to transcribe only, yet its files say that it translates.
        tokens.translate.take_if(|_| layers < encoder_layers);
        let shape = DecoderShape {
            layers,
            heads,
            positions: context,
            vocabulary,
            end_token: tokens.end,
            gated_step: 20,
            gates_whole_prompt: true,
        };
        let pairs = keys.or("alignment_heads", Vec::<u32>::new())?;
        let pairs = pairs.as_chunks::<2>().0.iter().map(|pair| pair.map(|index| index as usize));
        let alignment_heads = pairs.filter(|&[layer, head]| layer < layers && head < heads.queries).collect();
        Ok(Self { encoder, embedding, positions, decoder, head, shape, tokens, alignment_heads })
    }

    async fn encode(&self, context: &Context<'_>, pcm: &[f32]) -> Result<Encoded> {
        let window = context.spectrogram(|| self.encoder.spectrogram(pcm));
        let encode = |windows| context.encode(|runner| self.encode_windows(runner, windows));
        Ok(context.decoding.encode_together(vec![window], encode).await?.remove(0))
    }

    fn encode_windows(&self, runner: &mut Runner, windows: Vec<AudioWindow>) -> Result<Vec<Encoded>> {
        let (graph, frames, count) = (runner.graph(), self.encoder.frames, windows.len());
        let embed = |AudioWindow { mel, .. }| {
            self.encoder.embed(graph.input(mel.values, mel.width).tap("enc.mel.in")).tap("enc.embed.out")
        };
        let Some(x) = windows.into_iter().map(embed).reduce(Tensor::above) else { return Ok(Vec::new()) };
        let x = self.encoder.transform(x, runner)?.tap("enc.final");
        let (caches, at) = runner.sequences(x, count, self.shape.heads, self.shape.layers)?;
        self.decoder.remember(x, at);
        runner.run(&graph, &[])?;
        Ok(caches.into_iter().map(|cache| Encoded::Attended { cache, frames }).collect())
    }
}

impl Decoder for Whisper {
    fn shape(&self) -> DecoderShape {
        self.shape
    }

    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g> {
        let tokens = self.embedding.forward(step.at.graph, &step.tokens).tap("dec.token_emb");
        let positions = self.positions.forward(step.at.graph, &step.at.indices()).tap("dec.pos_emb");
        self.decoder.forward((tokens + positions).tap("dec.embed_sum"), step.at, step.audio)
    }

    fn head(&self) -> &Linear {
        &self.head
    }
}

impl Family for Whisper {
    fn traits(&self) -> Traits {
        let BlockShape { layers, width, .. } = self.decoder.shape;
        Traits {
            window: self.encoder.window(),
            batch: (BATCH_BYTES / (4 * layers * width * self.encoder.frames)).clamp(1, 8),
            seat: usize::MAX,
            translates: self.tokens.translate.is_some(),
            takes_prompts: true,
            takes_previous_text: true,
            times_segments: true,
            ..Traits::default()
        }
    }

    /// Every piece costs a whole window, so pieces are long. But when speech fills its window, Whisper
    /// takes the last sentence for unfinished and leaves it out; so a cut leaves 2 s to spare.
    fn cutting(&self, _: &Options) -> Cutting {
        let window = self.encoder.window();
        Cutting { shortest: window * 2 / 3, longest: window - window / 15, whole: window, overlap: 0 }
    }

    fn read<'a>(&'a self, context: &'a Context, piece: Piece, following: Piece) -> Task<'a, Findings> {
        Box::pin(Checker { model: self, context }.read(piece, following))
    }
}

impl Reader for Whisper {
    fn habits(&self) -> Habits {
        Habits {
            pads_to_window: true,
            takes_lead_in: true,
            knows_only_english: self.tokens.languages.is_empty(),
            // A seam costs a whole window.
            sentence_pause: 0.6,
            paddings: &[Padding { before: 2.0, after: 0.0 }],
        }
    }

    fn read_once<'a>(
        &'a self,
        context: &'a Context,
        piece: &'a Piece,
        request: Request,
    ) -> Task<'a, Reading> {
        Box::pin(reading::read(self, context, piece, request))
    }
}
