//! Where a stream is cut.

use std::ops::Range;

use crate::audio::{FRAME, LONG_PAUSE, Piece, samples};
use crate::models::LOOKAHEAD;

/// A pause this long ends an utterance at once.
const FINAL_PAUSE: usize = samples(0.7);
/// The next word may have begun unnoticed, so the next utterance shares this much of that pause.
const SHARED: usize = 4 * FRAME;
/// Lengths of an utterance in seconds, with a shorter pause that then ends it. Such a cut is made
/// [`LOOKAHEAD`] later, when it can be told whether the sentence goes on.
const SHORT_PAUSES: [(f64, f64); 2] = [(10.0, 0.35), (12.0, 0.15)];
/// An utterance is cut at this length, within its last `RECENT`, which holds no committed words.
const LONGEST: usize = samples(20.0);
const RECENT: usize = LOOKAHEAD + 4 * FRAME;

/// Both count the samples of what was heard.
pub struct Cut {
    pub end: usize,
    /// Where the next piece starts.
    pub next: usize,
}

impl Cut {
    pub fn at(index: usize) -> Self {
        Self { end: index, next: index }
    }
}

/// Where the open utterance ends, if it has.
pub fn utterance_end(heard: &Piece, ends_at_pauses: bool) -> Option<Cut> {
    if ends_at_pauses && heard.speech().trailing_pause() >= FINAL_PAUSE {
        return Some(Cut { end: heard.len(), next: analysed(heard) - SHARED });
    }
    let rules = &SHORT_PAUSES[usize::from(!ends_at_pauses)..];
    let is_enough = |pause: &Range<usize>| {
        rules.iter().any(|&(length, least)| pause.start >= samples(length) && pause.len() >= samples(least))
    };
    let is_due = |pause: &Range<usize>| (LOOKAHEAD..RECENT).contains(&(heard.len() - pause.end));
    match heard.speech().pauses().into_iter().filter(is_due).find(is_enough) {
        Some(pause) => Some(Cut::at(heard.cut_in(pause))),
        None => (heard.len() >= LONGEST).then(|| forced(heard)),
    }
}

/// The best cut in the latest audio.
pub fn forced(heard: &Piece) -> Cut {
    Cut::at(heard.cut_within(heard.len().saturating_sub(RECENT)..heard.len() - SHARED))
}

/// While there is no sure speech: where audio ends that can be dealt with. That is silence, a
/// doubtful sound that is over, or one that is `longest` samples long.
pub fn background_end(heard: &Piece, longest: usize) -> Option<Cut> {
    let settled = analysed(heard).checked_sub(LONG_PAUSE / FRAME * FRAME)?;
    match heard.speech().doubtful_sounds().first() {
        None => Some(Cut::at(settled)),
        Some(sound) if sound.end <= settled => Some(Cut::at(sound.end)),
        Some(_) => (heard.len() >= longest).then(|| Cut::at(heard.cut_within(settled / 2..settled))),
    }
}

/// How many samples the VAD has seen.
fn analysed(heard: &Piece) -> usize {
    heard.frames.len() * FRAME
}
