//! Limiting how many chunks are on the workers at once, which bounds the memory. A *slot* is room for one.
//!
//! A front end waits here before it hands in a chunk. Each waits for one chunk at a time, and they are
//! served in order, so recordings alternate.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct BatchSlots {
    shared: Arc<Semaphore>,
    shared_count: usize,
    /// One more, for a chunk that needs only one; so large chunks cannot shut a small one out.
    reserved: Arc<Semaphore>,
}

/// They are free again once this is dropped.
pub struct Slots(Option<OwnedSemaphorePermit>);

impl BatchSlots {
    pub fn new(count: usize) -> Self {
        let shared_count = count.saturating_sub(1).min(u16::MAX.into());
        Self {
            shared: Arc::new(Semaphore::new(shared_count)),
            shared_count,
            reserved: Arc::new(Semaphore::new(1)),
        }
    }

    /// Waits for `count` slots, or for all that one chunk can have.
    pub async fn take(&self, count: usize) -> Slots {
        let count = count.min(self.shared_count).max(1);
        let shared = pin!(self.shared.clone().acquire_many_owned(count as u32));
        let reserved = pin!(self.reserved.clone().acquire_owned());
        let permit = if count > 1 { shared.await } else { select(shared, reserved).await.factor_first().0 };
        // Only a closed semaphore fails, and these are never closed.
        Slots(permit.ok())
    }
}

impl Slots {
    /// Frees all but `count`.
    pub fn keep(&mut self, count: usize) {
        if let Some(permit) = &mut self.0 {
            let surplus = permit.num_permits().saturating_sub(count);
            drop(permit.split(surplus));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn no_more_are_taken_than_there_are_and_dropping_frees_them() {
        for count in [1, 2, 5] {
            let slots = BatchSlots::new(count);
            let mut taken = Vec::from_iter(std::iter::from_fn(|| slots.take(1).now_or_never()).take(9));
            assert_eq!(taken.len(), count);
            taken.pop();
            assert!(slots.take(1).now_or_never().is_some());
        }
    }

    #[test]
    fn a_small_chunk_gets_past_large_ones_without_starving_them() {
        let slots = BatchSlots::new(8);
        let running = slots.take(99).now_or_never().unwrap();
        let mut waiting = pin!(slots.take(7));
        assert!(waiting.as_mut().now_or_never().is_none());

        let _small = slots.take(1).now_or_never().unwrap();
        let mut later = pin!(slots.take(1));
        assert!(later.as_mut().now_or_never().is_none());
        drop(running);
        let mut large = waiting.now_or_never().unwrap();
        assert!(later.as_mut().now_or_never().is_none());
        large.keep(6);
        assert!(later.now_or_never().is_some());
    }
}
