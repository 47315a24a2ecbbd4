//! The keys and values of one sequence, and the kernel that writes them.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use super::head::{Head, HeadShape};
use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::rows::Rows;
use super::scratch::Scratch;
use super::work::Work;
use crate::error::Result;
use crate::ggml::{Call, DType, Device, SharedBuffer, Slot};

/// Each layer has `strips` strips of keys, then as many of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheLayout {
    pub layers: usize,
    pub strips: usize,
    /// Values for each position in a strip.
    pub width: usize,
    /// Positions: a multiple of sixteen.
    pub capacity: usize,
    /// Whether all of them are written at once.
    pub is_whole: bool,
    /// Where it lies, if not in main memory.
    pub device: Option<Device>,
    /// In place of F16, the tuned kernels keep int16.
    pub dtype: DType,
}

impl CacheLayout {
    pub(super) fn head(self) -> HeadShape {
        HeadShape { dim: self.width, is_int16: self.dtype == DType::F16 }
    }

    /// What so many positions take in a strip.
    fn bytes(self, positions: usize) -> usize {
        match self.device {
            Some(_) => self.dtype.size_of(self.width).saturating_mul(positions),
            // Enough for either lowering.
            None => (4 * self.head().panel_len()).saturating_mul(positions.div_ceil(LANES)),
        }
    }

    fn strip_bytes(self) -> usize {
        // Our kernels get one more line, because a vector of values may reach past the last position.
        self.bytes(self.capacity).saturating_add(if self.device.is_some() { 0 } else { 64 })
    }

    fn strip_count(self) -> usize {
        self.layers * 2 * self.strips
    }

    /// The size of a cache, in bytes.
    pub fn size(self) -> usize {
        self.strip_bytes().saturating_mul(self.strip_count())
    }

    /// On a device, how many rows of `width` lie between the starts of two neighbours in a slab.
    pub fn rows(self) -> usize {
        self.capacity * self.strip_count()
    }
}

/// Clones share their memory, and only they are equal. A running graph or a copy has its buffer alone.
#[derive(Clone)]
pub struct Cache {
    pub buffer: Arc<SharedBuffer>,
    /// Its number among the caches of its buffer, if that is a slab. Each clone counts in the `Arc`.
    cell: Option<Arc<usize>>,
    pub layout: CacheLayout,
    /// What attention adds to each position's score, in every layer and head. Equality leaves it out. Our kernels keep
    /// it in their graph, so for them it is set only on a cache that no kept graph holds.
    pub key_bias: Option<Arc<[f32]>>,
    strip_bytes: usize,
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer) && self.cell == other.cell
    }
}

impl Cache {
    pub fn new(layout: CacheLayout) -> Result<Self> {
        Self::with_room_for(1, layout)
    }

    fn with_room_for(count: usize, layout: CacheLayout) -> Result<Self> {
        assert!(layout.capacity.is_multiple_of(LANES));
        let len = layout.size().saturating_mul(count);
        let buffer = layout.device.map_or_else(
            || SharedBuffer::zeroed(len, layout.is_whole),
            |device| SharedBuffer::on(device, len),
        )?;
        Ok(Self {
            buffer: Arc::new(buffer),
            cell: None,
            layout,
            key_bias: None,
            strip_bytes: layout.strip_bytes(),
        })
    }

    /// A *slab*: caches that lie side by side in one buffer on a device, each in its *cell*.
    pub fn slab(count: usize, layout: CacheLayout) -> Result<Vec<Self>> {
        assert!(layout.device.is_some());
        let first = Self::with_room_for(count, layout)?;
        Ok((0..count).map(|cell| Self { cell: Some(Arc::new(cell)), ..first.clone() }).collect())
    }

    pub fn cell(&self) -> Option<usize> {
        self.cell.as_deref().copied()
    }

    /// Whether nothing else holds it.
    pub fn is_idle(&self) -> bool {
        self.cell.as_ref().map_or(Arc::strong_count(&self.buffer), Arc::strong_count) == 1
    }

    /// Its bytes in its buffer.
    pub fn extent(&self) -> Range<usize> {
        let size = self.strip_bytes * self.layout.strip_count();
        let start = self.cell().unwrap_or(0) * size;
        start..start + size
    }

    /// Where a strip of keys and its strip of values start, in bytes.
    pub fn offsets(&self, layer: usize, strip: usize) -> [usize; 2] {
        assert!(layer < self.layout.layers && strip < self.layout.strips);
        let start = self.extent().start;
        [0, 1].map(|half| start + ((2 * layer + half) * self.layout.strips + strip) * self.strip_bytes)
    }

    /// Takes over the first `positions` of a cache that differs at most in capacity.
    pub fn copy_from(&self, other: &Self, positions: usize) -> Result<()> {
        assert!(self.layout == CacheLayout { capacity: self.layout.capacity, ..other.layout });
        assert!(positions <= self.layout.capacity.min(other.layout.capacity));
        if self.layout == other.layout && self.layout.device.is_some() {
            // There, each copy costs more than its size does.
            return self.buffer.copy_from(self.extent().start, &other.buffer, other.extent());
        }
        (0..self.layout.strip_count()).try_for_each(|strip| {
            let from = other.extent().start + strip * other.strip_bytes;
            let to = self.extent().start + strip * self.strip_bytes;
            self.buffer.copy_from(to, &other.buffer, from..from + self.layout.bytes(positions))
        })
    }

    /// The keys and the values of a head, for a kernel that writes none.
    ///
    /// # Safety
    /// The kernel must name this cache among its `buffers`, and drop the head within its run.
    pub(super) unsafe fn head(&self, layer: usize, head: usize) -> Head<'_> {
        let [keys, values] = self.offsets(layer, head).map(|offset| {
            // SAFETY: the strip lies in the buffer, which the running graph has claimed.
            cast_slice(unsafe {
                std::slice::from_raw_parts(self.buffer.as_ptr().add(offset), self.strip_bytes)
            })
        });
        Head { shape: self.layout.head(), keys, values }
    }
}

/// Writes rows of keys and values to the caches of their sequences.
pub struct Store {
    pub keys: Rows,
    /// A table of relative positions has none.
    pub values: Option<Rows>,
    /// Each sequence's cache, and how many of the rows are its own. No cache is named twice.
    pub sequences: Vec<(Cache, usize)>,
    pub layer: usize,
    /// Each row's position.
    pub positions: Slot,
}

impl Kernel for Store {
    fn sources(&self) -> Vec<Slot> {
        self.values.iter().chain([&self.keys]).flat_map(Rows::sources).chain([self.positions]).collect()
    }

    fn buffers(&self) -> Vec<&SharedBuffer> {
        self.sequences.iter().map(|(cache, _)| &*cache.buffer).collect()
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
        let width = self.keys.width;
        let dim = self.sequences[0].0.layout.width;
        let mut scratch = Scratch::borrow();
        let (floats, int16s) = scratch.split(2 * width, dim.div_ceil(LANES));
        let (keys, values) = floats.split_at_mut(width);
        let caches = self.sequences.iter().flat_map(|(cache, rows)| std::iter::repeat_n(cache, *rows));
        for (row, cache) in own.clone().zip(caches.skip(own.start)) {
            self.keys.read::<V>(call, row, 0, keys);
            if let Some(rows) = &self.values {
                rows.read::<V>(call, row, 0, values);
            }
            let position = call.indices(self.positions)[row] as usize;
            assert!(position < cache.layout.capacity);
            for (head, (key, value)) in keys.chunks_exact(dim).zip(values.chunks_exact(dim)).enumerate() {
                let strips =
                    cache.offsets(self.layer, head).map(|at| cache.buffer.as_ptr().wrapping_add(at).cast());
                let value = self.values.as_ref().map(|_| value);
                // SAFETY: the position is in the cache; each row has its own, and one thread.
                unsafe { cache.layout.head().write::<V>(strips, position, key, value, int16s) };
            }
        }
    }
}
