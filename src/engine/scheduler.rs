//! Serving many callers and several models at once, fairly, on one set of cores.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use super::listener::Listener;
use super::recording::Workshop;
use super::seats::Seats;
use super::turns::Turns;
use super::{Event, Model, Session, SessionOptions, StreamEvent, StreamOptions};
use crate::audio::Audio;
use crate::decode::DecodeLoop;
use crate::error::{Error, Result};
use crate::options::Options;

/// A round that takes longer than this was mostly encoders and prompts.
const LONG_ROUND: Duration = Duration::from_millis(5);

type Reply = Box<dyn FnOnce(Result<Vec<StreamEvent>>) + Send>;

enum Message {
    Transcribe(Box<Audio>, Options, Box<dyn FnMut(Event) + Send>),
    Open(u64, Options, StreamOptions),
    Feed(u64, Vec<f32>, bool, Reply),
    Close(u64),
}

/// Runs requests from any thread. Those for one model are decoded together, and take turns for
/// room; the models take turns on the cores, also within an encoder's layer stack.
pub struct Scheduler {
    queues: Vec<mpsc::Sender<Message>>,
    next_stream: AtomicU64,
}

/// A stream that a [`Scheduler`] runs. Dropping it cancels its work.
pub struct ScheduledStream {
    id: u64,
    queue: mpsc::Sender<Message>,
}

impl Scheduler {
    /// Starts its threads, which end once it is dropped and their work is done.
    pub fn new(models: &[Model], options: &SessionOptions) -> Result<Self> {
        let turns = Arc::new(Turns::default());
        let start = |model: &Model| {
            let (mut session, (sender, receiver), turns) =
                (model.session_with(options)?, mpsc::channel(), turns.clone());
            if models.len() > 1 {
                let turns = turns.clone();
                session.runner.get_mut().pause_with(move || turns.share());
            }
            let thread = std::thread::Builder::new()
                .name(model.name().replace('\0', ""))
                .spawn(move || work(&session, &receiver, &turns));
            thread.map(|_| sender).map_err(|error| Error::Runtime(format!("cannot start a thread: {error}")))
        };
        Ok(Self { queues: models.iter().map(start).collect::<Result<_>>()?, next_stream: AtomicU64::new(0) })
    }

    /// Transcribes with the model at that index. `on_event` is called on the scheduler's thread, so it
    /// must not block; `options.cancel` stops the work.
    pub fn transcribe(
        &self,
        model: usize,
        audio: Audio,
        options: Options,
        on_event: impl FnMut(Event) + Send + 'static,
    ) -> Result<()> {
        send(self.queue(model)?, Message::Transcribe(Box::new(audio), options, Box::new(on_event)))
    }

    /// Starts a stream on the model at that index.
    pub fn stream(&self, model: usize, options: Options, stream: StreamOptions) -> Result<ScheduledStream> {
        let (id, queue) = (self.next_stream.fetch_add(1, Ordering::Relaxed), self.queue(model)?.clone());
        send(&queue, Message::Open(id, options, stream))?;
        Ok(ScheduledStream { id, queue })
    }

    fn queue(&self, model: usize) -> Result<&mpsc::Sender<Message>> {
        self.queues.get(model).ok_or_else(|| Error::Unsupported(format!("there is no model {model}")))
    }
}

fn send(queue: &mpsc::Sender<Message>, message: Message) -> Result<()> {
    queue.send(message).map_err(|_| Error::Runtime("the model's thread has stopped".into()))
}

impl ScheduledStream {
    /// Like [`Stream::feed`](super::Stream::feed), then `finish` if it `is_end`. Wait for the reply before the next call.
    pub fn feed(
        &self,
        samples: Vec<f32>,
        is_end: bool,
        reply: impl FnOnce(Result<Vec<StreamEvent>>) + Send + 'static,
    ) -> Result<()> {
        send(&self.queue, Message::Feed(self.id, samples, is_end, Box::new(reply)))
    }
}

impl Drop for ScheduledStream {
    fn drop(&mut self) {
        let _ = self.queue.send(Message::Close(self.id));
    }
}

/// A stream's listener, or why there is none to feed.
type Slot = Rc<RefCell<Result<Listener>>>;

type Task<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

struct Worker<'a> {
    model: &'a Model,
    decoding: &'a DecodeLoop<'a>,
    seats: &'a Seats,
    /// Each with the stream that it belongs to, if any.
    tasks: Vec<(Option<u64>, Task<'a>)>,
    streams: HashMap<u64, (Options, Slot)>,
}

fn work(session: &Session, messages: &mpsc::Receiver<Message>, turns: &Turns) {
    let (model, seats) = (session.model(), &session.seats());
    let decoding = &DecodeLoop::new(&*model.0.family, &session.runner);
    let mut worker = Worker { model, decoding, seats, tasks: Vec::new(), streams: HashMap::new() };
    while let Ok(first) = messages.recv() {
        worker.accept(first);
        let _turn = turns.wait();
        while !worker.tasks.is_empty() {
            let started = Instant::now();
            worker.tasks.retain_mut(|task| {
                task.1.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
            });
            decoding.step();
            // Those who only need tokens get as long again, or a long recording's encoder would set their pace.
            let spent = started.elapsed();
            while spent > LONG_ROUND && started.elapsed() < 2 * spent && decoding.step_without_prompts() {}
            turns.share();
            messages.try_iter().for_each(|message| worker.accept(message));
        }
    }
}

impl Worker<'_> {
    fn accept(&mut self, message: Message) {
        let Self { model, decoding, seats, .. } = *self;
        match message {
            Message::Transcribe(audio, options, mut on_event) => {
                let task = async move {
                    let result = async {
                        model.check(&options)?;
                        let workshop = Workshop {
                            model,
                            decoding,
                            seats,
                            options: &options,
                            rules: &[],
                            bias: model.bias(&options),
                            pieces_per_turn: 1,
                        };
                        workshop.transcribe(*audio, &mut on_event).await
                    };
                    let result = result.await;
                    on_event(Event::Finished(result));
                };
                self.tasks.push((None, Box::pin(task)));
            }
            Message::Open(id, options, stream) => {
                let slot = Rc::new(RefCell::new(Listener::new(model, &options, &stream)));
                self.streams.insert(id, (options, slot));
            }
            Message::Feed(id, samples, is_end, reply) => {
                let Some((options, slot)) = self.streams.get(&id).cloned() else { return };
                let task = async move {
                    let mut listener =
                        slot.replace(Err(Error::Unsupported("the stream is still busy".into())));
                    let events = async {
                        listener
                            .as_mut()
                            .map_err(|error| error.clone())?
                            .feed(decoding, &options, &samples, is_end)
                            .await
                    }
                    .await;
                    *slot.borrow_mut() = listener;
                    reply(events);
                };
                self.tasks.push((Some(id), Box::pin(task)));
            }
            Message::Close(id) => {
                self.streams.remove(&id);
                self.tasks.retain(|task| task.0 != Some(id));
            }
        }
    }
}
