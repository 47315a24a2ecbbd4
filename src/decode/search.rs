//! Choosing tokens from logits.

use super::{Job, Outcome};
use crate::error::{Error, Result};
use crate::graph::Cache;
use crate::kernels::Isa;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Search {
    Greedy,
}

pub struct Hypothesis {
    pub tokens: Vec<u32>,
    pub cache: Cache,
}

pub struct Searcher {
    /// The search is over when none is left.
    pub open: Vec<Hypothesis>,
    finished: Option<Outcome>,
    end_token: u32,
    adjusted: Vec<f32>,
}

impl Searcher {
    pub fn new(cache: Cache, end_token: u32) -> Self {
        Self {
            open: vec![Hypothesis { tokens: Vec::new(), cache }],
            finished: None,
            end_token,
            adjusted: Vec::new(),
        }
    }

    /// Extends the open hypotheses, given a row of logits for each.
    pub fn advance(&mut self, job: &Job, logits: &[&[f32]], _cached: usize) -> Result<()> {
        let (only, mut logits) = (&mut self.open[0], logits[0]);
        if !job.rules.is_empty() {
            logits.clone_into(&mut self.adjusted);
            job.rules.iter().for_each(|rules| rules.apply(&only.tokens, &mut self.adjusted));
            logits = &self.adjusted;
        }
        let Search::Greedy = job.search;
        let token = Isa::best().argmax(logits).filter(|&token| logits[token].is_finite());
        let token = token.ok_or_else(|| {
            Error::Model("the model's output is not a number: its weights are damaged".into())
        })? as u32;
        let ended = token == self.end_token;
        only.tokens.extend((!ended).then_some(token));
        if ended || only.tokens.len() == job.max_tokens {
            self.finished =
                self.open.pop().map(|done| Outcome { tokens: done.tokens, ended, ..Outcome::default() });
        }
        Ok(())
    }

    /// The result, once the search is over.
    pub fn best(&mut self) -> Option<Outcome> {
        self.finished.take()
    }
}
