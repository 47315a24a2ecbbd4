//! Choosing tokens from logits: greedily, by sampling, or by beam search.

use super::logits::{argmax, largest, log_sum_exp, not_a_number};
use super::{DecodeRequest, DecodeResult, Search};
use crate::error::Result;
use crate::graph::{Cache, Runner};

/// What the model says comes next.
#[derive(Clone, Copy)]
pub enum Prediction<'a> {
    Logits(&'a [f32]),
    /// All that a greedy search needs, with its restriction applied.
    Best {
        token: u32,
        log_prob: f32,
    },
}

impl<'a> Prediction<'a> {
    pub fn logits(self) -> Option<&'a [f32]> {
        if let Self::Logits(logits) = self { Some(logits) } else { None }
    }
}

pub struct Hypothesis {
    pub tokens: Vec<u32>,
    pub cache: Cache,
    /// Of each token, and of them all.
    log_probs: Vec<f32>,
    log_prob: f32,
}

impl Hypothesis {
    /// Its tokens and their log-probabilities, and those of `next`.
    fn extended_by(&self, next: Option<&Candidate>) -> (Vec<u32>, Vec<f32>) {
        let own = self.tokens.iter().copied().zip(self.log_probs.iter().copied());
        own.chain(next.map(|next| (next.token, next.token_log_prob))).unzip()
    }
}

/// An open hypothesis with one more token.
#[derive(Clone, Copy)]
struct Candidate {
    parent: usize,
    token: u32,
    /// Without any bonus that a logits processor gave it.
    token_log_prob: f32,
    /// Of the whole hypothesis, with bonuses.
    log_prob: f32,
}

pub struct Searcher {
    /// The search is over when none is left.
    pub open: Vec<Hypothesis>,
    /// Each with its score, best first.
    finished: Vec<(f32, DecodeResult)>,
    spare_caches: Vec<Cache>,
    end_token: u32,
    /// Room for the processed logits, kept between steps.
    processed: Vec<f32>,
    rng: fastrand::Rng,
}

impl Searcher {
    pub fn new(cache: Cache, end_token: u32) -> Self {
        Self {
            open: vec![Hypothesis { tokens: Vec::new(), cache, log_probs: Vec::new(), log_prob: 0.0 }],
            finished: Vec::new(),
            spare_caches: Vec::new(),
            end_token,
            processed: Vec::new(),
            rng: fastrand::Rng::with_seed(0),
        }
    }

    /// Extends the open hypotheses, given a prediction for each. Their caches hold `cached` positions.
    pub fn advance(
        &mut self,
        request: &DecodeRequest,
        predictions: &[Prediction],
        cached: usize,
        runner: &Runner,
    ) -> Result<()> {
        let mut candidates = Vec::new();
        for (parent, &prediction) in predictions.iter().enumerate() {
            match prediction {
                Prediction::Logits(logits) => candidates.extend(self.propose(request, parent, logits)?),
                Prediction::Best { log_prob, .. } if !log_prob.is_finite() => return Err(not_a_number()),
                Prediction::Best { token, log_prob } => candidates.push(Candidate {
                    parent,
                    token,
                    token_log_prob: log_prob,
                    log_prob: self.open[parent].log_prob + log_prob,
                }),
            }
        }
        candidates.sort_by(|a, b| b.log_prob.total_cmp(&a.log_prob));

        let beams = request.search.beams();
        let is_summed = matches!(request.search, Search::SummedBeam(_));
        let length = self.open[0].tokens.len() + 1;
        let score = |candidate: &Candidate| candidate.log_prob / if is_summed { 1.0 } else { length as f32 };
        let mut survivors = Vec::new();
        for (rank, candidate) in candidates.into_iter().enumerate() {
            if candidate.token != self.end_token && length < request.max_tokens {
                survivors.push(candidate);
            } else if rank < beams {
                self.finished.push((score(&candidate), self.result_of(&candidate)));
            }
        }
        survivors.truncate(beams);
        self.finished.sort_by(|a, b| b.0.total_cmp(&a.0));
        if let Some((score_to_beat, _)) = self.finished.get(if is_summed { 0 } else { beams - 1 })
            && survivors.first().is_some_and(|best_open| *score_to_beat >= score(best_open))
        {
            survivors.clear();
        }
        self.replace_open(&survivors, cached, runner)
    }

    /// For a candidate whose token is the last.
    fn result_of(&self, candidate: &Candidate) -> DecodeResult {
        let parent = &self.open[candidate.parent];
        let has_ended = candidate.token == self.end_token;
        let (tokens, log_probs) = parent.extended_by((!has_ended).then_some(candidate));
        let log_prob = parent.log_probs.iter().sum::<f32>() + candidate.token_log_prob;
        let mean_log_prob = log_prob / (parent.tokens.len() + 1) as f32;
        DecodeResult { tokens, log_probs, has_ended, mean_log_prob, ..DecodeResult::default() }
    }

    /// Moves each hypothesis whose cache has no room for `needed` positions to a `larger` one.
    pub fn grow_caches(
        &mut self,
        needed: usize,
        cached: usize,
        larger: impl Fn() -> Result<Cache>,
    ) -> Result<()> {
        self.spare_caches.retain(|cache| cache.layout.capacity >= needed);
        for hypothesis in self.open.iter_mut().filter(|hypothesis| hypothesis.cache.layout.capacity < needed)
        {
            let cache = larger()?;
            cache.copy_from(&hypothesis.cache, cached)?;
            hypothesis.cache = cache;
        }
        Ok(())
    }

    /// The result, once the search is over.
    pub fn take_best(&mut self) -> Option<DecodeResult> {
        if !self.open.is_empty() {
            return None;
        }
        self.finished.drain(..).next().map(|(_, best)| best)
    }

    /// The tokens that may follow the hypothesis `parent`, given its `raw` logits.
    fn propose(&mut self, request: &DecodeRequest, parent: usize, raw: &[f32]) -> Result<Vec<Candidate>> {
        let hypothesis = &self.open[parent];
        let mut logits = raw;
        if !request.processors.is_empty() {
            raw.clone_into(&mut self.processed);
            for processor in &request.processors {
                processor.apply(&hypothesis.tokens, &mut self.processed);
            }
            logits = &self.processed;
        }
        let best = argmax(logits).filter(|&token| logits[token].is_finite()).ok_or_else(not_a_number)?;
        let tokens = match request.search {
            Search::Greedy => vec![best],
            Search::Sample(temperature) => vec![sample(logits, best, temperature, self.rng.f32())],
            // Twice as many, so that enough go on even if every beam can end here.
            Search::Beam(beams) | Search::SummedBeam(beams) => largest(logits, 2 * beams),
        };
        // As in transformers, a beam search normalises before the processors, and the others after.
        let normaliser = match request.search {
            Search::Greedy | Search::Sample(_) => log_sum_exp(logits),
            Search::Beam(_) | Search::SummedBeam(_) => log_sum_exp(raw),
        };
        let candidate = |token: usize| Candidate {
            parent,
            token: token as u32,
            token_log_prob: raw[token] - normaliser,
            log_prob: hypothesis.log_prob + logits[token] - normaliser,
        };
        Ok(tokens.into_iter().map(candidate).collect())
    }

    /// A parent's first child takes over its cache; the others copy it.
    fn replace_open(&mut self, survivors: &[Candidate], cached: usize, runner: &Runner) -> Result<()> {
        let parents = std::mem::take(&mut self.open);
        let childless = (0..parents.len()).filter(|&i| survivors.iter().all(|child| child.parent != i));
        self.spare_caches.extend(childless.map(|i| parents[i].cache.clone()));
        for (i, child) in survivors.iter().enumerate() {
            let parent = &parents[child.parent];
            let mut cache = parent.cache.clone();
            if survivors[..i].iter().any(|sibling| sibling.parent == child.parent) {
                cache = self.spare_caches.pop().map_or_else(|| runner.cache_like(parent.cache.layout), Ok)?;
                cache.copy_from(&parent.cache, cached)?;
            }
            let (tokens, log_probs) = parent.extended_by(Some(child));
            self.open.push(Hypothesis { tokens, cache, log_probs, log_prob: child.log_prob });
        }
        Ok(())
    }
}

/// The token at `draw`, from 0 to 1, of the distribution.
fn sample(logits: &[f32], best: usize, temperature: f32, draw: f32) -> usize {
    // The rest together weigh less than a thousandth of the best.
    let likely = (0..logits.len()).filter(|&token| logits[token] >= logits[best] - 20.0 * temperature);
    let weights: Vec<_> =
        likely.map(|token| (token, ((logits[token] - logits[best]) / temperature).exp())).collect();
    let mut left = draw * weights.iter().map(|(_, weight)| weight).sum::<f32>();
    let drawn = weights.into_iter().find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    drawn.map_or(best, |(token, _)| token)
}
