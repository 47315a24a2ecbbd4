//! Reading one piece of a recording so that no speech is lost or invented in silence: skip what
//! holds none, check what the model gives against what is there, and try again where that fails.

use std::ops::Range;

use super::reading::Reading;
use super::{Context, Findings};
use crate::audio::{Piece, Speech, samples};
use crate::error::Result;
use crate::transcript::{Gap, Segment};

/// A model that gives no text for this much sure speech has failed, in seconds.
const SURE_SPEECH: f64 = 1.0;
/// As much between two segments was skipped; less may be their times being off.
const SKIPPED_SPEECH: f64 = 1.5;
/// This much is enough to read the piece again: Whisper leaves a short last sentence to a next window.
const SUSPECT_SPEECH: f64 = 0.3;
/// A long segment with less text than this for each second of sure speech has probably lost some.
/// It is only read again in parts, so slow speech costs nothing but time.
const FEWEST_BYTES_PER_SECOND: f64 = 13.0;
const LONG_SEGMENT: usize = samples(8.0);
/// How often a piece is split, before what still fails is reported.
const MAX_SPLITS: usize = 4;

/// Audio that is still to be read.
struct Unread {
    piece: Piece,
    splits: usize,
    /// The model has had it before, and gave no text.
    passed_over: bool,
}

/// What is wrong with a reading, and where in its piece.
struct Flaw {
    range: Range<usize>,
    /// `None` for a mere suspicion, which is no gap if it remains.
    reason: Option<&'static str>,
}

/// A model that `spans_pauses` passes over long ones itself, so they are skipped only at the ends.
pub async fn read_checked(
    context: &Context<'_>,
    piece: Piece,
    spans_pauses: bool,
    read: impl AsyncFn(&Piece) -> Result<Reading>,
) -> Result<Findings> {
    let gap =
        |piece: &Piece, reason: &str| Gap { start: piece.start(), end: piece.end(), reason: reason.into() };
    let (is_live, is_partial) = (context.live.borrow().is_live, context.live.borrow().is_partial);
    if is_partial {
        let reading = read(&piece).await?;
        // Text that runs on would be the same in each partial, and so be committed.
        let is_sound = reading.fault.is_none() || context.options.plain;
        return Ok(Findings {
            segments: if is_sound { reading.segments } else { Vec::new() },
            gaps: Vec::new(),
        });
    }
    if context.options.plain {
        let reading = read(&piece).await?;
        let gaps = Vec::from_iter(reading.fault.map(|fault| gap(&piece, fault)));
        return Ok(Findings { segments: reading.accept(context, &piece)?, gaps });
    }
    let (mut findings, mut unread) =
        (Findings::default(), vec![Unread { piece, splits: 0, passed_over: false }]);
    while let Some(Unread { piece, splits, passed_over }) = unread.pop() {
        let speech = Speech::new(&piece.samples);
        let mut regions = speech.regions();
        if is_live && splits == 0 {
            // The same audio as in the partials, so that their work is of use.
            regions = Vec::from_iter(regions.first().map(|_| 0..piece.samples.len()));
        } else if spans_pauses {
            regions = Vec::from_iter(regions.into_iter().reduce(|first, last| first.start..last.end));
        }
        for region in regions {
            let part =
                Piece { offset: piece.offset + region.start, samples: speech.levelled(region.clone()) };
            let mut reading = read(&part).await?;
            if passed_over && reading.doubtful {
                // Pressed often enough, a model says something to anything.
                reading.segments.clear();
            }
            let flaws = flaws(&reading, &speech, &region, piece.offset, passed_over);
            if let Some(flaw) = flaws.first().filter(|_| context.may_split(&part) && splits < MAX_SPLITS) {
                // Both parts are read anew: parts that do not overlap cannot double a word.
                let parts = part.split(where_to_split(&flaw.range, &region));
                let passed_over = passed_over || reading.segments.is_empty();
                unread.extend(parts.into_iter().rev().map(|piece| Unread {
                    piece,
                    splits: splits + 1,
                    passed_over,
                }));
                // Earlier text is a common cause, and does not lead up to the second part anyway.
                context.recent_text.take();
                continue;
            }
            findings.segments.extend(reading.accept(context, &part)?);
            findings.gaps.extend(
                flaws.into_iter().filter_map(|flaw| Some(gap(&piece.part(flaw.range), flaw.reason?))),
            );
        }
    }
    findings.segments.sort_by(|a, b| a.start.total_cmp(&b.start));
    findings.gaps.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(findings)
}

/// Checks the reading of `region` against the speech there. Ranges count samples from `offset`.
fn flaws(
    reading: &Reading,
    speech: &Speech,
    region: &Range<usize>,
    offset: usize,
    passed_over: bool,
) -> Vec<Flaw> {
    // Splitting must not make a failure too short to count.
    let sure = if passed_over { SURE_SPEECH / 2.0 } else { SURE_SPEECH };
    let is_mute = reading.segments.is_empty() && speech.lasts(region.clone(), sure);
    if let Some(reason) = reading.fault.or(is_mute.then_some("the model gave no text for speech")) {
        return vec![Flaw { range: region.clone(), reason: Some(reason) }];
    }
    let skipped = between(&reading.segments, region, offset)
        .filter(|range| speech.lasts(range.clone(), SKIPPED_SPEECH));
    let is_sparse = |segment: &&Segment| {
        let range = covered(segment, region, offset);
        range.len() > LONG_SEGMENT && speech.lasts(range, segment.text.len() as f64 / FEWEST_BYTES_PER_SECOND)
    };
    let sparse =
        reading.segments.iter().find(is_sparse).map(|_| Flaw { range: region.clone(), reason: None });
    let passed_by = between(&reading.segments, region, offset)
        .find(|range| !reading.segments.is_empty() && speech.lasts(range.clone(), SUSPECT_SPEECH));
    let suspicions = passed_by.map(|range| Flaw { range, reason: None }).into_iter().chain(sparse);
    skipped.map(|range| Flaw { range, reason: Some("the model skipped speech") }).chain(suspicions).collect()
}

/// Near an edge of the flaw that lies well within the region, or else near the middle. The result
/// counts from the region's start.
fn where_to_split(flaw: &Range<usize>, region: &Range<usize>) -> Range<usize> {
    let (len, reach) = (region.len(), samples(0.5));
    let mut edges = [flaw.start, flaw.end].map(|edge| edge - region.start).into_iter();
    edges
        .find(|&edge| edge > 2 * reach && edge + 2 * reach < len)
        .map_or(len / 4..len - len / 4, |edge| edge - reach..edge + reach)
}

/// The part of `region` that a segment covers. Both count samples from `offset`.
fn covered(segment: &Segment, region: &Range<usize>, offset: usize) -> Range<usize> {
    let index = |time: f64| samples(time).saturating_sub(offset).clamp(region.start, region.end);
    index(segment.start)..index(segment.end)
}

/// The parts of `region` that no segment covers.
fn between(segments: &[Segment], region: &Range<usize>, offset: usize) -> impl Iterator<Item = Range<usize>> {
    let covered = segments.iter().map(move |segment| covered(segment, region, offset));
    covered.chain(std::iter::once(region.end..region.end)).scan(
        region.start,
        |reached, Range { start, end }| {
            let uncovered = *reached..start.max(*reached);
            *reached = end.max(*reached);
            Some(uncovered)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Audio;

    #[test]
    fn a_few_words_after_the_last_segment_are_read_again() {
        let pcm = Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap();
        let flaws_until = |end| {
            let segments = vec![Segment { end, text: "words ".repeat(30), ..Segment::default() }];
            flaws(&Reading { segments, ..Reading::default() }, &Speech::new(&pcm), &(0..pcm.len()), 0, false)
        };
        assert!(flaws_until(10.2).is_empty());
        // "Something to eat" starts at 9.2 s.
        assert_eq!(Vec::from_iter(flaws_until(9.2).iter().map(|flaw| flaw.range.start)), [samples(9.2)]);
    }
}
