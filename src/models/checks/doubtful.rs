//! Sound that may be speech, such as singing or a bark. Its text stands only on the model's evidence.
//!
//! What models make up for noise is short, and often likely. So a short text needs far more evidence
//! than a long one, and no text stands that the model also gives for the sound played backwards.

use std::ops::Range;

use futures_util::future::LocalBoxFuture;

use super::checker::Checker;
use super::excerpt::Excerpt;
use crate::audio::{Chunk, LIKELY, samples};
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Evidence, Padding, Purpose, words_of};
use crate::models::loops::longest_repeat;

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
    pub fn transcribe_doubtful<'s>(
        &'s mut self,
        chunk: &'s Chunk,
        sound: Range<usize>,
    ) -> LocalBoxFuture<'s, Result<ChunkResult>> {
        Box::pin(async move {
            let certainty = chunk.speech().certainty(sound.clone());
            let mut excerpt = Excerpt::new(chunk, std::slice::from_ref(&sound), Padding::default());
            excerpt.chunk.normalise();
            let mut attempt = self.attempt(&excerpt.chunk, Purpose::Trial).await?;
            let words = words_of(&attempt.segments);
            let is_looping = attempt.fault.is_some() || longest_repeat(&words).is_some();
            let evidence = attempt.evidence;
            if is_looping
                && sound.len() >= LONG_SOUND
                && evidence.no_speech.is_none_or(|p| p <= MOST_NO_SPEECH)
            {
                let cut = chunk.cut_within(sound.start + sound.len() / 3..sound.end - sound.len() / 3);
                let mut result = self.transcribe_doubtful(chunk, sound.start..cut).await?;
                result.append(self.transcribe_doubtful(chunk, cut..sound.end).await?);
                return Ok(result);
            }
            if is_looping
                || words.is_empty()
                || !is_convincing(evidence, certainty)
                || self.says_the_same_backwards(&excerpt.chunk, &words).await?
            {
                return Ok(ChunkResult::default());
            }
            attempt.time_words(self.compute, &excerpt.chunk)?;
            Ok(excerpt
                .restore(self.settings, ChunkResult { segments: attempt.segments, ..ChunkResult::default() }))
        })
    }

    /// Whether the model gives most of `words` for the sound played backwards too.
    pub async fn says_the_same_backwards(&mut self, chunk: &Chunk, words: &[String]) -> Result<bool> {
        let mut backwards = chunk.clone();
        backwards.samples.reverse();
        let control = words_of(&self.attempt(&backwards, Purpose::Trial).await?.segments);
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
