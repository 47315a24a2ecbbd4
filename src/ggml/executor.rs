//! Running graphs: on the CPU, with a pool of threads, or on a device.

use std::sync::atomic::Ordering;

use super::claim::Claimable;
use super::memory::huge_pages;
use super::{Backend, Context, Device, init, sys};
use crate::error::{Error, Result, ensure};

/// The usual size on Linux.
const THREAD_STACK: usize = 8 << 20;

/// ggml's own limit.
const MAX_THREADS: usize = 512;

/// Holds one graph at a time. Its working memory is reused by the next, unless the graph has its own.
pub struct Executor {
    raw: sys::ggml_backend_t,
    device: Option<Device>,
    /// Null on a GPU.
    pool: *mut sys::ggml_threadpool,
    pool_threads: usize,
    memory: WorkingMemory,
    loaded: Option<LoadedGraph>,
    /// Whether the loaded graph's outputs have been computed.
    has_outputs: bool,
    /// A device's outputs, as read back after the last run.
    downloaded: Vec<Vec<f32>>,
}

// SAFETY: ggml lets any thread drive a backend, one at a time.
unsafe impl Send for Executor {}

/// Where a graph's inputs, intermediate values and outputs lie.
struct WorkingMemory(sys::ggml_gallocr_t);

// SAFETY: ggml lets any thread use an allocator, one at a time.
unsafe impl Send for WorkingMemory {}

impl WorkingMemory {
    /// `backend` must be alive, but need not stay so.
    unsafe fn new(backend: sys::ggml_backend_t) -> Self {
        // SAFETY: a constructor, which keeps only the backend's static type of buffer.
        Self(unsafe { sys::ggml_gallocr_new(sys::ggml_backend_get_default_buffer_type(backend)) })
    }
}

impl Drop for WorkingMemory {
    fn drop(&mut self) {
        // SAFETY: `new` made it.
        unsafe { sys::ggml_gallocr_free(self.0) }
    }
}

/// A graph whose tensors have their memory.
pub struct LoadedGraph {
    context: Context,
    device: Option<Device>,
    own_memory: Option<WorkingMemory>,
}

/// How much work a graph is.
#[derive(Clone, Copy)]
pub struct Workload {
    /// More threads would not make it faster.
    pub useful_threads: usize,
    /// Whether the number of threads is worth asking for again before each node.
    pub is_long: bool,
}

impl Executor {
    pub fn new(device: Option<Device>, threads: usize) -> Result<Self> {
        init()?;
        // SAFETY: constructors with valid arguments; `drop` frees the results.
        let raw = unsafe {
            match device {
                Some(device) => sys::ggml_backend_dev_init(device.raw, std::ptr::null()),
                None => sys::ggml_backend_cpu_init(),
            }
        };
        ensure!(
            !raw.is_null(),
            Runtime,
            "cannot start {}",
            device.map_or("ggml's CPU backend".into(), Device::describe)
        );
        // SAFETY: as above.
        let memory = unsafe { WorkingMemory::new(raw) };
        let mut executor = Self {
            raw,
            device,
            pool: std::ptr::null_mut(),
            pool_threads: 0,
            memory,
            loaded: None,
            has_outputs: false,
            downloaded: Vec::new(),
        };
        executor.use_threads(threads, threads)?;
        Ok(executor)
    }

    /// Makes `context` the graph that `run` computes. With `has_own_memory`, it can be put aside and loaded again.
    pub fn load(&mut self, context: Context, has_own_memory: bool) -> Result<()> {
        self.unload();
        if let Some(device) = self.device
            && let Some(node) = context.nodes().find(|&node| !node.suits_a_device() || !device.supports(node))
        {
            return Err(device.failure(format_args!("cannot compute {}", node.describe())));
        }
        // SAFETY: the backend is alive.
        let own_memory = has_own_memory.then(|| unsafe { WorkingMemory::new(self.raw) });
        let allocator = own_memory.as_ref().unwrap_or(&self.memory).0;
        // SAFETY: the graph that used this memory before is gone. Without `reserve`, ggml would keep
        // that graph's plan for any other with as many nodes.
        let allocated = unsafe {
            sys::ggml_gallocr_reserve(allocator, context.graph)
                && sys::ggml_gallocr_alloc_graph(allocator, context.graph)
        };
        ensure!(
            allocated,
            OutOfMemory,
            "{}",
            self.message("is out of memory for the model's intermediate values")
        );
        self.loaded = Some(LoadedGraph { context, device: self.device, own_memory });
        Ok(())
    }

    /// Returns the graph if it has its own memory.
    pub fn unload(&mut self) -> Option<LoadedGraph> {
        self.has_outputs = false;
        self.loaded.take().filter(|graph| graph.own_memory.is_some())
    }

    pub fn reload(&mut self, graph: LoadedGraph) {
        assert_eq!(graph.device, self.device);
        self.unload();
        self.loaded = Some(graph);
    }

    /// Gives the pool `allowed` threads, and has no more than `useful` of them compute. A pool's spare
    /// threads spin, so a larger one would take cores that others were given.
    fn use_threads(&mut self, allowed: usize, useful: usize) -> Result<()> {
        if self.device.is_some_and(|device| device.backend != Backend::Emulated) {
            return Ok(());
        }
        let allowed = allowed.clamp(1, MAX_THREADS);
        if allowed != self.pool_threads {
            // ggml aborts if it cannot start a thread, so room for their stacks is tried first.
            drop(huge_pages(allowed * THREAD_STACK)?);
            // SAFETY: the backend is the CPU's, and has the new pool before the old one, or null, is freed.
            unsafe {
                let mut settings = sys::ggml_threadpool_params_default(allowed as i32);
                // Idle threads wait a few milliseconds before they sleep: enough to span two steps.
                settings.poll = 1;
                let pool = sys::ggml_threadpool_new(&mut settings);
                sys::ggml_backend_cpu_set_threadpool(self.raw, pool);
                sys::ggml_threadpool_free(self.pool);
                self.pool = pool;
            }
            self.pool_threads = allowed;
        }
        // SAFETY: the backend is the CPU's, and its pool has that many threads.
        unsafe { sys::ggml_backend_cpu_set_n_threads(self.raw, useful.clamp(1, allowed) as i32) };
        Ok(())
    }

    fn context(&self) -> &Context {
        &self.loaded.as_ref().expect("a graph is loaded before it runs").context
    }

    fn message(&self, what: &str) -> String {
        self.device.map_or_else(|| format!("the machine {what}"), |device| device.message(what))
    }

    /// Fills the inputs, in the order in which they were made, and computes the graph.
    ///
    /// `allowed_threads` is asked first, and again before each node of a long graph. It may block,
    /// and its error ends the run.
    pub fn run(
        &mut self,
        inputs: impl ExactSizeIterator<Item = impl AsRef<[u8]>>,
        workload: Workload,
        mut allowed_threads: impl FnMut() -> Result<usize>,
    ) -> Result<()> {
        self.has_outputs = false;
        let _claims: Vec<_> =
            self.context().written.borrow().iter().map(Claimable::claim).collect::<Result<_>>()?;
        self.fill(inputs);
        if workload.is_long && self.device.is_none() {
            let nodes: Vec<_> = self.context().nodes().map(|node| node.raw).collect();
            let single = Context::new(1)?;
            for node in nodes {
                self.use_threads(allowed_threads()?, workload.useful_threads)?;
                // SAFETY: `single` has room for one node.
                unsafe {
                    sys::ggml_graph_clear(single.graph);
                    sys::ggml_graph_add_node(single.graph, node);
                }
                self.compute(single.graph)?;
            }
        } else {
            self.use_threads(allowed_threads()?, workload.useful_threads)?;
            self.compute(self.context().graph)?;
            if self.device.is_some_and(|device| device.backend == Backend::Metal) {
                // It reports a failure only with the next graph.
                self.compute(Context::new(1)?.graph)?;
            }
            self.download();
        }
        self.has_outputs = true;
        Ok(())
    }

    fn fill(&mut self, inputs: impl ExactSizeIterator<Item = impl AsRef<[u8]>>) {
        let tensors = self.context().inputs.borrow();
        assert_eq!(inputs.len(), tensors.len());
        for (&tensor, bytes) in tensors.iter().zip(inputs) {
            let bytes = bytes.as_ref();
            // SAFETY: `load` allocated the tensor, the sizes agree, and no run is in progress.
            unsafe {
                assert_eq!(bytes.len(), sys::ggml_nbytes(tensor));
                sys::ggml_backend_tensor_set(tensor, bytes.as_ptr().cast(), 0, bytes.len());
            }
        }
    }

    /// Computes nodes of the loaded graph.
    fn compute(&self, graph: *mut sys::ggml_cgraph) -> Result<()> {
        // SAFETY: the nodes are allocated, and the context keeps all that they point into.
        match unsafe { sys::ggml_backend_graph_compute(self.raw, graph) } {
            sys::GGML_STATUS_SUCCESS => {}
            sys::GGML_STATUS_ALLOC_FAILED => {
                return Err(Error::OutOfMemory(self.message("is out of memory")));
            }
            _ => return Err(Error::Runtime(self.message("failed to compute the model"))),
        }
        ensure!(!self.context().failed.swap(false, Ordering::Relaxed), Internal, "a kernel failed");
        Ok(())
    }

    fn download(&mut self) {
        let Some(LoadedGraph { context, .. }) = self.loaded.as_ref().filter(|_| self.device.is_some()) else {
            return;
        };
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
        assert!(self.has_outputs, "outputs are read after a run");
        if self.device.is_some() {
            return &self.downloaded[index];
        }
        let tensor = self.context().outputs.borrow()[index];
        // SAFETY: a computed F32 tensor in main memory, which only a run changes, and that needs `&mut self`.
        unsafe { std::slice::from_raw_parts((*tensor).data.cast(), sys::ggml_nbytes(tensor) / 4) }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // SAFETY: each was made in `new`, or is null; the backend goes before the pool that it uses.
        unsafe {
            sys::ggml_backend_free(self.raw);
            sys::ggml_threadpool_free(self.pool);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Arc;

    use super::*;
    use crate::ggml::{DType, SharedBuffer};

    const NO_INPUTS: [[u8; 0]; 0] = [];

    fn halving(buffer: &Arc<SharedBuffer>) -> Executor {
        let context = Context::new(4).unwrap();
        context.state(buffer, 0, DType::F32, [16, 1]).scale(0.5).mark_output();
        let mut executor = Executor::new(None, 1).unwrap();
        executor.load(context, false).unwrap();
        executor
    }

    #[test]
    fn outputs_cannot_be_read_before_a_run() {
        let executor = halving(&Arc::new(SharedBuffer::zeroed(64, false).unwrap()));
        assert!(catch_unwind(AssertUnwindSafe(|| executor.output(0).len())).is_err());
    }

    #[test]
    fn a_buffer_cannot_be_overwritten_while_a_graph_uses_it() {
        let [buffer, other] = [(); 2].map(|()| Arc::new(SharedBuffer::zeroed(64, false).unwrap()));
        let mut executor = halving(&buffer);
        let mut during = Ok(());
        let copy = || {
            during = buffer.copy_from(0, &other, 0..64);
            Ok(1)
        };
        executor.run(NO_INPUTS.iter(), Workload { useful_threads: 1, is_long: false }, copy).unwrap();
        assert!(matches!(during, Err(Error::Internal(_))));
        assert_eq!(executor.output(0), [0.0; 16]);
        buffer.copy_from(0, &other, 0..64).unwrap();
    }

    #[test]
    #[should_panic = "two graphs"]
    fn an_op_refuses_a_node_of_another_graph() {
        let [own, other] = [(); 2].map(|()| Context::new(4).unwrap());
        own.input(DType::F32, [1, 1]).add(other.input(DType::F32, [1, 1]));
    }
}
