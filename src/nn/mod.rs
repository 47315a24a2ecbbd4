//! The layers that models are made of. Each loads its own weights, by name.
//!
//! A family's `load` calls theirs, and a missing or misshapen tensor gives `Error::Model`. `forward` only
//! records ops.

mod attention;
mod blocks;
mod conv2d;
mod depthwise;
mod layers;
mod lstm;
mod weights;

pub use attention::{Attention, tap_rope_tables};
pub use blocks::{BlockShape, CrossDecoder, Encoder};
pub use conv2d::Conv2d;
pub use depthwise::DepthwiseConv;
pub use layers::{BatchNorm, Conv1d, Embedding, FeedForward, LayerNorm, Linear};
pub use lstm::{Lstm, LstmState};
pub use weights::{Loader, Weights};
