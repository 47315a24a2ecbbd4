//! Reading and changing a row of logits.

use std::ops::Range;

use crate::error::Error;
use crate::kernels::Isa;

/// Changes the logits before a token is chosen.
pub trait LogitsProcessor: Send + Sync {
    fn apply(&self, generated: &[u32], logits: &mut [f32]);

    /// What `apply` does, if a restriction can say it. A device can then choose the token itself.
    fn restriction(&self, _generated: &[u32]) -> Option<Restriction> {
        None
    }
}

/// Which tokens cannot come next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restriction {
    pub tokens: Vec<u32>,
    /// They may reach past the last token.
    pub ranges: Vec<Range<usize>>,
    /// Of what is left, the tokens from this one on compete together: if they are likelier in sum than each of
    /// the others, those are forbidden too.
    pub summed_from: Option<usize>,
}

impl Restriction {
    pub fn apply(&self, logits: &mut [f32]) {
        self.tokens.iter().for_each(|&token| logits[token as usize] = f32::NEG_INFINITY);
        for range in &self.ranges {
            let end = range.end.min(logits.len());
            logits[range.start.min(end)..end].fill(f32::NEG_INFINITY);
        }
        if let Some((others, summed)) = self.summed_from.map(|first| logits.split_at_mut(first))
            && argmax(others).is_some_and(|best| log_sum_exp(summed) > others[best])
        {
            others.fill(f32::NEG_INFINITY);
        }
    }

    /// This and then `next`, if one restriction can say that.
    pub fn then(mut self, next: Self) -> Option<Self> {
        if self.summed_from.is_some() {
            return (next == Self::default()).then_some(self);
        }
        self.tokens.extend(next.tokens);
        self.ranges.extend(next.ranges);
        Some(Self { summed_from: next.summed_from, ..self })
    }
}

/// A processor that only forbids tokens.
pub trait Rule: Send + Sync {
    fn restrict(&self, generated: &[u32]) -> Restriction;
}

impl<T: Rule> LogitsProcessor for T {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        self.restrict(generated).apply(logits);
    }

    fn restriction(&self, generated: &[u32]) -> Option<Restriction> {
        Some(self.restrict(generated))
    }
}

/// The index of the first largest value; `None` if there is none above minus infinity.
pub fn argmax(values: &[f32]) -> Option<usize> {
    Isa::best().argmax(values)
}

/// The indices of the `count` largest finite values, largest first.
pub fn largest(values: &[f32], count: usize) -> Vec<usize> {
    let mut leaders = Vec::with_capacity(count + 1);
    let mut least = f32::NEG_INFINITY;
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

pub fn not_a_number() -> Error {
    Error::Model("the model's output is not a number: its weights are damaged".into())
}

pub fn log_sum_exp(values: &[f32]) -> f32 {
    Isa::best().log_sum_exp(values)
}

pub fn softmax(values: &mut [f32]) {
    Isa::best().softmax(values);
}

/// Forbids the end token until there are `least` others.
pub struct MinLength {
    pub end_token: u32,
    pub least: usize,
}

impl Rule for MinLength {
    fn restrict(&self, generated: &[u32]) -> Restriction {
        let tokens = Vec::from_iter((generated.len() < self.least).then_some(self.end_token));
        Restriction { tokens, ..Restriction::default() }
    }
}
