//! Moonshine v2's encoder: causal convolutions over 5 ms frames, blocks that see a short window and
//! no positions, and an adapter that adds positions.
//!
//! It is incremental: each frame is computed once, however the audio arrives. Encoding a whole chunk
//! is one step of the same code.
//!
//! Reference: <https://github.com/huggingface/transformers/blob/main/src/transformers/models/moonshine_streaming/modeling_moonshine_streaming.py>

use crate::audio::{Chunk, samples};
use crate::decode::Encoded;
use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::{Cache, ConvConfig, Graph, Reach, Runner, Span, Taps, Tensor};
use crate::nn::{BlockShape, Conv1d, CrossDecoder, Embedding, Encoder, Linear, Weights};

const KERNEL_SIZE: usize = 5;
/// Two convolutions halve the rate.
const STRIDE: usize = 4;

pub struct StreamingEncoder {
    frame_len: usize,
    eps: f32,
    compression: f32,
    linear: Linear,
    convs: [Conv1d; 2],
    encoder: Encoder,
    reaches: Vec<Reach>,
    positions: Embedding,
    max_frames: usize,
    projection: Option<Linear>,
}

/// How far the encoding of a chunk has come.
pub struct EncoderState {
    /// The samples that are in.
    taken: Vec<f32>,
    /// The last inputs of each convolution; then, for each block, the inputs that still wait for
    /// the frames ahead of them.
    carried: Vec<Vec<f32>>,
    /// How many frames each block has taken in; and last, how many have come out.
    counts: Vec<usize>,
    /// The keys and values of the encoder's own attention.
    own: Cache,
    /// Those of the decoder's cross-attention.
    cross: Cache,
}

impl EncoderState {
    /// Whether `chunk` starts with the samples that are in.
    pub fn leads_to(&self, chunk: &Chunk) -> bool {
        chunk.samples.starts_with(&self.taken)
    }
}

impl StreamingEncoder {
    pub fn load(enc: &Weights, adapter: &Weights, keys: &Keys, decoder_width: usize) -> Result<Self> {
        let w = enc.at("embedder");
        let shape = BlockShape::read(keys.at("encoder"), false)?;
        let width = shape.width;
        let frame_len = keys.size("encoder.frame_len")?;
        let max_frames = keys.size("decoder.max_position_embeddings")?;
        let windows: Vec<u32> = keys.get("encoder.sliding_windows")?;
        ensure!(
            windows.len() == 2 * shape.layers,
            Model,
            "there must be a sliding window for each of {} layers",
            shape.layers
        );
        ensure!(
            frame_len <= samples(0.1) && max_frames * frame_len * STRIDE >= samples(30.0),
            Model,
            "the encoder's frames do not fit speech"
        );
        // A window counts the frame itself on both sides.
        let reach = |&[left, right]: &[u32; 2]| Reach {
            back: left.saturating_sub(1) as usize,
            ahead: right.saturating_sub(1) as usize,
        };
        let conv = |name, inputs, outputs| {
            Conv1d::load(
                w.at(name),
                [inputs, outputs, KERNEL_SIZE],
                ConvConfig { stride: 2, padding: 0 },
                true,
            )
        };
        Ok(Self {
            frame_len,
            eps: keys.or("cmvn_eps", 1e-6)?,
            compression: w.vector("comp.log_k", 1)?[0].exp(),
            linear: Linear::load(w.at("linear"), frame_len, width, false)?,
            convs: [conv("conv1", width, 2 * width)?, conv("conv2", 2 * width, width)?],
            encoder: Encoder::load(enc, shape)?,
            reaches: windows.as_chunks().0.iter().map(reach).collect(),
            positions: Embedding::load(adapter.at("pos_emb"), max_frames, width)?,
            max_frames,
            projection: (width != decoder_width)
                .then(|| Linear::load(adapter.at("proj"), width, decoder_width, false))
                .transpose()?,
        })
    }

    pub fn samples_per_frame(&self) -> usize {
        self.frame_len * STRIDE
    }

    /// As many samples as the adapter has positions for.
    pub fn longest_input(&self) -> usize {
        self.max_frames * self.samples_per_frame()
    }

    /// The state before any of `chunk` is in.
    pub fn start(
        &self,
        runner: &Runner,
        decoder: &CrossDecoder,
        chunk: &Chunk,
        will_grow: bool,
    ) -> Result<EncoderState> {
        let frames =
            if will_grow { self.max_frames } else { chunk.samples.len().div_ceil(self.samples_per_frame()) };
        // A stream's next audio may go to another worker.
        let new_cache = if will_grow { Runner::portable_cache } else { Runner::cache };
        let [own, cross] = [self.encoder.shape, decoder.shape]
            .map(|shape| new_cache(runner, shape.heads, shape.layers, frames));
        let BlockShape { width, layers, .. } = self.encoder.shape;
        let mut carried = [width, 2 * width].map(|width| vec![0.0; (KERNEL_SIZE - 1) * width]).to_vec();
        carried.resize(2 + layers, Vec::new());
        Ok(EncoderState { taken: Vec::new(), carried, counts: vec![0; layers + 1], own: own?, cross: cross? })
    }

    /// Encodes what is new of `pcm`. Unless it `is_last`, frames wait for those that they look ahead to.
    pub fn advance(
        &self,
        runner: &mut Runner,
        decoder: &CrossDecoder,
        state: &mut EncoderState,
        pcm: &[f32],
        is_last: bool,
    ) -> Result<Option<Encoded>> {
        // Whole frames keep both strides in phase.
        let end = if is_last { pcm.len() } else { pcm.len() - pcm.len() % self.samples_per_frame() };
        let graph = runner.graph_with(Taps::Append);
        let mut carrier = Carrier { graph: &graph, carried: &mut state.carried, kept: Vec::new() };
        let new = &pcm[state.taken.len()..end];
        let mut x = (!new.is_empty()).then(|| self.embed(&mut carrier, new));
        state.taken.extend(new);

        let mut emitted = 0;
        let layers = self.reaches.len();
        for (i, (block, &reach)) in self.encoder.blocks.iter().zip(&self.reaches).enumerate() {
            let at = |span| graph.positions(vec![span], reach).layer(i);
            if let Some(x) = x {
                block.store_keys_values(x, at(Span::append(&state.own, state.counts[i], x.rows)));
                state.counts[i] += x.rows;
            }
            let keys = state.counts[i];
            let start = state.counts[i + 1];
            let rows = keys.saturating_sub(if is_last { 0 } else { reach.ahead }) - start;
            let ready = carrier
                .join(2 + i, x, self.encoder.shape.width)
                .and_then(|all| carrier.keep_from(2 + i, all, rows).first_rows(rows));
            x = ready.map(|x| {
                block
                    .attend(x, at(Span { cache: state.own.clone(), start, rows, keys }))
                    .tap(format_args!("enc.block.{i}.out"))
            });
            emitted = start;
        }
        if let Some(x) = x {
            let at = graph.positions(vec![Span::append(&state.cross, emitted, x.rows)], Reach::ALL);
            let x = self.encoder.final_norm.forward(x).tap("enc.final")
                + self.positions.forward(&graph, &at.indices()).tap("adapter.pos_emb");
            decoder.store_keys_values(
                self.projection.as_ref().map_or(x, |projection| projection.forward(x)).tap("adapter.out"),
                at,
            );
            state.counts[layers] += x.rows;
        }
        carrier.run(runner)?;
        let frames = state.counts[layers];
        Ok((frames > 0).then(|| Encoded::Attended { cache: state.cross.clone(), frames }))
    }

    fn embed<'g>(&self, carrier: &mut Carrier<'g, '_>, pcm: &[f32]) -> Tensor<'g> {
        let graph = carrier.graph;
        let mut values = pcm.to_vec();
        values.resize(pcm.len().next_multiple_of(self.frame_len), 0.0);
        graph.tap_values("enc.audio.in", &values, 1);
        for frame in values.chunks_mut(self.frame_len) {
            let mean = frame.iter().sum::<f32>() / frame.len() as f32;
            let deviation = (frame.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / frame.len() as f32
                + self.eps)
                .sqrt();
            frame.iter_mut().for_each(|x| *x = (*x - mean) / deviation);
        }
        graph.tap_values("enc.embedder.cmvn.out", &values, self.frame_len);
        values.iter_mut().for_each(|x| *x = asinh(self.compression * *x));

        let x = graph.input(values, self.frame_len).tap("enc.embedder.comp.out");
        let x = self.linear.forward(x).silu().tap("enc.embedder.linear.out");
        let x = self.convs[0].forward(carrier.with_history(0, x)).silu().tap("enc.embedder.conv1.out");
        self.convs[1].forward(carrier.with_history(1, x)).tap("enc.embedder.conv2.out")
    }
}

/// Several times faster than the standard library's, and as good at these sizes.
fn asinh(x: f32) -> f32 {
    (x.abs() + (x * x + 1.0).sqrt()).ln().copysign(x)
}

/// One graph's use of the rows that are carried from each graph to the next.
struct Carrier<'g, 'p> {
    graph: &'g Graph,
    carried: &'p mut [Vec<f32>],
    kept: Vec<(usize, Tensor<'g>)>,
}

impl<'g> Carrier<'g, '_> {
    /// The rows carried in `index`, then the new ones.
    fn join(&mut self, index: usize, new: Option<Tensor<'g>>, width: usize) -> Option<Tensor<'g>> {
        let old = Some(std::mem::take(&mut self.carried[index])).filter(|values| !values.is_empty());
        old.map(|values| self.graph.input(values, width)).into_iter().chain(new).reduce(Tensor::above)
    }

    /// Carries the rows from `first` on to the next graph.
    fn keep_from(&mut self, index: usize, x: Tensor<'g>, first: usize) -> Tensor<'g> {
        if first < x.rows {
            self.kept.push((index, x.pick(&Vec::from_iter(first as u32..x.rows as u32))));
        }
        x
    }

    /// `x` after the rows that a causal convolution looks back on.
    fn with_history(&mut self, index: usize, x: Tensor<'g>) -> Tensor<'g> {
        let all = self.join(index, Some(x), x.width).unwrap_or(x);
        self.keep_from(index, all, x.rows)
    }

    fn run(self, runner: &mut Runner) -> Result<()> {
        runner.run(self.graph, &Vec::from_iter(self.kept.iter().map(|&(_, rows)| rows)))?;
        for (output, &(index, _)) in self.kept.iter().enumerate() {
            self.carried[index] = runner.array(output).values;
        }
        Ok(())
    }
}
