//! Sound that may be speech, such as singing or a bark. Its text stands only on the model's evidence.
//!
//! What models make up for noise is short, and often likely. So a short text needs far more evidence
//! than a long one, and no text stands that the model also gives for the sound played backwards.

use std::ops::Range;

use super::{Checker, words_of};
use crate::audio::{LIKELY, Piece, samples};
use crate::error::Result;
use crate::models::excerpt::{Excerpt, Padding};
use crate::models::loops::longest_repeat;
use crate::models::reading::{Evidence, Request};
use crate::models::{Findings, Task};

/// A text of this many tokens is long.
const LONG_TEXT: usize = 10;
/// The least mean log-probability of a short text, of a long one, and of a long one where the model
/// also says that there is speech.
const SHORT_BAR: f32 = -0.25;
const LONG_BAR: f32 = -0.5;
const CONFIRMED_BAR: f32 = -1.0;
const MOST_NO_SPEECH: f32 = 0.3;
/// A sound this long that makes the model loop, as a sung "la la la" does, is tried again in halves.
const LONG_SOUND: usize = samples(8.0);

impl Checker<'_> {
    pub(super) fn read_doubtful<'s>(&'s self, piece: &'s Piece, sound: Range<usize>) -> Task<'s, Findings> {
        Box::pin(async move {
            let certainty = piece.speech().certainty(sound.clone());
            let mut excerpt = Excerpt::new(piece, std::slice::from_ref(&sound), Padding::default());
            excerpt.piece.normalise();
            let mut reading = self.model.read_once(self.context, &excerpt.piece, Request::Trial).await?;
            let words = words_of(&reading.segments);
            let is_looping = reading.fault.is_some() || longest_repeat(&words).is_some();
            let evidence = reading.evidence;
            if is_looping
                && sound.len() >= LONG_SOUND
                && evidence.no_speech.is_none_or(|p| p <= MOST_NO_SPEECH)
            {
                let cut = piece.cut_within(sound.start + sound.len() / 3..sound.end - sound.len() / 3);
                let mut findings = self.read_doubtful(piece, sound.start..cut).await?;
                findings.append(self.read_doubtful(piece, cut..sound.end).await?);
                return Ok(findings);
            }
            if is_looping
                || words.is_empty()
                || !is_convincing(evidence, certainty)
                || self.is_habit(&excerpt.piece, &words).await?
            {
                return Ok(Findings::default());
            }
            reading.time_words(self.context, &excerpt.piece)?;
            Ok(excerpt.restore(self.context, Findings { segments: reading.segments, ..Findings::default() }))
        })
    }

    /// Whether the model gives most of `words` for the sound played backwards too.
    pub(super) async fn is_habit(&self, piece: &Piece, words: &[String]) -> Result<bool> {
        let mut backwards = piece.clone();
        backwards.samples.reverse();
        let control =
            words_of(&self.model.read_once(self.context, &backwards, Request::Trial).await?.segments);
        Ok(2 * words.iter().filter(|word| control.contains(word)).count() > words.len())
    }
}

/// `certainty` is the VAD's.
pub fn is_convincing(evidence: Evidence, certainty: f32) -> bool {
    let bar = match evidence.no_speech {
        Some(no_speech) if no_speech > MOST_NO_SPEECH => return false,
        _ if evidence.tokens < LONG_TEXT && certainty < LIKELY => return false,
        _ if evidence.tokens < LONG_TEXT => SHORT_BAR,
        Some(_) => CONFIRMED_BAR,
        None => LONG_BAR,
    };
    evidence.mean_log_prob() >= bar
}
