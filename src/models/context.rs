//! What a model works with while it reads the pieces of one recording.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use crate::decode::{DecodeLoop, Job, Outcome, Rules};
use crate::error::Result;
use crate::gguf::Tokenizer;
use crate::graph::Runner;
use crate::options::Options;
use crate::transcript::Timings;

pub struct Context<'a> {
    pub options: &'a Options,
    pub tokenizer: &'a Tokenizer,
    pub decoding: &'a DecodeLoop<'a>,
    /// Rules that every job follows.
    pub rules: Vec<Rc<dyn Rules>>,
    pub started: Instant,
    pub timings: RefCell<Timings>,
}

impl Context<'_> {
    /// Runs an encoder, and counts its time.
    pub fn encode<T>(&self, encode: impl FnOnce(&mut Runner) -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let encoded = encode(&mut self.decoding.runner.borrow_mut());
        self.timings.borrow_mut().encode += started.elapsed();
        encoded
    }

    /// Runs a job within the caller's limits, and counts its time.
    pub async fn decode(&self, mut job: Job) -> Result<Outcome> {
        let room = self.options.context.map(|positions| positions.saturating_sub(job.prompt.len()));
        job.max_tokens = self.options.max_tokens.unwrap_or(job.max_tokens).min(room.unwrap_or(usize::MAX));
        job.rules.extend(self.rules.iter().cloned());
        let outcome = self.decoding.admit(job)?.outcome().await?;
        let timings = &mut *self.timings.borrow_mut();
        timings.decode += outcome.elapsed;
        timings.tokens += outcome.tokens.len();
        let first_token = outcome.first_token.map(|instant| instant - self.started);
        timings.first_token = [timings.first_token, first_token].into_iter().flatten().min();
        Ok(outcome)
    }

    pub fn text(&self, tokens: &[u32]) -> String {
        if self.options.raw_tokens { self.tokenizer.raw_text(tokens) } else { self.tokenizer.text(tokens) }
    }
}
