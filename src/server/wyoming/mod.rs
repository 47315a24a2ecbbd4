//! Wyoming, the protocol of Home Assistant's voice services, as its `wyoming` package describes it.

mod connection;
mod transcription;
mod wire;

pub use connection::serve;
