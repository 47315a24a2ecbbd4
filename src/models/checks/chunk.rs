//! The checks' way through one chunk.

use super::checker::Checker;
use super::excerpt::Excerpt;
use super::{holes, late_words};
use crate::audio::Chunk;
use crate::compute::Compute;
use crate::error::Result;
use crate::models::attempt::{Attempter, Padding, Purpose};
use crate::models::{ChunkResult, Input, InputKind, Settings};

/// A partial's segments have their words, and others only if the options need them.
pub async fn recognize(
    attempter: &mut dyn Attempter,
    settings: &Settings,
    compute: &mut Compute,
    input: &Input,
) -> Result<ChunkResult> {
    let mut checker = Checker { attempter, settings, compute };
    let is_partial = matches!(input.kind, InputKind::Partial);
    let mut result = if settings.options.plain {
        checker.transcribe_plainly(&input.chunk, is_partial).await?
    } else if is_partial {
        checker.transcribe_partial(&input.chunk).await?
    } else {
        checker.transcribe_checked(input).await?
    };
    if !settings.options.needs_words() && !is_partial {
        result.segments.iter_mut().for_each(|segment| segment.words = Vec::new());
    }
    Ok(result)
}

impl Checker<'_> {
    async fn transcribe_checked(&mut self, input: &Input) -> Result<ChunkResult> {
        let Input { chunk, following, .. } = input;
        let is_whole_recording = chunk.offset == 0 && following.len() == 0;
        let mut result = self.transcribe_all_sounds(chunk, is_whole_recording).await?;
        if let InputKind::Final(Some(lead_in)) = &input.kind {
            result = self.retry_after_lead_in(chunk, lead_in, result).await?;
        }
        self.mend_seam(&mut result, chunk, following).await?;
        late_words::move_back(&mut result.segments);
        if !self.settings.options.is_limited() {
            result.gaps.iter_mut().for_each(|gap| gap.reason += self.attempter.quirks().languages.hint());
        }
        Ok(result)
    }

    /// Transcribes the sure speech, and then each doubtful sound.
    pub async fn transcribe_all_sounds(
        &mut self,
        chunk: &Chunk,
        is_whole_recording: bool,
    ) -> Result<ChunkResult> {
        let speech = if is_whole_recording { chunk.speech().of_whole_recording() } else { chunk.speech() };
        let regions_at_once = if self.attempter.quirks().splices_regions { usize::MAX } else { 1 };
        let mut result = ChunkResult::default();
        for regions in speech.regions().chunks(regions_at_once) {
            let mut excerpt = Excerpt::new(chunk, regions, Padding::default());
            excerpt.chunk.level();
            let of_excerpt = self.transcribe_speech(&excerpt.chunk, 0).await?;
            result.append(excerpt.restore(self.settings, of_excerpt));
        }
        for sound in speech.doubtful_sounds() {
            result.append(self.transcribe_doubtful(chunk, sound).await?);
        }
        result.segments.sort_by(|a, b| a.start.total_cmp(&b.start));
        Ok(result)
    }

    /// An open utterance gets one attempt. Speech that it skips is a gap, so that its text is not committed.
    async fn transcribe_partial(&mut self, chunk: &Chunk) -> Result<ChunkResult> {
        let attempt = self.attempt_timed(chunk, Purpose::Partial).await?;
        if attempt.fault.is_some() {
            return Ok(ChunkResult::default());
        }
        let mut holes = holes::suspects(chunk, &attempt.segments);
        // The last words may be too new to have text.
        holes.retain(|hole| hole.range.end < chunk.len());
        let gaps = holes.iter().map(|hole| hole.gap(chunk)).collect();
        Ok(ChunkResult { segments: attempt.segments, gaps, ..ChunkResult::default() })
    }

    /// One attempt at the whole chunk, as the model's reference would make it.
    async fn transcribe_plainly(&mut self, chunk: &Chunk, is_partial: bool) -> Result<ChunkResult> {
        let mut attempt =
            self.attempt(chunk, if is_partial { Purpose::Partial } else { Purpose::Speech }).await?;
        if self.settings.options.needs_words() {
            attempt.time_words(self.compute, chunk)?;
        }
        let fault = attempt.fault.filter(|_| !is_partial);
        let gaps = Vec::from_iter(fault.map(|fault| fault.gap(chunk.start(), chunk.end())));
        Ok(ChunkResult { segments: attempt.segments, gaps, ..ChunkResult::default() })
    }
}
