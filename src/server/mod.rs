//! An HTTP server that speaks OpenAI's transcription API, with a web page. `docs/server.md` describes it.
//!
//! [`serve`] runs it. Each request is a job or a stream of its model's session, and an error becomes
//! a response in OpenAI's shape.

mod app;
mod config;
mod connections;
mod error;
mod guard;
mod metrics;
mod monitoring;
mod realtime;
mod responses;
mod routes;
mod transcriptions;
mod upload;

use app::{App, Shared, admit};
pub use config::Config;
use error::ApiError;
pub use routes::serve;
