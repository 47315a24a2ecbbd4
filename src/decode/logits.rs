//! Reading and changing a row of logits.

use crate::kernels::Isa;

/// Changes the logits before a token is chosen.
pub trait LogitsProcessor: Send + Sync {
    fn apply(&self, generated: &[u32], logits: &mut [f32]);
}

/// The index of the first largest value; `None` if there is none above minus infinity.
pub fn argmax(values: &[f32]) -> Option<usize> {
    Isa::best().argmax(values)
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
