//! Two checks for words with pauses between them, as in dictation. A model may skip such a word, most
//! often a repeat, or write it again during a pause, which is an *echo*.

use super::checker::{Checker, MAX_DEPTH, MAX_PROBES};
use super::holes::letters;
use super::short::with_margins;
use crate::audio::{Chunk, samples};
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Attempt, words_of};
use crate::models::coverage::SURE_HOLE;
use crate::models::loops::spoken_words;

/// An echo is at most this many words from the word that it repeats.
const REACH: usize = 2;
/// A word with less speech under it than this many seconds for each letter was not heard there.
const LEAST_SECONDS_PER_LETTER: f64 = 0.01;

/// A word with fewer letters is believed only as a repeat.
const SHORTEST_LONE_WORD: usize = 4;

impl Checker<'_> {
    /// A better result, if a short stretch of speech has no word in the attempt, but gives one alone.
    pub async fn with_skipped_stretch(
        &mut self,
        chunk: &Chunk,
        attempt: &Attempt,
        depth: usize,
    ) -> Result<Option<ChunkResult>> {
        let timed = attempt.timed_words();
        let middles = Vec::from_iter(timed.iter().map(|word| chunk.index(word.start.midpoint(word.end))));
        let mut wordless = chunk.speech().sure_stretches();
        wordless.retain(|stretch| {
            stretch.len() < samples(SURE_HOLE) && !middles.iter().any(|middle| stretch.contains(middle))
        });
        for stretch in wordless.into_iter().take(MAX_PROBES) {
            let next = middles.partition_point(|&middle| middle < stretch.start);
            let near = &timed[next.saturating_sub(REACH)..timed.len().min(next + REACH)];
            let range = with_margins(chunk, stretch.clone());
            let alone = self.transcribe_short(chunk, range.clone()).await?.segments;
            let found = words_of(&alone);
            let is_near = |word: &String| near.iter().any(|other| spoken_words(&other.word).contains(word));
            let is_repeat = letters(&found) > 0 && found.iter().any(is_near);
            // Models have words for a click too, but short ones, and the same for it played backwards.
            let is_lone_word =
                found.len() == 1 && letters(&found) >= SHORTEST_LONE_WORD && !self.is_unsure_word(&alone);
            let is_heard = is_repeat
                || is_lone_word && !self.says_the_same_backwards(&chunk.part(range), &found).await?;
            if is_heard
                && let Some(parts) = self.transcribe_apart(chunk, attempt, stretch, depth).await?
                && parts.gaps.is_empty()
            {
                return Ok(Some(parts));
            }
        }
        Ok(None)
    }

    /// A better result, if the attempt repeats a word where nothing is said, and its stretches alone do not.
    pub async fn without_echo(
        &mut self,
        chunk: &Chunk,
        attempt: &Attempt,
        depth: usize,
    ) -> Result<Option<ChunkResult>> {
        let stretches = chunk.speech().sure_stretches();
        if stretches.len() < 2 || depth >= MAX_DEPTH {
            return Ok(None);
        }
        let timed = attempt.timed_words();
        let spoken = Vec::from_iter(timed.iter().map(|word| spoken_words(&word.word).concat()));
        let range = |i: usize| chunk.index(timed[i].start)..chunk.index(timed[i].end);
        let is_echo = |&i: &usize| {
            let near = &spoken[i.saturating_sub(REACH)..spoken.len().min(i + REACH + 1)];
            near.iter().filter(|other| **other == spoken[i]).count() > 1
                && chunk.speech().spoken_seconds(range(i)) < LEAST_SECONDS_PER_LETTER * spoken[i].len() as f64
        };
        let Some(echo) = (0..timed.len()).find(is_echo) else { return Ok(None) };
        let cuts = Vec::from_iter(stretches.windows(2).map(|pair| chunk.cut_in(pair[0].end..pair[1].start)));
        let parts = self.transcribe_parts(chunk, &cuts, depth + 1).await?;
        let count = |segments| words_of(segments).iter().filter(|word| **word == spoken[echo]).count();
        let has_fewer = (1..count(&attempt.segments)).contains(&count(&parts.segments));
        Ok((has_fewer && parts.gaps.is_empty()).then_some(parts))
    }
}
