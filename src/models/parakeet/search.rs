//! Choosing tokens frame by frame, for every head. One beam is the reference's greedy decode.
//!
//! The recognizer asks for the hypotheses that are `waiting`, computes their logits, and calls `advance`.
//! Logits that are no numbers are an error.

use std::sync::Arc;

use super::transducer::{Prediction, PredictorState};
use crate::decode::LogitsProcessor;
use crate::decode::logits::{argmax, largest, log_sum_exp, not_a_number};
use crate::error::Result;

/// A hypothesis that is so many nats behind the best is dropped, since no bonus would bring it back.
const BEAM_WIDTH: f32 = 10.0;

#[derive(Clone)]
pub struct Rules {
    /// The last token.
    pub blank: u32,
    pub topology: Topology,
    pub beams: usize,
    pub max_tokens: usize,
    /// These two change the scores of the other tokens; the filter comes first.
    pub script_filter: Option<Arc<dyn LogitsProcessor>>,
    pub bias: Option<Arc<dyn LogitsProcessor>>,
    /// Has the last say on which token is emitted, but not on when.
    pub steering: Option<Arc<dyn LogitsProcessor>>,
}

/// How a head moves through the frames.
#[derive(Clone)]
pub enum Topology {
    /// With the frames that it predicts; if there are no `durations`, only a blank moves on.
    Transducer { durations: Vec<usize>, max_symbols: usize },
    /// One frame at a time. A token that lasts for several is written once.
    Ctc,
}

/// When a token was emitted, and how surely.
#[derive(Clone, Copy)]
pub struct Emission {
    pub frame: usize,
    pub log_prob: f32,
}

#[derive(Clone, Default)]
pub struct Hypothesis {
    pub tokens: Vec<u32>,
    /// One for each token.
    pub emissions: Vec<Emission>,
    /// The frame that it has come to.
    pub frame: usize,
    /// The predictor's, before the last token.
    pub state: PredictorState,
    pub is_cut_short: bool,
    /// CTC's token on the previous frame.
    held_token: Option<u32>,
    /// The log-probability of its choices, blanks included.
    pub log_prob: f32,
    /// The same, with any bonuses and the other paths that have joined it.
    score: f32,
}

impl Hypothesis {
    pub fn truncate(&mut self, tokens: usize) {
        self.tokens.truncate(tokens);
        self.emissions.truncate(tokens);
    }
}

pub struct Search<'a> {
    rules: &'a Rules,
    frames: usize,
    /// Best first.
    hypotheses: Vec<Hypothesis>,
}

impl<'a> Search<'a> {
    pub fn new(rules: &'a Rules, frames: usize) -> Self {
        Self { rules, frames, hypotheses: vec![Hypothesis::default()] }
    }

    /// Those that are furthest behind. The search is over when there are none.
    pub fn waiting(&self) -> Vec<&Hypothesis> {
        let earliest = self.earliest_frame();
        let is_waiting = |hypothesis: &&Hypothesis| hypothesis.frame == earliest && earliest < self.frames;
        self.hypotheses.iter().filter(is_waiting).collect()
    }

    /// Extends the waiting hypotheses, given a prediction for each.
    pub fn advance(&mut self, predictions: Vec<Prediction>) -> Result<()> {
        let earliest = self.earliest_frame();
        let (waiting, mut all): (Vec<_>, Vec<_>) = std::mem::take(&mut self.hypotheses)
            .into_iter()
            .partition(|hypothesis| hypothesis.frame == earliest);
        for (parent, prediction) in waiting.iter().zip(&predictions) {
            all.extend(self.children(parent, prediction)?);
        }
        let mut all = merged(all);
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        let least_score = all.first().ok_or_else(not_a_number)?.score - BEAM_WIDTH;
        all.retain(|hypothesis| hypothesis.score >= least_score);
        all.truncate(self.rules.beams);
        self.hypotheses = all;
        Ok(())
    }

    /// The best hypothesis, once those that end within a term have given its bonus back.
    pub fn finish(self) -> Hypothesis {
        let final_score = |hypothesis: &Hypothesis| {
            let mut bonuses = vec![0.0; self.rules.blank as usize + 1];
            if let Some(bias) = &self.rules.bias {
                bias.apply(&hypothesis.tokens, &mut bonuses);
            }
            hypothesis.score + bonuses[self.rules.blank as usize]
        };
        let best = self.hypotheses.into_iter().rev().max_by(|a, b| final_score(a).total_cmp(&final_score(b)));
        best.unwrap_or_default()
    }

    fn earliest_frame(&self) -> usize {
        self.hypotheses.iter().map(|hypothesis| hypothesis.frame).min().unwrap_or(self.frames)
    }

    fn children(&self, parent: &Hypothesis, prediction: &Prediction) -> Result<Vec<Hypothesis>> {
        let Rules { blank, max_tokens, .. } = *self.rules;
        let (logits, duration_logits) = prediction.logits.split_at(blank as usize + 1);
        let total = log_sum_exp(logits);
        if !total.is_finite() {
            return Err(not_a_number());
        }
        let scores = self.scores(parent, logits);
        let mut children = Vec::new();
        for choice in self.choices(&scores) {
            let emission = Emission { frame: parent.frame, log_prob: logits[choice] - total };
            let token = choice as u32;
            let mut child = Hypothesis { score: parent.score + scores[choice] - total, ..parent.clone() };
            child.log_prob += emission.log_prob;
            if token != blank && parent.held_token != Some(token) {
                child.is_cut_short = parent.tokens.len() >= max_tokens;
                if !child.is_cut_short {
                    child.tokens.push(self.steered(parent, token, logits));
                    child.emissions.push(emission);
                    child.state = prediction.state.clone();
                }
            }
            self.move_on(&mut child, token, duration_logits);
            children.push(child);
        }
        Ok(children)
    }

    /// The best tokens. A transducer's beams choose which token comes, but not whether one does: blanks are
    /// so likely that a beam which passes over speech would often win.
    fn choices(&self, scores: &[f32]) -> Vec<usize> {
        let is_blank = |token: usize| token == self.rules.blank as usize;
        let mut choices = largest(scores, self.rules.beams);
        if let (Topology::Transducer { .. }, Some(&best)) = (&self.rules.topology, choices.first()) {
            choices.retain(|&choice| is_blank(choice) == is_blank(best));
        }
        choices
    }

    /// The logits with the caller's wishes in them.
    fn scores(&self, parent: &Hypothesis, logits: &[f32]) -> Vec<f32> {
        let blank = self.rules.blank as usize;
        let mut scores = logits.to_vec();
        if let Some(filter) = &self.rules.script_filter {
            filter.apply(&parent.tokens, &mut scores[..blank]);
        }
        // Holding a token writes nothing, so it gets no bonus.
        let held = parent.held_token.map(|token| (token as usize, scores[token as usize]));
        if let Some(bias) = &self.rules.bias {
            bias.apply(&parent.tokens, &mut scores[..blank]);
        }
        if let Some((token, score)) = held {
            scores[token] = score;
        }
        scores
    }

    fn steered(&self, parent: &Hypothesis, token: u32, logits: &[f32]) -> u32 {
        let Some(steering) = &self.rules.steering else { return token };
        let mut steered = logits[..self.rules.blank as usize].to_vec();
        steering.apply(&parent.tokens, &mut steered);
        argmax(&steered).map_or(token, |token| token as u32)
    }

    /// Moves a hypothesis that has just chosen `token` to its next frame.
    fn move_on(&self, child: &mut Hypothesis, token: u32, duration_logits: &[f32]) {
        let is_blank = token == self.rules.blank;
        let step = match &self.rules.topology {
            _ if child.is_cut_short => self.frames,
            Topology::Ctc => {
                child.held_token = (!is_blank).then_some(token);
                1
            }
            Topology::Transducer { durations, max_symbols } => {
                let predicted = argmax(duration_logits).map_or(0, |index| durations[index]);
                let symbols =
                    child.emissions.iter().rev().take_while(|emission| emission.frame == child.frame);
                let must_move = is_blank || symbols.count() >= *max_symbols;
                if must_move { predicted.max(1) } else { predicted }
            }
        };
        child.frame = self.frames.min(child.frame + step);
    }
}

/// Joins those that came to the same place by different paths. Their probabilities add up, and the likeliest
/// path gives the times.
fn merged(mut hypotheses: Vec<Hypothesis>) -> Vec<Hypothesis> {
    hypotheses.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut distinct: Vec<Hypothesis> = Vec::new();
    for path in hypotheses {
        let is_same = |other: &&mut Hypothesis| {
            other.frame == path.frame && other.held_token == path.held_token && other.tokens == path.tokens
        };
        match distinct.iter_mut().find(is_same) {
            Some(same) => same.score += (path.score - same.score).exp().ln_1p(),
            None => distinct.push(path),
        }
    }
    distinct
}
