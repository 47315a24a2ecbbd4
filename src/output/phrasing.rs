//! Dividing text into the words that a line cannot split, each with its time and with how good a break after it
//! would be. Subtitles and paragraphs are both laid out from these.

use std::ops::Range;

use icu_segmenter::WordSegmenter;

use crate::punctuation::{OPENERS, ends_clause, ends_sentence, is_abbreviation};
use crate::transcript::{Segment, is_unspaced};

/// A longer run of characters is no word, and is cut by length.
const LONGEST_WORD: usize = 42;
/// Chinese particles, which belong to the word before them.
const PARTICLES: [char; 14] =
    ['的', '了', '着', '著', '过', '過', '吗', '嗎', '呢', '吧', '啊', '们', '們', '得'];

/// What lies between two words, from the best place for a break to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Boundary {
    Sentence,
    Clause,
    /// A pause, or the start of a phrase.
    Phrase,
    Word,
    /// As between a pronoun and its verb, or within a name.
    Close,
    /// After an article, a preposition, a conjunction or a title.
    Bound,
}

/// A word with its punctuation. Times are seconds.
pub struct Token<'a> {
    pub text: String,
    pub start: f64,
    pub end: f64,
    /// Whether a space comes before it, unless it starts a line.
    pub is_spaced: bool,
    /// The one after it.
    pub boundary: Boundary,
    pub segment: &'a Segment,
}

/// Some bytes of a passage, and when they are spoken.
struct Anchor<'a> {
    bytes: Range<usize>,
    time: Range<f64>,
    segment: &'a Segment,
}

impl Anchor<'_> {
    fn time_at(&self, byte: usize) -> f64 {
        let share = (byte.saturating_sub(self.bytes.start) as f64 / self.bytes.len().max(1) as f64).min(1.0);
        self.time.start + share * (self.time.end - self.time.start).max(0.0)
    }
}

pub fn is_hiragana(c: char) -> bool {
    matches!(c, '\u{3041}'..='\u{3096}')
}

/// Whether a space goes between two texts in a line. Chinese and Japanese get none.
pub fn needs_space(before: &str, after: &str) -> bool {
    !before.is_empty() && !before.ends_with(is_unspaced) && !after.starts_with(is_unspaced)
}

/// The words of segments that follow each other without a pause. The text decides what they are, and the
/// segments' own words only when they are spoken: those of Chinese are single tokens of the model.
pub fn tokens(passage: &[Segment]) -> Vec<Token<'_>> {
    let mut text = String::new();
    let mut anchors = Vec::new();
    let mut segment_ends = Vec::new();
    for segment in passage {
        text += if needs_space(&text, &segment.text) { " " } else { "" };
        anchors.extend(anchors_of(segment, text.len()));
        text += &segment.text;
        segment_ends.push(text.len());
    }
    let words = word_ranges(&text);
    let token = |(i, word): (usize, &Range<usize>)| {
        let anchor_at =
            |byte| &anchors[anchors.partition_point(|own| own.bytes.start <= byte).saturating_sub(1)];
        let next = words.get(i + 1).map(|next| (&text[next.clone()], next.start > word.end));
        let boundary = boundary(&text[word.clone()], next);
        // Where Whisper writes no punctuation, its segments are the clauses.
        let is_cut = word.end < text.len() && segment_ends.binary_search(&word.end).is_ok();
        Token {
            text: text[word.clone()].to_owned(),
            start: anchor_at(word.start).time_at(word.start),
            end: anchor_at(word.end - 1).time_at(word.end),
            is_spaced: i > 0 && words[i - 1].end < word.start,
            boundary: if is_cut && text[..word.end].ends_with(is_unspaced) {
                boundary.min(Boundary::Clause)
            } else {
                boundary
            },
            segment: anchor_at(word.start).segment,
        }
    };
    words.iter().enumerate().map(token).collect()
}

/// One for each word, or else one for the whole segment, whose text starts at the byte `offset`.
fn anchors_of(segment: &Segment, offset: usize) -> Vec<Anchor<'_>> {
    let mut end = 0;
    let of_words = segment.words.iter().map(|word| {
        let start = end + segment.text[end..].find(&word.word)?;
        let first = if end == 0 { 0 } else { start };
        end = start + word.word.len();
        Some(Anchor { bytes: offset + first..offset + end, time: word.start..word.end, segment })
    });
    let whole =
        Anchor { bytes: offset..offset + segment.text.len(), time: segment.start..segment.end, segment };
    of_words.collect::<Option<Vec<_>>>().filter(|anchors| !anchors.is_empty()).unwrap_or(vec![whole])
}

fn word_ranges(text: &str) -> Vec<Range<usize>> {
    // ICU has dictionaries for Thai, Lao, Burmese and Khmer too.
    let lacks_spaces = |c: char| {
        is_unspaced(c)
            || matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
    };
    let segmenter = WordSegmenter::new_dictionary(Default::default());
    let mut words: Vec<Range<usize>> = Vec::new();
    for run in text.split_whitespace() {
        let offset = run.as_ptr().addr() - text.as_ptr().addr();
        let may_cut = |&at: &usize| {
            let (before, after) = run.split_at(at);
            let last_word = before.trim_end_matches([',', ':', '?', '!']);
            let is_quoted = || before.matches('"').count() % 2 == 1;
            let opens = after.starts_with(char::is_alphanumeric)
                || after.starts_with(OPENERS)
                || after.starts_with('"') && !is_quoted();
            let is_opened = before.ends_with(OPENERS) || before.ends_with('"') && is_quoted();
            // A number stays with its unit.
            let closes = !is_opened && !before.ends_with(|c: char| c.is_ascii_digit());
            at > 0
                && opens
                && closes
                && (last_word.ends_with(lacks_spaces) || after.starts_with(lacks_spaces))
        };
        let cuts = run.contains(lacks_spaces).then(|| segmenter.segment_str(run).filter(may_cut));
        let mut start = 0;
        for end in cuts.into_iter().flatten().chain([run.len()]) {
            while start < end {
                let len =
                    run[start..end].char_indices().nth(LONGEST_WORD).map_or(end - start, |(len, _)| len);
                words.push(offset + start..offset + start + len);
                start += len;
            }
        }
    }
    // French sets some marks off by a space.
    words.dedup_by(|mark, word| {
        let is_mark =
            ["?", "!", ":", ";", "»"].contains(&&text[mark.clone()]) && word.len() < LONGEST_WORD / 2;
        let joins = is_mark && &text[word.end..mark.start] == " ";
        if joins {
            word.end = mark.end;
        }
        joins
    });
    words
}

/// `next` is the following word, and whether it comes after a space.
fn boundary(word: &str, next: Option<(&str, bool)>) -> Boundary {
    let (next, is_spaced) = next.unwrap_or_default();
    if ends_sentence(word) && !next.starts_with(char::is_lowercase) {
        Boundary::Sentence
    } else if !is_spaced && word.chars().count() == LONGEST_WORD {
        Boundary::Bound
    } else if is_abbreviation(word) {
        if word.starts_with(char::is_uppercase) || is_abbreviation(next) {
            Boundary::Bound
        } else {
            Boundary::Word
        }
    } else if ends_clause(word)
        || ends_sentence(word)
        || is_spaced && word.ends_with(is_unspaced) && next.starts_with(is_unspaced)
    {
        Boundary::Clause
    } else if next.starts_with(is_hiragana) || next.starts_with(PARTICLES) {
        Boundary::Close
    } else if word.ends_with(is_hiragana) {
        // Japanese phrases end with particles and inflections, which are in hiragana.
        Boundary::Phrase
    } else if word.starts_with(char::is_uppercase) && next.starts_with(char::is_uppercase) {
        Boundary::Close
    } else {
        Boundary::Word
    }
}
