//! Reading a piece of a recording so that no speech is lost or invented.
//!
//! [`Checker::read`] gives a model the sure speech and the doubtful sounds apart, and never the
//! silence. What it makes of sure speech is retried if it fails ([`retries`]), leaves speech out
//! ([`holes`]) or may have lost count ([`repeats`], [`echoes`]); a word or two are put to a vote ([`short`]);
//! doubtful sound needs the model's own evidence ([`doubtful`]); a stream's utterance is heard after
//! the speech before it ([`lead_in`]); and the punctuation at a cut comes from reading across it ([`seam`]).

mod doubtful;
mod echoes;
mod foreign;
mod holes;
mod lead_in;
mod repeats;
mod retries;
mod seam;
mod short;

use std::ops::Range;

pub use doubtful::is_convincing;
pub use lead_in::LeadIn;
pub use seam::LOOKAHEAD;

use super::coverage::SKIPPED;
use super::excerpt::{Excerpt, Padding};
use super::loops::{is_crammed, spoken_words};
use super::reading::{Fault, Reading, Request};
use super::{Context, Findings, Task};
use crate::audio::Piece;
use crate::error::Result;
use crate::options::Timestamps;
use crate::transcript::{Gap, Segment};

/// An encoder-decoder model, as the checks need it.
pub trait Reader {
    fn habits(&self) -> Habits;

    fn read_once<'a>(&'a self, context: &'a Context, piece: &'a Piece, request: Request)
    -> Task<'a, Reading>;
}

/// What the checks have to know of a model.
#[derive(Clone, Copy)]
pub struct Habits {
    /// Whether any piece costs it a whole window, so that regions of speech are best spliced together.
    pub pads_to_window: bool,
    pub knows_only_english: bool,
    /// False if it encodes a stream as that comes, and would have to start again.
    pub takes_lead_in: bool,
    /// A cut in a pause of this many seconds is taken for the end of a sentence, and its seam is not read.
    pub sentence_pause: f64,
    /// The ways to pad a word or two, best first.
    pub paddings: &'static [Padding],
}

pub struct Checker<'a> {
    pub model: &'a dyn Reader,
    pub context: &'a Context<'a>,
}

impl Checker<'_> {
    /// `following` is the start of the next piece.
    pub async fn read(self, piece: Piece, following: Piece) -> Result<Findings> {
        let options = self.context.options;
        let mut findings = if options.plain {
            self.read_plainly(&piece).await?
        } else if self.context.is_partial() {
            self.read_partial(&piece).await?
        } else {
            let alone = self.read_all_sounds(&piece, piece.offset == 0 && following.len() == 0).await?;
            let mut findings = self.read_led_in(&piece, alone).await?;
            self.mend_seam(&mut findings, &piece, &following).await?;
            if self.model.habits().knows_only_english && !options.is_limited() {
                findings.gaps.iter_mut().for_each(|gap| gap.reason += foreign::HINT);
            }
            findings
        };
        if options.timestamps != Timestamps::Word && !self.context.is_partial() {
            findings.segments.iter_mut().for_each(|segment| segment.words = Vec::new());
        }
        Ok(findings)
    }

    async fn read_plainly(&self, piece: &Piece) -> Result<Findings> {
        let mut reading = self.model.read_once(self.context, piece, Request::Speech).await?;
        if self.context.options.timestamps == Timestamps::Word {
            reading.time_words(self.context, piece)?;
        }
        let fault = reading.fault.filter(|_| !self.context.is_partial());
        let gaps = Vec::from_iter(fault.map(|fault| gap(piece, 0..piece.len(), fault.reason())));
        Ok(Findings { segments: reading.segments, gaps, ..Findings::default() })
    }

    /// An open utterance is read once. Speech that its text skips is a gap, so that the text is not committed.
    async fn read_partial(&self, piece: &Piece) -> Result<Findings> {
        let reading = self.read_timed(piece, Request::Trial).await?;
        if reading.fault.is_some() {
            return Ok(Findings::default());
        }
        let mut holes = holes::suspects(piece, &reading.segments);
        // The last words may be too new to have text.
        holes.retain(|hole| hole.range.end < piece.len());
        let gaps = holes.into_iter().map(|hole| gap(piece, hole.range, SKIPPED)).collect();
        Ok(Findings { segments: reading.segments, gaps, ..Findings::default() })
    }

    async fn read_all_sounds(&self, piece: &Piece, is_whole: bool) -> Result<Findings> {
        let speech = if is_whole { piece.speech().of_whole_recording() } else { piece.speech() };
        let regions = speech.regions();
        let at_once = if self.model.habits().pads_to_window { usize::MAX } else { 1 };
        let mut findings = Findings::default();
        for regions in regions.chunks(at_once) {
            let mut excerpt = Excerpt::new(piece, regions, Padding::default());
            excerpt.piece.level();
            let found = self.read_speech(&excerpt.piece, 0).await?;
            findings.append(excerpt.restore(self.context, found));
        }
        for sound in speech.doubtful_sounds() {
            findings.append(self.read_doubtful(piece, sound).await?);
        }
        findings.segments.sort_by(|a, b| a.start.total_cmp(&b.start));
        Ok(findings)
    }

    /// One reading, with word times. A segment that takes no time was made up, and a hole shows if it was not.
    async fn read_timed(&self, piece: &Piece, request: Request) -> Result<Reading> {
        let mut reading = self.read_words(piece, request).await?;
        reading.time_words(self.context, piece)?;
        if reading.segments.iter().any(|segment| segment.end > segment.start) {
            reading.segments.retain(|segment| segment.end > segment.start);
        }
        Ok(reading)
    }

    /// One reading. Text without a word, such as "...", counts as none, and too many words as a loop.
    async fn read_words(&self, piece: &Piece, request: Request) -> Result<Reading> {
        let mut reading = self.model.read_once(self.context, piece, request).await?;
        let words = words_of(&reading.segments);
        if words.is_empty() {
            reading.segments.clear();
        }
        if is_crammed(&words, piece.speech().sounding_seconds()) && !self.context.options.is_limited() {
            reading.fault = reading.fault.or(Some(Fault::Loop));
        }
        Ok(reading)
    }
}

fn words_of(segments: &[Segment]) -> Vec<String> {
    segments.iter().flat_map(|segment| spoken_words(&segment.text)).collect()
}

fn gap(piece: &Piece, range: Range<usize>, reason: &str) -> Gap {
    Gap { start: piece.time(range.start), end: piece.time(range.end), reason: reason.into() }
}
