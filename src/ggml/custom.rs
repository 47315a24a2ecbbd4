//! Rust closures as graph nodes, run on ggml's threads.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::{Context, Node, Slot, sys};

const MAX_SOURCES: usize = sys::GGML_MAX_SRC as usize - 1;

/// One thread's part in one run of a custom op. All the threads share the output.
pub struct Call<'a> {
    sources: &'a [(Slot, &'a [f32])],
    output: *mut [f32],
    /// How many tasks are done; zero between runs.
    claimed: &'a AtomicUsize,
    pub thread: usize,
    pub threads: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Call<'a> {
    /// A call outside any graph.
    ///
    /// # Safety
    /// While the call lives, nothing else may use the buffers that its op reads or writes.
    pub unsafe fn new(
        sources: &'a [(Slot, &'a [f32])],
        output: &'a mut [f32],
        claimed: &'a AtomicUsize,
        thread: usize,
        threads: usize,
    ) -> Self {
        Self { sources, output, claimed, thread, threads, borrow: PhantomData }
    }

    #[inline]
    pub fn floats(&self, slot: Slot) -> &'a [f32] {
        self.sources.iter().find(|source| source.0 == slot).expect("an op reads only its own sources").1
    }

    pub fn indices(&self, slot: Slot) -> &'a [u32] {
        bytemuck::cast_slice(self.floats(slot))
    }

    /// This thread's even share of `count` items.
    pub fn share(&self, count: usize) -> Range<usize> {
        count * self.thread / self.threads..count * (self.thread + 1) / self.threads
    }

    /// The tasks that fall to this thread, in rising order. Whoever is free takes the next, so a slow or
    /// shared core does fewer. Every thread must ask once, for the same `count`, and take all that it gets.
    pub fn claim(&self, count: usize) -> impl Iterator<Item = usize> {
        let mut first = Some(self.thread);
        let claimed = self.claimed;
        let threads = self.threads;
        let next = move || {
            let after_one = || {
                let done = (count > threads).then(|| claimed.fetch_add(1, Ordering::Relaxed))?;
                if done + 1 == count {
                    claimed.store(0, Ordering::Relaxed);
                }
                Some(threads + done)
            };
            first.take().or_else(after_one).filter(|&task| task < count)
        };
        std::iter::from_fn(next)
    }

    /// The start of a part of the output, which is checked to exist.
    #[inline]
    pub fn output_ptr(&self, range: Range<usize>) -> *mut f32 {
        assert!(range.start <= range.end && range.end <= self.output.len());
        self.output.cast::<f32>().wrapping_add(range.start)
    }

    /// A part of the output.
    ///
    /// # Safety
    /// Nothing else, on any thread, may use that part while the slice lives.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn output(&self, range: Range<usize>) -> &mut [f32] {
        // SAFETY: the range is checked, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.output_ptr(range.clone()), range.len()) }
    }
}

struct Custom<F> {
    run: F,
    claimed: AtomicUsize,
    failed: Arc<AtomicBool>,
}

impl Context {
    /// Schedules an F32 node that every thread computes together, by calling `run`.
    pub fn custom<F>(&self, [width, rows]: [usize; 2], sources: &[Node<'_>], run: F) -> Node<'_>
    where
        F: Fn(&Call) + Send + Sync + 'static,
    {
        assert!(sources.len() <= MAX_SOURCES);
        assert!(
            sources.iter().all(|node| std::ptr::eq(node.context, self)),
            "a source belongs to another graph"
        );
        let mut sources: Vec<_> = sources.iter().map(|node| node.raw).collect();
        // SAFETY: the sources are alive.
        let mut types = sources.iter().map(|&raw| unsafe { (*raw).type_ });
        assert!(types.all(|dtype| matches!(dtype, sys::GGML_TYPE_F32 | sys::GGML_TYPE_I32)));
        let custom = Arc::new(Custom { run, claimed: AtomicUsize::new(0), failed: self.failed.clone() });
        let data = Arc::as_ptr(&custom).cast_mut().cast();
        self.owned.borrow_mut().push(Box::new(custom));
        let all_threads = -1;
        // SAFETY: `data` is the `Custom<F>` that `trampoline::<F>` expects, and the context owns it.
        let raw = unsafe {
            sys::ggml_custom_4d(
                self.raw,
                sys::GGML_TYPE_F32,
                width as i64,
                rows as i64,
                1,
                1,
                sources.as_mut_ptr(),
                sources.len() as c_int,
                Some(trampoline::<F>),
                all_threads,
                data,
            )
        };
        self.node(raw).schedule()
    }
}

unsafe extern "C" fn trampoline<F: Fn(&Call)>(
    node: *mut sys::ggml_tensor,
    ith: c_int,
    nth: c_int,
    data: *mut c_void,
) {
    let values = |tensor: *mut sys::ggml_tensor| {
        // SAFETY: during a run every tensor is allocated, and `custom` admits only 4-byte types.
        unsafe {
            std::ptr::slice_from_raw_parts_mut((*tensor).data.cast::<f32>(), sys::ggml_nbytes(tensor) / 4)
        }
    };
    // SAFETY: ggml passes the node and the data that `custom` gave it.
    let (custom, tensors) = unsafe { (&*data.cast::<Custom<F>>(), &(*node).src) };
    let mut sources = [(Slot(0), &[][..]); MAX_SOURCES];
    for (source, &tensor) in sources.iter_mut().zip(tensors).filter(|(_, tensor)| !tensor.is_null()) {
        // SAFETY: nothing writes a source while a node that reads it runs.
        *source = (Slot(tensor.addr()), unsafe { &*values(tensor) });
    }
    let thread = ith as usize;
    let threads = nth as usize;
    let call = Call {
        sources: &sources,
        output: values(node),
        claimed: &custom.claimed,
        thread,
        threads,
        borrow: PhantomData,
    };
    if catch_unwind(AssertUnwindSafe(|| (custom.run)(&call))).is_err() {
        custom.failed.store(true, Ordering::Relaxed);
    }
}
