//! A recording's front end: a thread that reads the audio, runs the VAD, cuts chunks and sends them to
//! the workers. It is at most one chunk ahead of the slots, and a reader that stalls holds up only it.
//!
//! A job starts it, and gets [`Update`]s from it. On an error it sends `Update::Stopped`, and ends.

use std::time::Instant;

use futures_channel::mpsc::{UnboundedSender, unbounded};
use futures_channel::oneshot;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};

use super::assembler::Update;
use super::dispatcher::{Dispatcher, worker_stopped};
use super::front_end_threads::FrontEndThreads;
use super::slots::Slots;
use super::time_slicer::Priority;
use super::worker::TaskOutcome;
use crate::audio::{Audio, Chunk, Cutter, Vad, samples, seconds};
use crate::error::{Result, catch_panic};
use crate::models::{Input, InputKind, LOOKAHEAD, Recognizer};
use crate::transcript::{Gap, GapKind, Timings};

/// A recording is urgent only if it is one chunk of at most this many samples.
const LONGEST_URGENT: usize = samples(30.0);
/// Less audio than this many seconds is rounding in the length of a clip.
const ROUNDING: f64 = 0.01;

/// Each item is the updates of one chunk, so they come in order whichever chunk is done first.
type Outbox = UnboundedSender<BoxStream<'static, Update>>;

/// Starts the front end. Returns the updates of each of `channels`, which are the recording's separate
/// channels or its one mix. Unless it is short, the recording has bulk priority.
pub fn start(
    threads: &FrontEndThreads,
    dispatcher: Dispatcher,
    channels: Vec<Audio>,
    priority_if_short: Priority,
) -> Result<Vec<BoxStream<'static, Update>>> {
    let (outboxes, inboxes): (Vec<Outbox>, Vec<_>) = channels.iter().map(|_| unbounded()).unzip();
    let front_end = FrontEnd { dispatcher, priority_if_short, started: Instant::now() };
    let work = move || {
        if let Err(error) = catch_panic(|| front_end.run(channels, &outboxes)) {
            outboxes.iter().for_each(|outbox| send(outbox, Update::Stopped(error.clone())));
        }
    };
    threads.run(work)?;
    Ok(inboxes.into_iter().map(|inbox| inbox.flatten().boxed()).collect())
}

fn send(outbox: &Outbox, update: Update) {
    // Nobody listens to a job that has been dropped.
    let _ = outbox.unbounded_send(stream::iter([update]).boxed());
}

struct FrontEnd {
    dispatcher: Dispatcher,
    priority_if_short: Priority,
    started: Instant,
}

struct Channel<'a> {
    cutter: Cutter,
    outbox: &'a Outbox,
    /// Gives the recognizer for the next chunk: a fork at once, or else the last one once it is done.
    next_recognizer: oneshot::Receiver<Box<dyn Recognizer>>,
}

impl FrontEnd {
    fn run(&self, audio: Vec<Audio>, outboxes: &[Outbox]) -> Result<()> {
        let mut channels = Vec::new();
        for (audio, outbox) in audio.into_iter().zip(outboxes) {
            let (sender, next_recognizer) = oneshot::channel();
            let _ = sender.send(self.dispatcher.new_recognizer()?);
            channels.push(Channel { cutter: self.cutter(audio), outbox, next_recognizer });
        }
        // Channels share one decoder, which keeps what any has yet to read; so the one behind goes next.
        while let Some(behind) = (0..channels.len()).min_by_key(|&i| samples(channels[i].cutter.position())) {
            let may_have_more = self.send_next_chunk(&mut channels[behind])?;
            if !may_have_more {
                self.end(channels.remove(behind))?;
            }
        }
        Ok(())
    }

    fn cutter(&self, audio: Audio) -> Cutter {
        let model = &self.dispatcher.model;
        let options = &self.dispatcher.settings.options;
        match options.plain {
            true => Cutter::plain(audio, model.capabilities().longest_input),
            false => {
                Cutter::new(audio, model.family().chunk_lengths(options), Vad::new(options.vad_sensitivity))
            }
        }
    }

    /// Sends the channel's next chunk, if it has one. Returns whether a further one may follow.
    fn send_next_chunk(&self, channel: &mut Channel) -> Result<bool> {
        let slot_len = self.dispatcher.model.capabilities().samples_per_slot.unwrap_or(usize::MAX);
        // A chunk can be half an hour of samples, so only one slot's worth is read before it has its slots.
        // But a reader that stalls must not hold any.
        let limit = if channel.cutter.audio.can_stall { usize::MAX } else { slot_len };
        self.read_ahead(&mut channel.cutter, limit)?;
        if channel.cutter.is_finished() {
            return Ok(false);
        }
        let recognizer =
            self.dispatcher.wait_for(&mut channel.next_recognizer)?.map_err(|_| worker_stopped())?;
        let is_short = channel.cutter.only_chunk_len().is_some_and(|len| len <= LONGEST_URGENT);
        let priority = if is_short { self.priority_if_short } else { Priority::Bulk };
        let mut slots =
            self.dispatcher.take_slots(priority, channel.cutter.expected_len().div_ceil(slot_len))?;
        self.read_ahead(&mut channel.cutter, usize::MAX)?;

        let Some(chunk) = channel.cutter.next() else { return Ok(false) };
        slots.keep(chunk.len().div_ceil(slot_len));
        self.send_chunk(channel, recognizer, chunk, priority, slots)?;
        Ok(!self.dispatcher.settings.options.plain)
    }

    /// Reads until the next chunk can be cut, or `limit` samples of it are there.
    fn read_ahead(&self, cutter: &mut Cutter, limit: usize) -> Result<()> {
        self.dispatcher.check_cancelled()?;
        while cutter.read_more(limit) {
            self.dispatcher.check_cancelled()?;
        }
        // A cancellation can be why the reader has ended.
        self.dispatcher.check_cancelled()
    }

    fn send_chunk(
        &self,
        channel: &mut Channel,
        mut recognizer: Box<dyn Recognizer>,
        chunk: Chunk,
        priority: Priority,
        slots: Slots,
    ) -> Result<()> {
        let (sender, next_recognizer) = oneshot::channel();
        channel.next_recognizer = next_recognizer;
        // Without a fork, the next chunk gets this recognizer once it is done.
        let hand_back = match recognizer.fork() {
            Some(fork) => {
                let _ = sender.send(fork);
                None
            }
            None => {
                send(channel.outbox, Update::Sequential);
                Some(sender)
            }
        };
        let (early_sender, early_results) = unbounded();
        let (done_sender, done) = oneshot::channel();
        let on_done = move |TaskOutcome { recognizer, result, timings }| {
            drop(slots);
            if let Some(sender) = hand_back {
                let _ = sender.send(recognizer);
            }
            let _ = done_sender.send((result, timings));
        };

        let span = chunk.start()..chunk.end();
        let input = Input {
            chunk,
            following: channel.cutter.peek(LOOKAHEAD),
            kind: InputKind::Recording,
            report_early: Box::new(move |result| drop(early_sender.unbounded_send(result))),
        };
        self.dispatcher.send(recognizer, input, priority, self.started, on_done)?;

        let read = Update::Read { until: span.end, gaps: channel.cutter.audio.take_settled_damage() };
        let done = done.map(|done| {
            let (result, timings) = done.unwrap_or_else(|_| (Err(worker_stopped()), Timings::default()));
            Update::ChunkFinished { span, result, timings }
        });
        let updates = stream::iter([read]).chain(early_results.map(Update::Early)).chain(done.into_stream());
        let _ = channel.outbox.unbounded_send(updates.boxed());
        Ok(())
    }

    fn end(&self, mut channel: Channel) -> Result<()> {
        // Only plain decoding leaves any audio, which is read to tell how much that is.
        let transcribed = channel.cutter.position();
        while channel.cutter.next().is_some() {
            self.dispatcher.check_cancelled()?;
        }
        let duration = channel.cutter.position();
        let mut gaps = Vec::new();
        if duration - transcribed >= ROUNDING {
            let longest = seconds(self.dispatcher.model.capabilities().longest_input);
            let reason = format!("plain decoding takes only the first {longest} s");
            gaps.push(Gap::new(GapKind::TooLong, transcribed..duration, reason));
        }
        gaps.extend(channel.cutter.audio.take_settled_damage());
        send(channel.outbox, Update::Read { until: duration, gaps });
        send(channel.outbox, Update::Ended);
        Ok(())
    }
}
