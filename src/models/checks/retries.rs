//! Sure speech gives text or a gap. A reading that fails is tried again in parts.

use std::ops::Range;

use super::repeats::Recount;
use super::{Checker, foreign, gap, short};
use crate::audio::Piece;
use crate::error::Result;
use crate::models::reading::{Fault, Reading, Request};
use crate::models::{Findings, Task};

/// How often a piece is split, before what still fails is reported.
pub const MAX_DEPTH: usize = 5;

impl Checker<'_> {
    /// Reads sure speech that has no long pause. `depth` counts the splits that led to it.
    pub(super) fn read_speech<'s>(&'s self, piece: &'s Piece, depth: usize) -> Task<'s, Findings> {
        Box::pin(async move {
            if let Some(word) = short::lone_word(piece) {
                return self.read_short(piece, word).await;
            }
            let mut reading = self.read_timed(piece, Request::Speech).await?;
            if let Some(cut) = reading.language_change {
                return self.read_parts(piece, &[cut], depth).await;
            }
            if self.context.options.is_limited() {
                return Ok(self.accept(piece, reading));
            }
            if reading.segments.is_empty() && reading.fault.is_none() {
                reading = self.read_timed(piece, Request::Forced).await?;
            }
            if reading.fault.is_none() && self.is_foreign(piece, &reading).await? {
                let gaps = vec![gap(piece, 0..piece.len(), foreign::REASON)];
                return Ok(Findings { segments: reading.segments, gaps, ..Findings::default() });
            }
            if reading.fault.is_some() || reading.segments.is_empty() {
                return match self.context.may_split(piece) && depth < MAX_DEPTH {
                    true => self.read_parts(piece, &[middle_cut(piece)], depth + 1).await,
                    false => self.read_short(piece, 0..piece.len()).await,
                };
            }
            if let Some(findings) = self.without_echo(piece, &reading, depth).await? {
                return Ok(findings);
            }
            if let Some(findings) = self.with_skipped_utterance(piece, &reading, depth).await? {
                return Ok(findings);
            }
            match self.recount(piece, &reading, depth).await? {
                Recount::Replaced(findings) => Ok(findings),
                Recount::Kept(gap) => self.fill_holes(piece, reading, Vec::from_iter(gap), depth).await,
            }
        })
    }

    /// The reading's text, with a gap if it has a fault. A loop's text is not kept.
    pub(super) fn accept(&self, piece: &Piece, mut reading: Reading) -> Findings {
        if reading.fault == Some(Fault::Loop) {
            reading.segments.clear();
        }
        let silent = reading.segments.is_empty().then_some("the model gave no text for speech");
        let reason = reading.fault.map(Fault::reason).or(silent);
        let gaps = Vec::from_iter(reason.map(|reason| gap(piece, 0..piece.len(), reason)));
        Findings { segments: reading.segments, gaps, ..Findings::default() }
    }

    /// Reads the parts between `cuts` anew. Parts that do not overlap cannot double a word.
    pub(super) async fn read_parts(&self, piece: &Piece, cuts: &[usize], depth: usize) -> Result<Findings> {
        let edges = [&[0], cuts, &[piece.len()]].concat();
        let mut findings = Findings::default();
        for edges in edges.windows(2).filter(|edges| edges[0] < edges[1]) {
            findings.append(self.read_part(piece, edges[0]..edges[1], depth).await?);
            // Earlier text is a common cause of faults, and does not lead up to a later part anyway.
            self.context.recent_text.take();
        }
        Ok(findings)
    }

    async fn read_part(&self, piece: &Piece, range: Range<usize>, depth: usize) -> Result<Findings> {
        let part = piece.sure_part(range.clone());
        if part.speech().extent().is_some() {
            let mut findings = self.read_speech(&part, depth).await?;
            self.mend_seam(&mut findings, &part, &piece.part(range.end..piece.len())).await?;
            Ok(findings)
        } else if part.speech().doubtful_sounds().is_empty() {
            Ok(Findings::default())
        } else {
            self.read_doubtful(piece, range).await
        }
    }
}

/// The best cut within the middle half of the speech.
pub fn middle_cut(piece: &Piece) -> usize {
    let speech = piece.speech().extent().unwrap_or(0..piece.len());
    let quarter = speech.len() / 4;
    piece.cut_within(speech.start + quarter..speech.end - quarter)
}
