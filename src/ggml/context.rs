//! A ggml graph and its tensors. Sizes are given fastest axis first, as ggml has them.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::claim::Claimable;
use super::{Bytes, DType, init, sys};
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
    /// The buffers that the nodes may write, which a run claims.
    pub(super) written: RefCell<Vec<Claimable>>,
    /// Whatever the nodes point into.
    pub(super) owned: RefCell<Vec<Box<dyn Any + Send>>>,
}

// SAFETY: a ggml context is plain memory, tied to no thread.
unsafe impl Send for Context {}

impl Context {
    /// A context with room for `capacity` nodes.
    pub fn new(capacity: usize) -> Result<Self> {
        init()?;
        // SAFETY: the context gets room for its graph and for `capacity` tensors.
        let (raw, graph) = unsafe {
            let mem_size =
                capacity * sys::ggml_tensor_overhead() + sys::ggml_graph_overhead_custom(capacity, false);
            let raw =
                sys::ggml_init(sys::ggml_init_params { mem_size, mem_buffer: null_mut(), no_alloc: true });
            (raw, sys::ggml_new_graph_custom(raw, capacity, false))
        };
        Ok(Self {
            raw,
            graph,
            inputs: RefCell::default(),
            outputs: RefCell::default(),
            failed: Arc::default(),
            written: RefCell::default(),
            owned: RefCell::default(),
        })
    }

    pub(super) fn node(&self, raw: Raw) -> Node<'_> {
        Node { raw, context: self }
    }

    pub(super) fn leaf(&self, dtype: sys::ggml_type, [width, rows]: [usize; 2]) -> Node<'_> {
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

/// Names a source of a custom op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

/// A tensor of a [`Context`].
#[derive(Clone, Copy)]
pub struct Node<'c> {
    pub(super) raw: *mut sys::ggml_tensor,
    pub(super) context: &'c Context,
}

impl<'c> Node<'c> {
    pub(super) fn tensor(self) -> &'c sys::ggml_tensor {
        // SAFETY: the tensor lives as long as its context, and callers only copy fields out at once.
        unsafe { &*self.raw }
    }

    /// Its op and its size, and for RoPE its mode.
    pub fn describe(self) -> String {
        // SAFETY: the names of ops are static strings.
        let op = unsafe { CStr::from_ptr(sys::ggml_op_desc(self.raw)) };
        let tensor = self.tensor();
        let mode = if tensor.op == sys::GGML_OP_ROPE {
            format!(" mode {}", tensor.op_params[2])
        } else {
            String::new()
        };
        format!("{} {:?}{mode}", op.to_string_lossy(), tensor.ne)
    }

    /// Whether it is a stock op, with no source that is only a pointer into main memory.
    pub(super) fn suits_a_device(self) -> bool {
        let sources = self.tensor().src.into_iter().filter(|source| !source.is_null());
        let mut sources = sources.map(|source| self.context.node(source).tensor());
        self.tensor().op != sys::GGML_OP_CUSTOM
            && sources
                .all(|source| source.data.is_null() || !source.buffer.is_null() || !source.view_src.is_null())
    }

    /// The tensor of `other`, for an op on this node. That of another context could be freed first.
    pub(super) fn operand(self, other: Self) -> Raw {
        assert!(std::ptr::eq(self.context, other.context), "the nodes belong to two graphs");
        other.raw
    }

    pub fn slot(self) -> Slot {
        Slot(self.raw.addr())
    }

    fn into_input(self) -> Self {
        // SAFETY: the tensor is alive.
        unsafe { sys::ggml_set_input(self.raw) };
        self.context.inputs.borrow_mut().push(self.raw);
        self.schedule()
    }

    /// Appends this node, and any that it needs, to the graph.
    pub fn schedule(self) -> Self {
        // SAFETY: the graph has room for every tensor of its context.
        unsafe { sys::ggml_build_forward_expand(self.context.graph, self.raw) };
        self
    }

    /// Keeps this F32 node's values until the run ends. Returns its index among the outputs.
    pub fn mark_output(self) -> usize {
        assert_eq!(self.tensor().type_, sys::GGML_TYPE_F32);
        // SAFETY: the tensors are alive. A view's memory is its source's.
        unsafe {
            sys::ggml_set_output(self.raw);
            if !self.tensor().view_src.is_null() {
                sys::ggml_set_output(self.tensor().view_src);
            }
        }
        let mut outputs = self.context.outputs.borrow_mut();
        outputs.push(self.schedule().raw);
        outputs.len() - 1
    }
}
