//! The handle on live speech. It sends audio to its [`endpointer`]'s thread, and takes the replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::StreamExt;

use super::dispatcher::Dispatcher;
use super::endpointer::{self, Command, Reply};
use super::pool::WorkerPool;
use super::wait::{block_for, block_on};
use crate::cancel::CancelScope;
use crate::error::{Error, Result};
use crate::event::StreamEvent;
use crate::options::{Options, StreamOptions};
use crate::transcript::{Gap, GapKind, Timings};

/// Takes audio as it is spoken, and gives text as soon as it can. It has no limit on length, and its
/// memory does not grow.
///
/// [`feed`](Self::feed) and [`finish`](Self::finish) wait for their events. [`push`](Self::push) and
/// [`push_end`](Self::push_end) return at once, and [`next_event`](Self::next_event) gives theirs. The
/// handle can be moved to another thread and outlive its session, and dropping it cancels the work.
///
/// ```
/// use transcribe::{Audio, Model, Options, StreamEvent, StreamOptions};
///
/// let session = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf")?.session()?;
/// let mut stream = session.stream(&Options::default(), &StreamOptions::default())?;
/// let mut events = Vec::new();
/// for chunk in Audio::open("samples/harbour.wav")?.into_samples()?.chunks(1_280) {
///     events.extend(stream.feed(chunk)?);
/// }
/// events.extend(stream.finish()?);
/// assert!(matches!(events.last(), Some(StreamEvent::Final(last)) if last.text.ends_with("to eat.")));
/// # Ok::<(), transcribe::Error>(())
/// ```
pub struct Stream {
    /// `None` once it has stopped. Before the pool, so that the work is cancelled before the workers are waited for.
    scope: Option<CancelScope>,
    commands: UnboundedSender<Command>,
    replies: UnboundedReceiver<Reply>,
    /// How many commands have no [`Reply::Handled`] yet.
    unanswered: usize,
    events: VecDeque<StreamEvent>,
    /// Why it has stopped, if it has.
    error: Option<Error>,
    pushed_samples: u64,
    sample_rate: u32,
    timings: Timings,
    language: Option<String>,
    _pool: Arc<WorkerPool>,
}

impl Stream {
    /// The options have been checked.
    pub(super) fn start(pool: &Arc<WorkerPool>, options: &Options, stream: &StreamOptions) -> Result<Self> {
        let scope = options.cancel.scope();
        let (commands, command_receiver) = unbounded();
        let (reply_sender, replies) = unbounded();
        let dispatcher = Dispatcher::new(pool, options, scope.token.clone());
        let stream_options = stream.clone();
        pool.front_end_threads
            .run(|| endpointer::run(dispatcher, stream_options, command_receiver, reply_sender))?;
        Ok(Self {
            scope: Some(scope),
            commands,
            replies,
            unanswered: 0,
            events: VecDeque::new(),
            error: None,
            pushed_samples: 0,
            sample_rate: stream.sample_rate,
            timings: Timings::default(),
            language: pool.model.known_language(options),
            _pool: pool.clone(),
        })
    }

    /// Takes any number of mono samples. The events do not depend on how the audio is divided, unless
    /// the machine is slower than the speech; then partials are skipped, never audio.
    pub fn feed(&mut self, samples: &[f32]) -> Result<Vec<StreamEvent>> {
        self.push(samples)?;
        block_on(self.catch_up())
    }

    /// Makes all the audio so far final. More may follow.
    pub fn finish(&mut self) -> Result<Vec<StreamEvent>> {
        self.push_end()?;
        block_on(self.catch_up())
    }

    /// Like [`feed`](Self::feed), but it does not wait. The samples stay in memory until they are reached.
    pub fn push(&mut self, samples: &[f32]) -> Result<()> {
        self.send(Command::Samples(samples.to_vec()))
    }

    /// Like [`push`](Self::push), for audio that more is waiting behind. It gets no partials, which would be stale.
    /// The next `push`, even of nothing, makes one for all of it.
    pub fn push_backlog(&mut self, samples: &[f32]) -> Result<()> {
        self.send(Command::Backlog(samples.to_vec()))
    }

    /// Like [`finish`](Self::finish), but it does not wait.
    pub fn push_end(&mut self) -> Result<()> {
        self.send(Command::End)
    }

    /// The next event, or `None` if there is none within `timeout`. A stream that has stopped gives
    /// its last events, and then its error.
    pub fn next_event(&mut self, timeout: Duration) -> Result<Option<StreamEvent>> {
        let next = async {
            while self.events.is_empty() && self.error.is_none() {
                self.receive().await;
            }
        };
        block_for(timeout, next);
        match (self.events.pop_front(), &self.error) {
            (None, Some(error)) => Err(error.clone()),
            (event, _) => Ok(event),
        }
    }

    /// Whether every event of all that was pushed has been taken, so that polling can stop.
    pub fn is_caught_up(&self) -> bool {
        self.unanswered == 0 && self.events.is_empty()
    }

    /// Waits, on any async runtime, until all that was pushed has been dealt with, and gives the events
    /// that have not been taken. Dropping the future loses none.
    pub async fn catch_up(&mut self) -> Result<Vec<StreamEvent>> {
        while self.unanswered > 0 && self.error.is_none() {
            self.receive().await;
        }
        match &self.error {
            Some(error) if self.events.is_empty() => Err(error.clone()),
            _ => Ok(self.events.drain(..).collect()),
        }
    }

    /// The same on a plain thread. `None` if it takes longer than `timeout`; no event is lost then.
    pub fn catch_up_within(&mut self, timeout: Duration) -> Option<Result<Vec<StreamEvent>>> {
        block_for(timeout, self.catch_up())
    }

    /// Stops this stream, and no other. Audio that was not yet final is reported as a gap. Once
    /// that event has been taken, the stream gives [`Error::Cancelled`].
    pub fn cancel(&self) {
        if let Some(scope) = &self.scope {
            scope.token.cancel();
        }
    }

    /// Where the time has gone so far.
    pub fn timings(&self) -> Timings {
        self.timings
    }

    /// The code of the language that is being spoken, once it is known.
    pub fn language(&self) -> Option<String> {
        self.language.clone()
    }

    fn send(&mut self, command: Command) -> Result<()> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        if let Command::Samples(samples) | Command::Backlog(samples) = &command {
            self.pushed_samples += samples.len() as u64;
        }
        // If the endpointer has stopped, its last reply says why.
        let _ = self.commands.unbounded_send(command);
        self.unanswered += 1;
        Ok(())
    }

    async fn receive(&mut self) {
        match self.replies.next().await {
            Some(Reply::Event(event)) => self.events.push_back(event),
            Some(Reply::Handled { timings, language }) => {
                self.unanswered -= 1;
                self.timings = timings;
                self.language = language.or(self.language.take());
            }
            Some(Reply::Stopped { final_until, error }) => self.stop(final_until, error),
            None => self.stop(None, Error::Internal("the stream's thread has stopped".into())),
        }
    }

    fn stop(&mut self, final_until: Option<f64>, error: Error) {
        let pushed = self.pushed_samples as f64 / f64::from(self.sample_rate);
        if let Some(start) = final_until.filter(|&start| start < pushed) {
            let kind = if let Error::Cancelled = error { GapKind::Cancelled } else { GapKind::Failed };
            self.events.push_back(StreamEvent::Gap(Gap::new(kind, start..pushed, error.to_string())));
        }
        self.error = Some(error);
        self.scope = None;
    }
}
