//! Keeping the text to the alphabet of the language that the caller names. The model takes no language,
//! and writes a lone English word in Cyrillic if it sounds Russian enough. But speech that really is in
//! another script turns to nonsense under the filter, so the recognizer searches without it too.

use crate::decode::LogitsProcessor;
use crate::decode::logits::argmax;
use crate::gguf::Tokenizer;

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Latin,
    Cyrillic,
    Greek,
}

impl Script {
    fn of_language(code: &str) -> Self {
        match code {
            "bg" | "ru" | "uk" => Self::Cyrillic,
            "el" => Self::Greek,
            _ => Self::Latin,
        }
    }

    fn of_letter(letter: char) -> Self {
        match letter {
            '\u{400}'..='\u{52f}' => Self::Cyrillic,
            '\u{370}'..='\u{3ff}' | '\u{1f00}'..='\u{1fff}' => Self::Greek,
            _ => Self::Latin,
        }
    }
}

/// Takes the logits without the blank's.
pub struct ScriptFilter {
    script: Script,
    /// The tokens that have a letter of another script.
    forbidden: Vec<usize>,
}

impl ScriptFilter {
    pub fn new(language: &str, tokenizer: &Tokenizer) -> Self {
        let script = Script::of_language(language);
        let is_foreign = |letter: char| letter.is_alphabetic() && Script::of_letter(letter) != script;
        let is_forbidden = |&token: &usize| tokenizer.text(&[token as u32]).contains(is_foreign);
        Self { script, forbidden: (0..tokenizer.size()).filter(is_forbidden).collect() }
    }

    pub fn allows(&self, tokens: &[u32]) -> bool {
        tokens.iter().all(|&token| self.forbidden.binary_search(&(token as usize)).is_err())
    }

    /// Whether most letters are of another script. Fewer are taken for names.
    pub fn is_foreign(&self, text: &str) -> bool {
        let letters = text.chars().filter(|letter| letter.is_alphabetic());
        let foreign = letters.clone().filter(|&letter| Script::of_letter(letter) != self.script);
        2 * foreign.count() > letters.count()
    }
}

impl LogitsProcessor for ScriptFilter {
    /// The best token that is left gets the best one's logit. Otherwise the blank would win, and lose the word.
    fn apply(&self, _generated: &[u32], logits: &mut [f32]) {
        let best = |logits: &[f32]| argmax(logits).map_or(0.0, |token| logits[token]);
        let before = best(logits);
        self.forbidden.iter().for_each(|&token| logits[token] = f32::NEG_INFINITY);
        let loss = before - best(logits);
        logits.iter_mut().for_each(|logit| *logit += loss);
    }
}
