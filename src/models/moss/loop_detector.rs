//! Telling a loop in a pass's turns from words that were really repeated.

use super::parser::Turn;
use crate::models::loops::{Repeat, longest_repeat, plausible_characters, spoken_words};

/// The same text this many times in a row is a loop, within a turn or as turns.
const LOOP_REPEATS: usize = 8;
/// An account number can have more zeros than that.
const LOOP_DIGITS: usize = 16;

#[derive(Default)]
pub struct TurnLoopDetector {
    seen: Vec<Turn>,
    /// Repeats of the last turn that was let through. They follow once something else comes.
    pub held: Vec<Turn>,
}

impl TurnLoopDetector {
    /// The turns that can now be reported, or `None` if this one shows a loop.
    pub fn admit(&mut self, turn: Turn) -> Option<Vec<Turn>> {
        let is_timed = turn.start.is_some() && turn.end.is_some();
        if runs_on(&turn) || is_timed && self.seen.contains(&turn) {
            return None;
        }
        let is_repeat = self.seen.last().is_some_and(|last| last.text == turn.text);
        self.seen.push(turn.clone());
        self.held.push(turn);
        let through = if is_repeat { Vec::new() } else { std::mem::take(&mut self.held) };
        (self.held.len() + 1 < LOOP_REPEATS).then_some(through)
    }
}

/// Whether a turn's text loops, or is more than can be said between its times.
pub fn runs_on(turn: &Turn) -> bool {
    let seconds = turn.start.zip(turn.end).map(|(start, end)| end - start).filter(|&seconds| seconds > 0.0);
    let is_too_long =
        seconds.is_some_and(|seconds| turn.text.chars().count() > plausible_characters(seconds));
    let words = spoken_words(&turn.text);
    let is_loop = |repeat: Repeat| {
        let is_number = words[repeat.words.start].starts_with(char::is_numeric);
        repeat.times() >= if is_number { LOOP_DIGITS } else { LOOP_REPEATS }
    };
    is_too_long || longest_repeat(&words).is_some_and(is_loop)
}
