//! The keys and values of one sequence, and the kernel that writes them.
//!
//! The tuned kernels keep each head apart, with keys in panels of sixteen positions and values
//! by position. Both products of attention then read memory in order, at any head size.

use std::sync::Arc;

use bytemuck::cast_slice;
use half::f16;

use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::limits::Work;
use super::rows::Rows;
use super::scratch::Scratch;
use super::tile::Float;
use crate::error::Result;
use crate::ggml::{Call, DType, SharedBuffer, Slot};

/// Each layer has `strips` strips of keys, then as many of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheLayout {
    pub layers: usize,
    pub strips: usize,
    /// Values for each position in a strip.
    pub width: usize,
    /// Positions: a multiple of sixteen.
    pub capacity: usize,
    pub dtype: DType,
}

/// Clones share their memory, and only they are equal. One graph at a time may use it.
#[derive(Clone)]
pub struct Cache {
    pub buffer: Arc<SharedBuffer>,
    pub layout: CacheLayout,
    strip_bytes: usize,
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
    }
}

impl Cache {
    pub fn new(layout: CacheLayout) -> Result<Self> {
        assert!(layout.capacity.is_multiple_of(LANES));
        // One more line, because a vector of values may reach past the last position.
        let strip_bytes =
            layout.dtype.size_of(layout.width).saturating_mul(layout.capacity).saturating_add(64);
        let buffer = SharedBuffer::zeroed(strip_bytes.saturating_mul(layout.layers * 2 * layout.strips))?;
        Ok(Self { buffer: Arc::new(buffer), layout, strip_bytes })
    }

    /// Where a strip of keys and its strip of values start, in bytes.
    pub fn offsets(&self, layer: usize, strip: usize) -> [usize; 2] {
        assert!(layer < self.layout.layers && strip < self.layout.strips);
        [0, 1].map(|half| ((2 * layer + half) * self.layout.strips + strip) * self.strip_bytes)
    }

    /// Takes over the first `positions` of another cache of the same layout.
    pub fn copy_from(&self, other: &Self, positions: usize) {
        assert!(self != other && self.layout == other.layout && positions <= self.layout.capacity);
        let len = self.layout.dtype.size_of(positions.next_multiple_of(LANES) * self.layout.width);
        for start in (0..self.buffer.len()).step_by(self.strip_bytes) {
            // SAFETY: two buffers of one size, a part of each strip, and no graph is running.
            unsafe { self.buffer.as_ptr().add(start).copy_from(other.buffer.as_ptr().add(start), len) };
        }
    }

    /// The keys and the values of a head, for a node that writes none.
    pub(super) fn head<E: Float>(&self, layer: usize, head: usize) -> [&[E]; 2] {
        self.offsets(layer, head).map(|offset| {
            // SAFETY: the strip lies in the buffer, and only `Store`, another node, writes to it.
            cast_slice(unsafe {
                std::slice::from_raw_parts(self.buffer.as_ptr().add(offset), self.strip_bytes)
            })
        })
    }

    /// Writes one position of every head.
    ///
    /// # Safety
    /// No other thread may use that position meanwhile.
    #[inline(always)]
    unsafe fn write<E: Float>(&self, layer: usize, position: usize, keys: &[E], values: &[E]) {
        let CacheLayout { strips, width, capacity, dtype, .. } = self.layout;
        assert!(position < capacity && dtype.size_of(1) == size_of::<E>());
        for (head, (keys, values)) in
            keys.chunks_exact(width).zip(values.chunks_exact(width)).take(strips).enumerate()
        {
            let [key_strip, value_strip] =
                self.offsets(layer, head).map(|offset| self.buffer.as_ptr().wrapping_add(offset));
            // SAFETY: the position lies within both strips, and the caller has it alone.
            unsafe {
                let lane = key_strip.cast::<E>().add(position / LANES * LANES * width + position % LANES);
                for (i, &key) in keys.iter().enumerate() {
                    *lane.add(i * LANES) = key;
                }
                value_strip
                    .cast::<E>()
                    .add(position * width)
                    .copy_from_nonoverlapping(values.as_ptr(), width);
            }
        }
    }
}

/// Writes rows of keys and values to the caches of their sequences.
pub struct Store {
    pub keys: Rows,
    pub values: Rows,
    /// Each sequence's cache, and how many of the rows are its own. No cache is named twice.
    pub sequences: Vec<(Cache, usize)>,
    pub layer: usize,
    /// Each row's position.
    pub positions: Slot,
}

impl Kernel for Store {
    fn sources(&self) -> Vec<Slot> {
        [self.keys.sources(), self.values.sources(), vec![self.positions]].concat()
    }

    fn size(&self) -> [usize; 2] {
        [1, 1]
    }

    fn work(&self, _: &Call) -> Work {
        Work::named("cache")
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let own = call.share(self.keys.count);
        if own.is_empty() {
            return;
        }
        let padded = self.keys.width.next_multiple_of(LANES);
        let mut scratch = Scratch::borrow();
        let (floats, halves) = scratch.split::<f32, [f16; LANES]>(2 * padded, 2 * padded / LANES);
        let caches = self.sequences.iter().flat_map(|(cache, rows)| std::iter::repeat_n(cache, *rows));
        for (row, cache) in own.clone().zip(caches.skip(own.start)) {
            self.keys.read::<V>(call, row, 0, &mut floats[..self.keys.width]);
            self.values.read::<V>(call, row, 0, &mut floats[padded..][..self.values.width]);
            let position = call.indices(self.positions)[row] as usize;
            if cache.layout.dtype == DType::F16 {
                for (halves, floats) in halves.iter_mut().zip(floats.as_chunks().0) {
                    *halves = V::from_array(*floats).to_f16();
                }
                let (keys, values) = halves.as_flattened().split_at(padded);
                // SAFETY: each row has a position of its own, and one thread.
                unsafe { cache.write(self.layer, position, keys, values) };
            } else {
                // SAFETY: as above.
                unsafe { cache.write(self.layer, position, &floats[..padded], &floats[padded..]) };
            }
        }
    }
}
