//! The coverage check: whether timed text accounts for all the sure speech of some audio.
//!
//! Every family's text goes through [`holes`]. It only measures; its callers retry, or report a gap.

use std::ops::Range;

use super::loops::spoken_words;
use crate::audio::Chunk;
use crate::transcript::{Gap, GapKind, Word};

/// A hole of this many seconds is a gap, unless another attempt fills it or shows that it has no words.
pub const SURE_HOLE: f64 = 1.5;

/// A hole ends where the text after it has made up for this many seconds.
const RECOVERY: f64 = 0.4;

/// Slow speech takes this many seconds for a word, and so many more for each byte of it.
const SECONDS_PER_WORD: f64 = 0.35;
const SECONDS_PER_BYTE: f64 = 0.09;
/// A sign or a digit stands for a whole word.
const SECONDS_PER_SYMBOL: f64 = 0.5;

/// A word or a segment: text that is said to lie between two times.
pub struct Claim<'a> {
    pub start: f64,
    pub end: f64,
    pub text: &'a str,
}

impl<'a> From<&'a Word> for Claim<'a> {
    fn from(word: &'a Word) -> Self {
        Self { start: word.start, end: word.end, text: &word.word }
    }
}

/// Speech for which there is no text.
#[derive(Clone, Debug)]
pub struct Hole {
    /// The samples within which it lies.
    pub range: Range<usize>,
    /// How much of it there is.
    pub seconds: f64,
}

impl Hole {
    pub fn gap(&self, chunk: &Chunk) -> Gap {
        Gap::new(
            GapKind::Skipped,
            chunk.time(self.range.start)..chunk.time(self.range.end),
            "the model skipped speech",
        )
    }
}

/// How long a text may take to say, as a share of [`longest_saying`].
#[derive(Clone, Copy)]
pub struct Pace(f64);

impl Pace {
    /// Hardly anyone is slower, even for a single word.
    pub const SLOWEST: Self = Self(1.0);
    /// Few are slower for several words in a row.
    pub const LEISURELY: Self = Self(0.5);
}

/// The speech within `range` that lies before, between or after the claims, or is more than their
/// text takes to say. Holes of less than `least` seconds are left out.
pub fn holes<'a>(
    chunk: &Chunk,
    range: Range<usize>,
    claims: impl IntoIterator<Item = Claim<'a>>,
    pace: Pace,
    least: f64,
) -> Vec<Hole> {
    let sure_speech = chunk.speech().sure_stretches();
    let spoken = |range: Range<usize>| {
        let within = |sure: &Range<usize>| sure.start.max(range.start)..sure.end.min(range.end);
        sure_speech.iter().map(|sure| chunk.speech().spoken_seconds(within(sure))).sum::<f64>()
    };
    // Each claim and each stretch between two, with its speech less what its text accounts for.
    let mut stretches = Vec::new();
    let mut reached = range.start;
    for claim in claims {
        let start = chunk.index(claim.start).clamp(reached, range.end);
        let end = chunk.index(claim.end).clamp(start, range.end);
        stretches.push(Hole { range: reached..start, seconds: spoken(reached..start) });
        stretches.push(Hole {
            range: start..end,
            seconds: spoken(start..end) - pace.0 * longest_saying(claim.text),
        });
        reached = end;
    }
    stretches.push(Hole { range: reached..range.end, seconds: spoken(reached..range.end) });
    let mut holes = largest_runs(stretches);
    holes.retain(|hole| hole.seconds >= least);
    holes
}

/// Joins neighbouring stretches while that adds speech, since the words beside a hole get timed within it.
fn largest_runs(stretches: Vec<Hole>) -> Vec<Hole> {
    let mut runs: Vec<Hole> = Vec::new();
    // While the last run can still grow: the speech since its end, less what text accounts for.
    let mut balance = None;
    for stretch in stretches {
        match (runs.last_mut(), balance.map(|since: f64| since + stretch.seconds)) {
            (Some(run), Some(since)) if since >= 0.0 => {
                run.range.end = stretch.range.end;
                run.seconds += since;
                balance = Some(0.0);
            }
            (Some(run), Some(since)) => balance = (-since < RECOVERY.min(run.seconds)).then_some(since),
            _ if stretch.seconds > 0.0 => {
                runs.push(stretch);
                balance = Some(0.0);
            }
            _ => {}
        }
    }
    runs
}

/// The most seconds that a text takes to say, without its pauses.
pub fn longest_saying(text: &str) -> f64 {
    let seconds = |c: char| match c {
        '%' | '$' | '€' | '£' | '@' | '&' | '0'..='9' => SECONDS_PER_SYMBOL,
        _ => SECONDS_PER_BYTE * c.len_utf8() as f64,
    };
    SECONDS_PER_WORD * spoken_words(text).len() as f64 + text.chars().map(seconds).sum::<f64>()
}
