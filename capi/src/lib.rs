//! The C API. `include/tgguf.h` is generated from it, and `docs/c.md` has the rules that all calls share.
//!
//! Pointers to handles are references here, and null is `None`. So only strings and samples need `unsafe`.

#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod boundary;
mod job;
mod model;
mod stream;
mod transcript;
