//! The instruction sets, and running a kernel with one.

#[cfg(target_arch = "aarch64")]
use super::lanes::neon;
use super::lanes::{Lanes, scalar};
#[cfg(target_arch = "x86_64")]
use super::lanes::{avx2, avx512};
use super::work::Work;
use crate::ggml::{Call, Context, Node, SharedBuffer, Slot};

/// A graph node's computation. Every thread runs it, and takes its share by `call.thread`.
pub trait Kernel: Send + Sync + 'static {
    /// The tensors that it reads.
    fn sources(&self) -> Vec<Slot>;
    /// The KV caches that it reads or writes.
    fn buffers(&self) -> Vec<&SharedBuffer> {
        Vec::new()
    }
    /// The width and the rows of its output.
    fn size(&self) -> [usize; 2];
    fn run<V: Lanes>(&self, call: &Call);
    /// For the profile.
    fn work(&self, _call: &Call) -> Work {
        Work::named("rows")
    }
}

/// Work that can be done with the vectors of any instruction set.
pub(super) trait Vectorized {
    type Output;

    fn run<V: Lanes>(self) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    NeonDot,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Scalar,
}

impl Isa {
    pub const SCALAR: Self = Self(Set::Scalar);

    /// Those of this processor, fastest first.
    pub fn available() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, avx512::available()),
            #[cfg(target_arch = "x86_64")]
            (Set::AvxVnni, avx2::available(true)),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, avx2::available(false)),
            #[cfg(target_arch = "aarch64")]
            (Set::NeonDot, neon::available(true)),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, neon::available(false)),
            (Set::Scalar, true),
        ];
        sets.into_iter().filter_map(|(set, found)| found.then_some(Self(set))).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Set::AvxVnni => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::NeonDot => "neon-dot",
            #[cfg(target_arch = "aarch64")]
            Set::Neon => "neon",
            Set::Scalar => "scalar",
        }
    }

    /// Adds `kernel` to a graph. `on_start` is told of each run, on its first thread.
    pub fn schedule<'c, K: Kernel>(
        self,
        context: &'c Context,
        kernel: K,
        sources: &[Node],
        on_start: Option<impl Fn(Work) + Send + Sync + 'static>,
    ) -> Node<'c> {
        kernel.buffers().into_iter().for_each(|buffer| context.writes(buffer));
        context.custom(kernel.size(), sources, move |call| {
            if let Some(on_start) = on_start.as_ref().filter(|_| call.thread == 0) {
                on_start(kernel.work(call));
            }
            self.run(&kernel, call);
        })
    }

    pub(super) fn run<K: Kernel>(self, kernel: &K, call: &Call) {
        struct Run<'a, K>(&'a K, &'a Call<'a>);
        impl<K: Kernel> Vectorized for Run<'_, K> {
            type Output = ();

            #[inline(always)]
            fn run<V: Lanes>(self) {
                self.0.run::<V>(self.1);
            }
        }
        self.vectorize(Run(kernel, call));
    }

    pub(super) fn vectorize<W: Vectorized>(self, work: W) -> W::Output {
        fn with<V: Lanes, W: Vectorized>(work: W) -> W::Output {
            vectorized!(V, work.run::<V>())
        }
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => with::<avx512::Avx512, W>(work),
            #[cfg(target_arch = "x86_64")]
            Set::AvxVnni => with::<avx2::Avx2<true>, W>(work),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => with::<avx2::Avx2<false>, W>(work),
            #[cfg(target_arch = "aarch64")]
            Set::NeonDot => with::<neon::Neon<true>, W>(work),
            #[cfg(target_arch = "aarch64")]
            Set::Neon => with::<neon::Neon<false>, W>(work),
            Set::Scalar => with::<scalar::Scalar, W>(work),
        }
    }
}
