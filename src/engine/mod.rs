//! The public API: a [`Model`] is loaded once, and a [`Session`] runs it.

mod channels;
mod model;
mod recording;
mod session;

pub use model::Model;
pub use session::{CacheType, Event, Session, SessionOptions};
