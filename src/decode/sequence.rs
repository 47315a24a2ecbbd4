//! One request's progress through the decode loop.
//!
//! For each step, the loop calls `plan`, `grow_caches`, `inputs`, `advance` and `end_step`.

use std::time::{Duration, Instant};

use super::logits::{Restriction, log_sum_exp};
use super::search::{Hypothesis, Prediction, Searcher};
use super::{DecodeRequest, DecodeResult, DecoderShape, Encoded, Search};
use crate::error::{Error, Result, ensure};
use crate::graph::{Array, Runner, Span, Taps};

/// After a wrong guess, the next is this short, since each token of it costs a quarter of a step.
/// It grows by as much for each token that proves right.
const SHORTEST_GUESS: usize = 3;
/// The draft is taken up again less than this many tokens from where the search left it.
const DRAFT_REACH: usize = 4;

pub struct Sequence {
    pub request: DecodeRequest,
    shape: DecoderShape,
    searcher: Searcher,
    /// How many positions are in the KV caches.
    fed: usize,
    /// How many the current step adds, without the guess.
    feeding: usize,
    /// What the draft says comes after those; it is fed too.
    pub guess: Vec<u32>,
    drafted: usize,
    /// How many guessed tokens in a row have been right.
    streak: usize,
    elapsed: Duration,
    first_token: Option<Instant>,
    queried: Option<f32>,
    /// How many tokens the caller has been given.
    handed_on: usize,
    result: Option<Result<DecodeResult>>,
}

impl Sequence {
    pub fn new(mut request: DecodeRequest, shape: DecoderShape, runner: &Runner) -> Result<Self> {
        let prompt_len = request.prompt.len();
        request.max_tokens = request.max_tokens.min(shape.positions.saturating_sub(prompt_len));
        ensure!(request.max_tokens > 0, Unsupported, "the decoder has no room for a token after its prompt");
        let capacity = runner.capacity(prompt_len + 1, prompt_len + request.max_tokens);
        let cache = runner.cache(shape.heads, shape.layers, capacity)?;
        Ok(Self {
            request,
            shape,
            searcher: Searcher::new(cache, shape.end_token),
            fed: 0,
            feeding: 0,
            guess: Vec::new(),
            drafted: 0,
            streak: 0,
            elapsed: Duration::ZERO,
            first_token: None,
            queried: None,
            handed_on: 0,
            result: None,
        })
    }

    pub fn is_running(&self) -> bool {
        self.result.is_none()
    }

    pub fn unfed_prompt(&self) -> usize {
        self.request.prompt.len().saturating_sub(self.fed)
    }

    pub fn is_in_prompt(&self) -> bool {
        self.unfed_prompt() > 0
    }

    /// Chooses what it feeds in the next step, within the budget for prompts.
    pub fn plan(&mut self, prompt_budget: &mut usize) {
        if self.is_in_prompt() {
            self.feeding = self.unfed_prompt().min(*prompt_budget);
            *prompt_budget -= self.feeding;
        } else {
            self.feeding = 1;
        }
        self.guess = if self.predicts() { self.next_guess() } else { Vec::new() };
    }

    /// False if the budget has left it nothing for this step.
    pub fn has_input(&self) -> bool {
        self.feeding > 0
    }

    /// Whether this step gets past the prompt.
    fn predicts(&self) -> bool {
        self.fed + self.feeding >= self.request.prompt.len()
    }

    /// At first the whole draft. Later, a little of it from the nearest place that has the latest token.
    fn next_guess(&self) -> Vec<u32> {
        if self.request.search != Search::Greedy {
            return Vec::new();
        }
        let draft = &self.request.draft;
        let generated = self.certain_tokens();
        let room = self.request.max_tokens - generated.len() - 1;
        let Some(&last) = generated.last() else { return draft.iter().copied().take(room).collect() };
        let places =
            (0..draft.len()).filter(|&i| draft[i] == last && i.abs_diff(generated.len()) < DRAFT_REACH);
        let Some(place) = places.min_by_key(|i| i.abs_diff(generated.len() - 1)) else { return Vec::new() };
        let len = room.min(SHORTEST_GUESS * (1 + self.streak));
        draft[place + 1..].iter().copied().take(len).collect()
    }

    /// Makes room in the KV caches for this step.
    pub fn grow_caches(&mut self, runner: &Runner) -> Result<()> {
        let needed = self.fed + self.feeding + self.guess.len();
        let most = self.request.prompt.len() + self.request.max_tokens;
        let larger = || runner.cache(self.shape.heads, self.shape.layers, runner.capacity(needed, most));
        self.searcher.grow_caches(needed, self.fed, larger)
    }

    /// For each prediction that it needs, the restriction under which a device may choose the token; or `None`, if
    /// it needs all the logits.
    pub fn restrictions(&self, runner: &Runner) -> Vec<Option<Restriction>> {
        let is_gate = self.fed + self.feeding == self.request.prompt.len() + self.shape.gated_step;
        let is_gating = is_gate && runner.gate_log.is_some();
        if !runner.is_device() || is_gating || self.request.search != Search::Greedy {
            return vec![None; self.predictions_needed()];
        }
        let after_guessed = |count: usize| {
            let generated = [self.certain_tokens(), &self.guess[..count]].concat();
            let mut processors = self.request.processors.iter();
            processors.try_fold(Restriction::default(), |all, next| all.then(next.restriction(&generated)?))
        };
        self.queried_row()
            .map(|_| None)
            .into_iter()
            .chain((0..self.logit_rows()).map(after_guessed))
            .collect()
    }

    /// What each hypothesis gives the decoder in this step, before the guess.
    pub fn inputs(&self) -> impl Iterator<Item = (Span, &[u32])> {
        self.searcher.open.iter().map(|Hypothesis { cache, tokens, .. }| {
            let new = match self.fed.checked_sub(self.request.prompt.len()) {
                Some(generated) => &tokens[generated..],
                None => &self.request.prompt[self.fed..][..self.feeding],
            };
            (Span::append(cache, self.fed, self.feeding + self.guess.len()), new)
        })
    }

    /// Its rows in this step that are audio, with their embeddings.
    pub fn embeddings(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let within_prompt = match &self.request.audio {
            Encoded::Injected { embeddings, placeholder } if self.is_in_prompt() => {
                Some((embeddings, placeholder))
            }
            _ => None,
        };
        within_prompt.into_iter().flat_map(|(embeddings, placeholder)| {
            let places = (0..self.fed + self.feeding)
                .filter(|&position| self.request.prompt[position] == *placeholder);
            let pairs = places.zip(embeddings.values.chunks(embeddings.width));
            pairs.filter_map(|(position, embedding)| Some((position.checked_sub(self.fed)?, embedding)))
        })
    }

    /// Which of its rows in this step the request's query asks about, if any.
    pub fn queried_row(&self) -> Option<usize> {
        self.request.query?.position.checked_sub(self.fed).filter(|&row| row < self.feeding)
    }

    /// How many of each hypothesis's last rows need logits.
    pub fn logit_rows(&self) -> usize {
        if self.predicts() { 1 + self.guess.len() } else { 0 }
    }

    pub fn predictions_needed(&self) -> usize {
        usize::from(self.queried_row().is_some()) + self.searcher.open.len() * self.logit_rows()
    }

    /// Chooses the next token, and one more for each guessed token that is right.
    pub fn advance(&mut self, mut predictions: &[Prediction], runner: &Runner) -> Result<()> {
        if let Some(query) = self.request.query.filter(|_| self.queried_row().is_some()) {
            let probability = |logits: &[f32]| (logits[query.token as usize] - log_sum_exp(logits)).exp();
            self.queried = predictions[0].logits().map(probability);
            predictions = &predictions[1..];
        }
        self.fed += self.feeding;
        let Some(generated) = self.fed.checked_sub(self.request.prompt.len()) else { return Ok(()) };
        self.first_token.get_or_insert_with(Instant::now);
        if generated == self.shape.gated_step
            && let Some(log) = &runner.gate_log
            && let Some(logits) = predictions[0].logits()
        {
            let gate = Array { values: logits.to_vec(), width: logits.len() };
            log.keep(format!("dec.logits_raw.gen{generated}"), gate, Taps::First);
        }

        for (i, of_each_beam) in predictions.chunks(self.searcher.open.len()).enumerate() {
            self.searcher.advance(&self.request, of_each_beam, self.fed, runner)?;
            let Some(guess) = self.guess.get(i) else { break };
            // Later rows hold only if the guess was right. What they left in the cache is overwritten.
            if self.certain_tokens().last() != Some(guess) {
                self.streak = 0;
                break;
            }
            self.fed += 1;
            self.drafted += 1;
            self.streak += 1;
        }
        Ok(())
    }

    pub fn fail(&mut self, error: Error) {
        self.result = Some(Err(error));
    }

    /// `elapsed` is its share of the step's time.
    pub fn end_step(&mut self, elapsed: Duration) {
        self.elapsed += elapsed;
        if self.is_running() {
            self.result = self.searcher.take_best().map(|best| Ok(self.with_statistics(best)));
        }
    }

    /// Gives `on_token` the tokens that have become certain. Returns the result once there is one, or
    /// once `on_token` has refused a token.
    pub fn hand_on(&mut self, on_token: &mut impl FnMut(u32) -> bool) -> Option<Result<DecodeResult>> {
        let certain =
            if let Some(Ok(result)) = &self.result { &result.tokens } else { self.certain_tokens() };
        let mut refused = None;
        for (i, &token) in certain.iter().enumerate().skip(self.handed_on) {
            let is_wanted = on_token(token);
            if !is_wanted {
                refused = Some(i);
                break;
            }
        }
        // The result must not depend on how many steps were made before this call.
        if let Some(last) = refused.filter(|_| self.request.search.beams() == 1) {
            let stopped = DecodeResult { tokens: certain[..=last].to_vec(), ..DecodeResult::default() };
            return Some(Ok(self.with_statistics(stopped)));
        }
        self.handed_on = self.handed_on.max(certain.len());
        self.result.clone()
    }

    /// The tokens that no later step can change.
    fn certain_tokens(&self) -> &[u32] {
        match self.searcher.open.first() {
            Some(only) if self.request.search.beams() == 1 => &only.tokens,
            _ => &[],
        }
    }

    fn with_statistics(&self, result: DecodeResult) -> DecodeResult {
        DecodeResult {
            elapsed: self.elapsed,
            first_token: self.first_token,
            temperature: if let Search::Sample(temperature) = self.request.search {
                temperature
            } else {
                0.0
            },
            queried: self.queried,
            drafted: self.drafted,
            ..result
        }
    }
}
