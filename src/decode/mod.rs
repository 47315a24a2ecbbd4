//! The one token loop. Prompts, steps and batches all go through the same decoder graph.
//!
//! A job is admitted, advanced a step at a time together with all the others, and evicted by
//! dropping its [`Ticket`].

mod row;
mod search;
mod tasks;

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use row::Row;
pub use search::Search;
pub use tasks::{InOrder, until};

use crate::error::Result;
use crate::graph::{Cache, Heads, Positions, Reach, Runner, Span, Tensor};

/// The most prompt tokens in one step, so that memory stays small and other rows keep moving.
const PREFILL_BLOCK: usize = 512;

/// The half of a model that predicts tokens.
pub trait Decoder: Send + Sync {
    fn shape(&self) -> DecoderShape;

    /// The logits of the step's wanted rows.
    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g>;
}

#[derive(Clone, Copy)]
pub struct DecoderShape {
    pub layers: usize,
    pub heads: Heads,
    pub positions: usize,
    pub vocabulary: usize,
    pub end_token: u32,
    /// After how many generated tokens the logits are a gate.
    pub gated_step: usize,
}

/// The new tokens of every sequence in the batch, one after the other.
pub struct Step<'g> {
    pub tokens: Vec<u32>,
    pub at: Positions<'g>,
    /// The encoded audio that each row attends to.
    pub audio: Positions<'g>,
    /// The rows whose logits are needed.
    pub wanted: Vec<u32>,
}

/// Audio, ready for the decoder: the keys and values of its frames.
#[derive(Clone)]
pub struct Encoded {
    pub cache: Cache,
    pub frames: usize,
}

/// Changes the logits before a token is chosen.
pub trait Rules {
    fn apply(&self, generated: &[u32], logits: &mut [f32]);
}

#[derive(Clone)]
pub struct Job {
    pub audio: Encoded,
    pub prompt: Vec<u32>,
    pub max_tokens: usize,
    pub search: Search,
    pub rules: Vec<Rc<dyn Rules>>,
    /// Whether a greedy search works out its `mean_log_prob`.
    pub scored: bool,
    pub probe: Option<Probe>,
}

/// Asks how likely `token` is to follow the prompt's token at `position`.
#[derive(Clone, Copy)]
pub struct Probe {
    pub position: usize,
    pub token: u32,
}

impl Job {
    pub fn greedy(audio: Encoded, prompt: Vec<u32>, max_tokens: usize) -> Self {
        Self {
            audio,
            prompt,
            max_tokens,
            search: Search::Greedy,
            rules: Vec::new(),
            scored: false,
            probe: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Without the prompt and the end token.
    pub tokens: Vec<u32>,
    /// False if the token limit came before the end token.
    pub ended: bool,
    /// Over the tokens, the end token included.
    pub mean_log_prob: f32,
    /// The answer to the job's probe.
    pub probed: f32,
    /// Its share of the steps that it took part in.
    pub elapsed: Duration,
    pub first_token: Option<Instant>,
}

/// An admitted job. Dropping it cancels the job.
pub struct Ticket(Rc<RefCell<Row>>);

impl Ticket {
    pub async fn outcome(self) -> Result<Outcome> {
        until(|| self.0.borrow_mut().result.take()).await
    }
}

pub struct DecodeLoop<'a> {
    decoder: &'a dyn Decoder,
    pub runner: &'a RefCell<Runner>,
    rows: RefCell<Vec<Weak<RefCell<Row>>>>,
}

impl<'a> DecodeLoop<'a> {
    pub fn new(decoder: &'a dyn Decoder, runner: &'a RefCell<Runner>) -> Self {
        Self { decoder, runner, rows: RefCell::default() }
    }

    pub fn admit(&self, job: Job) -> Result<Ticket> {
        let row = Rc::new(RefCell::new(Row::new(job, self.decoder.shape(), &self.runner.borrow())?));
        self.rows.borrow_mut().push(Rc::downgrade(&row));
        Ok(Ticket(row))
    }

    /// Advances every job by a token, or by a block of its prompt.
    pub fn step(&self) {
        self.rows.borrow_mut().retain(|row| row.upgrade().is_some_and(|row| row.borrow().is_running()));
        let shared: Vec<_> = self.rows.borrow().iter().filter_map(Weak::upgrade).collect();
        let mut budget = PREFILL_BLOCK;
        let mut rows: Vec<_> = shared.iter().map(|row| row.borrow_mut()).collect();
        rows.retain_mut(|row| row.plan(&mut budget));
        if rows.is_empty() {
            return;
        }
        let (started, runner) = (Instant::now(), &mut *self.runner.borrow_mut());
        let computed = self.compute(runner, &rows);
        let mut logits = computed.as_ref().map(|()| runner.rows(0));
        let gates: Vec<_> =
            rows.iter_mut().filter_map(|row| row.advance(logits.as_mut().map_err(|e| *e), runner)).collect();
        drop(logits);
        gates.into_iter().for_each(|(name, logits)| runner.keep_tap(name, logits));
        let share = started.elapsed() / rows.len() as u32;
        rows.iter_mut().for_each(|row| row.settle(share));
    }

    fn compute(&self, runner: &mut Runner, rows: &[std::cell::RefMut<Row>]) -> Result<()> {
        let (mut tokens, mut own, mut audio, mut wanted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let first = tokens.len();
            wanted.extend(row.probed_row().map(|row| (first + row) as u32));
            for (span, new) in row.feed() {
                tokens.extend_from_slice(new);
                wanted.push(tokens.len() as u32 - 1);
                own.push(span);
            }
            // A job's hypotheses are one span here, so they read the audio's keys once.
            let Encoded { cache, frames } = row.job.audio.clone();
            audio.push(Span { cache, start: 0, rows: tokens.len() - first, keys: frames });
        }
        let graph = runner.graph();
        let (at, audio) = (graph.positions(own, Reach::CAUSAL), graph.positions(audio, Reach::ALL));
        runner.run(&graph, &[self.decoder.decode(&Step { tokens, at, audio, wanted })])
    }
}
