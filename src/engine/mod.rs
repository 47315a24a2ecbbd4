//! Running a [`Model`]: the public handles, and the threads behind them.
//!
//! A recording goes this way; `docs/architecture.md` tells it in full.
//!
//! | Thread | File | Does |
//! |---|---|---|
//! | The caller's | [`session`], [`job`] | Starts the front end, and returns a [`Job`] |
//! | One for each job | [`front_end`] | Reads and cuts the audio, waits for [`slots`], and sends each chunk through the [`dispatcher`] |
//! | A worker, from the [`pool`] | [`worker`] | Runs the family's recognizer, on the cores that the [`time_slicer`] allows |
//! | The one that polls the job | [`assembler`] | Joins the results in order, into events and a transcript |
//!
//! A [`Stream`] has an [`endpointer`] for its front end, and the same workers.

mod assembler;
mod batch;
mod commits;
mod dispatcher;
mod endpoint_rules;
mod endpointer;
#[cfg(test)]
mod fault_tests;
mod front_end;
mod front_end_threads;
mod job;
#[cfg(test)]
mod job_tests;
mod model;
mod placement;
mod pool;
mod requests;
mod scheduler;
mod session;
mod slots;
#[cfg(test)]
mod speaker_tests;
mod stream;
mod time_slicer;
mod wait;
mod worker;

pub use batch::Batch;
pub use job::Job;
pub use model::Model;
pub use placement::{Kernels, Placement, devices};
pub(crate) use pool::Instruments;
pub use scheduler::Scheduler;
pub use session::Session;
pub use stream::Stream;
