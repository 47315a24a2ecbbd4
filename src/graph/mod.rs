//! What models are written in: a [`Tensor`] with a dozen coarse ops, recorded in a [`Graph`].
//!
//! A [`Runner`] lowers the record to ggml, either as stock ops or as our fused kernels. A shape that
//! does not fit, or a lack of memory, is an error of that run.

mod cache_pool;
mod device_weights;
mod feed;
mod gate_log;
mod groups;
mod meter;
mod patches;
mod positions;
mod program;
mod record;
mod runner;
mod slab_pool;
mod stock;
mod stock_attention;
mod stock_logits;
mod tensor;
mod tuned;

pub use device_weights::DeviceWeights;
pub use gate_log::{Array, GateLog};
pub use meter::Meter;
pub use patches::{Extent, PatchInput, Patches};
pub use positions::Positions;
pub use record::{Heads, Span};
pub use runner::{Lowering, Runner};
pub use slab_pool::batch_size;
pub use tensor::{Graph, Taps, Tensor};

pub use crate::kernels::{
    Cache, ConvConfig, Kernel2d, Matrix, Norm, NormKind, Precision, Reach, RelativePositions, Rope, Vector,
};
