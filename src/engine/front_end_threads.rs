//! The threads that front ends run on. Each front end has one to itself, and a finished one's is kept:
//! starting and ending a thread would add a few percent to a short clip.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::error::{Error, Result};

const MOST_IDLE: usize = 4;

type Work = Box<dyn FnOnce() + Send>;
/// For each idle thread, the way to give it work.
type Idle = Mutex<Vec<Sender<Work>>>;

/// Dropping it ends the idle threads, and the others once their work is done.
#[derive(Default)]
pub struct FrontEndThreads(Arc<Idle>);

impl FrontEndThreads {
    /// Starts `work` at once.
    pub fn run(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let work: Work = Box::new(work);
        if let Some(thread) = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop() {
            return thread.send(work).map_err(|_| Error::Internal("an idle thread has stopped".into()));
        }
        let idle = Arc::downgrade(&self.0);
        let thread = std::thread::Builder::new().name("front end".into()).spawn(move || {
            work();
            while let Some(work) = wait_for_work(&idle) {
                work();
            }
        });
        thread.map(drop).map_err(Error::no_thread)
    }
}

/// `None` if the thread is not needed any more.
fn wait_for_work(idle: &Weak<Idle>) -> Option<Work> {
    let (sender, receiver) = channel();
    {
        let idle = idle.upgrade()?;
        let mut idle = idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() >= MOST_IDLE {
            return None;
        }
        idle.push(sender);
    }
    receiver.recv().ok()
}
