//! Checking the turns of a pass against the VAD as they are decoded, and reporting them early as
//! segments and gaps.

use std::ops::Range;

use super::loop_detector::TurnLoopDetector;
use super::parser::Turn;
use super::stitcher::{Pass, PassStitcher};
use crate::audio::{Chunk, seconds};
use crate::models::coverage::{Claim, Pace, SURE_HOLE, holes};
use crate::models::{ChunkResult, Input};
use crate::transcript::{Gap, GapKind, Segment};

/// This many seconds of sure speech without text were left out. Less may be a turn's end being early.
pub const REMAINING_SPEECH: f64 = 0.5;
/// Near pauses, the model's times can be off by nearly this many seconds.
const DRIFT: f64 = 15.0;

pub struct TurnReporter<'a> {
    pub stitcher: &'a mut PassStitcher,
    pub regions: Vec<Range<usize>>,
    pub doubtful_sounds: Vec<Range<usize>>,
    chunk: &'a Chunk,
    report_early: &'a dyn Fn(ChunkResult),
    is_plain: bool,
}

impl<'a> TurnReporter<'a> {
    pub fn new(input: &'a Input, stitcher: &'a mut PassStitcher, is_plain: bool) -> Self {
        let speech = input.chunk.speech();
        Self {
            stitcher,
            regions: speech.regions(),
            doubtful_sounds: speech.doubtful_sounds(),
            chunk: &input.chunk,
            report_early: &input.report_early,
            is_plain,
        }
    }

    /// Reports a turn, unless `loops` holds it back. False if it shows a loop.
    pub fn offer(&mut self, pass: &mut Pass, loops: &mut TurnLoopDetector, turn: Turn) -> bool {
        if self.is_plain {
            self.report(pass, turn);
            return true;
        }
        if turn.start.is_some_and(|start| pass.start + start > pass.end + DRIFT) {
            return false;
        }
        let Some(turns) = loops.admit(turn) else { return false };
        turns.into_iter().for_each(|turn| self.report(pass, turn));
        true
    }

    /// Reports a turn, and any speech that it has skipped.
    pub fn report(&mut self, pass: &mut Pass, turn: Turn) {
        let Some(turn) = self.place(pass, turn) else { return };
        let reached = self.stitcher.reached;
        // Turns without an end have not moved `reached`, so their text counts here.
        let unclosed_text = pass.untimed.clone();
        let segment = self.stitcher.append(pass, turn);
        let text = unclosed_text.clone() + &segment.text;
        let start = if unclosed_text.is_empty() { segment.start } else { reached };
        let range = self.chunk.index(reached)..self.chunk.index(segment.end.max(reached));
        let claim = Claim { start, end: segment.end, text: &text };
        for hole in holes(self.chunk, range, [claim], Pace::SLOWEST, SURE_HOLE) {
            self.report_gap(hole.gap(self.chunk));
        }
        self.report_segment(segment);
    }

    /// A turn whose times lie in silence is moved to nearby speech that has no text yet. If nearby
    /// speech all has text, it stays, with a gap. If there is none, it is invented, and `None`.
    fn place(&self, pass: &Pass, turn: Turn) -> Option<Turn> {
        let Some((start, end)) = turn.start.zip(turn.end).filter(|_| !self.is_plain) else {
            return Some(turn);
        };
        let around = |slack: f64| {
            self.chunk.index(pass.start + start - slack)
                ..self.chunk.index(pass.start + end.max(start) + slack)
        };
        let overlaps = |sounds: &[Range<usize>], range: Range<usize>| {
            sounds.iter().any(|sound| sound.start < range.end && range.start < sound.end)
        };
        if overlaps(&self.regions, around(0.01)) {
            return Some(turn);
        }
        let near = around(DRIFT);
        let from = near.start.max(self.chunk.index(self.stitcher.reached));
        let rest = |stretch: Range<usize>| stretch.start.max(from)..stretch.end;
        let mut unclaimed = self.chunk.speech().sure_stretches().into_iter().map(rest);
        if let Some(speech) =
            unclaimed.find(|rest| rest.start < near.end && seconds(rest.len()) >= REMAINING_SPEECH)
        {
            let moved = self.chunk.time(speech.start) - pass.start;
            return Some(Turn { start: Some(moved), end: Some(moved + end - start), ..turn });
        }
        if overlaps(&self.doubtful_sounds, around(0.0)) {
            return Some(turn);
        }
        if !overlaps(&self.regions, near) {
            return None;
        }
        let [start, end] = [start, end].map(|time| pass.end.min(pass.start + time));
        self.report_gap(Gap::new(
            GapKind::MisplacedText,
            start..end,
            "the model placed text where there is no speech",
        ));
        Some(turn)
    }

    /// Reports the turns that a pass left without an end, and counts all its audio as done.
    pub fn finish_pass(&mut self, pass: &mut Pass, unclosed: Vec<Turn>) {
        for turn in unclosed {
            let turn = Turn { end: turn.end.or(Some(pass.end - pass.start)), ..turn };
            let segment = self.stitcher.append(pass, turn);
            self.report_segment(segment);
        }
        self.stitcher.reached = pass.end;
    }

    /// What of a pass lies after the last reported turn, in seconds.
    pub fn rest_of(&self, pass: &Pass) -> Range<f64> {
        self.stitcher.reached.max(pass.start)..pass.end
    }

    pub fn report_gap(&self, gap: Gap) {
        (self.report_early)(ChunkResult { gaps: vec![gap], ..ChunkResult::default() });
    }

    pub fn report_raw_text(&self, text: String) {
        (self.report_early)(ChunkResult { raw_texts: vec![text], ..ChunkResult::default() });
    }

    fn report_segment(&self, segment: Segment) {
        (self.report_early)(ChunkResult { segments: vec![segment], ..ChunkResult::default() });
    }
}
