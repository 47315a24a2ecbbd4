//! Where a stream is cut. The endpointer asks after each tick, with the audio that is not yet final.

use std::ops::Range;

use crate::audio::{Chunk, FRAME, LONG_PAUSE, SHORTEST_PAUSE, samples, seconds};
use crate::models::LOOKAHEAD;
use crate::options::StreamOptions;

/// The next word may have begun unnoticed, so the next utterance shares this much of the pause that ends one.
const SHARED: usize = 4 * FRAME;
/// Lengths of an utterance in seconds, with a shorter pause that then ends it. Such a cut is made
/// [`LOOKAHEAD`] later, when it can be told whether the sentence goes on.
const SHORT_PAUSES: [(f64, f64); 2] = [(10.0, 0.35), (12.0, 0.15)];
/// An utterance is cut at this length, within its last `RECENT`, which holds no committed words.
const LONGEST: usize = samples(20.0);
const RECENT: usize = LOOKAHEAD + 4 * FRAME;

/// Its indices count the samples of the buffer.
pub struct Cut {
    pub end: usize,
    /// Where the next chunk starts.
    pub next: usize,
    /// Whether the speaker has paused there for long enough to end a turn.
    pub ends_turn: bool,
}

impl Cut {
    pub fn at(index: usize) -> Self {
        Self { end: index, next: index, ends_turn: false }
    }
}

/// Where the first sure speech starts an utterance, and the time that is reported for that.
pub fn utterance_start(buffer: &Chunk, options: &StreamOptions) -> Option<(usize, f64)> {
    let with_margin = buffer.speech().regions().first()?.start;
    let Some(padding) = options.prefix_padding else { return Some((with_margin, buffer.time(with_margin))) };
    let padded = buffer.speech().extent()?.start.saturating_sub(samples(padding));
    Some((with_margin.min(padded / FRAME * FRAME), buffer.time(padded)))
}

/// Where the open utterance ends, if it has.
pub fn utterance_end(buffer: &Chunk, options: &StreamOptions) -> Option<Cut> {
    if options.ends_at_pauses && buffer.speech().trailing_pause() >= samples(options.endpoint_pause) {
        return Some(Cut { end: buffer.len(), next: analysed(buffer) - SHARED, ends_turn: true });
    }
    // If the caller ends utterances itself, only the last rule applies.
    let rules = if options.ends_at_pauses { &SHORT_PAUSES[..] } else { &SHORT_PAUSES[1..] };
    let is_enough = |pause: &Range<usize>| {
        rules.iter().any(|&(length, least)| pause.start >= samples(length) && pause.len() >= samples(least))
    };
    let is_due = |pause: &Range<usize>| (LOOKAHEAD..RECENT).contains(&(buffer.len() - pause.end));
    match buffer.speech().pauses().into_iter().filter(is_due).find(is_enough) {
        Some(pause) => Some(Cut::at(buffer.cut_in(pause))),
        None => (buffer.len() >= LONGEST).then(|| forced(buffer)),
    }
}

/// During a pause: in how many seconds it will end the utterance, if it lasts.
pub fn until_endpoint(buffer: &Chunk, options: &StreamOptions) -> Option<f64> {
    let pause = buffer.speech().trailing_pause();
    (pause >= SHORTEST_PAUSE).then(|| seconds(samples(options.endpoint_pause).saturating_sub(pause)))
}

/// The best cut in the latest audio.
pub fn forced(buffer: &Chunk) -> Cut {
    Cut::at(buffer.cut_within(buffer.len().saturating_sub(RECENT)..buffer.len() - SHARED))
}

/// While there is no sure speech: where audio ends that can be dealt with. That is silence, a
/// doubtful sound that is over, or one that is `longest` samples long.
pub fn background_end(buffer: &Chunk, longest: usize) -> Option<Cut> {
    let settled = analysed(buffer).checked_sub(LONG_PAUSE / FRAME * FRAME)?;
    match buffer.speech().doubtful_sounds().first() {
        None => Some(Cut::at(settled)),
        Some(sound) if sound.end <= settled => Some(Cut::at(sound.end)),
        Some(_) => (buffer.len() >= longest).then(|| Cut::at(buffer.cut_within(settled / 2..settled))),
    }
}

/// How many samples the VAD has seen.
fn analysed(buffer: &Chunk) -> usize {
    buffer.frames.len() * FRAME
}
