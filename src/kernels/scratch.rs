//! Working memory of a thread. It never leaves the core that uses it, so it is no graph tensor.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable, cast_slice_mut};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

thread_local! {
    static LINES: Cell<Vec<Line>> = Cell::default();
}

/// Borrows the thread's memory until it is dropped.
pub struct Scratch(Vec<Line>);

impl Scratch {
    pub fn borrow() -> Self {
        Self(LINES.take())
    }

    /// Two slices of the given lengths, each starting on a cache line. They hold stale values.
    #[inline]
    pub fn split<A: Pod, B: Pod>(&mut self, first: usize, second: usize) -> (&mut [A], &mut [B]) {
        let sizes = [first * size_of::<A>(), second * size_of::<B>()];
        let lines = sizes.map(|size| size.div_ceil(size_of::<Line>()));
        if self.0.len() < lines[0] + lines[1] {
            self.0.resize(lines[0] + lines[1], Line::zeroed());
        }
        let (a, b) = self.0.split_at_mut(lines[0]);
        let a: &mut [u8] = cast_slice_mut(a);
        let b: &mut [u8] = cast_slice_mut(b);
        (cast_slice_mut(&mut a[..sizes[0]]), cast_slice_mut(&mut b[..sizes[1]]))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        LINES.set(std::mem::take(&mut self.0));
    }
}
