//! Encoding windows of equal length together, which a GPU needs to be busy.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use super::{DecodeLoop, Encoded, until};
use crate::error::Result;
use crate::graph::Array;

/// A window's spectrogram, and how many samples of it are not padding.
pub struct AudioWindow {
    pub mel: Array,
    pub samples: usize,
}

type Slot = RefCell<Option<Result<Encoded>>>;

#[derive(Default)]
pub(super) struct Waiting {
    windows: RefCell<VecDeque<(AudioWindow, Weak<Slot>)>>,
    /// Counts the turns of the loop; each task is polled between two.
    pub turn: Cell<u64>,
}

impl DecodeLoop<'_> {
    /// Has `encode` called on these windows, together with those that other tasks bring in this turn.
    pub async fn encode_together(
        &self,
        own: Vec<AudioWindow>,
        encode: impl Fn(Vec<AudioWindow>) -> Result<Vec<Encoded>>,
    ) -> Result<Vec<Encoded>> {
        let (most, Waiting { windows, turn }) = (self.runner.borrow().windows_at_once(), &self.waiting);
        if own.len() >= most {
            return encode(own);
        }
        let (slots, arrival) = (Vec::from_iter(own.iter().map(|_| Rc::<Slot>::default())), turn.get());
        windows.borrow_mut().extend(own.into_iter().zip(slots.iter().map(Rc::downgrade)));
        until(|| (turn.get() > arrival).then_some(())).await;
        while slots.iter().any(|slot| slot.borrow().is_none()) {
            // A task that was cancelled has dropped its slots.
            let oldest = std::iter::from_fn(|| windows.borrow_mut().pop_front());
            let wanted = oldest.filter_map(|(window, slot)| Some((window, slot.upgrade()?)));
            let (batch, targets): (Vec<_>, Vec<_>) = wanted.take(most).unzip();
            let encoded = encode(batch);
            for (i, target) in targets.iter().enumerate() {
                target.replace(Some(encoded.as_ref().map(|all| all[i].clone()).map_err(Clone::clone)));
            }
        }
        slots.iter().filter_map(|slot| slot.take()).collect()
    }
}
