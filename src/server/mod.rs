//! A server that speaks OpenAI's transcription API and Wyoming, with a web page. `docs/server.md` describes it.
//!
//! [`serve`] runs it. Each request is a job or a stream of its model's session, and an error becomes
//! a response in OpenAI's shape.

mod app;
mod config;
mod connections;
mod error;
mod formats;
mod guard;
mod hints;
mod metrics;
mod models;
mod monitoring;
mod page;
mod pcm;
mod realtime;
mod requests;
mod responses;
mod routes;
mod transcriptions;
mod upload;
mod work;
mod wyoming;

use app::{App, Shared, admit};
pub use config::Config;
use error::ApiError;
pub use routes::serve;
