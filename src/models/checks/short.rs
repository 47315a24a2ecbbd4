//! A word or two. Models were trained on sentences, and what they make of less turns on its level and
//! the silence around it; so it is read with several paddings, and the likeliest text wins.

use std::ops::Range;

use super::{Checker, words_of};
use crate::audio::{FRAME, MARGIN, Piece, samples};
use crate::error::Result;
use crate::models::Findings;
use crate::models::excerpt::Excerpt;
use crate::models::reading::{Reading, Request};

/// Less speech than this is short.
const SHORT: usize = samples(1.3);
/// A word or two have won with this many votes. A longer text is less likely as a whole, and needs
/// only so much for each word, multiplied.
const WINNING: f32 = 0.8;
const WINNING_PER_WORD: f32 = 0.5;
/// Speech at the edge of a piece this long was cut out of more, and is read as it is.
const FRAGMENT: usize = samples(1.5);

/// The speech of a piece with its margins, if it is short.
pub fn lone_word(piece: &Piece) -> Option<Range<usize>> {
    let speech = piece.speech().extent().filter(|speech| speech.len() < SHORT)?;
    let touches_an_edge = speech.start < 2 * FRAME || speech.end == piece.len();
    let is_fragment = touches_an_edge && piece.len() >= FRAGMENT;
    (!is_fragment).then(|| with_margins(piece, speech))
}

pub fn with_margins(piece: &Piece, speech: Range<usize>) -> Range<usize> {
    speech.start.saturating_sub(MARGIN)..piece.len().min(speech.end + MARGIN)
}

struct Candidate {
    excerpt: Excerpt,
    reading: Reading,
    words: Vec<String>,
    /// The sum of the probabilities of the readings that have these words.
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
    pub(super) async fn read_short(&self, piece: &Piece, range: Range<usize>) -> Result<Findings> {
        let mut candidates: Vec<Candidate> = Vec::new();
        for &padding in self.model.habits().paddings {
            let mut excerpt = Excerpt::new(piece, std::slice::from_ref(&range), padding);
            excerpt.piece.normalise();
            let reading = self.read_words(&excerpt.piece, Request::Forced).await?;
            let words = words_of(&reading.segments);
            let is_sound = reading.fault.is_none() && !words.is_empty();
            let votes = if is_sound { reading.evidence.log_prob.exp().max(f32::MIN_POSITIVE) } else { 0.0 };
            match candidates.iter_mut().find(|other| other.words == words && other.votes > 0.0) {
                Some(same) => same.votes += votes,
                None => candidates.push(Candidate { excerpt, reading, words, votes }),
            }
            if self.context.options.is_limited() || candidates.iter().any(Candidate::has_won) {
                break;
            }
        }
        let Some(Candidate { excerpt, mut reading, .. }) =
            candidates.into_iter().max_by(|a, b| a.votes.total_cmp(&b.votes))
        else {
            return Ok(Findings::default());
        };
        reading.time_words(self.context, &excerpt.piece)?;
        let findings = excerpt.restore(self.context, self.accept(&excerpt.piece, reading));
        let is_in_padding = findings.segments.first().is_some_and(|first| first.start == first.end);
        if !is_in_padding || self.model.habits().paddings.len() > 1 {
            return Ok(findings);
        }
        // The text may be made up for the silence, and no other reading has had a vote.
        let mut bare = piece.part(range);
        bare.normalise();
        Ok(self.accept(&bare, self.read_timed(&bare, Request::Forced).await?))
    }
}
