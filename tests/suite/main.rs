//! Behaviour through the real binary and real weights. `scripts/test` makes the models first.

mod bad_input;
mod cli;
mod common;
mod gates;
mod library;
#[cfg(target_os = "linux")]
mod linking;
mod moss;
mod weights;
mod whisper;
