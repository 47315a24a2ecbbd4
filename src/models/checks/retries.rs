//! Sure speech gives text or a gap. An attempt that fails is tried again in parts.

use std::ops::Range;

use futures_util::future::LocalBoxFuture;

use super::checker::{Checker, gap, middle_cut};
use super::repeats::Recount;
use super::short;
use crate::audio::Chunk;
use crate::error::Result;
use crate::models::ChunkResult;
use crate::models::attempt::{Attempt, Fault, Purpose};
use crate::transcript::GapKind;

impl Checker<'_> {
    /// Transcribes sure speech that has no long pause. `depth` counts the splits that led to it.
    pub fn transcribe_speech<'s>(
        &'s mut self,
        chunk: &'s Chunk,
        depth: usize,
    ) -> LocalBoxFuture<'s, Result<ChunkResult>> {
        Box::pin(async move {
            if let Some(word) = short::lone_word(chunk) {
                return self.transcribe_short(chunk, word).await;
            }
            let mut attempt = self.attempt_sure_speech(chunk, Purpose::Speech).await?;
            if let Some(cut) = attempt.language_change {
                return self.transcribe_parts(chunk, &[cut], depth).await;
            }
            if self.settings.options.is_limited() {
                if attempt.fault.is_some() || attempt.segments.is_empty() {
                    return Ok(self.accept(chunk, attempt));
                }
                return self.fill_holes(chunk, attempt, Vec::new(), depth).await;
            }
            if attempt.segments.is_empty() && attempt.fault.is_none() {
                attempt = self.attempt_timed(chunk, Purpose::Forced).await?;
            }
            if attempt.fault.is_none() && self.is_foreign(chunk, &attempt).await? {
                let reason = self.attempter.quirks().languages.foreign_reason();
                let gaps = vec![gap(GapKind::ForeignSpeech, chunk, 0..chunk.len(), reason)];
                return Ok(ChunkResult { segments: attempt.segments, gaps, ..ChunkResult::default() });
            }
            if attempt.fault.is_some() || attempt.segments.is_empty() {
                return match self.may_split(chunk, depth) {
                    true => self.transcribe_parts(chunk, &[middle_cut(chunk)], depth + 1).await,
                    false => self.transcribe_short(chunk, 0..chunk.len()).await,
                };
            }
            if let Some(result) = self.without_echo(chunk, &attempt, depth).await? {
                return Ok(result);
            }
            if let Some(result) = self.with_skipped_stretch(chunk, &attempt, depth).await? {
                return Ok(result);
            }
            match self.recount(chunk, &attempt, depth).await? {
                Recount::Replaced(result) => Ok(result),
                Recount::Kept(gap) => self.fill_holes(chunk, attempt, Vec::from_iter(gap), depth).await,
            }
        })
    }

    /// The attempt's text, with a gap if it has a fault. A loop's text is not kept.
    pub fn accept(&self, chunk: &Chunk, mut attempt: Attempt) -> ChunkResult {
        if attempt.fault == Some(Fault::Loop) {
            attempt.segments.clear();
        }
        let gaps = match attempt.fault {
            Some(fault) => vec![fault.gap(chunk.start(), chunk.end())],
            None if attempt.segments.is_empty() => {
                vec![gap(GapKind::Skipped, chunk, 0..chunk.len(), "the model gave no text for speech")]
            }
            None => Vec::new(),
        };
        ChunkResult { segments: attempt.segments, gaps, ..ChunkResult::default() }
    }

    /// Transcribes the parts between `cuts` anew. Parts that do not overlap cannot double a word.
    pub async fn transcribe_parts(
        &mut self,
        chunk: &Chunk,
        cuts: &[usize],
        depth: usize,
    ) -> Result<ChunkResult> {
        let edges = [&[0], cuts, &[chunk.len()]].concat();
        let mut result = ChunkResult::default();
        for edges in edges.windows(2).filter(|edges| edges[0] < edges[1]) {
            result.append(self.transcribe_part(chunk, edges[0]..edges[1], depth).await?);
            // Earlier text is a common cause of faults, and does not lead up to a later part anyway.
            self.attempter.forget_previous_text();
        }
        Ok(result)
    }

    async fn transcribe_part(
        &mut self,
        chunk: &Chunk,
        range: Range<usize>,
        depth: usize,
    ) -> Result<ChunkResult> {
        let part = chunk.sure_part(range.clone());
        if part.speech().extent().is_some() {
            let mut result = self.transcribe_speech(&part, depth).await?;
            self.mend_seam(&mut result, &part, &chunk.part(range.end..chunk.len())).await?;
            Ok(result)
        } else if part.speech().doubtful_sounds().is_empty() {
            Ok(ChunkResult::default())
        } else {
            self.transcribe_doubtful(chunk, range).await
        }
    }
}
