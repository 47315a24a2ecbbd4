//! Just enough `async` to write each recording's logic as straight-line code, while all of them
//! share one decode loop on one thread. There are no wakers: the driver polls everything between
//! two steps.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Waits until `ready` gives a value.
pub async fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| ready().map_or(Poll::Pending, Poll::Ready)).await
}

/// Lets the other tasks, and a step of the decode loop, go first.
pub async fn yield_now() {
    let mut waited = false;
    until(|| std::mem::replace(&mut waited, true).then_some(())).await;
}

enum Task<'a, T> {
    Running(Pin<Box<dyn Future<Output = T> + 'a>>),
    Done(T),
}

/// Tasks that run side by side, and whose results are taken in the order in which they were added.
pub struct InOrder<'a, T>(VecDeque<Task<'a, T>>);

impl<T> Default for InOrder<'_, T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<'a, T> InOrder<'a, T> {
    /// Adds a task, and runs it until it has to wait.
    pub fn start(&mut self, task: impl Future<Output = T> + 'a) {
        let mut task = Task::Running(Box::pin(task));
        task.poll();
        self.0.push_back(task);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn running(&self) -> usize {
        self.0.iter().filter(|task| matches!(task, Task::Running(_))).count()
    }

    /// Runs each task until it has to wait.
    pub fn poll(&mut self) {
        self.0.iter_mut().for_each(Task::poll);
    }

    /// The oldest task's result, if it is done.
    pub fn take(&mut self) -> Option<T> {
        match self.0.pop_front()? {
            Task::Done(result) => Some(result),
            running => {
                self.0.push_front(running);
                None
            }
        }
    }
}

impl<T> Task<'_, T> {
    fn poll(&mut self) {
        if let Self::Running(task) = self
            && let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            *self = Self::Done(result);
        }
    }
}
