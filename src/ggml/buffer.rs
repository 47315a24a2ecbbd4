//! Memory that outlasts a graph and that graphs write to, in main memory or on a device.

use std::ops::Range;

use super::device::DeviceMemory;
use super::memory::{huge_pages, out_of_memory};
use super::{Context, Device, Node, sys};
use crate::error::Result;

/// It starts as zeros. Graph nodes write it through shared references.
pub struct SharedBuffer {
    start: *mut u8,
    len: usize,
    owner: Owner,
}

enum Owner {
    Host { _memory: Box<dyn Send + Sync> },
    Device(DeviceMemory),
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
            return Ok(Self { start: map.as_mut_ptr(), len, owner: Owner::Host { _memory: Box::new(map) } });
        }
        // Asking the allocator for the alignment would make it clear, and so touch, every page.
        let bytes = bytemuck::try_zeroed_vec::<u8>(len.saturating_add(Self::ALIGNMENT));
        let mut bytes = bytes.map_err(|()| out_of_memory(len))?;
        let start = bytes.as_mut_ptr().wrapping_add(bytes.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT);
        Ok(Self { start, len, owner: Owner::Host { _memory: Box::new(bytes) } })
    }

    pub fn on(device: Device, len: usize) -> Result<Self> {
        let memory = DeviceMemory::zeroed(device, len)?;
        Ok(Self { start: memory.start(), len, owner: Owner::Device(memory) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// For a buffer in main memory.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        assert!(matches!(self.owner, Owner::Host { .. }));
        self.start
    }

    /// Makes a new tensor lie at `offset`.
    pub(super) fn place<'c>(&self, node: Node<'c>, offset: usize) -> Node<'c> {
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

    /// Copies a part of another buffer in the same memory to `offset`. No graph may be using either.
    pub fn copy_from(&self, offset: usize, other: &Self, part: Range<usize>) -> Result<()> {
        assert!(!std::ptr::eq(self, other) && part.end <= other.len && offset + part.len() <= self.len);
        if let (Owner::Device(_), Owner::Device(_)) = (&self.owner, &other.owner) {
            let context = Context::new(2)?;
            let [from, to] = [(other, part.start), (self, offset)]
                .map(|(buffer, at)| buffer.place(context.bytes(part.len()), at));
            // SAFETY: two allocated tensors of one shape.
            unsafe { sys::ggml_backend_tensor_copy(from.raw, to.raw) };
        } else {
            // SAFETY: two buffers in main memory, and both ranges are checked.
            unsafe { self.as_ptr().add(offset).copy_from(other.as_ptr().add(part.start), part.len()) };
        }
        Ok(())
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
