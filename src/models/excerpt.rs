//! The parts of a piece that a model is to hear, spliced together, and the way back to the
//! recording's own times.

use std::ops::Range;

use super::findings::split_off;
use super::{Context, Findings};
use crate::audio::{FRAME, Piece, samples, seconds};
use crate::options::Timestamps;
use crate::transcript::Segment;

/// Seconds of silence around an excerpt.
#[derive(Clone, Copy, Default)]
pub struct Padding {
    pub before: f64,
    pub after: f64,
}

pub struct Excerpt {
    pub piece: Piece,
    parts: Vec<Part>,
}

/// All in seconds.
struct Part {
    /// Where it starts in the excerpt.
    start: f64,
    /// Where it lies in the recording.
    source: Range<f64>,
}

impl Part {
    fn restore(&self, time: f64) -> f64 {
        (time + (self.source.start - self.start)).clamp(self.source.start, self.source.end)
    }
}

impl Excerpt {
    /// `ranges` are in order, and there is at least one.
    pub fn new(source: &Piece, ranges: &[Range<usize>], padding: Padding) -> Self {
        let mut piece = Piece { offset: source.offset + ranges[0].start, ..Piece::default() };
        piece.pad_to(samples(padding.before) / FRAME);
        let mut parts = Vec::new();
        for range in ranges {
            piece.append(&source.part(range.clone()));
            let start = piece.time(piece.len() - range.len());
            parts.push(Part { start, source: source.time(range.start)..source.time(range.end) });
        }
        if padding.after > 0.0 {
            piece.pad_to((piece.len() + samples(padding.after)) / FRAME);
        }
        Self { piece, parts }
    }

    /// Moves findings in the excerpt to the recording's times. No word spans a splice.
    pub fn restore(&self, context: &Context, mut findings: Findings) -> Findings {
        for gap in &mut findings.gaps {
            gap.start = self.part_at(gap.start).restore(gap.start);
            gap.end = self.part_at(gap.end - seconds(1)).restore(gap.end);
        }
        let segments = std::mem::take(&mut findings.segments);
        for mut segment in segments {
            let mut splices = Vec::new();
            let mut last_part = None;
            for (i, word) in segment.words.iter_mut().enumerate() {
                let part = self.part_at(word.start.midpoint(word.end));
                if last_part.replace(part.start).is_some_and(|last| last != part.start) {
                    splices.push(i);
                }
                word.start = part.restore(word.start);
                word.end = part.restore(word.end);
            }
            segment.start = self.part_at(segment.start).restore(segment.start);
            segment.end = self.part_at(segment.end).restore(segment.end);
            let splits = splices.iter().rev().filter(|_| context.options.timestamps != Timestamps::None);
            let mut parts: Vec<_> = splits.map(|&word| split_off(context, &mut segment, word)).collect();
            parts.push(segment);
            parts.iter_mut().for_each(Segment::fit_to_words);
            findings.segments.extend(parts.into_iter().rev());
        }
        findings
    }

    fn part_at(&self, time: f64) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.start <= time).saturating_sub(1)]
    }
}
