//! The one token loop. Prompts, steps and batches all go through the same decoder graph.
//!
//! A job is admitted, advanced a step at a time together with all the others, and evicted by
//! dropping its [`Ticket`].

mod align;
mod glance;
mod row;
mod search;
mod tasks;
mod vocabulary;
mod windows;

use std::cell::{RefCell, RefMut};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use row::Row;
use search::Prediction;
pub use search::Search;
pub use tasks::{InOrder, until, yield_now};
pub use vocabulary::Vocabulary;
pub use windows::AudioWindow;

use crate::error::Result;
use crate::graph::{Array, Cache, Heads, Positions, Reach, Runner, Span, Taps, Tensor};
use crate::nn::Linear;

/// The most prompt tokens in one step, so that memory stays small and other rows keep moving.
const PREFILL_BLOCK: usize = 512;

/// The half of a model that predicts tokens.
pub trait Decoder: Send + Sync {
    fn shape(&self) -> DecoderShape;

    /// What the head gets, for every row of the step.
    fn decode<'g>(&self, step: &Step<'g>) -> Tensor<'g>;

    fn head(&self) -> &Linear;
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
    /// Whether the prompt's gate holds the logits of all its rows, and not only the last.
    pub gates_whole_prompt: bool,
}

/// The new tokens of every sequence in the batch, one after the other.
pub struct Step<'g> {
    pub tokens: Vec<u32>,
    pub at: Positions<'g>,
    /// The encoded audio that each row attends to.
    pub audio: Positions<'g>,
    /// Or, for a model that takes audio as tokens: rows, and the embeddings that replace theirs.
    injected: Vec<(usize, &'g [f32])>,
}

impl<'g> Step<'g> {
    /// Blends the audio into the tokens' embeddings.
    pub fn inject_audio(&self, x: Tensor<'g>) -> Tensor<'g> {
        if self.injected.is_empty() {
            return x;
        }
        let (mut keep, mut audio) = (vec![1.0; x.rows * x.width], vec![0.0; x.rows * x.width]);
        for &(row, embedding) in &self.injected {
            keep[row * x.width..][..x.width].fill(0.0);
            audio[row * x.width..][..x.width].copy_from_slice(embedding);
        }
        x * x.graph.input(keep, x.width) + x.graph.input(audio, x.width)
    }
}

/// Audio, ready for the decoder.
#[derive(Clone)]
pub enum Encoded {
    /// The keys and values of its frames, for cross-attention.
    Attended { cache: Cache, frames: usize },
    /// Embeddings that take the places of the prompt's placeholders, in order.
    Injected { embeddings: Rc<Array>, placeholder: u32 },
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
    /// Tokens that a greedy search will probably choose. They are checked many at a time, and never
    /// change the outcome.
    pub draft: Vec<u32>,
    /// Whether its tensors are the gates, if those are being recorded.
    pub gated: bool,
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
            draft: Vec::new(),
            gated: false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Without the prompt and the end token.
    pub tokens: Vec<u32>,
    /// One for each token, if the job is scored.
    pub log_probs: Vec<f32>,
    /// False if the token limit came before the end token.
    pub ended: bool,
    /// Over the tokens, the end token included.
    pub mean_log_prob: f32,
    /// The answer to the job's probe.
    pub probed: Option<f32>,
    pub temperature: f32,
    /// How many tokens came from the draft.
    pub drafted: usize,
    /// Its share of the steps that it took part in.
    pub elapsed: Duration,
    pub first_token: Option<Instant>,
}

impl Outcome {
    pub fn scored_tokens(&self) -> Vec<(u32, f32)> {
        self.tokens.iter().copied().zip(self.log_probs.iter().copied()).collect()
    }
}

/// An admitted job. Dropping it cancels the job.
pub struct Ticket(Rc<RefCell<Row>>);

impl Ticket {
    /// Waits for the outcome, and meanwhile hands each token to `take` once it is certain. If that
    /// returns false, the job stops there, unended.
    pub async fn follow(self, mut take: impl FnMut(u32) -> bool) -> Result<Outcome> {
        let mut taken = 0;
        until(|| {
            let row = &mut *self.0.borrow_mut();
            let result = row.result.take();
            let certain =
                if let Some(Ok(outcome)) = &result { &outcome.tokens } else { row.certain_tokens() };
            let wanted = certain.iter().skip(taken).all(|&token| take(token));
            taken = taken.max(certain.len());
            result.or_else(|| (!wanted).then(|| Ok(row.so_far())))
        })
        .await
    }
}

pub struct DecodeLoop<'a> {
    decoder: &'a dyn Decoder,
    pub runner: &'a RefCell<Runner>,
    rows: RefCell<Vec<Weak<RefCell<Row>>>>,
    waiting: windows::Waiting,
}

impl<'a> DecodeLoop<'a> {
    pub fn new(decoder: &'a dyn Decoder, runner: &'a RefCell<Runner>) -> Self {
        Self { decoder, runner, rows: RefCell::default(), waiting: Default::default() }
    }

    pub fn end_token(&self) -> u32 {
        self.decoder.shape().end_token
    }

    pub fn admit(&self, job: Job) -> Result<Ticket> {
        let row = Rc::new(RefCell::new(Row::new(job, self.decoder.shape(), &self.runner.borrow())?));
        self.rows.borrow_mut().push(Rc::downgrade(&row));
        Ok(Ticket(row))
    }

    /// Advances every job by a token, or by a block of its prompt.
    pub fn step(&self) {
        self.waiting.turn.update(|turn| turn + 1);
        self.step_within(PREFILL_BLOCK);
    }

    /// Advances only the jobs that are past their prompts. False if there is none, or one has ended.
    pub fn step_without_prompts(&self) -> bool {
        self.step_within(0)
    }

    fn step_within(&self, mut budget: usize) -> bool {
        self.rows.borrow_mut().retain(|row| row.upgrade().is_some_and(|row| row.borrow().is_running()));
        let shared: Vec<_> = self.rows.borrow().iter().filter_map(Weak::upgrade).collect();
        let mut rows: Vec<_> = shared.iter().map(|row| row.borrow_mut()).collect();
        // A short prompt does not wait for a long one.
        rows.sort_by_key(|row| row.unfed_prompt());
        rows.retain_mut(|row| row.plan(&mut budget));
        if rows.is_empty() {
            return false;
        }
        let (started, runner) = (Instant::now(), &mut *self.runner.borrow_mut());
        let is_step = !rows.iter().any(|row| row.is_in_prompt());
        // Only the choice has to leave a device, unless something needs all the logits.
        let chooses = runner.is_device() && !rows.iter().any(|row| row.needs_logits(runner.log.is_some()));
        match rows
            .iter_mut()
            .try_for_each(|row| row.make_room(runner))
            .and_then(|()| self.compute(runner, &rows, is_step, chooses))
        {
            Ok(()) => {
                let mut logits = std::iter::once_with(|| runner.rows(0)).flatten().map(|row| match chooses {
                    true => Prediction::Best { token: row[0] as u32, log_prob: row[1].ln() },
                    false => Prediction::Logits(row),
                });
                let gates: Vec<_> = rows
                    .iter_mut()
                    .filter_map(|row| row.advance(&mut logits, runner.log.is_some()))
                    .collect();
                drop(logits);
                gates.into_iter().for_each(|(name, logits)| runner.keep_tap(name, logits, Taps::First));
            }
            Err(error) => rows.iter_mut().for_each(|row| row.failure = Some(error.clone())),
        }
        runner.meter.iter().filter(|_| is_step).for_each(|meter| meter.count_step(started.elapsed()));
        let share = started.elapsed() / rows.len() as u32;
        rows.iter_mut().for_each(|row| row.settle(share));
        rows.iter().all(|row| row.is_running())
    }

    fn compute(&self, runner: &mut Runner, rows: &[RefMut<Row>], is_step: bool, chooses: bool) -> Result<()> {
        let (mut tokens, mut own, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        let (mut attended, mut injected) = (Vec::new(), Vec::new());
        for row in rows {
            let first = tokens.len();
            wanted.extend(row.probed_row().map(|row| (first + row) as u32));
            for (span, new) in row.feed() {
                tokens.extend(new.iter().chain(&row.guess));
                wanted.extend((tokens.len() - row.logit_rows()..tokens.len()).map(|row| row as u32));
                own.push(span);
            }
            injected.extend(row.embeddings().map(|(row, embedding)| (first + row, embedding)));
            if let Encoded::Attended { cache, frames } = &row.job.audio {
                // A job's hypotheses are one span here, so they read the audio's keys once.
                attended.push(Span {
                    cache: cache.clone(),
                    start: 0,
                    rows: tokens.len() - first,
                    keys: *frames,
                });
            }
        }
        let mut graph = runner.graph_with(if rows[0].job.gated && rows[0].is_in_prompt() {
            Taps::Append
        } else {
            Taps::Off
        });
        graph.is_step = is_step;
        let (at, audio) = (graph.positions(own, Reach::CAUSAL), graph.positions(attended, Reach::ALL));
        let (x, head) = (self.decoder.decode(&Step { tokens, at, audio, injected }), self.decoder.head());
        // What is only tapped is not computed unless gates are being recorded.
        if self.decoder.shape().gates_whole_prompt {
            head.forward(x).tap("dec.logits_raw");
        } else if rows[0].logit_rows() > 0 {
            head.forward(x.pick(&[x.rows as u32 - 1])).tap("dec.logits_raw");
        }
        let logits = (!wanted.is_empty()).then(|| head.forward(x.pick(&wanted)));
        runner.run(&graph, logits.map(|logits| if chooses { logits.best() } else { logits }).as_slice())
    }
}
