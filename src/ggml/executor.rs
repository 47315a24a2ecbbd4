//! Running graphs: on the CPU, with one persistent pool of threads, or on a device.

use std::sync::atomic::Ordering;

use super::memory::huge_pages;
use super::{Backend, Context, Device, sys};
use crate::error::{Error, Result, ensure};

/// The usual size on Linux.
const THREAD_STACK: usize = 8 << 20;

/// ggml's own limit.
const MAX_THREADS: usize = 512;

/// Holds one graph at a time. Its working memory is reused by the next.
pub struct Executor {
    raw: sys::ggml_backend_t,
    device: Option<Device>,
    /// Null on a GPU.
    pool: *mut sys::ggml_threadpool,
    threads: usize,
    allocator: sys::ggml_gallocr_t,
    loaded: Option<Context>,
    /// A device's outputs, as read back after the last run.
    downloaded: Vec<Vec<f32>>,
}

// SAFETY: ggml lets any thread drive a backend, one at a time.
unsafe impl Send for Executor {}

impl Executor {
    pub fn new(device: Option<Device>, threads: usize) -> Result<Self> {
        super::init()?;
        let (threads, mut pool) = (threads.clamp(1, MAX_THREADS), std::ptr::null_mut());
        // ggml aborts if it cannot start a thread, so room for their stacks is tried first.
        drop(huge_pages(threads * THREAD_STACK)?);
        // SAFETY: constructors with valid arguments; `drop` frees the results.
        unsafe {
            let raw = match device {
                Some(device) => sys::ggml_backend_dev_init(device.raw, std::ptr::null()),
                None => sys::ggml_backend_cpu_init(),
            };
            ensure!(
                !raw.is_null(),
                Runtime,
                "cannot start {}",
                device.map_or("ggml's CPU backend".into(), Device::describe)
            );
            if device.is_none_or(|device| device.backend == Backend::Emulated) {
                let mut settings = sys::ggml_threadpool_params_default(threads as i32);
                // Idle threads wait a few milliseconds before they sleep: enough to span two steps.
                settings.poll = 1;
                pool = sys::ggml_threadpool_new(&mut settings);
                sys::ggml_backend_cpu_set_threadpool(raw, pool);
            }
            let allocator = sys::ggml_gallocr_new(sys::ggml_backend_get_default_buffer_type(raw));
            Ok(Self { raw, device, pool, threads, allocator, loaded: None, downloaded: Vec::new() })
        }
    }

    /// Makes `context` the graph that `run` computes.
    pub fn load(&mut self, context: Context) -> Result<()> {
        self.unload();
        if let Some(device) = self.device
            && let Some(node) = context.nodes().find(|&node| !node.suits_a_device() || !device.supports(node))
        {
            return Err(device.failure(format_args!("cannot compute {}", node.describe())));
        }
        // SAFETY: the graph that used this memory before is gone. Without `reserve`, ggml would keep
        // that graph's plan for any other with as many nodes.
        let allocated = unsafe {
            sys::ggml_gallocr_reserve(self.allocator, context.graph)
                && sys::ggml_gallocr_alloc_graph(self.allocator, context.graph)
        };
        if !allocated {
            return Err(self.failure("is out of memory for the model's intermediate values"));
        }
        self.loaded = Some(context);
        Ok(())
    }

    pub fn unload(&mut self) {
        self.loaded = None;
    }

    /// Has the next runs use no more of the pool than that.
    pub fn use_threads(&mut self, most: usize) {
        if !self.pool.is_null() {
            // SAFETY: the backend is the CPU's, and its pool has that many threads.
            unsafe { sys::ggml_backend_cpu_set_n_threads(self.raw, most.clamp(1, self.threads) as i32) }
        }
    }

    fn context(&self) -> &Context {
        self.loaded.as_ref().expect("a graph is loaded before it runs")
    }

    fn failure(&self, what: &str) -> Error {
        self.device
            .map_or_else(|| Error::Runtime(format!("the machine {what}")), |device| device.failure(what))
    }

    /// Fills the inputs, in the order in which they were made, and computes the graph. With a `pause`,
    /// the CPU goes a node at a time, and calls that in between.
    pub fn run(
        &mut self,
        inputs: impl ExactSizeIterator<Item = impl AsRef<[u8]>>,
        pause: Option<impl FnMut()>,
    ) -> Result<()> {
        let context = self.context();
        assert_eq!(inputs.len(), context.inputs.borrow().len());
        for (&tensor, bytes) in context.inputs.borrow().iter().zip(inputs) {
            let bytes = bytes.as_ref();
            // SAFETY: `load` allocated the tensor, the sizes agree, and no run is in progress.
            unsafe {
                assert_eq!(bytes.len(), sys::ggml_nbytes(tensor));
                sys::ggml_backend_tensor_set(tensor, bytes.as_ptr().cast(), 0, bytes.len());
            }
        }
        let Some(mut pause) = pause.filter(|_| self.device.is_none()) else {
            self.compute(context.graph)?;
            if self.device.is_some_and(|device| device.backend == Backend::Metal) {
                // It reports a failure only with the next graph.
                self.compute(Context::new(1)?.graph)?;
            }
            self.download();
            return Ok(());
        };
        let single = Context::new(1)?;
        for node in context.nodes() {
            // SAFETY: `single` has room for one node.
            unsafe {
                sys::ggml_graph_clear(single.graph);
                sys::ggml_graph_add_node(single.graph, node.raw);
            }
            self.compute(single.graph)?;
            pause();
        }
        Ok(())
    }

    /// Computes nodes of the loaded graph.
    fn compute(&self, graph: *mut sys::ggml_cgraph) -> Result<()> {
        // SAFETY: the nodes are allocated, and the context keeps all that they point into.
        match unsafe { sys::ggml_backend_graph_compute(self.raw, graph) } {
            sys::GGML_STATUS_SUCCESS => {}
            sys::GGML_STATUS_ALLOC_FAILED => return Err(self.failure("is out of memory")),
            _ => return Err(self.failure("failed to compute the model")),
        }
        ensure!(
            !self.context().failed.swap(false, Ordering::Relaxed),
            Runtime,
            "a kernel failed; this is a bug"
        );
        Ok(())
    }

    fn download(&mut self) {
        let Some(context) = self.loaded.as_ref().filter(|_| self.device.is_some()) else { return };
        let outputs = context.outputs.borrow();
        self.downloaded.resize(outputs.len(), Vec::new());
        for (&tensor, values) in outputs.iter().zip(&mut self.downloaded) {
            // SAFETY: an allocated F32 tensor, and room for all of it.
            unsafe {
                values.resize(sys::ggml_nbytes(tensor) / 4, 0.0);
                sys::ggml_backend_tensor_get(tensor, values.as_mut_ptr().cast(), 0, 4 * values.len());
            }
        }
    }

    pub fn output(&self, index: usize) -> &[f32] {
        if self.device.is_some() {
            return &self.downloaded[index];
        }
        let tensor = self.context().outputs.borrow()[index];
        // SAFETY: an F32 tensor in main memory, which only a run changes, and that needs `&mut self`.
        unsafe { std::slice::from_raw_parts((*tensor).data.cast(), sys::ggml_nbytes(tensor) / 4) }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // SAFETY: each was made in `new`, or is null; the backend goes before the pool that it uses.
        unsafe {
            sys::ggml_gallocr_free(self.allocator);
            sys::ggml_backend_free(self.raw);
            sys::ggml_threadpool_free(self.pool);
        }
    }
}
