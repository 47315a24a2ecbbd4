//! Memory that outlasts a graph and that graphs write to, in main memory or on a device.

use std::ops::Range;
use std::sync::Arc;

use super::claim::Claimable;
use super::device::DeviceMemory;
use super::memory::{huge_pages, out_of_memory};
use super::{Context, DType, Device, Node, sys};
use crate::error::Result;

/// It starts as zeros. It is written through shared references, by whoever has claimed it.
pub struct SharedBuffer {
    start: *mut u8,
    len: usize,
    owner: Owner,
    usage: Claimable,
}

enum Owner {
    Host { _memory: Box<dyn Send + Sync> },
    Device(DeviceMemory),
}

// SAFETY: a run or a copy claims the buffer before it writes, and the nodes of a run keep their writes apart.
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
            return Ok(Self::new(map.as_mut_ptr(), len, Owner::Host { _memory: Box::new(map) }));
        }
        // Asking the allocator for the alignment would make it clear, and so touch, every page.
        let bytes = bytemuck::try_zeroed_vec::<u8>(len.saturating_add(Self::ALIGNMENT));
        let mut bytes = bytes.map_err(|()| out_of_memory(len))?;
        let start = bytes.as_mut_ptr().wrapping_add(bytes.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT);
        Ok(Self::new(start, len, Owner::Host { _memory: Box::new(bytes) }))
    }

    pub fn on(device: Device, len: usize) -> Result<Self> {
        let memory = DeviceMemory::zeroed(device, len)?;
        Ok(Self::new(memory.start(), len, Owner::Device(memory)))
    }

    fn new(start: *mut u8, len: usize, owner: Owner) -> Self {
        Self { start, len, owner, usage: Claimable::default() }
    }

    /// For a buffer in main memory.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        assert!(matches!(self.owner, Owner::Host { .. }));
        self.start
    }

    /// Makes a new tensor lie at `offset`.
    fn place<'c>(&self, node: Node<'c>, offset: usize) -> Node<'c> {
        // SAFETY: the tensor is alive, and is checked to lie within the buffer.
        unsafe {
            assert!(offset + sys::ggml_nbytes(node.raw) <= self.len);
            (*node.raw).data = self.start.wrapping_add(offset).cast();
            if let Owner::Device(memory) = &self.owner {
                (*node.raw).buffer = memory.raw();
            }
        }
        node
    }

    /// Uploads to a buffer on a device.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        assert!(matches!(self.owner, Owner::Device(_)));
        let context = Context::new(1)?;
        let target = self.place(context.bytes(bytes.len()), offset);
        // SAFETY: the tensor is as long as the bytes, and nothing else has the buffer.
        unsafe { sys::ggml_backend_tensor_set(target.raw, bytes.as_ptr().cast(), 0, bytes.len()) };
        Ok(())
    }

    /// Zeroes a part of a buffer on a device. Fails if a running graph uses the buffer.
    pub fn clear(&self, part: Range<usize>) -> Result<()> {
        assert!(matches!(self.owner, Owner::Device(_)));
        let _claim = self.usage.claim()?;
        let context = Context::new(1)?;
        let target = self.place(context.bytes(part.len()), part.start);
        // SAFETY: the tensor is that long, and lies in a claimed buffer.
        unsafe { sys::ggml_backend_tensor_memset(target.raw, 0, 0, part.len()) };
        Ok(())
    }

    /// Copies a part of a buffer in the same memory to `offset`. Fails if a running graph uses either.
    pub fn copy_from(&self, offset: usize, other: &Self, part: Range<usize>) -> Result<()> {
        let is_same = std::ptr::eq(self, other);
        assert!(part.end <= other.len && offset + part.len() <= self.len);
        assert!(!is_same || offset.abs_diff(part.start) >= part.len());
        let _own_claim = self.usage.claim()?;
        let _other_claim = (!is_same).then(|| other.usage.claim()).transpose()?;
        if let (Owner::Device(_), Owner::Device(_)) = (&self.owner, &other.owner) {
            let context = Context::new(2)?;
            let [from, to] = [(other, part.start), (self, offset)]
                .map(|(buffer, at)| buffer.place(context.bytes(part.len()), at));
            // SAFETY: two allocated tensors of one shape.
            unsafe { sys::ggml_backend_tensor_copy(from.raw, to.raw) };
        } else {
            // SAFETY: claimed buffers in main memory, and both ranges are checked, and apart.
            unsafe { self.as_ptr().add(offset).copy_from(other.as_ptr().add(part.start), part.len()) };
        }
        Ok(())
    }
}

impl Context {
    /// Has each run claim `buffer`, so that nodes may write it.
    pub fn writes(&self, buffer: &SharedBuffer) {
        let mut written = self.written.borrow_mut();
        if !written.contains(&buffer.usage) {
            written.push(buffer.usage.clone());
        }
    }

    /// The part of `buffer` from `offset` on, which keeps its values between runs.
    pub fn state(
        &self,
        buffer: &Arc<SharedBuffer>,
        offset: usize,
        dtype: DType,
        size: [usize; 2],
    ) -> Node<'_> {
        self.writes(buffer);
        self.constant(buffer, offset, dtype, size)
    }

    /// The same for a buffer that nothing writes, and that several graphs may read at once.
    pub fn constant(
        &self,
        buffer: &Arc<SharedBuffer>,
        offset: usize,
        dtype: DType,
        size: [usize; 2],
    ) -> Node<'_> {
        self.owned.borrow_mut().push(Box::new(buffer.clone()));
        buffer.place(self.leaf(dtype.raw(), size), offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ggml::Backend;

    #[test]
    fn a_device_without_room_gives_an_error() {
        let error = SharedBuffer::on(Device::all_of(Backend::Emulated).unwrap()[0], 1 << 60).err().unwrap();
        assert!(
            error.to_string().starts_with("emulated (") && error.to_string().contains("is out of memory")
        );
    }
}
