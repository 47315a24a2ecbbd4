//! Limiting how many pieces are read at once, over all recordings.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

pub struct Seats {
    taken: Rc<()>,
    count: usize,
    /// What the recordings without any seat need, longest waiting first.
    queue: RefCell<Vec<Weak<usize>>>,
}

/// They are free again once dropped.
pub type Taken = Vec<Rc<()>>;

/// A recording's place in the queue, which it loses by dropping it.
#[derive(Default)]
pub struct Place(Option<Rc<usize>>);

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { taken: Rc::new(()), count, queue: RefCell::default() }
    }

    pub fn free(&self) -> usize {
        self.count + 1 - Rc::strong_count(&self.taken)
    }

    /// Takes so many seats, but never all: one is left for a short recording. A recording that
    /// `has_none` goes before those that want more, so a long one cannot shut the others out.
    pub fn take(&self, count: usize, has_none: bool, place: &mut Place) -> Option<Taken> {
        let (count, queue) = (count.min(self.count - 1).max(1), &mut *self.queue.borrow_mut());
        queue.retain(|waiting| waiting.strong_count() > 0);
        if has_none && place.0.is_none() {
            queue.push(Rc::downgrade(place.0.insert(Rc::new(count))));
        }
        let is_own = |waiting: &Rc<usize>| place.0.as_ref().is_some_and(|own| Rc::ptr_eq(own, waiting));
        let mut ahead = queue.iter().filter_map(Weak::upgrade).take_while(|waiting| !is_own(waiting));
        (count <= self.free() && !ahead.any(|needed| *needed <= self.free())).then(|| {
            place.0 = None;
            vec![self.taken.clone(); count]
        })
    }
}
