//! The handle on one recording. A session makes it, and polling it runs the assembler.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, select_all};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::assembler::{Assembler, Update};
use super::dispatcher::Dispatcher;
use super::front_end;
use super::pool::WorkerPool;
use super::time_slicer::Priority;
use super::wait::{block_for, block_on};
use crate::audio::Audio;
use crate::cancel::CancelScope;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::options::Options;
use crate::transcript::Transcript;

/// A recording that is being transcribed, from [`Session::submit`](crate::Session::submit).
///
/// The work goes on whether or not its events are taken. The handle can be moved to another thread
/// and outlive its session, and dropping it cancels the work. As an iterator, it waits for each event.
///
/// ```
/// use std::time::Duration;
/// use transcribe::{Audio, Event, Model, Options};
///
/// let session = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf")?.session()?;
/// let mut job = session.submit(Audio::open("samples/harbour.wav")?, &Options::default())?;
/// let transcript = loop {
///     match job.next_event(Duration::from_millis(100)) {
///         Some(Event::Segment(segment)) => println!("{}", segment.text),
///         Some(Event::Finished(result)) => break result?,
///         _ => {}
///     }
/// };
/// assert!(transcript.text.ends_with("to eat."));
/// # Ok::<(), transcribe::Error>(())
/// ```
pub struct Job {
    assembler: Assembler,
    /// `None` once the assembler has finished.
    running: Option<Running>,
}

struct Running {
    /// Before the pool, so that the work is cancelled before the workers are waited for.
    scope: CancelScope,
    cancelled: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Each with the index of its channel.
    updates: BoxStream<'static, (usize, Update)>,
    _pool: Arc<WorkerPool>,
}

impl Job {
    /// `options` have been checked.
    pub(super) fn start(
        pool: &Arc<WorkerPool>,
        audio: Audio,
        options: &Options,
        scope: CancelScope,
        priority_if_short: Priority,
    ) -> Result<Self> {
        let total = audio.duration();
        let channels = if options.separate_channels { audio.split_channels()? } else { vec![audio] };
        let dispatcher = Dispatcher::new(pool, options, scope.token.clone());
        let assembler =
            Assembler::new(&pool.model, options, dispatcher.new_labeller(), channels.len(), total);
        let updates = front_end::start(&pool.front_end_threads, dispatcher, channels, priority_if_short)?;
        let numbered =
            updates.into_iter().enumerate().map(|(i, updates)| updates.map(move |update| (i, update)));
        let running = Running {
            cancelled: Box::pin(scope.token.clone().cancelled_owned()),
            scope,
            updates: select_all(numbered).boxed(),
            _pool: pool.clone(),
        };
        Ok(Self { assembler, running: Some(running) })
    }

    /// The next event. `None` if there is none within `timeout`, or [`Event::Finished`] has been taken.
    pub fn next_event(&mut self, timeout: Duration) -> Option<Event> {
        block_for(timeout, self.next_event_async()).flatten()
    }

    /// The next event, on any async runtime. Dropping the future loses none.
    pub async fn next_event_async(&mut self) -> Option<Event> {
        poll_fn(|cx| self.poll_event(cx)).await
    }

    /// Waits for the transcript, and skips the events before it.
    pub fn wait(mut self) -> Result<Transcript> {
        let result =
            self.find_map(|event| if let Event::Finished(result) = event { Some(result) } else { None });
        result.unwrap_or_else(|| Err(Error::Unsupported("the job's result has already been taken".into())))
    }

    /// Stops this job, and no other. It finishes at once, incomplete, with the text that was done.
    pub fn cancel(&self) {
        if let Some(running) = &self.running {
            running.scope.token.cancel();
        }
    }

    /// See [`Assembler::parallel_seconds`].
    pub(super) fn parallel_seconds(&self) -> Option<f64> {
        self.assembler.parallel_seconds()
    }

    pub(super) fn poll_event(&mut self, cx: &mut Context) -> Poll<Option<Event>> {
        while self.assembler.events.is_empty()
            && let Some(running) = &mut self.running
        {
            match running.updates.poll_next_unpin(cx) {
                Poll::Ready(Some((channel, update))) => self.assembler.update(channel, update),
                Poll::Ready(None) => self.assembler.stop(Error::Internal("the front end has stopped".into())),
                // A cancelled job does not wait for its front end, whose reader may never return.
                Poll::Pending => {
                    ready!(running.cancelled.as_mut().poll(cx));
                    self.assembler.stop(Error::Cancelled);
                }
            }
            if self.assembler.is_finished() {
                self.running = None;
            }
        }
        Poll::Ready(self.assembler.events.pop_front())
    }
}

impl Iterator for Job {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        block_on(self.next_event_async())
    }
}
