//! The transducer: an LSTM over the text so far, joined with one frame of audio to give the next token.
//!
//! The recognizer queues [`Step`]s, and a worker runs those of all its chunks and beams as one graph.
//!
//! Reference: `ParakeetRNNTDecoder` and `ParakeetTDTJointNetwork` in <https://github.com/huggingface/transformers/blob/main/src/transformers/models/parakeet/modeling_parakeet.py>

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crate::batch_queue::BatchWork;
use crate::error::{Result, ensure};
use crate::gguf::Keys;
use crate::graph::{Graph, Runner, Tensor};
use crate::nn::{Embedding, Linear, Lstm, LstmState, Weights};

/// The predictor is gated at the start, and after so many tokens.
const GATED_STEPS: [usize; 2] = [0, 20];

pub struct Transducer {
    embedding: Embedding,
    lstm: Vec<Lstm>,
    width: usize,
    /// The encoder applies it, to all frames at once.
    pub joint_enc: Linear,
    joint_pred: Linear,
    joint_out: Linear,
    /// With the blank, which comes last.
    pub vocab_size: usize,
    /// How many frames each logit after the tokens' stands for. RNN-T has none.
    pub durations: Vec<usize>,
    /// The most tokens on one frame.
    pub max_symbols: usize,
}

/// Each layer's hidden state, then its cell state.
pub type PredictorState = Rc<[f32]>;

pub struct Step {
    /// From the encoder.
    pub frame: Vec<f32>,
    /// The last token, or at first the blank; and the state before it, which at first is empty.
    pub token: u32,
    pub state: PredictorState,
    /// How many tokens there are so far.
    pub emitted: usize,
}

pub struct Prediction {
    /// Of the tokens, then of the durations.
    pub logits: Vec<f32>,
    /// After the step's token.
    pub state: PredictorState,
}

impl Transducer {
    pub fn load(pred: Weights, joint: Weights, keys: &Keys, encoder_width: usize) -> Result<Self> {
        let width = keys.size("predictor.hidden")?;
        let vocab_size = keys.size("predictor.vocab")?;
        let joint_width = keys.size("joint.hidden")?;
        keys.only("joint.activation", "relu")?;
        let durations: Vec<u32> = keys.or("tdt.durations", Vec::new())?;
        let extra_outputs: u32 = keys.get("joint.num_extra_outputs")?;
        ensure!(
            extra_outputs as usize == durations.len(),
            Model,
            "the joint has {extra_outputs} outputs for {} durations",
            durations.len()
        );
        let layers = 0..keys.size("predictor.n_layers")?;
        Ok(Self {
            embedding: Embedding::load(pred.at("embed"), vocab_size, width)?,
            lstm: layers.map(|layer| Lstm::load(pred.at("lstm").at(layer), width)).collect::<Result<_>>()?,
            width,
            joint_enc: Linear::load(joint.at("enc"), encoder_width, joint_width, true)?,
            joint_pred: Linear::load(joint.at("pred"), width, joint_width, true)?,
            joint_out: Linear::load(joint.at("out"), joint_width, vocab_size + durations.len(), true)?,
            vocab_size,
            durations: durations.into_iter().map(|frames| frames as usize).collect(),
            max_symbols: keys.size_or("tdt.max_symbols", 10)?,
        })
    }

    /// The logits, then the parts of the next state.
    fn forward<'g>(&self, graph: &'g Graph, steps: &[&Step]) -> Vec<Tensor<'g>> {
        let emitted = steps[0].emitted;
        let tap = |x: Tensor<'g>, name: std::fmt::Arguments| match GATED_STEPS.contains(&emitted) {
            true => x.tap(format_args!("dec.{name}.{emitted}")),
            false => x,
        };
        let tokens = Vec::from_iter(steps.iter().map(|step| step.token));
        let frames = Vec::from_iter(steps.iter().flat_map(|step| &step.frame).copied());

        let mut x = tap(self.embedding.forward(graph, &tokens), format_args!("embed"));
        let mut next_state = Vec::new();
        for (i, lstm) in self.lstm.iter().enumerate() {
            let [hidden, cell] = [2 * i, 2 * i + 1].map(|part| self.state_part(graph, steps, part));
            let LstmState { hidden, cell } = lstm.forward(x, LstmState { hidden, cell });
            next_state.push(tap(hidden, format_args!("lstm.{i}.h")));
            next_state.push(tap(cell, format_args!("lstm.{i}.c")));
            x = hidden;
        }
        let joined = graph.input(frames, steps[0].frame.len()) + self.joint_pred.forward(x);
        let logits = self.joint_out.forward(joined.relu()).tap("dec.joint.0_raw");
        [vec![logits], next_state].concat()
    }

    fn state_part<'g>(&self, graph: &'g Graph, steps: &[&Step], part: usize) -> Tensor<'g> {
        let mut values = vec![0.0; steps.len() * self.width];
        for (row, step) in values.chunks_exact_mut(self.width).zip(steps) {
            if let Some(known) = step.state.chunks_exact(self.width).nth(part) {
                row.copy_from_slice(known);
            }
        }
        graph.input(values, self.width)
    }
}

impl BatchWork for Arc<Transducer> {
    type Input = Step;
    type Output = Prediction;

    fn fill(&self, _: &Runner, _: &Step) -> f32 {
        0.0
    }

    fn run(&mut self, runner: &mut Runner, steps: &[&Step]) -> Result<Vec<Prediction>> {
        let started = Instant::now();
        let mut graph = runner.graph();
        graph.is_step = true;
        let outputs = self.forward(&graph, steps);
        runner.run(&graph, &outputs)?;
        let mut states = vec![Vec::new(); steps.len()];
        for part in 1..outputs.len() {
            states.iter_mut().zip(runner.rows(part)).for_each(|(state, row)| state.extend_from_slice(row));
        }
        if let Some(meter) = &runner.meter {
            meter.count_step(started.elapsed());
        }
        let rows = runner.rows(0).zip(states);
        Ok(rows.map(|(logits, state)| Prediction { logits: logits.to_vec(), state: state.into() }).collect())
    }
}
