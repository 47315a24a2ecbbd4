//! A word or two. Models were trained on sentences, and their text for less depends on its level and
//! the silence around it; so it is transcribed with several paddings, and the likeliest text wins.

use std::ops::Range;

use super::checker::Checker;
use super::excerpt::Excerpt;
use crate::audio::{Chunk, FRAME, MARGIN, samples};
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Attempt, Padding, Purpose, words_of};

/// Less speech than this is short.
const SHORT: usize = samples(1.3);
/// A word or two have won with this many votes. A longer text is less likely as a whole, and needs
/// only so much for each word, multiplied.
const WINNING: f32 = 0.8;
const WINNING_PER_WORD: f32 = 0.5;
/// Speech at the edge of a chunk this long was cut out of more, and is transcribed as it is.
const FRAGMENT: usize = samples(1.5);

/// The speech of a chunk with its margins, if it is short.
pub fn lone_word(chunk: &Chunk) -> Option<Range<usize>> {
    let speech = chunk.speech().extent().filter(|speech| speech.len() < SHORT)?;
    let touches_an_edge = speech.start < 2 * FRAME || speech.end == chunk.len();
    let is_fragment = touches_an_edge && chunk.len() >= FRAGMENT;
    (!is_fragment).then(|| with_margins(chunk, speech))
}

pub fn with_margins(chunk: &Chunk, speech: Range<usize>) -> Range<usize> {
    speech.start.saturating_sub(MARGIN)..chunk.len().min(speech.end + MARGIN)
}

struct Candidate {
    excerpt: Excerpt,
    attempt: Attempt,
    words: Vec<String>,
    /// The sum of the probabilities of the attempts that have these words.
    votes: f32,
}

impl Candidate {
    fn has_won(&self) -> bool {
        match self.words.len() {
            0..=2 => self.votes >= WINNING,
            words => self.votes > WINNING_PER_WORD.powi(words as i32),
        }
    }
}

impl Checker<'_> {
    /// Transcribes the speech in `range` with each padding, until one text has won.
    pub async fn transcribe_short(&mut self, chunk: &Chunk, range: Range<usize>) -> Result<ChunkResult> {
        let mut candidates: Vec<Candidate> = Vec::new();
        let paddings = match self.attempter.quirks().paddings {
            [] => &[Padding::default()],
            paddings => paddings,
        };
        for &padding in paddings {
            let mut excerpt = Excerpt::new(chunk, std::slice::from_ref(&range), padding);
            excerpt.chunk.normalise();
            let attempt = self.attempt_short(&excerpt.chunk).await?;
            let words = words_of(&attempt.segments);
            let is_usable = attempt.fault.is_none() && !words.is_empty();
            let votes = if is_usable { attempt.evidence.log_prob.exp().max(f32::MIN_POSITIVE) } else { 0.0 };
            match candidates.iter_mut().find(|other| other.words == words && other.votes > 0.0) {
                Some(same) => same.votes += votes,
                None => candidates.push(Candidate { excerpt, attempt, words, votes }),
            }
            if self.settings.options.is_limited() || candidates.iter().any(Candidate::has_won) {
                break;
            }
        }
        let Some(Candidate { excerpt, mut attempt, .. }) =
            candidates.into_iter().max_by(|a, b| a.votes.total_cmp(&b.votes))
        else {
            return Ok(ChunkResult::default());
        };
        attempt.time_words(self.compute, &excerpt.chunk)?;
        let result = excerpt.restore(self.settings, self.accept(&excerpt.chunk, attempt));
        let is_in_padding = result.segments.first().is_some_and(|first| first.start == first.end);
        if !is_in_padding || paddings.len() > 1 {
            return Ok(result);
        }
        // The text may be made up for the silence, and no other attempt has had a vote.
        let mut bare = chunk.part(range);
        bare.normalise();
        let attempt = self.attempt_sure_speech(&bare, Purpose::Forced).await?;
        Ok(self.accept(&bare, attempt))
    }
}
