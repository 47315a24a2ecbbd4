//! A safe wrapper over the parts of ggml that we use.
//!
//! ggml aborts on shapes that do not fit, so `graph` checks every shape before it comes here.
#![allow(unsafe_code)]

#[allow(dead_code, non_camel_case_types, non_upper_case_globals, clippy::all)]
mod bindings;
mod buffer;
mod claim;
mod context;
mod custom;
mod device;
mod dtype;
mod executor;
mod memory;
mod ops;
mod setup;

use bindings as sys;
pub use buffer::SharedBuffer;
pub use context::{Context, Node, Slot};
pub use custom::Call;
pub use device::{Backend, Device};
pub use dtype::DType;
pub use executor::{Executor, LoadedGraph, Workload};
#[cfg(all(feature = "cli", feature = "server"))]
pub use memory::return_freed_memory;
pub use memory::{Bytes, out_of_memory};
pub use setup::init;
