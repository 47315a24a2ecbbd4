//! Speech to text on your own machine, from GGUF models.
//!
//! A [`Model`] holds the weights and can be shared between threads. A [`Session`] holds the threads
//! and memory to run it, and turns [`Audio`] into a [`Transcript`].
//!
//! ```
//! use transcribe::{Audio, Model, Options};
//!
//! let model = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf")?;
//! let session = model.session()?;
//! let transcript = session.transcribe(Audio::open("samples/harbour.wav")?, &Options::default())?;
//! assert!(transcript.text.starts_with("The morning train left the station"));
//! # Ok::<(), transcribe::Error>(())
//! ```
//!
//! `Ok` means that all the speech was transcribed. Anything less is [`Error::Incomplete`], which
//! carries the text that could be had. [`Session::submit`] and [`Session::stream`] return handles
//! that can be moved to another thread, polled and cancelled.

// The command line names the library as any other program would.
#[cfg(feature = "cli")]
extern crate self as transcribe;

mod audio;
mod batch_queue;
mod cancel;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compute;
mod decode;
mod engine;
mod error;
mod event;
mod files;
pub mod gates;
mod ggml;
mod gguf;
mod graph;
#[cfg(feature = "hub")]
pub mod hub;
mod kernels;
mod language;
mod media;
mod models;
mod nn;
mod options;
pub mod output;
pub mod profile;
mod punctuation;
#[cfg(feature = "server")]
pub mod server;
#[cfg(test)]
mod testing;
mod time;
mod transcript;

pub use audio::Audio;
pub use cancel::Cancel;
pub use engine::{Batch, Job, Kernels, Model, Placement, Scheduler, Session, Stream, devices};
pub use error::{Error, Result, catch_panic};
pub use event::{Event, StreamEvent};
pub use files::write_atomically;
pub use ggml::{Backend, DType};
pub use gguf::{Gguf, Preset, StoredTensor, quantize};
pub use language::ChineseScript;
pub use media::{Media, RawFormat, Track, TrackChoice};
pub use options::{CacheType, Options, SessionOptions, StreamOptions, Timestamps};
pub use time::SAMPLE_RATE;
pub use transcript::{Decoding, Gap, GapKind, Segment, Timings, Transcript, Word};
