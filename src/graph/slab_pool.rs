//! The KV caches of a runner on a device. They lie in slabs, so that one op attends for all the sequences of a slab.

use super::Cache;
use crate::error::Result;
use crate::ggml::Device;
use crate::kernels::{CacheLayout, LANES};

/// A new slab takes at most one part in so many of the free memory. A runner has one for its decoder and one for the
/// audio, a model has up to two runners, and graphs need room too.
const PARTS_OF_MEMORY: usize = 4;
/// A larger batch would make each step slower by as much as it adds.
const LARGEST_BATCH: usize = 64;
/// Caches share a slab only if they have one capacity, so there are few. These hold any text of Whisper and of
/// Moonshine, and 30 s of their audio; further ones double.
const TEXT_CAPACITY: usize = 512;
const AUDIO_CAPACITY: usize = 1536;

/// How many sequences a device has room for, if the caches of each take `bytes`.
pub fn batch_size(device: Device, bytes: usize) -> usize {
    cells_within(device.free_memory(), bytes, LARGEST_BATCH)
}

fn cells_within(free_memory: usize, bytes: usize, most: usize) -> usize {
    (free_memory / PARTS_OF_MEMORY / bytes.max(1)).clamp(1, most)
}

fn rounded(layout: CacheLayout) -> CacheLayout {
    let capacity = match layout.capacity {
        ..=LANES if !layout.is_whole => LANES,
        ..=TEXT_CAPACITY if !layout.is_whole => TEXT_CAPACITY,
        needed => AUDIO_CAPACITY * needed.div_ceil(AUDIO_CAPACITY).next_power_of_two(),
    };
    CacheLayout { capacity, ..layout }
}

pub struct SlabPool {
    slabs: Vec<Vec<Cache>>,
    pub most_cells: usize,
}

impl Default for SlabPool {
    fn default() -> Self {
        Self { slabs: Vec::new(), most_cells: LARGEST_BATCH }
    }
}

impl SlabPool {
    /// An empty cache, with at least that room. `free_graphs` is called when memory is short, since a graph holds
    /// on to its slabs.
    pub fn take(&mut self, device: Device, layout: CacheLayout, free_graphs: impl FnOnce()) -> Result<Cache> {
        let layout = rounded(layout);
        // The first, because attention spans the idle cells between those in use.
        if let Some(cache) =
            self.slabs.iter().flatten().find(|cache| cache.layout == layout && cache.is_idle())
        {
            // A masked value that is not a number would still spread.
            cache.buffer.clear(cache.extent())?;
            return Ok(cache.clone());
        }
        let most = self.most_cells.min(device.largest_buffer() / layout.size()).max(1);
        let cells = || cells_within(device.free_memory(), layout.size(), most);
        if cells() < most {
            free_graphs();
            self.slabs.retain(|slab| !slab.iter().all(Cache::is_idle));
        }
        Ok(self.slabs.push_mut(Cache::slab(cells(), layout)?)[0].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ggml::{Backend, DType};

    #[test]
    fn a_batch_follows_the_memory() {
        let large_v3 = 4 * 32 * 1280 * (1500 + 448);
        let batch = |gigabytes: usize| cells_within(gigabytes << 30, large_v3, LARGEST_BATCH);
        assert_eq!([1, 6, 22, 77].map(batch), [1, 5, 18, 64]);
    }

    #[test]
    fn a_cell_is_lent_once_and_again_when_it_is_idle() {
        let device = Device::all_of(Backend::Emulated).unwrap()[0];
        let layout = CacheLayout {
            layers: 1,
            strips: 1,
            width: 8,
            capacity: 32,
            is_whole: false,
            device: Some(device),
            dtype: DType::F16,
        };
        let mut pool = SlabPool::default();
        let mut take = |capacity| pool.take(device, CacheLayout { capacity, ..layout }, || {}).unwrap();
        let mut caches = Vec::from_iter((0..=LARGEST_BATCH).map(|i| take(32 + 16 * (i % 8))));
        assert!(caches.iter().map(|cache| cache.cell().unwrap()).eq((0..LARGEST_BATCH).chain([0])));
        assert!(caches[0] != caches[LARGEST_BATCH]);
        caches.remove(5);
        assert_eq!(take(512).cell(), Some(5));
        assert_eq!(take(1552).layout.capacity, 3072);
    }
}
