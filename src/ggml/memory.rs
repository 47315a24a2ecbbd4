//! Memory that graphs refer to but do not own: mapped weights, and caches.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use crate::error::{Error, Result};

/// A shared, read-only part of a memory mapping.
#[derive(Clone)]
pub struct Bytes {
    map: Arc<Mmap>,
    range: Range<usize>,
    from_file: bool,
}

impl Bytes {
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: sound while nobody rewrites the file in place. Our tools replace files by renaming.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Self { range: 0..map.len(), map: Arc::new(map), from_file: true })
    }

    /// `len` bytes as `fill` leaves them, on huge pages where the system grants those.
    pub fn build(len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        let mut map = huge_pages(len)?;
        fill(&mut map);
        let map = map.make_read_only().map_err(|_| out_of_memory(len))?;
        Ok(Self { map: Arc::new(map), range: 0..len, from_file: false })
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self { range: self.range.start + range.start..self.range.start + range.end, ..self.clone() }
    }

    /// Hands a file's pages back to the system. They are read again if touched.
    pub fn release(&self) {
        if self.from_file {
            #[cfg(unix)]
            // SAFETY: the pages of a read-only file mapping come back unchanged.
            let _ = unsafe {
                self.map.unchecked_advise_range(
                    memmap2::UncheckedAdvice::DontNeed,
                    self.range.start,
                    self.len(),
                )
            };
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.range.clone()]
    }
}

fn huge_pages(len: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(len).map_err(|_| out_of_memory(len))?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// Zeroed memory that graph nodes write through shared references.
pub struct SharedBuffer {
    start: *mut u8,
    len: usize,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the buffer only hands out raw pointers; those who use them keep their writes apart.
unsafe impl Send for SharedBuffer {}
// SAFETY: as above.
unsafe impl Sync for SharedBuffer {}

impl SharedBuffer {
    const ALIGNMENT: usize = 64;
    /// Below this, memory that the allocator reuses is quicker than fresh huge pages.
    const HUGE: usize = 8 << 20;

    /// Unless it `will_be_filled`, a large one costs only the pages that are touched.
    pub fn zeroed(len: usize, will_be_filled: bool) -> Result<Self> {
        if will_be_filled && len >= Self::HUGE {
            let mut map = huge_pages(len)?;
            return Ok(Self { start: map.as_mut_ptr(), len, _owner: Box::new(map) });
        }
        // Asking the allocator for the alignment would make it clear, and so touch, every page.
        let bytes = bytemuck::try_zeroed_vec::<u8>(len.saturating_add(Self::ALIGNMENT));
        let mut bytes = bytes.map_err(|()| out_of_memory(len))?;
        let start = bytes.as_mut_ptr().wrapping_add(bytes.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT);
        Ok(Self { start, len, _owner: Box::new(bytes) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }
}

pub(super) fn out_of_memory(len: usize) -> Error {
    Error::Runtime(format!("out of memory: {} MB more are needed", len.div_ceil(1_000_000)))
}
