//! Signs in a model's output that it repeats itself or invents, and the words of a text as they are
//! compared. The generator stops a decode with [`LoopDetector`], and the checks judge whole texts with the
//! rest.

use std::ops::Range;

use crate::gguf::Tokenizer;
use crate::transcript::is_unspaced;

/// No language comes near this many characters a second.
const MAX_CHARACTER_RATE: f64 = 40.0;
/// Nor near this many letters, which is a closer bound once the text is whole.
const MAX_LETTER_RATE: f64 = 27.0;
/// Whisper spells some scripts, such as Khmer and Amharic, with a token for each of a letter's three bytes.
const MAX_TOKEN_RATE: f64 = 60.0;
/// A longer phrase is not looked for.
const LONGEST_PHRASE: usize = 32;

/// The most tokens that can be a transcript of so many seconds.
pub fn plausible_tokens(seconds: f64) -> usize {
    (MAX_TOKEN_RATE * (seconds + 1.0)) as usize
}

/// The most characters that can be said in so many seconds.
pub fn plausible_characters(seconds: f64) -> usize {
    (MAX_CHARACTER_RATE * (seconds + 1.0)) as usize
}

/// Watches tokens as they are decoded, so that a decode that runs away is stopped early.
pub struct LoopDetector<'a> {
    tokenizer: &'a Tokenizer,
    tokens: Vec<u32>,
    characters: usize,
    most_characters: usize,
}

impl<'a> LoopDetector<'a> {
    pub fn new(tokenizer: &'a Tokenizer, most_characters: usize) -> Self {
        Self { tokenizer, tokens: Vec::new(), characters: 0, most_characters }
    }

    /// Whether the output, with this token, is too long or ends in a loop.
    pub fn runs_away(&mut self, token: u32) -> bool {
        self.tokens.push(token);
        if !self.tokenizer.is_special(token) {
            let starts_character = |byte: &&u8| !(0x80..0xc0).contains(*byte);
            self.characters += self.tokenizer.bytes(token).iter().filter(starts_character).count();
        }
        self.characters > self.most_characters || ends_in_loop(&self.tokens)
    }
}

/// Whether the tokens end in a block that has come eight times and spans 64, or four times and 192.
fn ends_in_loop(tokens: &[u32]) -> bool {
    (1..=128usize).any(|period| {
        let repeats = usize::min(64usize.div_ceil(period).max(8), 192usize.div_ceil(period).max(4));
        let span = period * repeats;
        tokens.len() >= span
            && tokens[tokens.len() - span..].windows(period + 1).rev().all(|run| run[0] == run[period])
    })
}

/// The spoken words of a text, in lower case. A digit is a word, and so is a character of a script
/// without spaces. The zeros of "1,000,000" are not spoken.
pub fn spoken_words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut is_open = false;
    // Whisper's markers, such as <|1.00|>, are in the text if the caller wants raw tokens.
    let text: String =
        text.split("<|").map(|part| part.split_once("|>").map_or(part, |(_, rest)| rest)).collect();
    for c in text.to_lowercase().replace(",000", "").chars().filter(|c| !matches!(c, '\'' | '’')) {
        let stands_alone = c.is_numeric() || is_unspaced(c);
        match words.last_mut() {
            _ if !c.is_alphanumeric() => {}
            Some(word) if is_open && !stands_alone => word.push(c),
            _ => words.push(c.into()),
        }
        is_open = c.is_alphanumeric() && !stands_alone;
    }
    words
}

/// Whether the words are more than anyone says in so many seconds. A digit takes as long as three letters.
pub fn is_crammed(words: &[String], seconds: f64) -> bool {
    let letters = |word: &String| if word.starts_with(char::is_numeric) { 3 } else { word.chars().count() };
    words.iter().map(letters).sum::<usize>() as f64 > MAX_LETTER_RATE * (seconds + 0.3)
}

/// A word or a phrase that comes several times in a row.
pub struct Repeat {
    /// The indices of all its words.
    pub words: Range<usize>,
    /// How many words the phrase has.
    pub period: usize,
}

impl Repeat {
    pub fn times(&self) -> usize {
        self.words.len() / self.period
    }
}

/// The longest run of four or more words that is one word or phrase at least three times.
pub fn longest_repeat(words: &[String]) -> Option<Repeat> {
    let mut longest: Option<Repeat> = None;
    for period in 1..=LONGEST_PHRASE {
        let mut start = 0;
        for end in period..words.len() {
            if words[end] != words[end - period] {
                start = end + 1 - period;
            }
            let repeat = Repeat { words: start..end + 1, period };
            if repeat.times() >= 3
                && repeat.words.len() > longest.as_ref().map_or(3, |other| other.words.len())
            {
                longest = Some(repeat);
            }
        }
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_found_in_words_digits_and_characters() {
        let is_repeated = |text: &str| longest_repeat(&spoken_words(text)).is_some();
        for text in ["Call me. Call me, call me!", "4000007", "]Good]Good]Good]Good", "好的好的好的"] {
            assert!(is_repeated(text), "{text}");
        }
        for text in
            ["No, no, no.", "Call me, call me.", "It's 1,000,000,000 or 2000.", "A<|0.00|><|0.00|>", ""]
        {
            assert!(!is_repeated(text), "{text}");
        }
    }
}
