//! What a recognizer computes with while it is on a worker.
//!
//! A worker polls its tasks, which are futures, and then calls [`SharedRunner::step`], over and over.
//! A task runs a graph of its own at once. Work that is quicker in a batch goes to a [`Batcher`], and
//! the task waits for the steps that finish it.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use crate::graph::Runner;
use crate::transcript::Timings;

/// Computes for several tasks at once, such as a token for each. It hands an error to the tasks that
/// it concerns; a panic that it lets through fails every task of the worker.
pub trait Batcher: Any {
    /// Advances all that waits. False if nothing does.
    fn step(&self, runner: &mut Runner) -> bool;

    /// Advances only what takes little time. False if there is nothing such, or some of it has finished.
    fn quick_step(&self, _runner: &mut Runner) -> bool {
        false
    }
}

/// A worker's runner, with the batchers that its tasks have asked for.
pub struct SharedRunner {
    runner: RefCell<Runner>,
    batchers: RefCell<Vec<Rc<dyn Batcher>>>,
}

impl SharedRunner {
    pub fn new(runner: Runner) -> Self {
        Self { runner: RefCell::new(runner), batchers: RefCell::default() }
    }

    /// False if no batcher had work.
    pub fn step(&self) -> bool {
        self.each_batcher(Batcher::step)
    }

    pub fn quick_step(&self) -> bool {
        self.each_batcher(Batcher::quick_step)
    }

    /// For after one has panicked. Tasks that need one make it anew.
    pub fn drop_batchers(&self) {
        self.batchers.take();
    }

    fn each_batcher(&self, step: impl Fn(&dyn Batcher, &mut Runner) -> bool) -> bool {
        let runner = &mut self.runner.borrow_mut();
        let mut has_stepped = false;
        for batcher in self.batchers.borrow().iter() {
            has_stepped |= step(&**batcher, runner);
        }
        has_stepped
    }
}

/// One task's use of its worker.
pub struct Compute {
    shared: Rc<SharedRunner>,
    /// When the task's recording, or this part of its stream, was handed in.
    pub started: Instant,
    pub timings: Timings,
}

impl Compute {
    pub fn new(shared: Rc<SharedRunner>, started: Instant) -> Self {
        Self { shared, started, timings: Timings::default() }
    }

    /// The worker's one batcher of this type, which `make` is asked for the first time.
    pub fn batcher<B: Batcher>(&self, make: impl FnOnce() -> B) -> Rc<B> {
        let mut batchers = self.shared.batchers.borrow_mut();
        let known = batchers.iter().find_map(|batcher| (batcher.clone() as Rc<dyn Any>).downcast().ok());
        known.unwrap_or_else(|| {
            let batcher = Rc::new(make());
            batchers.push(batcher.clone());
            batcher
        })
    }

    pub fn with_runner<T>(&self, work: impl FnOnce(&mut Runner) -> T) -> T {
        work(&mut self.shared.runner.borrow_mut())
    }

    /// Counts the time of `work` as the spectrogram's.
    pub fn time_mel<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.timings.mel += started.elapsed();
        result
    }

    /// Counts the time of `work` as the encoder's.
    pub fn run_encoder<T>(&mut self, work: impl FnOnce(&mut Runner) -> T) -> T {
        let started = Instant::now();
        let result = self.with_runner(work);
        self.timings.encode += started.elapsed();
        result
    }

    /// Counts the time of `work` as the decoder's.
    pub fn run_decoder<T>(&mut self, work: impl FnOnce(&mut Runner) -> T) -> T {
        let started = Instant::now();
        let result = self.with_runner(work);
        self.timings.decode += started.elapsed();
        result
    }
}

/// Lets the worker's other tasks, and a step of its batchers, go first.
pub async fn yield_now() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if has_waited {
            return Poll::Ready(());
        }
        has_waited = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
