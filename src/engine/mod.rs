//! The public API: a [`Model`] is loaded once, and a [`Session`] runs it.

mod channels;
mod commits;
mod endpointing;
#[cfg(test)]
mod fault_tests;
mod lanes;
mod listener;
mod model;
mod placement;
mod recording;
mod requests;
mod scheduler;
mod seats;
mod session;
mod stream;
mod turns;

pub use listener::{StreamEvent, StreamOptions};
pub use model::Model;
pub use placement::{Kernels, Placement, devices};
pub use scheduler::{ScheduledStream, Scheduler};
pub use session::{CacheType, Event, Session, SessionOptions};
pub use stream::Stream;
