//! What a kernel has to compute and read, which a profile reports.

/// The numbers that a kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Arithmetic {
    Int8,
    Int16,
    F32,
}

impl Arithmetic {
    /// The bytes of one number.
    pub(super) fn size(self) -> usize {
        1 << self as usize
    }
}

/// What one run of a kernel has to do.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub name: &'static str,
    pub arithmetic: Arithmetic,
    /// Multiplications and additions in its products.
    pub operations: usize,
    /// Of weights and cached keys and values, each counted once.
    pub bytes: usize,
}

impl Work {
    /// For a kernel without products.
    pub fn named(name: &'static str) -> Self {
        Self { name, arithmetic: Arithmetic::F32, operations: 0, bytes: 0 }
    }
}
