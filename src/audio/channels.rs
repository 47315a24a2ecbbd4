//! One recording as a stream for each of its channels, decoded once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::media::{Decoded, Run, Runs};

struct Shared {
    source: Runs,
    /// What each channel has yet to read; `None` once it is dropped.
    queues: Vec<Option<VecDeque<Decoded>>>,
}

pub struct Channel {
    shared: Arc<Mutex<Shared>>,
    index: usize,
}

impl Channel {
    pub fn split(source: Runs, count: usize) -> Vec<Self> {
        let shared = Arc::new(Mutex::new(Shared {
            source,
            queues: (0..count).map(|_| Some(VecDeque::new())).collect(),
        }));
        (0..count).map(|index| Self { shared: shared.clone(), index }).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.lock().queues[self.index] = None;
    }
}

impl Iterator for Channel {
    type Item = Decoded;

    fn next(&mut self) -> Option<Decoded> {
        let Shared { source, queues } = &mut *self.lock();
        if queues[self.index].as_ref()?.is_empty() {
            let decoded = source.next()?;
            for (index, queue) in
                queues.iter_mut().enumerate().filter_map(|(index, queue)| Some((index, queue.as_mut()?)))
            {
                queue.push_back(match &decoded {
                    Decoded::Run(run) => {
                        Decoded::Run(Run { samples: run.channel(index), channels: 1, rate: run.rate })
                    }
                    // Damage is reported once.
                    Decoded::Cut(missing, reason) if index == 0 => Decoded::Cut(*missing, reason.clone()),
                    Decoded::Cut(..) => Decoded::Hole(0.0, None),
                    Decoded::Hole(seconds, reason) => {
                        Decoded::Hole(*seconds, reason.clone().filter(|_| index == 0))
                    }
                });
            }
        }
        queues[self.index].as_mut()?.pop_front()
    }
}
