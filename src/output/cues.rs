//! Choosing the cues and lines of subtitles. Every layout has a cost, and dynamic programming finds the cheapest
//! for the whole transcript. `docs/subtitles.md` has the rules. Times are milliseconds.

use std::ops::Range;

use super::dialogue::words_in_order;
use super::labels::label;
use super::layout::{Layout, MOST_LINES};
use super::phrasing::{Boundary, Token, is_hiragana};
use crate::transcript::{Segment, Transcript, is_unspaced};

const LINE_LENGTH: usize = 42;
const CHINESE_LINE_LENGTH: usize = 16;
const JAPANESE_LINE_LENGTH: usize = 13;

const SHORTEST: u64 = 834;
const LONGEST: u64 = 7_000;
const GAP: u64 = 80;
const TIME_PER_CHARACTER: u64 = 50;
/// A cue stays this long after its speech, and a longer gap than `GAP` is closed if it is shorter than this.
const LINGER: u64 = 500;
/// Where no layout gives a cue this long, the next one starts late for it, by at most `LONGEST_DELAY`.
const GLIMPSE: u64 = 500;
const LONGEST_DELAY: u64 = 1_500;

/// The costs of missing a rule. Each is far above those of taste.
const TOO_SHORT: f32 = 400.0;
const LONE_WORD: f32 = 250.0;
const BOUND_BREAK: f32 = 200.0;
/// For a sentence's end within a cue that starts or ends within a sentence.
const ACROSS_SENTENCES: f32 = 130.0;
const STRAY_WORD: f32 = 120.0;
const TOO_FAST: f32 = 100.0;
/// For each second by which a cue is too short or too fast, and that it holds of a pause after `USUAL_PAUSE`.
const PER_MISSING_SECOND: f32 = 50.0;
const PER_SILENT_SECOND: f32 = 100.0;
const USUAL_PAUSE: u64 = 800;

/// The costs of taste. The last is that of a full line, and falls with the square of its length.
const TWO_SPEAKERS: f32 = 20.0;
const SENTENCE_IN_LINE: f32 = 5.0;
const PER_CUE: f32 = 4.0;
const PER_LINE: f32 = 3.0;
const FULL_LINE: f32 = 5.0;

/// What a break costs between two lines, and between two cues.
fn break_costs(boundary: Boundary) -> [f32; 2] {
    match boundary {
        Boundary::Sentence => [0.0, 0.0],
        Boundary::Clause => [1.0, 3.0],
        Boundary::Phrase => [4.0, 9.0],
        Boundary::Word => [8.0, 16.0],
        Boundary::Close => [16.0, 28.0],
        Boundary::Bound => [BOUND_BREAK; 2],
    }
}

pub struct Cue<'a> {
    pub start: u64,
    pub end: u64,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    /// Set in a cue's first line, and where the speaker changes.
    pub speaker_of: Option<&'a Segment>,
    pub text: String,
}

/// A token's measures.
struct Word {
    start: u64,
    end: u64,
    /// In characters: itself, the space before it, its speaker's label, and a line that holds it.
    len: usize,
    space: usize,
    label_len: usize,
    line_length: usize,
    boundary: Boundary,
    starts_sentence: bool,
    starts_turn: bool,
}

/// The cheapest way to set some words.
#[derive(Clone, Copy)]
struct Choice {
    cost: f32,
    /// The first word of each line of the last cue, and how many lines that has.
    line_starts: [usize; MOST_LINES],
    line_count: usize,
}

const IMPOSSIBLE: Choice = Choice { cost: f32::INFINITY, line_starts: [0; MOST_LINES], line_count: 0 };

struct Typesetter {
    words: Vec<Word>,
    line_count: usize,
    duration: u64,
}

/// With `shows_labels`, the lines leave room for their speakers' labels.
pub fn cues<'a>(transcript: &'a Transcript, layout: &Layout, shows_labels: bool) -> Vec<Cue<'a>> {
    let tokens = words_in_order(&transcript.segments);
    let typesetter = Typesetter {
        words: measure(&tokens, layout, shows_labels),
        line_count: layout.line_count.unwrap_or(2).clamp(1, MOST_LINES),
        duration: milliseconds(transcript.duration),
    };
    let mut cues = Vec::new();
    let mut earliest = 0;
    for lines in typesetter.cheapest_layout() {
        let words = lines[0].start..lines[lines.len() - 1].end;
        let Range { start, end } = typesetter.times(words.clone(), earliest);
        earliest = end + GAP;
        let line = |range: Range<usize>| {
            let is_labelled = range.start == words.start || typesetter.words[range.start].starts_turn;
            Line {
                speaker_of: is_labelled.then_some(tokens[range.start].segment),
                text: join(&tokens[range]),
            }
        };
        cues.push(Cue { start, end, lines: lines.into_iter().map(line).collect() });
    }
    cues
}

fn join(tokens: &[Token]) -> String {
    let spaced = tokens.iter().flat_map(|token| [if token.is_spaced { " " } else { "" }, &token.text]);
    spaced.skip(1).collect()
}

fn milliseconds(seconds: f64) -> u64 {
    // The limit keeps sums of absurd times from overflowing.
    (seconds * 1e3).round().min(1e15) as u64
}

fn measure(tokens: &[Token], layout: &Layout, shows_labels: bool) -> Vec<Word> {
    let count = |is_counted: fn(char) -> bool| {
        tokens.iter().map(|token| token.text.matches(is_counted).count()).sum::<usize>()
    };
    // About half of Japanese is hiragana. Chinese may quote a little.
    let is_japanese = 10 * count(is_hiragana) > count(is_unspaced);
    let unspaced_length = if is_japanese { JAPANESE_LINE_LENGTH } else { CHINESE_LINE_LENGTH };
    let mut words: Vec<Word> = Vec::new();
    for (i, token) in tokens.iter().enumerate() {
        let usual_length = if token.text.contains(is_unspaced) { unspaced_length } else { LINE_LENGTH };
        let line_length = layout.line_length.unwrap_or(usual_length);
        let label_len = if shows_labels { label(token.segment).chars().count() } else { 0 };
        words.push(Word {
            start: milliseconds(token.start),
            end: milliseconds(token.end),
            len: token.text.chars().count(),
            space: token.is_spaced.into(),
            // A long name overflows its line, and does not squeeze the speech out of it.
            label_len: label_len.min(line_length / 2),
            line_length,
            boundary: token.boundary,
            starts_sentence: words.last().is_none_or(|last| last.boundary == Boundary::Sentence),
            starts_turn: i > 0 && tokens[i - 1].segment.speaker != token.segment.speaker,
        });
    }
    words
}

impl Typesetter {
    /// For each cue, the words of each line.
    fn cheapest_layout(&self) -> Vec<Vec<Range<usize>>> {
        // For each number of words from the start: the least cost of setting them, and the last cue then.
        let mut best = vec![(f64::INFINITY, IMPOSSIBLE); self.words.len() + 1];
        best[0].0 = 0.0;
        for first in 0..self.words.len() {
            for (end, choice) in (first + 1..).zip(self.cues_from(first)) {
                let total = best[first].0 + f64::from(choice.cost + self.cue_cost(first..end));
                if total < best[end].0 {
                    best[end] = (total, choice);
                }
            }
        }
        let mut cues = Vec::new();
        let mut end = self.words.len();
        while end > 0 {
            let Choice { line_starts, line_count, .. } = best[end].1;
            let line = |i: usize| line_starts[i]..if i + 1 < line_count { line_starts[i + 1] } else { end };
            cues.push((0..line_count).map(line).collect());
            end = line_starts[0];
        }
        cues.reverse();
        cues
    }

    /// The cheapest lines for a cue of one word from `first` on, for one of two words, and so on.
    fn cues_from(&self, first: usize) -> Vec<Choice> {
        let mut best: Vec<Choice> = Vec::new();
        // The ways to fill the lines so far, by their number of words.
        let mut shorter = vec![Choice { cost: 0.0, ..IMPOSSIBLE }];
        for line in 0..self.line_count {
            let mut longer = Vec::new();
            for (start, before) in (first..).zip(&shorter).filter(|(_, before)| before.cost.is_finite()) {
                for (end, cost) in (start + 1..).zip(self.line_costs(first, start)) {
                    let mut choice = Choice { cost: before.cost + cost, line_count: line + 1, ..*before };
                    choice.line_starts[line] = start;
                    keep_cheaper(&mut longer, end - first, choice);
                    keep_cheaper(&mut best, end - first - 1, choice);
                }
            }
            shorter = longer;
        }
        best
    }

    /// The cost of a line of one word from `start` on, of two words, and so on while they fit. Its cue starts at
    /// the word `first`. A word that fits nowhere gets a line to itself.
    fn line_costs(&self, first: usize, start: usize) -> impl Iterator<Item = f32> {
        let latest_end = self.words[first].start + LONGEST;
        let mut breaks =
            if start > first { PER_LINE + break_costs(self.words[start - 1].boundary)[0] } else { 0.0 };
        let mut len = 0;
        let mut most = usize::MAX;
        self.words[start..].iter().zip(start..).map_while(move |(word, i)| {
            most = most.min(word.line_length);
            if i == start {
                len = word.len + if i == first || word.starts_turn { word.label_len } else { 0 };
            } else {
                len += word.space + word.len;
                breaks += if word.starts_sentence { SENTENCE_IN_LINE } else { 0.0 };
            }
            let fits = i == start || len <= most && !word.starts_turn;
            let is_in_time = i == first || word.end.max(word.start) <= latest_end;
            (fits && is_in_time).then(|| breaks + FULL_LINE * (len as f32 / most as f32).powi(2))
        })
    }

    /// What a cue costs, whatever its lines are.
    fn cue_cost(&self, range: Range<usize>) -> f32 {
        let words = &self.words[range.clone()];
        let [first, last] = [&words[0], &words[words.len() - 1]];
        let ends_sentence = last.boundary == Boundary::Sentence || range.end == self.words.len();
        let is_whole = first.starts_sentence && ends_sentence;
        let mut cost = PER_CUE + break_costs(last.boundary)[1];
        for [before, word] in words.array_windows() {
            cost += PER_SILENT_SECOND * seconds(word.start.saturating_sub(before.end + USUAL_PAUSE));
            cost += if word.starts_turn { TWO_SPEAKERS } else { 0.0 };
            cost +=
                if word.starts_sentence && !word.starts_turn && !is_whole { ACROSS_SENTENCES } else { 0.0 };
        }
        if words.len() == 1 {
            cost += if is_whole { 0.0 } else { LONE_WORD };
        } else {
            cost +=
                if !first.starts_sentence && first.boundary == Boundary::Sentence { STRAY_WORD } else { 0.0 };
            cost += if last.starts_sentence && !ends_sentence { STRAY_WORD } else { 0.0 };
        }
        let available = self.latest_end(range.clone()).saturating_sub(first.start);
        for (needed, miss) in [(SHORTEST, TOO_SHORT), (self.reading_time(range), TOO_FAST)] {
            if needed > available {
                cost += miss + PER_MISSING_SECOND * seconds(needed - available);
            }
        }
        cost
    }

    fn reading_time(&self, range: Range<usize>) -> u64 {
        let len = |(i, word): (usize, &Word)| {
            word.len + if i == 0 || word.starts_turn { word.label_len } else { word.space }
        };
        TIME_PER_CHARACTER * self.words[range].iter().enumerate().map(len).sum::<usize>() as u64
    }

    /// The last cue outlasts the recording only if it would otherwise be too short.
    fn latest_end(&self, range: Range<usize>) -> u64 {
        let start = self.words[range.start].start;
        let of_recording = self.duration.max(start + SHORTEST).max(self.words[range.end - 1].end);
        self.words
            .get(range.end)
            .map_or(of_recording, |next| next.start.saturating_sub(GAP))
            .min(start + LONGEST)
    }

    /// When a cue is shown, if it cannot start before `earliest`.
    fn times(&self, range: Range<usize>, earliest: u64) -> Range<u64> {
        let spoken = self.words[range.start].start;
        let start = spoken.max(earliest);
        let wanted = (self.words[range.end - 1].end + LINGER)
            .max(start + self.reading_time(range.clone()).max(SHORTEST));
        let latest = self.latest_end(range);
        let end = if wanted + LINGER > latest { latest } else { wanted };
        let least = if start - spoken < LONGEST_DELAY { GLIMPSE } else { GAP };
        start..end.max(start + least)
    }
}

fn keep_cheaper(choices: &mut Vec<Choice>, index: usize, choice: Choice) {
    if choices.len() <= index {
        choices.resize(index + 1, IMPOSSIBLE);
    }
    if choice.cost < choices[index].cost {
        choices[index] = choice;
    }
}

fn seconds(milliseconds: u64) -> f32 {
    milliseconds as f32 / 1e3
}
