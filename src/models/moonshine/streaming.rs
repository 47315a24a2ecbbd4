//! Moonshine v2's encoder: causal convolutions over 5 ms frames, blocks that see a short window and
//! no positions, and an adapter that adds positions.
//!
//! It is incremental: each frame is computed once, however the audio arrives. Encoding a whole piece
//! is one step of the same code.

use crate::audio::{Piece, samples};
use crate::decode::Encoded;
use crate::error::{Result, ensure};
use crate::gguf::{Keys, Loader};
use crate::graph::{Cache, Graph, Reach, Runner, Span, Taps, Tensor, Window};
use crate::nn::{BlockShape, Conv1d, CrossDecoder, Embedding, Encoder, Linear};

const TAPS: usize = 5;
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

/// How far the encoding of a piece has come.
pub struct Progress {
    /// The samples that are in.
    taken: Vec<f32>,
    /// The last inputs of each convolution; then, for each block, the inputs that still wait for
    /// the frames ahead of them.
    carried: Vec<Vec<f32>>,
    /// How many frames each block has taken in; and last, how many have come out.
    counts: Vec<usize>,
    own: Cache,
    cross: Cache,
}

impl Progress {
    pub fn leads_to(&self, piece: &Piece) -> bool {
        piece.samples.starts_with(&self.taken)
    }
}

impl StreamingEncoder {
    pub fn load<'a>(loader: &'a Loader<'a>, keys: &Keys, decoder_width: usize) -> Result<Self> {
        let (w, adapter, shape) =
            (loader.at("enc.embedder"), loader.at("adapter"), BlockShape::read(keys.at("encoder"), false)?);
        let (width, frame_len, max_frames) =
            (shape.width, keys.size("encoder.frame_len")?, keys.size("decoder.max_position_embeddings")?);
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
            Conv1d::load(w.at(name), [inputs, outputs, TAPS], Window { stride: 2, padding: 0 }, true)
        };
        Ok(Self {
            frame_len,
            eps: keys.or("cmvn_eps", 1e-6)?,
            compression: w.vector("comp.log_k", 1)?[0].exp(),
            linear: Linear::load(w.at("linear"), frame_len, width, false)?,
            convs: [conv("conv1", width, 2 * width)?, conv("conv2", 2 * width, width)?],
            encoder: Encoder::load(&loader.at("enc"), shape)?,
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
    pub fn window(&self) -> usize {
        self.max_frames * self.samples_per_frame()
    }

    /// `is_open` says that the piece will grow.
    pub fn start(
        &self,
        runner: &Runner,
        decoder: &CrossDecoder,
        piece: &Piece,
        is_open: bool,
    ) -> Result<Progress> {
        let frames =
            if is_open { self.max_frames } else { piece.samples.len().div_ceil(self.samples_per_frame()) };
        let [own, cross] =
            [self.encoder.shape, decoder.shape].map(|shape| runner.cache(shape.heads, shape.layers, frames));
        let BlockShape { width, layers, .. } = self.encoder.shape;
        let mut carried = [width, 2 * width].map(|width| vec![0.0; (TAPS - 1) * width]).to_vec();
        carried.resize(2 + layers, Vec::new());
        Ok(Progress { taken: Vec::new(), carried, counts: vec![0; layers + 1], own: own?, cross: cross? })
    }

    /// Encodes what is new of `pcm`. Unless it `is_last`, frames wait for those that they look ahead to.
    pub fn advance(
        &self,
        runner: &mut Runner,
        decoder: &CrossDecoder,
        progress: &mut Progress,
        pcm: &[f32],
        is_last: bool,
    ) -> Result<Option<Encoded>> {
        // Whole frames keep both strides in phase.
        let end = if is_last { pcm.len() } else { pcm.len() - pcm.len() % self.samples_per_frame() };
        let graph = runner.graph_with(Taps::Append);
        let mut pass = Pass { graph: &graph, carried: &mut progress.carried, kept: Vec::new() };
        let new = &pcm[progress.taken.len()..end];
        let mut x = (!new.is_empty()).then(|| self.embed(&mut pass, new));
        progress.taken.extend(new);

        let (mut emitted, layers) = (0, self.reaches.len());
        for (i, (block, &reach)) in self.encoder.blocks.iter().zip(&self.reaches).enumerate() {
            let at = |span| graph.positions(vec![span], reach).layer(i);
            if let Some(x) = x {
                block.remember(x, at(Span::append(&progress.own, progress.counts[i], x.rows)));
                progress.counts[i] += x.rows;
            }
            let (keys, start) = (progress.counts[i], progress.counts[i + 1]);
            let rows = keys.saturating_sub(if is_last { 0 } else { reach.ahead }) - start;
            let ready = pass
                .join(2 + i, x, self.encoder.shape.width)
                .and_then(|all| pass.keep_from(2 + i, all, rows).first_rows(rows));
            x = ready.map(|x| {
                block
                    .recall(x, at(Span { cache: progress.own.clone(), start, rows, keys }))
                    .tap(format_args!("enc.block.{i}.out"))
            });
            emitted = start;
        }
        if let Some(x) = x {
            let at = graph.positions(vec![Span::append(&progress.cross, emitted, x.rows)], Reach::ALL);
            let x = self.encoder.final_norm.forward(x).tap("enc.final")
                + self.positions.forward(&graph, &at.indices()).tap("adapter.pos_emb");
            decoder.remember(
                self.projection.as_ref().map_or(x, |projection| projection.forward(x)).tap("adapter.out"),
                at,
            );
            progress.counts[layers] += x.rows;
        }
        pass.run(runner)?;
        Ok(Some(progress.counts[layers])
            .filter(|&frames| frames > 0)
            .map(|frames| Encoded::Attended { cache: progress.cross.clone(), frames }))
    }

    fn embed<'g>(&self, pass: &mut Pass<'g, '_>, pcm: &[f32]) -> Tensor<'g> {
        let graph = pass.graph;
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
        let x = self.convs[0].forward(pass.with_history(0, x)).silu().tap("enc.embedder.conv1.out");
        self.convs[1].forward(pass.with_history(1, x)).tap("enc.embedder.conv2.out")
    }
}

/// Several times faster than the standard library's, and as good at these sizes.
fn asinh(x: f32) -> f32 {
    (x.abs() + (x * x + 1.0).sqrt()).ln().copysign(x)
}

/// One graph's use of the rows that are carried from each graph to the next.
struct Pass<'g, 'p> {
    graph: &'g Graph,
    carried: &'p mut [Vec<f32>],
    kept: Vec<(usize, Tensor<'g>)>,
}

impl<'g> Pass<'g, '_> {
    /// The rows carried in `slot`, then the new ones.
    fn join(&mut self, slot: usize, new: Option<Tensor<'g>>, width: usize) -> Option<Tensor<'g>> {
        let old = Some(std::mem::take(&mut self.carried[slot])).filter(|values| !values.is_empty());
        old.map(|values| self.graph.input(values, width)).into_iter().chain(new).reduce(Tensor::above)
    }

    /// Carries the rows from `first` on to the next graph.
    fn keep_from(&mut self, slot: usize, x: Tensor<'g>, first: usize) -> Tensor<'g> {
        self.kept
            .extend((first < x.rows).then(|| (slot, x.pick(&Vec::from_iter(first as u32..x.rows as u32)))));
        x
    }

    fn with_history(&mut self, slot: usize, x: Tensor<'g>) -> Tensor<'g> {
        let all = self.join(slot, Some(x), x.width).unwrap_or(x);
        self.keep_from(slot, all, x.rows)
    }

    fn run(self, runner: &mut Runner) -> Result<()> {
        runner.run(self.graph, &Vec::from_iter(self.kept.iter().map(|kept| kept.1)))?;
        self.kept
            .iter()
            .enumerate()
            .for_each(|(output, &(slot, _))| self.carried[slot] = runner.array(output).values);
        Ok(())
    }
}
