//! The parts of a chunk that a model is to hear, spliced together, and the way back to the
//! recording's own times.

use std::ops::Range;

use crate::audio::{Chunk, FRAME, samples, seconds};
use crate::models::attempt::Padding;
use crate::models::result::split_off;
use crate::models::{ChunkResult, Settings};
use crate::options::Timestamps;
use crate::transcript::Segment;

pub struct Excerpt {
    pub chunk: Chunk,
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
    pub fn new(source: &Chunk, ranges: &[Range<usize>], padding: Padding) -> Self {
        let mut chunk = Chunk { offset: source.offset + ranges[0].start, ..Chunk::default() };
        chunk.pad_to(samples(padding.before) / FRAME);
        let mut parts = Vec::new();
        for range in ranges {
            chunk.append(&source.part(range.clone()));
            let start = chunk.time(chunk.len() - range.len());
            parts.push(Part { start, source: source.time(range.start)..source.time(range.end) });
        }
        if padding.after > 0.0 {
            chunk.pad_to((chunk.len() + samples(padding.after)) / FRAME);
        }
        Self { chunk, parts }
    }

    /// Moves the excerpt's result to the recording's times. No word spans a splice.
    pub fn restore(&self, settings: &Settings, mut result: ChunkResult) -> ChunkResult {
        for gap in &mut result.gaps {
            gap.start = self.part_at(gap.start).restore(gap.start);
            gap.end = self.part_at(gap.end - seconds(1)).restore(gap.end);
        }
        let segments = std::mem::take(&mut result.segments);
        for mut segment in segments {
            let mut splices = Vec::new();
            let mut last_part = None;
            for (i, word) in segment.words.iter_mut().enumerate() {
                let part = self.part_at(word.start.midpoint(word.end));
                if last_part.is_some_and(|last| last != part.start) {
                    splices.push(i);
                }
                last_part = Some(part.start);
                word.start = part.restore(word.start);
                word.end = part.restore(word.end);
            }
            segment.start = self.part_at(segment.start).restore(segment.start);
            segment.end = self.part_at(segment.end).restore(segment.end);
            let mut parts = Vec::new();
            if settings.options.timestamps != Timestamps::None {
                for &word in splices.iter().rev() {
                    parts.push(split_off(settings, &mut segment, word));
                }
            }
            parts.push(segment);
            parts.iter_mut().for_each(Segment::fit_to_words);
            result.segments.extend(parts.into_iter().rev());
        }
        result
    }

    fn part_at(&self, time: f64) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.start <= time).saturating_sub(1)]
    }
}
