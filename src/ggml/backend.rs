//! Running graphs on the CPU, on one persistent pool of threads.

use std::sync::atomic::Ordering;

use super::{Context, sys};
use crate::error::{Result, ensure};

/// ggml's own limit.
const MAX_THREADS: usize = 512;

/// Holds one graph at a time. Its working memory is reused by the next.
pub struct Backend {
    raw: sys::ggml_backend_t,
    pool: *mut sys::ggml_threadpool,
    allocator: sys::ggml_gallocr_t,
    threads: usize,
    loaded: Option<Context>,
}

// SAFETY: ggml lets any thread drive a backend, one at a time.
unsafe impl Send for Backend {}

impl Backend {
    pub fn cpu(threads: usize) -> Result<Self> {
        super::init()?;
        let threads = threads.clamp(1, MAX_THREADS);
        // SAFETY: constructors with valid arguments; `drop` frees the results.
        unsafe {
            let raw = sys::ggml_backend_cpu_init();
            ensure!(!raw.is_null(), Runtime, "cannot start ggml's CPU backend");
            let mut settings = sys::ggml_threadpool_params_default(threads as i32);
            // Idle threads wait a few milliseconds before they sleep: enough to span two steps.
            settings.poll = 1;
            let pool = sys::ggml_threadpool_new(&mut settings);
            sys::ggml_backend_cpu_set_threadpool(raw, pool);
            let allocator = sys::ggml_gallocr_new(sys::ggml_backend_cpu_buffer_type());
            Ok(Self { raw, pool, allocator, threads, loaded: None })
        }
    }

    /// Makes `context` the graph that `run` computes.
    pub fn load(&mut self, context: Context) -> Result<()> {
        self.unload();
        // SAFETY: the graph that used this memory before is gone. Without `reserve`, ggml would keep
        // that graph's plan for any other with as many nodes.
        let allocated = unsafe {
            sys::ggml_gallocr_reserve(self.allocator, context.graph)
                && sys::ggml_gallocr_alloc_graph(self.allocator, context.graph)
        };
        ensure!(allocated, Runtime, "out of memory for the model's intermediate values");
        self.loaded = Some(context);
        Ok(())
    }

    /// Has the next runs use no more of the pool than that.
    pub fn use_threads(&mut self, most: usize) {
        // SAFETY: the backend is the CPU's, and its pool has that many threads.
        unsafe { sys::ggml_backend_cpu_set_n_threads(self.raw, most.clamp(1, self.threads) as i32) }
    }

    pub fn unload(&mut self) {
        self.loaded = None;
    }

    fn context(&self) -> &Context {
        self.loaded.as_ref().expect("a graph is loaded before it runs")
    }

    /// Fills the inputs, in the order in which they were made, and computes the graph. With a `pause`,
    /// it goes a node at a time, and calls that in between.
    pub fn run(
        &mut self,
        inputs: impl ExactSizeIterator<Item = impl AsRef<[u8]>>,
        pause: Option<impl FnMut()>,
    ) -> Result<()> {
        let context = self.context();
        assert_eq!(inputs.len(), context.inputs.borrow().len());
        for (&tensor, bytes) in context.inputs.borrow().iter().zip(inputs) {
            // SAFETY: `load` allocated the tensor, and no run is in progress.
            let target =
                unsafe { std::slice::from_raw_parts_mut((*tensor).data.cast(), sys::ggml_nbytes(tensor)) };
            target.copy_from_slice(bytes.as_ref());
        }
        let Some(mut pause) = pause else { return self.compute(context.graph) };
        let single = Context::new(1)?;
        // SAFETY: the indices are below the node count, and `single` has room for one node.
        unsafe {
            for i in 0..sys::ggml_graph_n_nodes(context.graph) {
                sys::ggml_graph_clear(single.graph);
                sys::ggml_graph_add_node(single.graph, sys::ggml_graph_node(context.graph, i));
                self.compute(single.graph)?;
                pause();
            }
        }
        Ok(())
    }

    /// Computes nodes of the loaded graph.
    fn compute(&self, graph: *mut sys::ggml_cgraph) -> Result<()> {
        // SAFETY: the nodes are allocated, and the context keeps all that they point into.
        let (status, context) = (unsafe { sys::ggml_backend_graph_compute(self.raw, graph) }, self.context());
        ensure!(status == sys::GGML_STATUS_SUCCESS, Runtime, "ggml failed with status {status}");
        ensure!(!context.failed.swap(false, Ordering::Relaxed), Runtime, "a kernel failed; this is a bug");
        Ok(())
    }

    pub fn output(&self, index: usize) -> &[f32] {
        let tensor = self.context().outputs.borrow()[index];
        // SAFETY: an allocated F32 tensor, which only a run changes, and that needs `&mut self`.
        unsafe { std::slice::from_raw_parts((*tensor).data.cast(), sys::ggml_nbytes(tensor) / 4) }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: each was made in `cpu`; the backend goes before the pool that it uses.
        unsafe {
            sys::ggml_gallocr_free(self.allocator);
            sys::ggml_backend_free(self.raw);
            sys::ggml_threadpool_free(self.pool);
        }
    }
}
