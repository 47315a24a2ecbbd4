//! Words that are spoken apart, as in dictation. Models skip one, most often a repeat, and write one
//! again for a pause.

use super::holes::letters;
use super::retries::MAX_DEPTH;
use super::short::with_margins;
use super::{Checker, words_of};
use crate::audio::{Piece, samples};
use crate::error::Result;
use crate::models::Findings;
use crate::models::coverage::SURE_HOLE;
use crate::models::loops::spoken_words;
use crate::models::reading::Reading;

/// An echo is at most this many words from the word that it repeats.
const REACH: usize = 2;
/// A word with less speech under it than this many seconds for each letter was not heard there.
const LEAST_SECONDS_PER_LETTER: f64 = 0.01;

/// So many utterances without a word are read alone.
const MAX_PROBES: usize = 4;
/// A shorter word is believed only as a repeat.
const LEAST_LETTERS: usize = 4;

impl Checker<'_> {
    /// Other findings, if the reading has no word in a short utterance that holds one.
    pub(super) async fn with_skipped_utterance(
        &self,
        piece: &Piece,
        reading: &Reading,
        depth: usize,
    ) -> Result<Option<Findings>> {
        let timed = Vec::from_iter(reading.segments.iter().flat_map(|segment| &segment.words));
        let middles = Vec::from_iter(timed.iter().map(|word| piece.index(word.start.midpoint(word.end))));
        let mut wordless = piece.speech().utterances();
        wordless.retain(|utterance| {
            utterance.len() < samples(SURE_HOLE) && !middles.iter().any(|middle| utterance.contains(middle))
        });
        for utterance in wordless.into_iter().take(MAX_PROBES) {
            let next = middles.partition_point(|&middle| middle < utterance.start);
            let near = &timed[next.saturating_sub(REACH)..timed.len().min(next + REACH)];
            let range = with_margins(piece, utterance.clone());
            let found = words_of(&self.read_short(piece, range.clone()).await?.segments);
            let is_near = |word: &String| near.iter().any(|other| spoken_words(&other.word).contains(word));
            // Models have words for a click too, but short ones, and the same for it played backwards.
            let is_heard = letters(&found) > 0 && found.iter().any(is_near)
                || found.len() == 1
                    && letters(&found) >= LEAST_LETTERS
                    && !self.is_habit(&piece.part(range), &found).await?;
            if is_heard
                && let Some(parts) = self.read_apart(piece, reading, utterance, depth).await?
                && parts.gaps.is_empty()
            {
                return Ok(Some(parts));
            }
        }
        Ok(None)
    }

    /// Other findings, if the reading repeats a word where nothing is said, and its utterances alone do not.
    pub(super) async fn without_echo(
        &self,
        piece: &Piece,
        reading: &Reading,
        depth: usize,
    ) -> Result<Option<Findings>> {
        let utterances = piece.speech().utterances();
        if utterances.len() < 2 || depth >= MAX_DEPTH {
            return Ok(None);
        }
        let timed = Vec::from_iter(reading.segments.iter().flat_map(|segment| &segment.words));
        let spoken = Vec::from_iter(timed.iter().map(|word| spoken_words(&word.word).concat()));
        let range = |i: usize| piece.index(timed[i].start)..piece.index(timed[i].end);
        let is_echo = |&i: &usize| {
            let near = &spoken[i.saturating_sub(REACH)..spoken.len().min(i + REACH + 1)];
            near.iter().filter(|other| **other == spoken[i]).count() > 1
                && piece.speech().spoken_seconds(range(i)) < LEAST_SECONDS_PER_LETTER * spoken[i].len() as f64
        };
        let Some(echo) = (0..timed.len()).find(is_echo) else { return Ok(None) };
        let cuts = Vec::from_iter(utterances.windows(2).map(|pair| piece.cut_in(pair[0].end..pair[1].start)));
        let parts = self.read_parts(piece, &cuts, depth + 1).await?;
        let count = |segments| words_of(segments).iter().filter(|word| **word == spoken[echo]).count();
        let has_fewer = (1..count(&reading.segments)).contains(&count(&parts.segments));
        Ok((has_fewer && parts.gaps.is_empty()).then_some(parts))
    }
}
