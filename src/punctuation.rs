//! Where sentences and clauses end, by a word's punctuation.

/// The marks that end a sentence.
pub const STOPS: [char; 9] = ['.', '?', '!', '…', '。', '？', '！', '؟', '।'];
const COMMAS: [char; 10] = [',', ';', ':', '—', '–', '，', '；', '：', '、', '،'];
const CLOSERS: [char; 12] = ['"', '\'', ')', ']', '”', '“', '’', '»', '«', '」', '』', '）'];
pub const OPENERS: [char; 13] = ['«', '„', '(', '[', '“', '‘', '「', '『', '（', '《', '【', '¿', '¡'];
const ABBREVIATIONS: &str = "Mr Mrs Ms Dr St Prof Sr Sra Jr Mt Nr Hr Fr Mme Mlle vs bzw ca";

pub fn ends_sentence(word: &str) -> bool {
    word.trim_end_matches(CLOSERS).ends_with(STOPS) && !is_abbreviation(word)
}

pub fn ends_clause(word: &str) -> bool {
    word.trim_end_matches(CLOSERS).ends_with(COMMAS)
}

/// An initial, an ordinal or a title, such as "J.", "3." or "Mrs.", is taken to go on.
pub fn is_abbreviation(word: &str) -> bool {
    let is_initial = |part: &str| part.len() <= 2 && part.chars().count() == 1 && part != "I";
    let is_ordinal =
        |stem: &str| (1..=2).contains(&stem.len()) && stem.bytes().all(|byte| byte.is_ascii_digit());
    word.strip_suffix('.').is_some_and(|stem| {
        stem.split('.').all(is_initial)
            || is_ordinal(stem)
            || ABBREVIATIONS.split(' ').any(|known| known == stem)
    })
}
