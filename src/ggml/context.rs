//! Building a ggml graph. Sizes are given fastest axis first, as ggml has them.

use std::any::Any;
use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Bytes, DType, Node, SharedBuffer, sys};
use crate::error::Result;

type Raw = *mut sys::ggml_tensor;

/// A graph under construction. Nodes run in the order in which they are scheduled.
pub struct Context {
    pub(super) raw: *mut sys::ggml_context,
    pub(super) graph: *mut sys::ggml_cgraph,
    pub(super) inputs: RefCell<Vec<Raw>>,
    pub(super) outputs: RefCell<Vec<Raw>>,
    /// Set by a custom op that panicked.
    pub(super) failed: Arc<AtomicBool>,
    /// Whatever the nodes point into.
    pub(super) owned: RefCell<Vec<Box<dyn Any + Send>>>,
}

// SAFETY: a ggml context is plain memory, tied to no thread.
unsafe impl Send for Context {}

impl Context {
    /// A context with room for `capacity` nodes.
    pub fn new(capacity: usize) -> Result<Self> {
        super::init()?;
        // SAFETY: the context gets room for its graph and for `capacity` tensors.
        let (raw, graph) = unsafe {
            let mem_size =
                capacity * sys::ggml_tensor_overhead() + sys::ggml_graph_overhead_custom(capacity, false);
            let raw =
                sys::ggml_init(sys::ggml_init_params { mem_size, mem_buffer: null_mut(), no_alloc: true });
            (raw, sys::ggml_new_graph_custom(raw, capacity, false))
        };
        let (inputs, outputs, failed, owned) = Default::default();
        Ok(Self { raw, graph, inputs, outputs, failed, owned })
    }

    pub(super) fn node(&self, raw: Raw) -> Node<'_> {
        Node { raw, context: self }
    }

    fn leaf(&self, dtype: sys::ggml_type, [width, rows]: [usize; 2]) -> Node<'_> {
        // SAFETY: the context is alive and the type is valid.
        self.node(unsafe { sys::ggml_new_tensor_2d(self.raw, dtype, width as i64, rows as i64) })
    }

    /// A tensor that is filled before each run, in the order in which inputs were made.
    pub fn input(&self, dtype: DType, size: [usize; 2]) -> Node<'_> {
        self.leaf(dtype.raw(), size).into_input()
    }

    /// An input of 32-bit indices.
    pub fn indices(&self, count: usize) -> Node<'_> {
        self.leaf(sys::GGML_TYPE_I32, [count, 1]).into_input()
    }

    pub(super) fn bytes(&self, len: usize) -> Node<'_> {
        self.leaf(sys::GGML_TYPE_I8, [len, 1])
    }

    /// A tensor in main memory.
    pub fn weight(&self, bytes: &Bytes, dtype: DType, size: [usize; 2]) -> Node<'_> {
        assert!(dtype.size_of(size[0] * size[1]) <= bytes.len());
        self.owned.borrow_mut().push(Box::new(bytes.clone()));
        let node = self.leaf(dtype.raw(), size);
        // SAFETY: the tensor is new, and the bytes now live as long as the context.
        unsafe { (*node.raw).data = bytes.as_ptr().cast_mut().cast() };
        node
    }

    /// The part of `buffer` from `offset` on, which keeps its values between runs.
    pub fn state(
        &self,
        buffer: &Arc<SharedBuffer>,
        offset: usize,
        dtype: DType,
        size: [usize; 2],
    ) -> Node<'_> {
        self.owned.borrow_mut().push(Box::new(buffer.clone()));
        buffer.place(self.leaf(dtype.raw(), size), offset)
    }

    /// The scheduled nodes, in order.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        // SAFETY: the indices are below the graph's node count.
        unsafe {
            (0..sys::ggml_graph_n_nodes(self.graph)).map(|i| self.node(sys::ggml_graph_node(self.graph, i)))
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: no node outlives the context.
        unsafe { sys::ggml_free(self.raw) }
    }
}
