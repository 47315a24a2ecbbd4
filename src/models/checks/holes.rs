//! Speech that an attempt has left out. A hole is first transcribed alone, as a probe. Parts are
//! transcribed worse than the whole, so the attempt stands unless the probe finds words that it lacks.

use std::ops::Range;

use super::checker::{Checker, MAX_DEPTH, MAX_PROBES, middle_cut};
use crate::audio::{Chunk, SHORTEST_PAUSE, samples};
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Attempt, Purpose, words_of};
use crate::models::coverage::{Claim, Hole, Pace, SURE_HOLE, holes};
use crate::models::loops::spoken_words;
use crate::transcript::{Gap, Segment, Word};

/// A hole of this many seconds is probed; at the ends, where models drop most, a shorter one is.
const SUSPECT_HOLE: f64 = 0.6;
const SUSPECT_EDGE: f64 = 0.3;
/// So are words that together take this much longer than at a leisurely pace.
const SUSPECT_RUN: f64 = 1.0;
/// A hole is cut out at most this far outside its edges, or this far inside them.
const OUTSIDE: usize = samples(0.5);
const INSIDE: usize = samples(0.1);
/// A probe is believed from this mean log-probability, and up to this probability of no speech.
const SURE_LOG_PROB: f32 = -0.6;
const MOST_NO_SPEECH: f32 = 0.5;
/// It has found words if it has so many more letters, and so many for each second of the hole.
const LEAST_LETTERS: f64 = 4.0;
const LETTERS_PER_SECOND: f64 = 6.0;
/// Models leave these out on purpose, so they are not worth a cut in the sentence.
const FILLERS: [&str; 12] = ["uh", "um", "uhh", "umm", "ah", "oh", "er", "erm", "eh", "hm", "hmm", "mm"];

/// What a hole turns out to hold.
#[derive(PartialEq)]
enum Verdict {
    Words,
    /// Fillers, or words that the attempt has.
    NothingNew,
    Unknown,
}

/// The holes that are worth a look, the largest first.
pub fn suspects(chunk: &Chunk, segments: &[Segment]) -> Vec<Hole> {
    let words = || segments.iter().flat_map(|segment| &segment.words).map(Claim::from);
    let mut sudden = holes(chunk, 0..chunk.len(), words(), Pace::SLOWEST, SUSPECT_EDGE);
    let mut runs = holes(chunk, 0..chunk.len(), words(), Pace::LEISURELY, SUSPECT_RUN);
    let is_edge = |hole: &Hole| hole.range.start == 0 || hole.range.end == chunk.len();
    let is_known = |hole: &Hole| runs.iter().any(|run| run.range.contains(&hole.range.start));
    sudden.retain(|hole| (hole.seconds >= SUSPECT_HOLE || is_edge(hole)) && !is_known(hole));
    runs.extend(sudden);
    runs.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    runs
}

/// Whether `attempt` has a hole that is more than a scrap at an edge, or whose probe would only repeat it.
pub fn has_hole_beyond_probing(chunk: &Chunk, attempt: &Attempt) -> bool {
    let words = attempt.timed_words();
    let spans_chunk = |hole| cut_out(chunk, hole, &words).len() == chunk.len();
    suspects(chunk, &attempt.segments).iter().any(|hole| hole.seconds >= SUSPECT_HOLE || spans_chunk(hole))
}

impl Checker<'_> {
    /// Retries or reports each hole of `attempt`. `gaps` are those that the attempt is known to have, if it
    /// stands.
    pub async fn fill_holes(
        &mut self,
        chunk: &Chunk,
        attempt: Attempt,
        mut gaps: Vec<Gap>,
        depth: usize,
    ) -> Result<ChunkResult> {
        let words = attempt.timed_words();
        for (rank, hole) in suspects(chunk, &attempt.segments).into_iter().enumerate() {
            let is_large = hole.seconds >= SURE_HOLE;
            let may_probe = rank < MAX_PROBES && depth < MAX_DEPTH;
            let may_retry = may_probe && !self.settings.options.is_limited();
            let range = cut_out(chunk, &hole, &words);
            let verdict = if may_retry || may_probe && is_large {
                self.probe(chunk, &hole, range.clone(), &words).await?
            } else {
                Verdict::Unknown
            };
            if may_retry
                && (verdict == Verdict::Words || verdict == Verdict::Unknown && is_large)
                && let Some(parts) = self.transcribe_apart(chunk, &attempt, range, depth).await?
            {
                return Ok(parts);
            }
            if is_large && verdict != Verdict::NothingNew {
                gaps.push(hole.gap(chunk));
            }
        }
        let mut result = self.accept(chunk, attempt);
        result.gaps.extend(gaps);
        Ok(result)
    }

    /// The result of transcribing `range` apart from the rest, if that says more than `attempt`.
    pub async fn transcribe_apart(
        &mut self,
        chunk: &Chunk,
        attempt: &Attempt,
        range: Range<usize>,
        depth: usize,
    ) -> Result<Option<ChunkResult>> {
        if depth >= MAX_DEPTH {
            return Ok(None);
        }
        let parts = self.transcribe_parts(chunk, &cuts_around(chunk, range), depth + 1).await?;
        let says_more = letters(&words_of(&parts.segments)) > letters(&words_of(&attempt.segments));
        Ok(says_more.then_some(parts))
    }

    /// Transcribes `range`, which holds `hole`, and compares that with the attempt's `words`.
    async fn probe(
        &mut self,
        chunk: &Chunk,
        hole: &Hole,
        range: Range<usize>,
        words: &[&Word],
    ) -> Result<Verdict> {
        let probe = self.attempt(&chunk.part(range.clone()), Purpose::Trial).await?;
        let found = words_of(&probe.segments);
        let is_guess = letters(&found) > 0 && self.is_unsure_word(&probe.segments);
        if probe.fault.is_some() || found.is_empty() || is_guess {
            return Ok(Verdict::Unknown);
        }
        let is_sure = probe.evidence.mean_log_prob() >= SURE_LOG_PROB
            && probe.evidence.no_speech.is_none_or(|no_speech| no_speech <= MOST_NO_SPEECH);
        let new = letters(&found).saturating_sub(letters(&known_words(chunk, words, &range, &found)));
        let needed = LEAST_LETTERS.max(LETTERS_PER_SECOND * hole.seconds.min(SURE_HOLE));
        Ok(if (new as f64) < needed {
            Verdict::NothingNew
        } else if is_sure {
            Verdict::Words
        } else {
            Verdict::Unknown
        })
    }
}

/// A hole, with each edge moved to a pause; or to the end of the chunk, if no word lies beyond.
fn cut_out(chunk: &Chunk, hole: &Hole, words: &[&Word]) -> Range<usize> {
    let Range { start, end } = hole.range;
    let first = chunk.cut_within(start.saturating_sub(OUTSIDE)..chunk.len().min(start + INSIDE));
    let last = chunk.cut_within(end.saturating_sub(INSIDE)..chunk.len().min(end + OUTSIDE)).max(first);
    let has_before = words.iter().any(|word| chunk.index(word.end) <= first + INSIDE) && first > OUTSIDE;
    let has_after =
        words.iter().any(|word| chunk.index(word.start) + INSIDE >= last) && last + OUTSIDE < chunk.len();
    (if has_before { first } else { 0 })..if has_after { last } else { chunk.len() }
}

/// Where to cut so that `range` is transcribed apart: in the pauses around it, since elsewhere a cut can
/// fall within a word. Without such a pause, at the edges of `range`; or in the middle, if that is
/// the whole chunk.
fn cuts_around(chunk: &Chunk, range: Range<usize>) -> Vec<usize> {
    let speech = chunk.speech().extent().unwrap_or(0..chunk.len());
    let mut pauses = chunk.speech().pauses();
    pauses.retain(|pause| {
        pause.len() >= SHORTEST_PAUSE && pause.start > speech.start && pause.end < speech.end
    });
    let before = pauses.iter().rfind(|pause| pause.start <= range.start);
    let after = pauses.iter().find(|pause| pause.end >= range.end);
    let in_pauses = Vec::from_iter(before.into_iter().chain(after).map(|pause| chunk.cut_in(pause.clone())));
    match in_pauses.is_empty() {
        false => in_pauses,
        true if range.len() == chunk.len() => vec![middle_cut(chunk)],
        true => vec![range.start, range.end],
    }
}

/// Those of `words` that a probe of `range` can have heard: the ones that reach into it, and, since
/// word times can be off, the neighbours that it has `found` too.
fn known_words(chunk: &Chunk, words: &[&Word], range: &Range<usize>, found: &[String]) -> Vec<String> {
    let first = words.partition_point(|word| chunk.index(word.end) <= range.start);
    let last = words.partition_point(|word| chunk.index(word.start) < range.end);
    let heard = |i: usize| {
        let spoken = spoken_words(&words[i].word).into_iter();
        spoken.filter(move |word| (first..last).contains(&i) || found.contains(word))
    };
    (first.saturating_sub(2)..words.len().min(last + 2)).flat_map(heard).collect()
}

/// How many letters the words have, fillers aside. A digit or a Chinese character is worth a few.
pub fn letters(words: &[String]) -> usize {
    let worth = |word: &String| word.len() + 3 * word.matches(char::is_numeric).count();
    words.iter().filter(|word| !FILLERS.contains(&word.as_str())).map(worth).sum()
}
