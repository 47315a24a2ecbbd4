//! Biasing a beam search toward the user's names and terms.
//!
//! A hypothesis gains a bonus as it spells a term, and loses it again unless it finishes the term and
//! ends the word there. So a term wins only where the sound nearly has it win anyway.

use std::collections::HashMap;

use super::Rules;
use crate::gguf::Tokenizer;
use crate::transcript::is_unspaced;

/// A term's bonus in nats: for being one, and for each of its bytes up to a limit. Half as
/// much again, and names start to appear where nobody said them.
const BONUS: f32 = 0.8;
const BONUS_PER_BYTE: f32 = 0.45;
const COUNTED_BYTES: usize = 10;

/// The start of one or more terms.
#[derive(Default)]
struct Prefix {
    /// The bonus that a hypothesis holds here.
    held: f32,
    /// What it keeps if the word ends here.
    kept: f32,
    /// The tokens that lead on, and the prefixes that they lead to.
    next: HashMap<u32, usize>,
}

pub struct Vocabulary {
    /// The first is the empty one.
    prefixes: Vec<Prefix>,
    /// For each token, whether it goes on with the word before it.
    joins: Vec<bool>,
}

impl Vocabulary {
    pub fn new(terms: &[String], tokenizer: &Tokenizer, size: usize) -> Self {
        let text_tokens = (0..size as u32).filter(|&id| !tokenizer.is_special(id));
        let tokens: HashMap<_, _> = text_tokens.map(|id| (tokenizer.bytes(id), id)).collect();
        let spellings: Vec<_> = terms.iter().flat_map(|term| spellings(term)).collect();
        let (mut prefixes, mut numbers) = (vec![Prefix::default()], HashMap::from([(&[][..], 0)]));
        for term in spellings.iter().map(String::as_bytes) {
            for end in 1..=term.len() {
                let number = *numbers.entry(&term[..end]).or_insert(prefixes.len());
                prefixes.resize_with(prefixes.len().max(number + 1), Prefix::default);
                let held =
                    if end == 1 { 0.0 } else { BONUS + BONUS_PER_BYTE * (end - 1).min(COUNTED_BYTES) as f32 };
                let kept = if end == term.len() { held } else { prefixes[number].kept };
                (prefixes[number].held, prefixes[number].kept) = (held, kept);
                for (start, &token) in
                    (0..end).filter_map(|start| Some((start, tokens.get(&term[start..end])?)))
                {
                    prefixes[numbers[&term[..start]]].next.insert(token, number);
                }
            }
        }
        let joins = |id: u32| {
            !tokenizer.is_special(id) && tokenizer.bytes(id).first().is_some_and(u8::is_ascii_alphanumeric)
        };
        Self { prefixes, joins: (0..size as u32).map(joins).collect() }
    }
}

/// A term as it follows another word. Scripts without spaces have it either way.
fn spellings(term: &str) -> Vec<String> {
    let spaced: String = term.split_whitespace().map(|word| format!(" {word}")).collect();
    let unspaced = spaced.trim_start().starts_with(is_unspaced).then(|| spaced.trim_start().to_owned());
    unspaced.into_iter().chain([spaced]).collect()
}

impl Rules for Vocabulary {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        let (root, all) = (&self.prefixes[0], &self.prefixes);
        let here = generated.iter().fold(root, |at, token| {
            at.next.get(token).or(root.next.get(token)).map_or(root, |&next| &all[next])
        });
        let onward: Vec<_> = here
            .next
            .iter()
            .map(|(&token, &next)| (token, logits[token as usize] + all[next].held - here.held))
            .collect();
        if !std::ptr::eq(here, root) {
            for (logit, &joins) in logits.iter_mut().zip(&self.joins) {
                *logit += if joins { 0.0 } else { here.kept } - here.held;
            }
            root.next.iter().for_each(|(&token, &next)| logits[token as usize] += all[next].held);
        }
        onward.into_iter().for_each(|(token, logit)| logits[token as usize] = logit);
    }
}
