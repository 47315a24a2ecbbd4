//! Mapped memory: a file's weights, and repacked ones.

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

pub(super) fn huge_pages(len: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(len).map_err(|_| out_of_memory(len))?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// Has the whole process give large blocks back to the system when they are freed. glibc would keep ever more of
/// them, in a heap for each thread, so a server's memory would grow for hours.
#[cfg(all(feature = "cli", feature = "server"))]
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_int;
        const M_TRIM_THRESHOLD: c_int = -1;
        const M_MMAP_THRESHOLD: c_int = -3;
        // SAFETY: that is its signature in `malloc.h`. It takes a lock, and refuses values out of range.
        unsafe extern "C" {
            safe fn mallopt(setting: c_int, value: c_int) -> c_int;
        }
        mallopt(M_MMAP_THRESHOLD, 1 << 20);
        mallopt(M_TRIM_THRESHOLD, 4 << 20);
    }
}

pub(super) fn lacks(len: usize) -> String {
    format!("is out of memory: {} MB more are needed", len.div_ceil(1_000_000))
}

pub fn out_of_memory(len: usize) -> Error {
    Error::OutOfMemory(format!("the machine {}", lacks(len)))
}
