//! Storage types of tensors, and conversion to and from them.

use std::fmt;

use super::sys;

/// How a tensor's values are stored. The numbers are GGUF's.
#[allow(non_camel_case_types, missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
    BF16 = 30,
}

impl DType {
    /// From the finest to the coarsest.
    pub(crate) const ALL: [Self; 11] = {
        use DType::*;
        [F32, F16, BF16, Q8_0, Q6_K, Q5_K, Q5_1, Q5_0, Q4_K, Q4_1, Q4_0]
    };

    pub(crate) fn from_id(id: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&dtype| dtype as u32 == id)
    }

    pub(super) fn raw(self) -> sys::ggml_type {
        self as sys::ggml_type
    }

    pub(crate) fn is_quantized(self) -> bool {
        self.block_len() > 1
    }

    /// How many values share a scale. A row's length must be a multiple of it.
    pub(crate) fn block_len(self) -> usize {
        // SAFETY: a lookup by a valid type.
        unsafe { sys::ggml_blck_size(self.raw()) as usize }
    }

    /// The size in bytes of `count` values.
    pub(crate) fn size_of(self, count: usize) -> usize {
        // SAFETY: a lookup by a valid type.
        count / self.block_len() * unsafe { sys::ggml_type_size(self.raw()) }
    }

    pub(crate) fn decode(self, bytes: &[u8], values: &mut [f32]) {
        self.assert_fit(bytes, values);
        if self == Self::F32 {
            return bytemuck::cast_slice_mut(values).copy_from_slice(bytes);
        }
        // SAFETY: the lengths agree, and every type but F32 has the function.
        unsafe {
            if let Some(to_float) = (*sys::ggml_get_type_traits(self.raw())).to_float {
                to_float(bytes.as_ptr().cast(), values.as_mut_ptr(), values.len() as i64);
            }
        }
    }

    pub(crate) fn encode(self, values: &[f32], bytes: &mut [u8]) {
        self.assert_fit(bytes, values);
        let source = values.as_ptr();
        let target = bytes.as_mut_ptr().cast();
        let count = values.len() as i64;
        // SAFETY: the lengths agree, and none of our types needs an importance matrix.
        unsafe { sys::ggml_quantize_chunk(self.raw(), source, target, 0, 1, count, std::ptr::null()) };
    }

    fn assert_fit(self, bytes: &[u8], values: &[f32]) {
        assert!(values.len().is_multiple_of(self.block_len()) && bytes.len() == self.size_of(values.len()));
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
