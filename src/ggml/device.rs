//! Devices with memory of their own: GPUs, and ggml's CPU backend in the role of one.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use super::memory::lacks;
use super::{Context, DType, Node, sys};
use crate::error::{Error, Result};

/// What a model is computed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The first GPU that works and has room for the weights, and otherwise the CPU.
    #[default]
    Auto,
    /// The processor.
    Cpu,
    /// An NVIDIA GPU, in a build with the feature `cuda`.
    Cuda,
    /// An Apple GPU, in a build with the feature `metal`.
    Metal,
    /// The processor, driven exactly as a GPU is. It is slow, and meant for tests.
    Emulated,
}

impl Backend {
    /// As the command line has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Metal => "metal",
            Self::Emulated => "emulated",
        }
    }
}

#[cfg(any(feature = "cuda", feature = "metal"))]
unsafe extern "C" {
    #[cfg(feature = "cuda")]
    fn transcribe_ggml_backend_cuda_reg() -> sys::ggml_backend_reg_t;
    /// From `vendor/patches`: whether the device takes work, and this build has code for it.
    #[cfg(feature = "cuda")]
    fn transcribe_ggml_cuda_device_works(index: std::ffi::c_int) -> bool;
    #[cfg(feature = "metal")]
    fn transcribe_ggml_backend_metal_reg() -> sys::ggml_backend_reg_t;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    pub(super) raw: sys::ggml_backend_dev_t,
    pub backend: Backend,
    index: usize,
}

// SAFETY: ggml's devices live as long as the process, and any thread may use them.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// Those of one backend, or `None` if this build lacks it.
    pub fn all_of(backend: Backend) -> Option<Vec<Self>> {
        // SAFETY: a registry is static, and holds as many devices as it says.
        unsafe {
            let registry = match backend {
                #[cfg(feature = "cuda")]
                Backend::Cuda => transcribe_ggml_backend_cuda_reg(),
                #[cfg(feature = "metal")]
                Backend::Metal => transcribe_ggml_backend_metal_reg(),
                Backend::Emulated => sys::ggml_backend_cpu_reg(),
                _ => return None,
            };
            let device = |index| Self { raw: sys::ggml_backend_reg_dev_get(registry, index), backend, index };
            Some((0..sys::ggml_backend_reg_dev_count(registry)).map(device).collect())
        }
    }

    /// Such as `cuda (NVIDIA H100)`.
    pub fn describe(self) -> String {
        // SAFETY: ggml returns a terminated string that the device owns.
        let text: *const c_char = unsafe { sys::ggml_backend_dev_description(self.raw) };
        // SAFETY: as above.
        format!("{} ({})", self.backend.name(), unsafe { CStr::from_ptr(text) }.to_string_lossy().trim())
    }

    /// ggml would abort at its first kernel on a GPU that is too old for this build, or taken.
    pub fn check(self) -> Result<()> {
        #[cfg(feature = "cuda")]
        // SAFETY: the index is that of a CUDA device.
        if self.backend == Backend::Cuda && !unsafe { transcribe_ggml_cuda_device_works(self.index as _) } {
            return Err(self.failure("is full or taken, or this build has no code for it (see CUDAARCHS)"));
        }
        Ok(())
    }

    /// How many bytes are not in use, by this or any other program.
    pub fn free_memory(self) -> usize {
        /// The emulated device would report all of main memory.
        const EMULATED: usize = 1 << 30;
        let mut free = 0;
        let mut total = 0;
        // SAFETY: a lookup on a live device, which writes the two numbers.
        unsafe { sys::ggml_backend_dev_memory(self.raw, &mut free, &mut total) };
        if self.backend == Backend::Emulated { EMULATED } else { free }
    }

    /// The most bytes that one buffer can have.
    pub fn largest_buffer(self) -> usize {
        // SAFETY: a lookup on a live device.
        unsafe { sys::ggml_backend_buft_get_max_size(self.buffer_type()) }.min(isize::MAX as usize)
    }

    pub fn supports(self, node: Node) -> bool {
        // SAFETY: ggml only reads the node and its sources.
        unsafe { sys::ggml_backend_dev_supports_op(self.raw, node.raw) }
    }

    pub fn failure(self, what: impl std::fmt::Display) -> Error {
        Error::Runtime(self.message(what))
    }

    pub(super) fn message(self, what: impl std::fmt::Display) -> String {
        format!("{} {what}; the cpu backend does without it", self.describe())
    }

    pub(super) fn buffer_type(self) -> sys::ggml_backend_buffer_type_t {
        // SAFETY: a lookup on a live device.
        unsafe { sys::ggml_backend_dev_buffer_type(self.raw) }
    }

    /// How many bytes a matrix takes here, with the padding that the kernels read past its end.
    pub fn room_for(self, dtype: DType, size: [usize; 2]) -> Result<usize> {
        let context = Context::new(1)?;
        let matrix = context.input(dtype, size);
        // SAFETY: lookups that only read the tensor's shape.
        Ok(unsafe {
            let bytes = sys::ggml_backend_buft_get_alloc_size(self.buffer_type(), matrix.raw);
            bytes.next_multiple_of(sys::ggml_backend_buft_get_alignment(self.buffer_type()))
        })
    }
}

/// Memory on a device. It starts as zeros.
pub struct DeviceMemory(NonNull<sys::ggml_backend_buffer>);

// SAFETY: ggml lets any thread use a buffer; its callers keep their writes apart.
unsafe impl Send for DeviceMemory {}
// SAFETY: as above.
unsafe impl Sync for DeviceMemory {}

impl DeviceMemory {
    pub(super) fn zeroed(device: Device, len: usize) -> Result<Self> {
        // SAFETY: the size is one that the type allows, and a buffer that is not null is alive.
        unsafe {
            let fits = len <= device.largest_buffer();
            let raw = fits.then(|| sys::ggml_backend_buft_alloc_buffer(device.buffer_type(), len));
            let raw =
                raw.and_then(NonNull::new).ok_or_else(|| Error::OutOfMemory(device.message(lacks(len))))?;
            sys::ggml_backend_buffer_clear(raw.as_ptr(), 0);
            Ok(Self(raw))
        }
    }

    pub(super) fn raw(&self) -> sys::ggml_backend_buffer_t {
        self.0.as_ptr()
    }

    /// An address that means something only to the device.
    pub(super) fn start(&self) -> *mut u8 {
        // SAFETY: a lookup on a live buffer.
        unsafe { sys::ggml_backend_buffer_get_base(self.raw()).cast() }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: `zeroed` made it, and every graph that uses it holds it alive.
        unsafe { sys::ggml_backend_buffer_free(self.raw()) }
    }
}
