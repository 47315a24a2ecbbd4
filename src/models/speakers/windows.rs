//! Cutting speech into the windows that the speaker model hears, where the speaker is likeliest to change.

use super::model::LONGEST_INPUT;
use crate::audio::seconds;
use crate::punctuation::{ends_clause, ends_sentence};
use crate::transcript::{Segment, Word};

/// A window has so many seconds of audio on each side of its words.
pub const MARGIN: f64 = 0.04;
const LONGEST: f64 = seconds(LONGEST_INPUT) - 2.0 * MARGIN;
/// A pause of so many seconds always ends a window. The end of a sentence counts for as much.
pub const CLEAR_BREAK: f64 = 0.25;
const PAUSE_OF_COMMA: f64 = 0.05;
/// A cut that leaves half a window on both sides is worth a pause of so many seconds.
const BALANCE: f64 = 0.2;

/// How clear the break between two words is, in seconds of pause.
pub fn break_between(before: &Word, after: &Word) -> f64 {
    let pause = (after.start - before.end).max(0.0);
    match &before.word {
        word if ends_sentence(word) => pause + CLEAR_BREAK,
        word if ends_clause(word) => pause + PAUSE_OF_COMMA,
        _ => pause,
    }
}

/// A segment's words. If they have no times, equal parts of it stand in for them.
pub fn words_of(segment: &Segment) -> Vec<Word> {
    if !segment.words.is_empty() {
        return segment.words.clone();
    }
    let count = ((segment.end - segment.start) / LONGEST).ceil().max(1.0);
    let time = |i: usize| segment.start + (segment.end - segment.start) * i as f64 / count;
    let part = |i: usize| Word { word: String::new(), start: time(i), end: time(i + 1), confidence: 1.0 };
    (0..count as usize).map(part).collect()
}

/// Divides words among windows. Only a window of one word can be too long for the model.
pub fn windows(words: &[Word]) -> Vec<&[Word]> {
    let mut windows = Vec::new();
    for phrase in words.chunk_by(|before, after| break_between(before, after) < CLEAR_BREAK) {
        let mut uncut = vec![phrase];
        while let Some(words) = uncut.pop() {
            match best_cut(words) {
                Some(cut) => uncut.extend([&words[cut..], &words[..cut]]),
                None => windows.push(words),
            }
        }
    }
    windows
}

/// `None` if the words need no cut.
fn best_cut(words: &[Word]) -> Option<usize> {
    let start = words.first()?.start;
    let end = words.last()?.end;
    let merit = |&cut: &usize| {
        let shorter_side = (words[cut].start - start).min(end - words[cut].start);
        break_between(&words[cut - 1], &words[cut]) + BALANCE * (2.0 * shorter_side / LONGEST).min(1.0)
    };
    (1..words.len()).filter(|_| end - start > LONGEST).max_by(|a, b| merit(a).total_cmp(&merit(b)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn windows_hold_every_word_once_fit_the_model_and_span_no_clear_break(
            shapes in prop::collection::vec((0.0..0.3f64, 0.0..2.2f64, prop::sample::select(vec!["on", "on", "on,", "on."])), 0..60),
        ) {
            let mut clock = 0.0;
            let words = Vec::from_iter(shapes.into_iter().map(|(pause, root, text)| {
                let start = clock + pause;
                clock = start + root.powi(4) / 8.0;
                Word { word: text.into(), start, end: clock, confidence: 1.0 }
            }));
            let windows = windows(&words);
            prop_assert_eq!(&windows.concat(), &words);
            for window in windows {
                prop_assert!(window.len() == 1 || window[window.len() - 1].end - window[0].start <= LONGEST);
                prop_assert!(window.array_windows().all(|[a, b]| b.start - a.end < CLEAR_BREAK && a.word != "on."));
            }
        }
    }
}
