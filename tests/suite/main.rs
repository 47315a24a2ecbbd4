//! Behaviour through the real binary and real weights. `scripts/test` makes the models first.

mod bad_input;
mod cli;
mod common;
mod device;
mod everyday;
mod flags;
mod formats;
mod gates;
mod help;
mod hub;
mod jobs;
mod layers;
mod library;
#[cfg(target_os = "linux")]
mod linking;
mod live;
mod moss;
mod outputs;
mod parakeet;
mod speakers;
mod speed;
mod subtitles;
mod trust;
mod user_files;
mod weights;
mod whisper;
mod writing;
