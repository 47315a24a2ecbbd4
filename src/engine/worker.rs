//! A worker: one thread that runs the engine's only driver loop, [`drive`].
//!
//! The pool sends it tasks, each a recognizer with one chunk. It polls them all, and then steps
//! whatever they wait for in one batch. An error, a panic or a cancellation ends one task, and goes to
//! that task's `on_done`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::time_slicer::{CoreShare, Priority};
use super::wait::Sleeper;
use crate::compute::{Compute, SharedRunner};
use crate::error::{Error, Result, catch_panic};
use crate::graph::Runner;
use crate::models::{ChunkResult, Input, Recognizer};
use crate::transcript::Timings;

/// A round of the loop that takes longer than this was mostly encoders and prompts.
const LONG_ROUND: Duration = Duration::from_millis(5);

pub struct Task {
    pub recognizer: Box<dyn Recognizer>,
    pub input: Input,
    pub priority: Priority,
    pub cancel: CancellationToken,
    /// What the time to the first token counts from.
    pub started: Instant,
    /// Called on the worker's thread, so it must not block.
    pub on_done: Box<dyn FnOnce(TaskOutcome) + Send>,
}

/// What a task comes to. The recognizer is handed back.
pub struct TaskOutcome {
    pub recognizer: Box<dyn Recognizer>,
    pub result: Result<ChunkResult>,
    pub timings: Timings,
}

/// The pool's handle on a worker. Dropping it stops the thread within a graph's node.
pub struct Worker {
    inbox: UnboundedSender<Task>,
    /// How many tasks it has been sent and has not finished.
    load: Arc<AtomicUsize>,
    /// That of its latest task.
    pub priority: Priority,
    share: CoreShare,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// `runner` must ask `share` for its threads.
    pub fn start(runner: Runner, share: CoreShare) -> Result<Self> {
        let (inbox, tasks) = unbounded();
        let load = Arc::new(AtomicUsize::new(0));
        let thread = std::thread::Builder::new().name("worker".into()).spawn({
            let share = share.clone();
            let load = load.clone();
            move || drive(runner, tasks, &share, &load)
        });
        Ok(Self {
            inbox,
            load,
            priority: Priority::Bulk,
            share,
            thread: Some(thread.map_err(Error::no_thread)?),
        })
    }

    pub fn load(&self) -> usize {
        self.load.load(Ordering::Acquire)
    }

    pub fn send(&mut self, task: Task) {
        self.priority = task.priority;
        self.share.set_priority(task.priority);
        self.load.fetch_add(1, Ordering::AcqRel);
        // If the thread is gone, so is the task, and whoever waits for it finds its channel closed.
        let _ = self.inbox.unbounded_send(task);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.inbox.close_channel();
        self.share.remove();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// Runs tasks until the inbox is closed.
fn drive(runner: Runner, mut inbox: UnboundedReceiver<Task>, share: &CoreShare, load: &AtomicUsize) {
    let runner = Rc::new(SharedRunner::new(runner));
    let sleeper = Sleeper::new();
    let waker = sleeper.waker();
    let cx = &mut Context::from_waker(&waker);
    // While this is set, a task that is polled ends with it.
    let failure = RefCell::new(None);
    let mut running: Vec<LocalBoxFuture<()>> = Vec::new();
    let mut priority = Priority::Bulk;
    loop {
        while let Poll::Ready(task) = inbox.poll_next_unpin(cx) {
            let Some(task) = task else { return };
            priority = task.priority;
            running.push(run(task, runner.clone(), &failure, load).boxed_local());
        }
        let round_start = Instant::now();
        running.retain_mut(|task| task.poll_unpin(cx).is_pending());

        // Bulk work is quicker if a new task joins the batch before further steps.
        let has_new_bulk_task = || priority == Priority::Bulk && load.load(Ordering::Acquire) > running.len();
        match catch_panic(|| Ok(step(&runner, round_start, has_new_bulk_task))) {
            Ok(true) => {}
            Ok(false) if sleeper.take_wake() => {}
            Ok(false) => {
                share.rest();
                sleeper.sleep();
            }
            // A batcher has let a panic through, and any task may be waiting for it.
            Err(panic) => {
                failure.replace(Some(panic));
                running.retain_mut(|task| task.poll_unpin(cx).is_pending());
                failure.replace(None);
                runner.drop_batchers();
            }
        }
    }
}

/// Steps the batchers. False if they had no work.
///
/// After a long round, quick steps follow for as long again, unless `should_stop`. Otherwise one
/// task's encoder would delay every token of the others.
fn step(runner: &SharedRunner, round_start: Instant, should_stop: impl Fn() -> bool) -> bool {
    let has_stepped = runner.step();
    let round = round_start.elapsed();
    while round > LONG_ROUND && round_start.elapsed() < 2 * round && !should_stop() {
        if !runner.quick_step() {
            break;
        }
    }
    has_stepped
}

async fn run(task: Task, runner: Rc<SharedRunner>, failure: &RefCell<Option<Error>>, load: &AtomicUsize) {
    let Task { mut recognizer, input, cancel, started, on_done, .. } = task;
    let mut compute = Compute::new(runner, started);
    let mut work = Box::pin(async { recognizer.recognize(input, &mut compute).await });
    let guarded = poll_fn(move |cx| {
        if cancel.is_cancelled() {
            return Poll::Ready(Err(Error::Cancelled));
        }
        if let Some(error) = failure.borrow().clone() {
            return Poll::Ready(Err(error));
        }
        catch_panic(|| Ok(work.poll_unpin(cx))).unwrap_or_else(|panic| Poll::Ready(Err(panic)))
    });
    let result = guarded.await;
    // This comes first, so that the caller's next task finds the worker free.
    load.fetch_sub(1, Ordering::AcqRel);
    on_done(TaskOutcome { recognizer, result, timings: compute.timings });
}
