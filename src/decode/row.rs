//! One job's progress through the decode loop.

use std::time::{Duration, Instant};

use super::search::{Hypothesis, Prediction, Search, Searcher};
use super::{DecoderShape, Encoded, Job, Outcome};
use crate::error::{Error, Result, ensure};
use crate::graph::{Array, Runner, Span};
use crate::kernels::Isa;

/// After a wrong guess, the next is this short, since each token of it costs a quarter of a step.
/// It grows again as it proves right.
const WARY_GUESS: usize = 3;

pub struct Row {
    pub job: Job,
    shape: DecoderShape,
    searcher: Searcher,
    /// How many positions are in the caches, and how many the current step adds.
    fed: usize,
    feeding: usize,
    /// What the draft says comes after those; it is fed too.
    pub guess: Vec<u32>,
    drafted: usize,
    /// How many guessed tokens in a row have been right.
    streak: usize,
    elapsed: Duration,
    first_token: Option<Instant>,
    probed: Option<f32>,
    pub failure: Option<Error>,
    running: bool,
    pub result: Option<Result<Outcome>>,
}

impl Row {
    pub fn new(mut job: Job, shape: DecoderShape, runner: &Runner) -> Result<Self> {
        let room = shape.positions.saturating_sub(job.prompt.len());
        job.max_tokens = job.max_tokens.min(room);
        ensure!(job.max_tokens > 0, Unsupported, "the decoder has no room for a token after its prompt");
        let capacity = runner.capacity(job.prompt.len() + 1, job.prompt.len() + job.max_tokens);
        let cache = runner.cache(shape.heads, shape.layers, capacity)?;
        let (searcher, elapsed) = (Searcher::new(cache, shape.end_token), Duration::ZERO);
        Ok(Self {
            job,
            shape,
            searcher,
            fed: 0,
            feeding: 0,
            guess: Vec::new(),
            drafted: 0,
            streak: 0,
            elapsed,
            first_token: None,
            probed: None,
            failure: None,
            running: true,
            result: None,
        })
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// Takes its part of the next step, within the `budget` for prompts. False if it must wait.
    pub fn plan(&mut self, budget: &mut usize) -> bool {
        let unfed = self.unfed_prompt();
        self.feeding = if unfed == 0 { 1 } else { unfed.min(*budget) };
        *budget -= unfed.min(*budget);
        self.guess =
            if self.fed + self.feeding >= self.job.prompt.len() { self.next_guess() } else { Vec::new() };
        self.feeding > 0
    }

    /// Grows its caches, if this step would outgrow them.
    pub fn make_room(&mut self, runner: &Runner) -> Result<()> {
        let needs = self.fed + self.feeding + self.guess.len();
        let most = self.job.prompt.len() + self.job.max_tokens;
        let larger = || runner.cache(self.shape.heads, self.shape.layers, runner.capacity(needs, most));
        self.searcher.outgrow(needs, self.fed, larger)
    }

    /// Whether the likeliest token is not enough for this step.
    pub fn needs_logits(&self, gating: bool) -> bool {
        let is_gate = gating && self.fed + self.feeding == self.job.prompt.len() + self.shape.gated_step;
        is_gate
            || self.job.search != Search::Greedy
            || !self.job.rules.is_empty()
            || self.probed_row().is_some()
    }

    /// At first the whole draft. Where the search has left it, the draft is taken up again after the
    /// nearest place that has the latest token.
    fn next_guess(&self) -> Vec<u32> {
        let (draft, generated) = (&self.job.draft, self.certain_tokens());
        let resume = |last| {
            (0..draft.len())
                .filter(|&i| draft[i] == last && i.abs_diff(generated.len()) < 4)
                .min_by_key(|i| i.abs_diff(generated.len() - 1))
        };
        let rest = match generated.last() {
            _ if self.job.search != Search::Greedy => &[],
            None => &draft[..],
            Some(&last) => resume(last)
                .map_or(&[][..], |i| &draft[i + 1..draft.len().min(i + 1 + WARY_GUESS + 3 * self.streak)]),
        };
        rest[..rest.len().min(self.job.max_tokens - generated.len() - 1)].to_vec()
    }

    pub fn unfed_prompt(&self) -> usize {
        self.job.prompt.len().saturating_sub(self.fed)
    }

    pub fn is_in_prompt(&self) -> bool {
        self.unfed_prompt() > 0
    }

    /// How many of each hypothesis's last rows need logits: none before the end of the prompt.
    pub fn logit_rows(&self) -> usize {
        if self.fed + self.feeding >= self.job.prompt.len() { 1 + self.guess.len() } else { 0 }
    }

    /// Its rows in this step that are audio, with their embeddings.
    pub fn embeddings(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let within_prompt = match &self.job.audio {
            Encoded::Injected { embeddings, placeholder } if self.is_in_prompt() => {
                Some((embeddings, placeholder))
            }
            _ => None,
        };
        within_prompt.into_iter().flat_map(|(embeddings, placeholder)| {
            let places =
                (0..self.fed + self.feeding).filter(|&position| self.job.prompt[position] == *placeholder);
            let pairs = places.zip(embeddings.values.chunks(embeddings.width));
            pairs.filter_map(|(position, embedding)| Some((position.checked_sub(self.fed)?, embedding)))
        })
    }

    /// The tokens that no later step can change.
    pub fn certain_tokens(&self) -> &[u32] {
        self.searcher.open.first().filter(|_| self.job.search.beams() == 1).map_or(&[], |only| &only.tokens)
    }

    pub fn so_far(&self) -> Outcome {
        self.completed(Outcome { tokens: self.certain_tokens().to_vec(), ..Outcome::default() })
    }

    fn completed(&self, outcome: Outcome) -> Outcome {
        Outcome {
            elapsed: self.elapsed,
            first_token: self.first_token,
            temperature: if let Search::Sample(temperature) = self.job.search { temperature } else { 0.0 },
            probed: self.probed,
            drafted: self.drafted,
            ..outcome
        }
    }

    /// Which of its rows in this step the probe asks about, if any.
    pub fn probed_row(&self) -> Option<usize> {
        self.job.probe?.position.checked_sub(self.fed).filter(|&row| row < self.feeding)
    }

    /// What each hypothesis gives the decoder in this step.
    pub fn feed(&self) -> impl Iterator<Item = (Span, &[u32])> {
        self.searcher.open.iter().map(|Hypothesis { cache, tokens, .. }| {
            let new = match self.fed.checked_sub(self.job.prompt.len()) {
                Some(generated) => &tokens[generated..],
                None => &self.job.prompt[self.fed..][..self.feeding],
            };
            (Span::append(cache, self.fed, self.feeding + self.guess.len()), new)
        })
    }

    /// Takes its rows of the step's logits and chooses the next token. Returns a gate, if one is due.
    pub fn advance<'a>(
        &mut self,
        logits: &mut impl Iterator<Item = Prediction<'a>>,
        gating: bool,
    ) -> Option<(String, Array)> {
        if let (Some(_), Some(probe)) = (self.probed_row(), self.job.probe) {
            let row = logits.next()?.logits()?;
            self.probed = Some((row[probe.token as usize] - Isa::best().log_sum_exp(row)).exp());
        }
        self.fed += self.feeding;
        let generated = self.fed.checked_sub(self.job.prompt.len())?;
        let beams = self.searcher.open.len();
        let logits: Vec<_> = logits.take(beams * (1 + self.guess.len())).collect();
        self.first_token.get_or_insert_with(Instant::now);
        for (i, rows) in logits.chunks(beams).enumerate() {
            self.failure = self.searcher.advance(&self.job, rows, self.fed).err();
            // The next row of logits holds only if the guess was right; what it left in the cache is overwritten.
            if self.failure.is_some()
                || self.guess.get(i).is_none_or(|guess| self.certain_tokens().last() != Some(guess))
            {
                self.streak *= usize::from(i == self.guess.len());
                break;
            }
            (self.fed, self.drafted, self.streak) = (self.fed + 1, self.drafted + 1, self.streak + 1);
        }
        let gate = logits[0].logits().filter(|_| generated == self.shape.gated_step && gating)?;
        Some((format!("dec.logits_raw.gen{generated}"), Array { values: gate.to_vec(), width: gate.len() }))
    }

    /// Ends the step, which cost this job `elapsed`.
    pub fn settle(&mut self, elapsed: Duration) {
        self.elapsed += elapsed;
        let finished = self.searcher.best().map(|best| self.completed(best));
        self.result = self.failure.take().map(Err).or(finished.map(Ok));
        self.running = self.result.is_none();
    }
}
