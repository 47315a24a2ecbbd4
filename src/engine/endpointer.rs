//! A stream's front end: a thread that runs the VAD, opens and closes utterances, and has the workers
//! transcribe them.
//!
//! The [`Stream`](super::Stream) sends it [`Command`]s. An error in an utterance becomes a gap, and the
//! stream goes on. Any other error, and a cancellation, ends it with [`Reply::Stopped`].

use std::time::Instant;

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender};
use futures_channel::oneshot;
use futures_util::StreamExt;

use super::commits::Commits;
use super::dispatcher::{Dispatcher, worker_stopped};
use super::endpoint_rules::{self, Cut};
use super::time_slicer::Priority;
use crate::audio::{Chunk, Resampler, Vad, samples, seconds, silence_invalid};
use crate::error::{Error, Result, catch_panic};
use crate::event::StreamEvent;
use crate::models::{ChunkResult, Input, InputKind, LeadIn, Recognizer};
use crate::options::StreamOptions;
use crate::transcript::{Gap, GapKind, Timings, Transcript};

/// Decisions fall at multiples of this in the stream, so they do not depend on how it is fed.
const TICK: usize = samples(0.08);
/// Partials are skipped while the work is this many seconds behind the audio.
const BEHIND: f64 = 0.3;

pub enum Command {
    Samples(Vec<f32>),
    /// Samples that get no partials, since more are waiting.
    Backlog(Vec<f32>),
    /// Makes all the audio so far final.
    End,
}

pub enum Reply {
    Event(StreamEvent),
    /// Follows the events of each command.
    Handled {
        timings: Timings,
        language: Option<String>,
    },
    /// The last reply. `final_until` is `None` if the stream could not start.
    Stopped {
        final_until: Option<f64>,
        error: Error,
    },
}

/// The work of a stream's thread.
pub fn run(
    dispatcher: Dispatcher,
    options: StreamOptions,
    mut commands: UnboundedReceiver<Command>,
    replies: UnboundedSender<Reply>,
) {
    let stopped = match catch_panic(|| Endpointer::new(dispatcher, options, replies.clone())) {
        Err(error) => Reply::Stopped { final_until: None, error },
        Ok(mut endpointer) => {
            let Err(error) = catch_panic(|| endpointer.take_commands(&mut commands)) else { return };
            Reply::Stopped { final_until: Some(endpointer.buffer.start()), error }
        }
    };
    let _ = replies.unbounded_send(stopped);
}

struct Endpointer {
    dispatcher: Dispatcher,
    options: StreamOptions,
    replies: UnboundedSender<Reply>,
    /// `None` while it is on a worker.
    recognizer: Option<Box<dyn Recognizer>>,
    resampler: Resampler,
    /// Plain streams have none.
    vad: Option<Vad>,
    /// Samples that do not yet fill a tick.
    pending: Vec<f32>,
    /// The audio that is not yet final: the open utterance or, between two, the latest audio.
    buffer: Chunk,
    utterance: Option<Utterance>,
    /// When the last utterance's speech ended, if its turn has not.
    turn_spoken_until: Option<f64>,
    is_backlog: bool,
    /// What ends where `buffer` starts, if that was speech.
    lead_in: Option<LeadIn>,
    /// See [`ChunkResult::continuation`].
    continuation: Option<String>,
    /// By how many seconds the work is behind the audio.
    lag: f64,
    language: Option<String>,
    timings: Timings,
}

#[derive(Default)]
struct Utterance {
    commits: Commits,
    len_at_last_partial: usize,
    /// In seconds of the clock.
    last_partial_took: f64,
}

impl Endpointer {
    fn new(dispatcher: Dispatcher, options: StreamOptions, replies: UnboundedSender<Reply>) -> Result<Self> {
        Ok(Self {
            recognizer: Some(dispatcher.new_recognizer()?),
            resampler: Resampler::new(options.sample_rate)?,
            vad: (!dispatcher.settings.options.plain)
                .then(|| Vad::new(dispatcher.settings.options.vad_sensitivity)),
            dispatcher,
            options,
            replies,
            pending: Vec::new(),
            buffer: Chunk::default(),
            utterance: None,
            turn_spoken_until: None,
            is_backlog: false,
            lead_in: None,
            continuation: None,
            lag: 0.0,
            language: None,
            timings: Timings::default(),
        })
    }

    fn take_commands(&mut self, commands: &mut UnboundedReceiver<Command>) -> Result<()> {
        while let Some(command) = self.dispatcher.wait_for(commands.next())? {
            self.dispatcher.check_cancelled()?;
            match command {
                Command::Samples(samples) => {
                    self.end_backlog()?;
                    self.take_samples(samples)?;
                }
                Command::Backlog(samples) => {
                    self.is_backlog = true;
                    self.take_samples(samples)?;
                }
                Command::End => self.end()?,
            }
            let _ = self
                .replies
                .unbounded_send(Reply::Handled { timings: self.timings, language: self.language.clone() });
        }
        Ok(())
    }

    fn report(&self, event: StreamEvent) {
        // Nobody listens to a stream that has been dropped.
        let _ = self.replies.unbounded_send(Reply::Event(event));
    }

    fn take_samples(&mut self, mut samples: Vec<f32>) -> Result<()> {
        if silence_invalid(&mut samples) {
            let start = self.buffer.end() + seconds(self.pending.len());
            let end = start + samples.len() as f64 / f64::from(self.options.sample_rate);
            let reason = "the audio holds values that are not numbers";
            self.report(StreamEvent::Gap(Gap::new(GapKind::Damaged, start..end, reason)));
        }
        self.resampler.push(&samples, &mut self.pending)?;
        self.take_whole_ticks()
    }

    fn end_backlog(&mut self) -> Result<()> {
        let was_backlog = std::mem::take(&mut self.is_backlog);
        if was_backlog && self.is_partial_due() { self.make_partial() } else { Ok(()) }
    }

    fn end(&mut self) -> Result<()> {
        self.resampler.restart(self.options.sample_rate, &mut self.pending)?;
        self.take_whole_ticks()?;
        let rest = std::mem::take(&mut self.pending);
        self.extend_buffer(&rest);
        if let Some(vad) = &mut self.vad {
            vad.finish(&mut self.buffer.frames);
        }
        self.open_if_speaking()?;
        self.close(Cut::at(self.buffer.len()))?;
        self.end_turn();
        self.buffer.frames.clear();
        self.lead_in = None;
        Ok(())
    }

    fn take_whole_ticks(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let (ticks, rest) = pending.as_chunks::<TICK>();
        for tick in ticks {
            self.dispatcher.check_cancelled()?;
            let started = Instant::now();
            self.extend_buffer(tick);
            self.decide()?;
            self.lag = (self.lag + started.elapsed().as_secs_f64() - seconds(TICK)).max(0.0);
        }
        self.pending = rest.to_vec();
        Ok(())
    }

    fn extend_buffer(&mut self, samples: &[f32]) {
        self.buffer.samples.extend(samples);
        if let Some(vad) = &mut self.vad {
            vad.push(samples, &mut self.buffer.frames);
        }
    }

    /// After each tick: opens an utterance, closes one, or makes a partial.
    fn decide(&mut self) -> Result<()> {
        self.open_if_speaking()?;
        // No utterance follows one that was cut for its length, or a doubtful sound.
        let has_waited = |end| self.buffer.end() - end >= self.options.endpoint_pause;
        if self.utterance.is_none() && self.turn_spoken_until.is_some_and(has_waited) {
            self.end_turn();
        }
        let model = &self.dispatcher.model;
        let options = &self.dispatcher.settings.options;
        let is_full = self.buffer.len() + TICK > model.capabilities().longest_input;
        let cut = match &self.utterance {
            None => {
                endpoint_rules::background_end(&self.buffer, model.family().chunk_lengths(options).longest)
            }
            Some(_) if is_full => Some(endpoint_rules::forced(&self.buffer)),
            Some(_) if options.plain => None,
            Some(_) => endpoint_rules::utterance_end(&self.buffer, &self.options),
        };
        match cut {
            Some(cut) => self.close(cut),
            None if self.is_partial_due() => self.make_partial(),
            None => Ok(()),
        }
    }

    fn end_turn(&mut self) {
        if let Some(time) = self.turn_spoken_until.take()
            && self.options.reports_turns
        {
            self.report(StreamEvent::TurnEnded { time });
        }
    }

    /// Opens an utterance if there is none, and sure speech has begun.
    fn open_if_speaking(&mut self) -> Result<()> {
        if self.utterance.is_some() || self.buffer.len() == 0 {
            return Ok(());
        }
        let at_once = self.dispatcher.settings.options.plain.then_some((0, self.buffer.start()));
        let at_speech = endpoint_rules::utterance_start(&self.buffer, &self.options);
        let Some((start, time)) = at_speech.or(at_once) else { return Ok(()) };
        if start > 0 {
            self.close(Cut::at(start))?;
        }
        self.utterance = Some(Utterance::default());
        self.report(StreamEvent::Started { time });
        Ok(())
    }

    fn is_partial_due(&self) -> bool {
        let Some(utterance) = &self.utterance else { return false };
        let since_last = seconds(self.buffer.len() - utterance.len_at_last_partial);
        let is_due =
            since_last >= self.options.partial_interval - 1e-6 && self.lag < BEHIND && !self.is_backlog;
        // In a pause that may end the utterance, a partial must not hold up the final text.
        let until_endpoint = endpoint_rules::until_endpoint(&self.buffer, &self.options);
        is_due
            && (!self.options.ends_at_pauses
                || until_endpoint.is_none_or(|left| self.lag + utterance.last_partial_took <= left))
    }

    fn make_partial(&mut self) -> Result<()> {
        let started = Instant::now();
        let mut result = self.recognize(self.buffer.clone(), Chunk::default(), InputKind::Partial)?;
        result.continue_sentence(self.continuation.clone());
        let Some(utterance) = &mut self.utterance else { return Ok(()) };
        utterance.len_at_last_partial = self.buffer.len();
        utterance.last_partial_took = started.elapsed().as_secs_f64();
        if let Some((committed, tentative)) =
            utterance.commits.update(&transcript(result), self.buffer.duration())
        {
            self.report(StreamEvent::Partial { committed, tentative, time: self.buffer.end() });
        }
        Ok(())
    }

    /// Makes the audio before `cut` final. Without an open utterance, that has events only if it gives text.
    fn close(&mut self, cut: Cut) -> Result<()> {
        let chunk = self.buffer.part(0..cut.end);
        let span = chunk.start()..chunk.end();
        let utterance = self.utterance.take();
        let was_open = utterance.is_some();
        let lead_in = self.lead_in.take().filter(|_| was_open);
        let mut result = ChunkResult::default();
        if was_open || !chunk.speech().doubtful_sounds().is_empty() {
            let following = self.buffer.part(cut.end..self.buffer.len());
            result = self.recognize(chunk, following, InputKind::Final(lead_in.clone()))?;
        }
        let closed = self.buffer.part(0..cut.next);
        self.buffer = self.buffer.part(cut.next..self.buffer.len());
        result.continue_sentence(self.continuation.take());
        self.continuation = result.continuation.take();

        let mut hypothesis = transcript(result);
        let commits = utterance.unwrap_or_default().commits;
        if commits.lack_words_of(&hypothesis.text) {
            let reason = "words that were already committed leave out some speech";
            hypothesis.gaps.push(Gap::new(GapKind::Skipped, span.clone(), reason));
        }
        let start = hypothesis.segments.first().map_or(span.start, |first| first.start);
        let end = hypothesis.segments.last().map_or(span.end, |last| last.end);
        let segment = commits.finish(&hypothesis, start, end);
        if was_open || segment.is_some() {
            self.turn_spoken_until = Some(end);
        }
        match segment {
            Some(segment) if was_open => {
                self.lead_in = LeadIn::after(lead_in, &closed, &hypothesis.text);
                self.report(StreamEvent::Final(segment));
            }
            Some(segment) => {
                self.report(StreamEvent::Started { time: start });
                self.report(StreamEvent::Final(segment));
            }
            None if was_open => self.report(StreamEvent::Dropped { time: span.end }),
            None => {}
        }
        hypothesis.gaps.into_iter().for_each(|gap| self.report(StreamEvent::Gap(gap)));
        if cut.ends_turn {
            self.end_turn();
        }
        Ok(())
    }

    /// Has a worker transcribe `chunk`, and waits for that. If it fails, the result is one gap.
    fn recognize(&mut self, chunk: Chunk, following: Chunk, kind: InputKind) -> Result<ChunkResult> {
        let span = chunk.start()..chunk.end();
        let recognizer = self.recognizer.take().ok_or_else(worker_stopped)?;
        let (early_sender, early_results) = std::sync::mpsc::channel();
        let report_early = Box::new(move |result| drop(early_sender.send(result)));
        let (sender, done) = oneshot::channel();
        let input = Input { chunk, following, kind, report_early };
        self.dispatcher
            .send(recognizer, input, Priority::Urgent, Instant::now(), |done| drop(sender.send(done)))?;

        let done = self.dispatcher.wait_for(done)?.map_err(|_| worker_stopped())?;
        self.recognizer = Some(done.recognizer);
        self.timings.add(done.timings);
        let mut result = ChunkResult::default();
        early_results.try_iter().for_each(|early| result.append(early));
        match done.result {
            Ok(rest) => result.append(rest),
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => result.gaps.push(Gap::new(GapKind::Failed, span, error.to_string())),
        }
        self.language = result.language.take().or(self.language.take());
        Ok(result)
    }
}

fn transcript(ChunkResult { segments, gaps, .. }: ChunkResult) -> Transcript {
    let mut transcript = Transcript { gaps, ..Transcript::default() };
    segments.into_iter().for_each(|segment| transcript.push(segment));
    transcript
}
