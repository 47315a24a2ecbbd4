//! One recording, from audio to transcript: cut it, read the pieces, and retry those that fail.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::{Event, Model};
use crate::audio::{Audio, Cutter, Cutting, Piece, samples, seconds};
use crate::decode::{DecodeLoop, InOrder, Rules, until};
use crate::error::{Error, Result};
use crate::models::Context;
use crate::options::Options;
use crate::transcript::{Gap, Segment, Transcript};

/// A piece that fails is split only while it is longer than this.
const SHORTEST_SPLIT: usize = samples(2.0);

/// Limits how many pieces are being read at once, over all recordings.
pub struct Seats {
    taken: Rc<()>,
    count: usize,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { taken: Rc::new(()), count }
    }

    pub fn any_free(&self) -> bool {
        Rc::strong_count(&self.taken) <= self.count
    }

    /// A seat, which is free again once it is dropped.
    fn take(&self) -> Option<Rc<()>> {
        self.any_free().then(|| self.taken.clone())
    }
}

/// What the recordings of one call share.
pub struct Workshop<'a> {
    pub model: &'a Model,
    pub decoding: &'a DecodeLoop<'a>,
    pub seats: &'a Seats,
    pub options: &'a Options,
    pub rules: &'a [Rc<dyn Rules>],
}

#[derive(Default)]
struct Findings {
    segments: Vec<Segment>,
    gaps: Vec<Gap>,
}

impl Workshop<'_> {
    pub async fn transcribe(&self, audio: Audio, mut report: impl FnMut(Event)) -> Result<Transcript> {
        let Self { model, decoding, options, .. } = *self;
        let (tokenizer, rules, traits) = (&model.0.tokenizer, self.rules.to_vec(), model.0.family.traits());
        let context = &Context {
            options,
            tokenizer,
            decoding,
            rules,
            started: Instant::now(),
            timings: RefCell::default(),
        };
        let whole = Cutting { shortest: traits.window, longest: traits.window };
        let mut cutter = Cutter::new(audio, if options.plain { whole } else { traits.cutting });

        let mut transcript = Transcript::default();
        let mut pieces = cutter.by_ref().take(if options.plain { 1 } else { usize::MAX }).peekable();
        let mut reading = InOrder::<Result<Findings>>::default();
        let progress = until(|| {
            reading.poll();
            loop {
                if let Some(findings) = reading.take() {
                    let Findings { segments, gaps } = match findings {
                        Ok(findings) => findings,
                        Err(error) => return Some(Err(error)),
                    };
                    for segment in segments {
                        transcript.push(segment.clone());
                        report(Event::Segment(segment));
                    }
                    transcript.gaps.extend(gaps);
                } else if let Some(seat) = self.seats.take()
                    && let Some(piece) = pieces.next()
                {
                    reading.start(async move {
                        let _seat = seat;
                        self.read(context, piece).await
                    });
                } else {
                    return (reading.len() == 0 && pieces.peek().is_none()).then_some(Ok(()));
                }
            }
        });
        progress.await?;

        let read = cutter.position();
        if cutter.by_ref().count() > 0 {
            let reason = format!("plain decoding takes only the first {} s", seconds(traits.window));
            transcript.gaps.push(Gap { start: read, end: cutter.position(), reason });
        }
        transcript.duration = cutter.position();
        match cutter.damage {
            Some(damage) if transcript.duration == 0.0 => return Err(damage),
            Some(damage) => transcript.gaps.push(Gap {
                start: transcript.duration,
                end: transcript.duration,
                reason: damage.to_string(),
            }),
            None => {}
        }
        let only_language = model.languages().first().filter(|_| model.languages().len() == 1);
        transcript.language = options.language.as_ref().or(only_language).cloned();
        transcript.timings = context.timings.take();
        if transcript.gaps.is_empty() { Ok(transcript) } else { Err(Error::Incomplete(Box::new(transcript))) }
    }

    /// Reads a piece. If that fails, its halves are read instead, and so on.
    async fn read(&self, context: &Context<'_>, piece: Piece) -> Result<Findings> {
        let Options { plain, max_tokens, context: positions, .. } = self.options;
        let may_retry = !plain && max_tokens.is_none() && positions.is_none();
        let (mut findings, mut unread) = (Findings::default(), vec![piece]);
        while let Some(piece) = unread.pop() {
            let reading = self.model.0.family.read(context, &piece).await?;
            if reading.fault.is_some() && may_retry && piece.samples.len() > SHORTEST_SPLIT {
                unread.extend(piece.halves().into_iter().rev());
                continue;
            }
            findings.segments.extend(reading.segments.into_iter().filter(|segment| !segment.text.is_empty()));
            findings.gaps.extend(reading.fault.map(|fault| Gap {
                start: piece.start(),
                end: piece.end(),
                reason: fault.into(),
            }));
        }
        Ok(findings)
    }
}
