//! Reading and changing a row of logits.

use crate::error::Error;
use crate::kernels::Isa;

/// Changes the logits before a token is chosen.
pub trait LogitsProcessor: Send + Sync {
    fn apply(&self, generated: &[u32], logits: &mut [f32]);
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

impl LogitsProcessor for MinLength {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        if generated.len() < self.least {
            logits[self.end_token as usize] = f32::NEG_INFINITY;
        }
    }
}
