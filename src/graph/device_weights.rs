//! A model's weights in a device's memory, and what the device can do with them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::ggml::{Bytes, Context, DType, Device, Executor, Node, SharedBuffer};

/// The heads that attention is built for on a GPU; `build/cuda.rs` compiles no others.
const HEAD_SIZES: [usize; 3] = [40, 64, 128];

pub struct DeviceWeights {
    pub device: Device,
    buffer: Arc<SharedBuffer>,
    offsets: HashMap<(usize, usize), usize>,
    head_sizes: Vec<usize>,
}

impl DeviceWeights {
    /// Uploads tensors, each with its type and the length of its rows. Fails if the device is of no use for
    /// them.
    pub fn upload(device: Device, tensors: &[(&Bytes, DType, usize)]) -> Result<Self> {
        device.check()?;
        // Metal compiles its shaders here, which can fail.
        Executor::new(Some(device), 1)?;
        let head_sizes = attended_sizes(device)?;
        let mut offsets = HashMap::new();
        let mut len = 0;
        for &(bytes, dtype, width) in tensors {
            let context = Context::new(8)?;
            let size = [width, bytes.len() / dtype.size_of(width).max(1)];
            let matrix = context.input(dtype, size);
            let x = context.input(DType::F32, [width, 1]);
            if ![matrix.mul_mat(x), matrix.get_rows(context.indices(1))]
                .into_iter()
                .all(|op| device.supports(op))
            {
                return Err(device.failure(format_args!("cannot compute with {dtype} weights")));
            }
            offsets.insert(key(bytes), len);
            len += device.room_for(dtype, size)?;
        }
        let mut buffer = SharedBuffer::on(device, len.max(1))?;
        for (bytes, ..) in tensors {
            buffer.write(offsets[&key(bytes)], bytes)?;
            bytes.release();
        }
        Ok(Self { device, buffer: Arc::new(buffer), offsets, head_sizes })
    }

    pub(super) fn weight<'c>(
        &self,
        context: &'c Context,
        bytes: &Bytes,
        dtype: DType,
        size: [usize; 2],
    ) -> Node<'c> {
        context.constant(&self.buffer, self.offsets[&key(bytes)], dtype, size)
    }

    /// What a head is padded to for flash attention, if the device has that for such a head and cache.
    /// It would round a cache of F32 to F16.
    pub(super) fn flash_size(&self, dim: usize, cache: DType) -> Option<usize> {
        self.head_sizes.iter().copied().find(|&size| size >= dim && cache == DType::F16)
    }
}

/// Where a tensor lies in memory.
fn key(bytes: &Bytes) -> (usize, usize) {
    (bytes.as_ptr().addr(), bytes.len())
}

/// Asks the device for which heads it has flash attention.
fn attended_sizes(device: Device) -> Result<Vec<usize>> {
    let context = Context::new(4 * HEAD_SIZES.len())?;
    let is_supported = |&size: &usize| {
        let [queries, keys] =
            [(DType::F32, 1), (DType::F16, 256)].map(|(dtype, rows)| context.input(dtype, [size, rows]));
        device.supports(queries.flash_attention(keys, keys, None, 1.0))
    };
    Ok(HEAD_SIZES.into_iter().filter(is_supported).collect())
}
