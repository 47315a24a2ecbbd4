//! Biasing a beam search toward the user's names and terms.
//!
//! A hypothesis gains a bonus as it spells a term, and loses it again unless it finishes the term and
//! ends the word there. So a term wins only where the sound nearly has it win anyway.

use std::sync::Arc;

use super::LogitsProcessor;
use crate::gguf::Tokenizer;
use crate::transcript::is_unspaced;

/// A term's bonus in nats: for being one, and for each of its bytes up to a limit. Half as
/// much again, and names start to appear where nobody said them.
const BONUS: f32 = 0.8;
const BONUS_PER_BYTE: f32 = 0.45;
const COUNTED_BYTES: usize = 10;

/// It holds little more than the terms: their prefixes are searched for when a hypothesis reaches them.
pub struct VocabularyBias {
    tokenizer: Arc<Tokenizer>,
    /// Sorted, so that those with one prefix are neighbours.
    spellings: Vec<Vec<u8>>,
    longest_token: usize,
    /// The tokens that start a term, with their bonuses.
    first_tokens: Vec<(u32, f32)>,
    /// For each token, whether it goes on with the word before it.
    joins_word: Vec<bool>,
}

impl VocabularyBias {
    pub fn new(terms: &[String], tokenizer: Arc<Tokenizer>) -> Self {
        let mut spellings: Vec<_> =
            terms.iter().flat_map(|term| spellings(term)).map(String::into_bytes).collect();
        spellings.sort();
        let joins_word = |token: u32| {
            !tokenizer.is_special(token)
                && tokenizer.bytes(token).first().is_some_and(u8::is_ascii_alphanumeric)
        };
        let mut bias = Self {
            spellings,
            longest_token: tokenizer.longest_token(),
            first_tokens: Vec::new(),
            joins_word: (0..tokenizer.size() as u32).map(joins_word).collect(),
            tokenizer,
        };
        bias.first_tokens = bias.next_tokens(&[]);
        bias
    }

    /// How many beams to search with, given the caller's number or 0. A term has to stay among them until
    /// it is spelt out.
    pub fn beams(asked: usize) -> usize {
        if asked == 0 { 4 } else { asked }
    }

    /// The spellings that start with `prefix`; one that is no longer comes first.
    fn starting_with(&self, prefix: &[u8]) -> &[Vec<u8>] {
        let from = &self.spellings[self.spellings.partition_point(|spelling| spelling[..] < *prefix)..];
        &from[..from.partition_point(|spelling| spelling.starts_with(prefix))]
    }

    /// The tokens that spell on from `prefix`, each with the bonus that a hypothesis then holds.
    fn next_tokens(&self, prefix: &[u8]) -> Vec<(u32, f32)> {
        let mut tokens = Vec::new();
        let mut previous: &[u8] = &[];
        for spelling in self.starting_with(prefix) {
            let rest = &spelling[prefix.len()..spelling.len().min(prefix.len() + self.longest_token)];
            let known = rest.iter().zip(previous).take_while(|(own, other)| own == other).count();
            for len in known + 1..=rest.len() {
                tokens.extend(
                    self.tokenizer.token(&rest[..len]).map(|token| (token, bonus(prefix.len() + len))),
                );
            }
            previous = rest;
        }
        tokens
    }

    /// The start of a term that `generated` ends in, or nothing.
    fn spelt_prefix(&self, generated: &[u32]) -> Vec<u8> {
        let mut prefix = Vec::new();
        for &token in generated {
            let bytes = self.tokenizer.bytes(token);
            let is_text = !bytes.is_empty() && self.tokenizer.token(bytes) == Some(token);
            let candidates = [[&prefix, bytes].concat(), bytes.to_vec()];
            let is_prefix = |candidate: &Vec<u8>| is_text && !self.starting_with(candidate).is_empty();
            prefix = candidates.into_iter().find(is_prefix).unwrap_or_default();
        }
        prefix
    }
}

/// What a hypothesis holds once it has spelt `len` bytes of a term. The first is the space before it.
fn bonus(len: usize) -> f32 {
    if len <= 1 { 0.0 } else { BONUS + BONUS_PER_BYTE * (len - 1).min(COUNTED_BYTES) as f32 }
}

/// A term as it follows another word. Scripts without spaces have it either way.
fn spellings(term: &str) -> Vec<String> {
    let spaced: String = term.split_whitespace().map(|word| format!(" {word}")).collect();
    let unspaced = spaced.trim_start().starts_with(is_unspaced).then(|| spaced.trim_start().to_owned());
    unspaced.into_iter().chain([spaced]).collect()
}

impl LogitsProcessor for VocabularyBias {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        let prefix = self.spelt_prefix(generated);
        let held = bonus(prefix.len());
        // A token that spells on gets only this, whatever else it may be.
        let mut onward = if prefix.is_empty() { Vec::new() } else { self.next_tokens(&prefix) };
        for (token, value) in &mut onward {
            *value = logits[*token as usize] + *value - held;
        }
        if !prefix.is_empty() {
            let is_whole_term = self.starting_with(&prefix).first() == Some(&prefix);
            let kept = if is_whole_term { held } else { 0.0 };
            for (logit, &joins_word) in logits.iter_mut().zip(&self.joins_word) {
                *logit += if joins_word { 0.0 } else { kept } - held;
            }
        }
        for &(token, bonus) in &self.first_tokens {
            logits[token as usize] += bonus;
        }
        for (token, logit) in onward {
            logits[token as usize] = logit;
        }
    }
}
