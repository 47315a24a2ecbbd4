//! Comparing a model's intermediate tensors with a reference's, one by one.
//!
//! The `gates` command and the tests call [`Goldens::check`]. A tensor that differs is a failed
//! [`Verdict`], and no error.

mod coverage;
mod dump;
mod goldens;
mod trace;
mod verdict;

pub use dump::write_dump;
pub use goldens::{Goldens, Report};
pub use trace::{Trace, record, trace};
pub use verdict::{Distance, Gate, Verdict};
