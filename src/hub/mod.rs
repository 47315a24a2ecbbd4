//! Published models and checkpoints by name, kept in the Hugging Face hub's standard cache.
//!
//! Call [`Hub::resolve`] before loading a model. A download that fails is an error, and is resumed by
//! the next call.

mod cache;
mod catalogue;
mod checkpoint;
mod converter;
mod download;
mod environment;
mod names;
mod remote;
mod requests;
mod shared_blobs;

pub use cache::Hub;
pub use catalogue::{Published, SPEAKER_MODEL, default_model, published};
pub use converter::convert_with_python;
use environment::variable;
pub use remote::Remote;
