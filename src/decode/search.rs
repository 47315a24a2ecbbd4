//! Choosing tokens from logits: greedily, by sampling, or by beam search.

use super::{Job, Outcome};
use crate::error::{Error, Result};
use crate::graph::Cache;
use crate::kernels::Isa;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Search {
    Greedy,
    /// At this temperature. The seed is fixed, so a recording always gives the same text.
    Sample(f32),
    /// With this many beams, ranked and stopped as transformers does by default.
    Beam(usize),
    /// The same, but ranked by the sum of the log-probabilities. With bonuses in them, a mean would
    /// reward dropping words.
    SummedBeam(usize),
}

impl Search {
    pub fn beams(self) -> usize {
        if let Self::Beam(beams) | Self::SummedBeam(beams) = self { beams } else { 1 }
    }
}

/// What the model says comes next.
#[derive(Clone, Copy)]
pub enum Prediction<'a> {
    Logits(&'a [f32]),
    /// All that a greedy search without rules needs.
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
    fn with(&self, next: Option<&Candidate>) -> (Vec<u32>, Vec<f32>) {
        let own = self.tokens.iter().copied().zip(self.log_probs.iter().copied());
        own.chain(next.map(|next| (next.token, next.own_log_prob))).unzip()
    }
}

/// An open hypothesis with one more token.
#[derive(Clone, Copy)]
struct Candidate {
    parent: usize,
    token: u32,
    /// The token's own, whatever the rules made of it; and the hypothesis's with it.
    own_log_prob: f32,
    log_prob: f32,
}

pub struct Searcher {
    /// The search is over when none is left.
    pub open: Vec<Hypothesis>,
    /// Best first.
    finished: Vec<(f32, Outcome)>,
    spare_caches: Vec<Cache>,
    end_token: u32,
    adjusted: Vec<f32>,
    rng: fastrand::Rng,
}

impl Searcher {
    pub fn new(cache: Cache, end_token: u32) -> Self {
        let (open, rng) = (
            vec![Hypothesis { tokens: Vec::new(), cache, log_probs: Vec::new(), log_prob: 0.0 }],
            fastrand::Rng::with_seed(0),
        );
        Self { open, finished: Vec::new(), spare_caches: Vec::new(), end_token, adjusted: Vec::new(), rng }
    }

    /// Extends the open hypotheses, given a prediction for each. Their caches hold `cached` positions.
    pub fn advance(&mut self, job: &Job, predictions: &[Prediction], cached: usize) -> Result<()> {
        let mut candidates = Vec::new();
        for (parent, &prediction) in predictions.iter().enumerate() {
            match prediction {
                Prediction::Logits(logits) => self.propose(job, parent, logits, &mut candidates)?,
                Prediction::Best { log_prob, .. } if !log_prob.is_finite() => return Err(damaged()),
                Prediction::Best { token, log_prob } => candidates.push(Candidate {
                    parent,
                    token,
                    own_log_prob: log_prob,
                    log_prob: self.open[parent].log_prob + log_prob,
                }),
            }
        }
        candidates.sort_by(|a, b| b.log_prob.total_cmp(&a.log_prob));

        let (beams, is_summed) = (job.search.beams(), matches!(job.search, Search::SummedBeam(_)));
        let (length, mut survivors) = (self.open[0].tokens.len() + 1, Vec::new());
        let merit = |candidate: &Candidate| candidate.log_prob / if is_summed { 1.0 } else { length as f32 };
        for (rank, candidate) in candidates.into_iter().enumerate() {
            let ended = candidate.token == self.end_token;
            if !ended && length < job.max_tokens {
                survivors.extend((survivors.len() < beams).then_some(candidate));
            } else if rank < beams {
                let (tokens, log_probs) = self.open[candidate.parent].with((!ended).then_some(&candidate));
                let mean_log_prob = (self.open[candidate.parent].log_probs.iter().sum::<f32>()
                    + candidate.own_log_prob)
                    / length as f32;
                self.finished.push((
                    merit(&candidate),
                    Outcome { tokens, log_probs, ended, mean_log_prob, ..Outcome::default() },
                ));
            }
        }
        self.finished.sort_by(|a, b| b.0.total_cmp(&a.0));
        if let (Some(bar), Some(best_open)) =
            (self.finished.get(if is_summed { 0 } else { beams - 1 }), survivors.first())
            && bar.0 >= merit(best_open)
        {
            survivors.clear();
        }
        self.replace_open(&survivors, cached)
    }

    /// Moves each hypothesis whose cache has no room for `needs` positions to a `larger` one.
    pub fn outgrow(&mut self, needs: usize, cached: usize, larger: impl Fn() -> Result<Cache>) -> Result<()> {
        self.spare_caches.retain(|cache| cache.layout.capacity >= needs);
        for hypothesis in self.open.iter_mut().filter(|hypothesis| hypothesis.cache.layout.capacity < needs) {
            let cache = larger()?;
            cache.copy_from(&hypothesis.cache, cached)?;
            hypothesis.cache = cache;
        }
        Ok(())
    }

    /// The result, once the search is over.
    pub fn best(&mut self) -> Option<Outcome> {
        self.open.is_empty().then(|| self.finished.drain(..).next()).flatten().map(|best| best.1)
    }

    fn propose(
        &mut self,
        job: &Job,
        parent: usize,
        raw: &[f32],
        candidates: &mut Vec<Candidate>,
    ) -> Result<()> {
        let (isa, hypothesis, mut logits) = (Isa::best(), &self.open[parent], raw);
        if !job.rules.is_empty() {
            raw.clone_into(&mut self.adjusted);
            job.rules.iter().for_each(|rules| rules.apply(&hypothesis.tokens, &mut self.adjusted));
            logits = &self.adjusted;
        }
        let best = isa.argmax(logits).filter(|&token| logits[token].is_finite());
        let best = best.ok_or_else(damaged)?;
        let (tokens, total) = match job.search {
            Search::Greedy => (vec![best], if job.scored { isa.log_sum_exp(logits) } else { logits[best] }),
            Search::Sample(temperature) => {
                (vec![sample(logits, best, temperature, self.rng.f32())], isa.log_sum_exp(logits))
            }
            // Twice as many, so that enough go on even if every beam can end here.
            Search::Beam(beams) | Search::SummedBeam(beams) => {
                (largest(logits, 2 * beams), isa.log_sum_exp(raw))
            }
        };
        let candidate = |token: usize| Candidate {
            parent,
            token: token as u32,
            own_log_prob: raw[token] - total,
            log_prob: hypothesis.log_prob + logits[token] - total,
        };
        candidates.extend(tokens.into_iter().map(candidate));
        Ok(())
    }

    /// A parent's first child takes over its cache; the others copy it.
    fn replace_open(&mut self, survivors: &[Candidate], cached: usize) -> Result<()> {
        let parents = std::mem::take(&mut self.open);
        let childless = (0..parents.len()).filter(|&i| survivors.iter().all(|child| child.parent != i));
        self.spare_caches.extend(childless.map(|i| parents[i].cache.clone()));
        for (i, child) in survivors.iter().enumerate() {
            let (cache, (tokens, log_probs)) =
                (&parents[child.parent].cache, parents[child.parent].with(Some(child)));
            let mut own = cache.clone();
            if survivors[..i].iter().any(|sibling| sibling.parent == child.parent) {
                own = self.spare_caches.pop().map_or_else(|| Cache::new(cache.layout), Ok)?;
                own.copy_from(cache, cached)?;
            }
            self.open.push(Hypothesis { tokens, cache: own, log_probs, log_prob: child.log_prob });
        }
        Ok(())
    }
}

fn damaged() -> Error {
    Error::Model("the model's output is not a number: its weights are damaged".into())
}

/// The token at `draw`, from 0 to 1, of the distribution.
fn sample(logits: &[f32], best: usize, temperature: f32, draw: f32) -> usize {
    // The rest together weigh less than a thousandth of the best.
    let likely = (0..logits.len()).filter(|&token| logits[token] >= logits[best] - 20.0 * temperature);
    let weights: Vec<_> =
        likely.map(|token| (token, ((logits[token] - logits[best]) / temperature).exp())).collect();
    let mut left = draw * weights.iter().map(|weight| weight.1).sum::<f32>();
    let drawn = weights.into_iter().find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    drawn.map_or(best, |drawn| drawn.0)
}

/// The indices of the `count` largest finite values, largest first.
fn largest(values: &[f32], count: usize) -> Vec<usize> {
    let (mut leaders, mut least) = (Vec::with_capacity(count + 1), f32::NEG_INFINITY);
    for (start, run) in (0..).step_by(64).zip(values.chunks(64)) {
        // This test has no branch, so it is vectorised, and few runs pass it.
        if run.iter().fold(false, |any, &value| any | (value > least)) {
            for (index, &value) in (start..).zip(run) {
                if value > least {
                    leaders.insert(leaders.partition_point(|&leader| values[leader] >= value), index);
                    leaders.truncate(count);
                    least = leaders.get(count - 1).map_or(least, |&last| values[last]);
                }
            }
        }
    }
    leaders
}
