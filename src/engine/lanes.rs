//! Many short recordings, each on a single core. A small model is quicker so: no thread waits for
//! another, and reading and analysing the audio is spread over the cores too.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{Event, Session};
use crate::audio::Audio;
use crate::error::{Error, Result};
use crate::options::Options;

/// How many pieces a lane decodes together.
pub const LANE_BATCH: usize = 4;
/// A longer one, in seconds, would keep one core busy when the others are done.
const LONGEST: f64 = 60.0;
/// Half of what macOS lets a process open.
const MOST_OPEN: usize = 128;

/// A recording, and where its events go.
type Order = (Result<Audio>, Sender<Event>);

/// Transcribes the short recordings that `inputs` starts with, a thread for each of `lanes`. Continues
/// with how many those were.
pub fn transcribe_short<B>(
    lanes: &mut [Session],
    inputs: &mut Peekable<impl Iterator<Item = Result<Audio>>>,
    options: &Options,
    on_event: &mut impl FnMut(usize, Event) -> ControlFlow<B>,
) -> Result<ControlFlow<B, usize>> {
    let is_short = |input: &Result<Audio>| {
        input.as_ref().map_or(true, |audio| audio.duration().is_some_and(|seconds| seconds <= LONGEST))
    };
    let (most_open, (orders, queue)) = ((2 * LANE_BATCH * lanes.len()).min(MOST_OPEN), channel());
    let queue = &Mutex::new(queue);
    std::thread::scope(|scope| {
        // Dropping these two is what ends the lanes.
        let (orders, mut open, mut done) = (orders, VecDeque::new(), 0);
        for lane in lanes {
            let thread = std::thread::Builder::new().spawn_scoped(scope, move || work(lane, queue, options));
            thread.map_err(|error| Error::Runtime(format!("cannot start a thread: {error}")))?;
        }
        loop {
            while open.len() < most_open
                && !options.cancel.is_cancelled()
                && let Some(input) = inputs.next_if(is_short)
            {
                let (outbox, events) = channel();
                open.extend(orders.send((input, outbox)).map(|()| events));
            }
            let Some(events) = open.pop_front() else { return Ok(ControlFlow::Continue(done)) };
            let mut is_finished = false;
            for event in events {
                is_finished = matches!(event, Event::Finished(_));
                if let ControlFlow::Break(value) = on_event(done, event) {
                    return Ok(ControlFlow::Break(value));
                }
            }
            crate::error::ensure!(is_finished, Runtime, "a recording was never finished");
            done += 1;
        }
    })
}

fn work(lane: &mut Session, queue: &Mutex<Receiver<Order>>, options: &Options) {
    while let Some(first) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
        // Whoever holds the queue is waiting at it, so it is empty.
        let ready = std::iter::from_fn(|| queue.try_lock().ok()?.try_recv().ok());
        let outboxes = std::cell::RefCell::new(VecDeque::new());
        let inputs = std::iter::once(first).chain(ready).map(|(input, outbox)| {
            outboxes.borrow_mut().push_back(outbox);
            input
        });
        // If this stops early, the dropped outboxes tell the caller.
        let _ = lane.drive(inputs, options, &[], |_, event| {
            let (mut outboxes, is_last) = (outboxes.borrow_mut(), matches!(event, Event::Finished(_)));
            let is_heard = outboxes[0].send(event).is_ok();
            outboxes.drain(..usize::from(is_last));
            if is_heard { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }
}
