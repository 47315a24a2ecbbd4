//! Running one graph for the inputs of several tasks, so that its weights are read once.
//!
//! A task awaits [`run_batched`], and its worker's next steps run the queue in order. If a batch fails,
//! each of its inputs is tried alone, so only the cause gets the error.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_channel::oneshot;

use crate::compute::{Batcher, Compute};
use crate::error::{Error, Result, catch_panic};
use crate::graph::Runner;

/// A worker has one of each type, so it can keep what its runs share.
pub trait BatchWork: 'static {
    type Input;
    type Output;

    /// How much of a batch the input fills. One that fills more than 1 runs alone.
    fn fill(&self, runner: &Runner, input: &Self::Input) -> f32;

    /// One output for each input.
    fn run(&mut self, runner: &mut Runner, inputs: &[&Self::Input]) -> Result<Vec<Self::Output>>;
}

/// The outputs of `inputs`, and their share of the time. `make` is called on a worker's first use.
pub async fn run_batched<W: BatchWork>(
    compute: &Compute,
    make: impl FnOnce() -> W,
    inputs: impl IntoIterator<Item = W::Input>,
) -> Result<(Vec<W::Output>, Duration)> {
    let queue = compute.batcher(|| BatchQueue { work: RefCell::new(make()), waiting: RefCell::default() });
    let mut replies = Vec::new();
    for input in inputs {
        let (sender, reply) = oneshot::channel();
        queue.waiting.borrow_mut().push_back(Request { input, reply: sender });
        replies.push(reply);
    }
    let mut outputs = Vec::new();
    let mut elapsed = Duration::ZERO;
    for reply in replies {
        let (output, share) =
            reply.await.map_err(|_| Error::Internal("a batch left an input out".into()))??;
        outputs.push(output);
        elapsed += share;
    }
    Ok((outputs, elapsed))
}

struct Request<W: BatchWork> {
    input: W::Input,
    reply: oneshot::Sender<Result<(W::Output, Duration)>>,
}

struct BatchQueue<W: BatchWork> {
    work: RefCell<W>,
    waiting: RefCell<VecDeque<Request<W>>>,
}

impl<W: BatchWork> Batcher for BatchQueue<W> {
    fn step(&self, runner: &mut Runner) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        waiting.retain(|request| !request.reply.is_canceled());
        if waiting.is_empty() {
            return false;
        }
        let mut filled = 0.0;
        let fits = |request: &&Request<W>| {
            filled += self.work.borrow().fill(runner, &request.input);
            filled <= 1.0
        };
        let count = waiting.iter().take_while(fits).count().max(1);
        self.run(runner, waiting.drain(..count).collect());
        true
    }
}

impl<W: BatchWork> BatchQueue<W> {
    fn run(&self, runner: &mut Runner, mut batch: Vec<Request<W>>) {
        let started = Instant::now();
        let inputs = Vec::from_iter(batch.iter().map(|request| &request.input));
        // A reply fails only if its task is gone.
        match catch_panic(|| self.work.borrow_mut().run(runner, &inputs)) {
            Ok(outputs) => {
                let share = started.elapsed() / batch.len() as u32;
                for (request, output) in batch.into_iter().zip(outputs) {
                    let _ = request.reply.send(Ok((output, share)));
                }
            }
            Err(error) if batch.len() == 1 => {
                let _ = batch.remove(0).reply.send(Err(error));
            }
            Err(_) => batch.into_iter().for_each(|alone| self.run(runner, vec![alone])),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;
    use crate::compute::SharedRunner;
    use crate::ggml::DType;
    use crate::graph::Lowering;

    /// Gives each input with the size of its batch, and fails for 0.
    struct Counting;

    impl BatchWork for Counting {
        type Input = u32;
        type Output = (u32, usize);

        fn fill(&self, _: &Runner, _: &u32) -> f32 {
            0.5
        }

        fn run(&mut self, _: &mut Runner, inputs: &[&u32]) -> Result<Vec<(u32, usize)>> {
            assert!(!inputs.contains(&&0));
            Ok(inputs.iter().map(|&&input| (input, inputs.len())).collect())
        }
    }

    #[test]
    fn tasks_share_batches_and_a_failure_reaches_only_its_cause() {
        crate::ggml::init().unwrap();
        let runner =
            Rc::new(SharedRunner::new(Runner::new(Lowering::Stock, DType::F32, 1, || Ok(1)).unwrap()));
        let compute = Compute::new(runner.clone(), Instant::now());
        let mut tasks = join_all([1, 2, 0, 3, 4].map(|input| run_batched(&compute, || Counting, [input])));
        assert!((&mut tasks).now_or_never().is_none());
        while runner.step() {}
        let outputs = tasks.now_or_never().unwrap().into_iter().map(|result| Some(result.ok()?.0[0]));
        assert_eq!(Vec::from_iter(outputs), [Some((1, 2)), Some((2, 2)), None, Some((3, 1)), Some((4, 1))]);
    }
}
