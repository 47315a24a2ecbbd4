//! Reading one piece of a recording so that no speech is lost or invented in silence: skip what
//! holds none, check what the model gives against what is there, and try again where that fails.

use std::ops::Range;

use crate::audio::{Piece, Speech, samples};
use crate::error::Result;
use crate::models::{Context, Family, Reading};
use crate::transcript::{Gap, Segment};

/// A model that gives no text for this much sure speech has failed.
const SURE_SPEECH: f64 = 1.0;
/// As much between two segments was skipped; less may be their times being off.
const SKIPPED_SPEECH: f64 = 1.5;
/// How often a part of a part is read, before the rest is reported as a gap.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub struct Findings {
    pub segments: Vec<Segment>,
    pub gaps: Vec<Gap>,
}

impl Findings {
    fn add(&mut self, reading: Reading, piece: &Piece) {
        self.segments.extend(reading.segments);
        self.gaps.extend(reading.fault.map(|fault| Gap {
            start: piece.start(),
            end: piece.end(),
            reason: fault.into(),
        }));
    }
}

pub async fn read(family: &dyn Family, context: &Context<'_>, piece: Piece) -> Result<Findings> {
    let mut findings = Findings::default();
    if context.options.plain {
        findings.add(family.read(context, &piece).await?, &piece);
        return Ok(findings);
    }
    // Each with its depth, and whether the model has already passed over it once.
    let mut unread = vec![(piece, 0, false)];
    while let Some((piece, depth, passed_over)) = unread.pop() {
        let speech = Speech::new(&piece.samples);
        let mut regions = speech.regions();
        if family.traits().times_segments {
            // Such a model passes over pauses itself, and a second piece would cost a second window.
            regions = regions.into_iter().reduce(|first, last| first.start..last.end).into_iter().collect();
        }
        for region in regions {
            let part = piece.part(region.clone());
            let mut reading = family.read(context, &part).await?;
            if passed_over && reading.doubtful {
                // Pressed often enough, a model says something to anything.
                reading.segments.clear();
            }
            let is_empty = reading.segments.is_empty();
            if is_empty
                && speech.lasts(region.clone(), if passed_over { SURE_SPEECH / 2.0 } else { SURE_SPEECH })
            {
                reading.fault.get_or_insert("the model gave no text for speech");
            }
            if reading.fault.is_some() && context.may_split(&part) && depth < MAX_DEPTH {
                unread.extend(
                    part.halves().into_iter().rev().map(|half| (half, depth + 1, passed_over || is_empty)),
                );
                continue;
            }
            let between =
                between(&reading.segments, region, piece.offset).filter(|_| reading.fault.is_none());
            for skipped in between
                .filter(|range| speech.lasts(range.clone(), SKIPPED_SPEECH))
                .map(|range| piece.part(range))
            {
                match depth < MAX_DEPTH {
                    true => unread.push((skipped, depth + 1, true)),
                    false => findings.add(
                        Reading { fault: Some("the model skipped speech"), ..Reading::default() },
                        &skipped,
                    ),
                }
            }
            findings.add(reading, &part);
        }
    }
    findings.segments.sort_by(|a, b| a.start.total_cmp(&b.start));
    findings.gaps.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(findings)
}

/// The parts of `region` that no segment covers. Both count samples from `offset`.
fn between(segments: &[Segment], region: Range<usize>, offset: usize) -> impl Iterator<Item = Range<usize>> {
    let index = move |time: f64| samples(time).saturating_sub(offset).clamp(region.start, region.end);
    let covered = segments.iter().map(move |segment| (index(segment.start), index(segment.end)));
    covered.chain([(region.end, region.end)]).scan(region.start, |reached, (start, end)| {
        let uncovered = *reached..start.max(*reached);
        *reached = end.max(*reached);
        Some(uncovered)
    })
}
