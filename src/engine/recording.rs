//! One recording, from audio to transcript: cut it, read the pieces side by side, and join them.

use std::rc::Rc;
use std::task::Poll;

use super::seats::{Place, Seats};
use super::{Event, Model};
use crate::audio::{Audio, Cutter, samples, seconds};
use crate::decode::{DecodeLoop, InOrder, Rules, until};
use crate::error::{Error, Result};
use crate::models::{Context, Findings, LOOKAHEAD};
use crate::options::Options;
use crate::transcript::{Gap, Transcript};

/// More text than any prompt has room for, in bytes.
const RECENT_TEXT: usize = 2_000;

/// Less audio than this many seconds is rounding in the length of a clip.
const ROUNDING: f64 = 0.01;

/// What the recordings of one call share.
pub struct Workshop<'a> {
    pub model: &'a Model,
    pub decoding: &'a DecodeLoop<'a>,
    pub seats: &'a Seats,
    pub options: &'a Options,
    pub rules: &'a [Rc<dyn Rules>],
    pub bias: Option<Rc<dyn Rules>>,
    /// How many pieces a recording may start before the others have their turn.
    pub pieces_per_turn: usize,
}

impl Workshop<'_> {
    pub async fn transcribe(&self, audio: Audio, report: impl FnMut(Event)) -> Result<Transcript> {
        let mut transcript = match self.options.separate_channels {
            true => self.transcribe_channels(audio, report).await?,
            false => self.transcribe_mono(audio, report).await?,
        };
        transcript.gaps.sort_by(|a, b| a.start.total_cmp(&b.start));
        if transcript.gaps.is_empty() { Ok(transcript) } else { Err(Error::Incomplete(Box::new(transcript))) }
    }

    pub async fn transcribe_mono(&self, audio: Audio, mut report: impl FnMut(Event)) -> Result<Transcript> {
        let Self { model, decoding, options, rules, .. } = *self;
        let (mut context, window) =
            (Context::new(options, &model.0.tokenizer, decoding, rules), model.0.family.traits().window);
        context.bias.clone_from(&self.bias);
        let total = audio.duration();
        let mut cutter = match options.plain {
            true => Cutter::plain(audio, window),
            false => Cutter::new(audio, model.0.family.cutting(options)),
        };
        let mut transcript = Transcript::default();
        let mut done = 0.0;
        let is_whole = self.read_pieces(&context, &mut cutter, |Findings { segments, gaps, .. }, reached| {
            for mut segment in segments {
                segment.speaker = segment.speaker.filter(|_| !options.hide_speakers);
                transcript.push(segment.clone());
                report(Event::Segment(segment));
                let recent =
                    transcript.text.ceil_char_boundary(transcript.text.len().saturating_sub(RECENT_TEXT));
                context.recent_text.replace(transcript.text[recent..].to_owned());
            }
            transcript.gaps.extend(gaps);
            if reached > done {
                done = reached;
                report(Event::Progress { done, total });
            }
        });

        if !is_whole.await? {
            transcript.gaps.push(Gap::cancelled(done, total));
        } else if cutter.by_ref().map(|piece| piece.duration()).sum::<f64>() >= ROUNDING {
            let reason = format!("plain decoding takes only the first {} s", seconds(window));
            transcript.gaps.push(Gap { start: done, end: cutter.position(), reason });
        }
        transcript.gaps.append(&mut cutter.audio.damage);
        transcript.language = model.language(transcript.most_spoken_language(), options);
        transcript.raw_text = Some(context.raw_text.take().join("\n")).filter(|raw| !raw.is_empty());
        (transcript.duration, transcript.timings) = (cutter.position(), context.timings.take());
        Ok(transcript)
    }

    /// Reads as many pieces at once as there are seats for, and hands on their findings in order, with
    /// the time that they reach. False if it was cancelled.
    async fn read_pieces(
        &self,
        context: &Context<'_>,
        cutter: &mut Cutter,
        mut found: impl FnMut(Findings, f64),
    ) -> Result<bool> {
        let (family, options) = (&*self.model.0.family, self.options);
        let at_once =
            if options.condition_on_previous || family.traits().tells_speakers { 1 } else { usize::MAX };
        let (mut place, seats_for) = (Place::default(), |len: usize| len.div_ceil(family.traits().seat));
        // A piece can be half an hour of samples, so a recording in the queue does not read its first.
        // Channels share their source, and cannot wait for each other like this.
        let expected = cutter.audio.duration().map_or(usize::MAX, samples).min(family.cutting(options).whole);
        let mut first_seat = until(|| match options.separate_channels || options.cancel.is_cancelled() {
            true => Some(None),
            false => self.seats.take(seats_for(expected), true, &mut place).map(Some),
        })
        .await;
        let (mut reading, mut next) = (InOrder::<Result<(Findings, f64)>>::default(), cutter.next());
        let mut continuation = None;
        std::future::poll_fn(|_| {
            let mut allowed = 0..self.pieces_per_turn;
            reading.poll();
            loop {
                let early = context.found.take();
                let reached = early.segments.last().map_or(0.0, |segment| segment.start);
                found(early, reached);
                if let Some(result) = reading.take() {
                    let (mut findings, reached) = result?;
                    findings.continue_sentence(continuation.take());
                    continuation = findings.continuation.take();
                    found(findings, reached);
                } else if reading.len() == 0 && next.is_none() || options.cancel.is_cancelled() {
                    return Poll::Ready(Ok(reading.len() == 0 && next.is_none()));
                } else if reading.len() < at_once
                    && !cutter.audio.is_ahead()
                    && allowed.next().is_some()
                    && let Some(seat) = next.as_ref().and_then(|piece| {
                        let count = seats_for(piece.samples.len());
                        let held = first_seat.take().map(|seats| seats.into_iter().take(count).collect());
                        held.or_else(|| self.seats.take(count, reading.running() == 0, &mut place))
                    })
                    && let Some(piece) = next.take()
                {
                    let following = cutter.peek(LOOKAHEAD);
                    reading.start(async move {
                        let (_seat, end) = (seat, piece.end());
                        Ok((family.read(context, piece, following).await?, end))
                    });
                    next = if options.plain { None } else { cutter.next() };
                } else {
                    return Poll::Pending;
                }
            }
        })
        .await
    }
}
