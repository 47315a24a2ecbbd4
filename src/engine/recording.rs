//! One recording, from audio to transcript: cut it, read the pieces side by side, and join them.

use std::rc::Rc;
use std::task::Poll;

use super::{Event, Model};
use crate::audio::{Audio, Cutter, Cutting, seconds};
use crate::decode::{DecodeLoop, InOrder, Rules};
use crate::error::{Error, Result};
use crate::models::{Context, Findings};
use crate::options::Options;
use crate::transcript::{Gap, Transcript};

/// More text than any prompt has room for, in bytes.
const RECENT_TEXT: usize = 2_000;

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

    /// So many seats, or all that there are. They are free again once dropped.
    fn take(&self, count: usize) -> Option<Vec<Rc<()>>> {
        let count = count.clamp(1, self.count);
        (Rc::strong_count(&self.taken) - 1 + count <= self.count).then(|| vec![self.taken.clone(); count])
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

impl Workshop<'_> {
    pub async fn transcribe(&self, audio: Audio, mut report: impl FnMut(Event)) -> Result<Transcript> {
        let Self { model, decoding, options, rules, .. } = *self;
        let (context, traits) =
            (Context::new(options, &model.0.tokenizer, decoding, rules), model.0.family.traits());
        let whole =
            Cutting { shortest: traits.window, longest: traits.window, whole: traits.window, overlap: 0 };
        let mut cutter =
            Cutter::new(audio, if options.plain { whole } else { model.0.family.cutting(options) });
        let mut transcript = Transcript::default();
        self.read_pieces(&context, &mut cutter, |Findings { segments, gaps }| {
            let is_empty = segments.is_empty();
            for mut segment in segments {
                segment.speaker = segment.speaker.filter(|_| !options.hide_speakers);
                transcript.push(segment.clone());
                report(Event::Segment(segment));
            }
            transcript.gaps.extend(gaps);
            if !options.condition_on_previous || is_empty {
                return;
            }
            let recent =
                transcript.text.ceil_char_boundary(transcript.text.len().saturating_sub(RECENT_TEXT));
            context.recent_text.replace(transcript.text[recent..].to_owned());
        })
        .await?;

        let read = cutter.position();
        // Less than a spectrogram's frame is rounding in the length of a clip.
        if cutter.by_ref().map(|piece| piece.duration()).sum::<f64>() >= 0.01 {
            let reason = format!("plain decoding takes only the first {} s", seconds(traits.window));
            transcript.gaps.push(Gap { start: read, end: cutter.position(), reason });
        }
        let end = cutter.position();
        match cutter.damage {
            Some(damage) if end == 0.0 => return Err(damage),
            damage => transcript.gaps.extend(damage.map(|damage| Gap {
                start: end,
                end,
                reason: damage.to_string(),
            })),
        }
        let only_language = model.languages().first().filter(|_| model.languages().len() == 1);
        transcript.language = context.language.take().map(|language| language.0).or(only_language.cloned());
        transcript.raw_text = Some(context.raw_text.take().join("\n")).filter(|raw| !raw.is_empty());
        (transcript.duration, transcript.timings) = (end, context.timings.take());
        if transcript.gaps.is_empty() { Ok(transcript) } else { Err(Error::Incomplete(Box::new(transcript))) }
    }

    /// Reads as many pieces at once as there are seats for, and hands on their findings in order.
    async fn read_pieces(
        &self,
        context: &Context<'_>,
        cutter: &mut Cutter,
        mut found: impl FnMut(Findings),
    ) -> Result<()> {
        let mut pieces = cutter.take(if self.options.plain { 1 } else { usize::MAX }).peekable();
        let traits = self.model.0.family.traits();
        let at_once =
            if self.options.condition_on_previous || traits.tells_speakers { 1 } else { usize::MAX };
        let mut reading = InOrder::<Result<Findings>>::default();
        std::future::poll_fn(|_| {
            reading.poll();
            loop {
                found(context.found.take());
                if let Some(findings) = reading.take() {
                    found(findings?);
                } else if reading.len() < at_once
                    && self.seats.any_free()
                    && let Some(seat) = pieces
                        .peek()
                        .and_then(|piece| self.seats.take(piece.samples.len().div_ceil(traits.seat)))
                    && let Some(piece) = pieces.next()
                {
                    reading.start(async move {
                        let _seat = seat;
                        self.model.0.family.read(context, piece).await
                    });
                } else {
                    return if reading.len() == 0 && pieces.peek().is_none() {
                        Poll::Ready(Ok(()))
                    } else {
                        Poll::Pending
                    };
                }
            }
        })
        .await
    }
}
