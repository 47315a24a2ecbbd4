//! Recordings as 16 kHz mono samples, the speech that the VAD finds in them, and cutting them into chunks.
//!
//! A front end pulls samples from [`Audio`], through a [`Cutter`]. Only opening a recording can fail;
//! later damage reads as silence, and is listed as gaps.

mod channels;
mod chunk;
mod cutter;
pub mod filterbank;
pub mod mel;
mod mixer;
mod reader;
mod resampler;
mod silero;
mod speech;
mod vad;

pub use chunk::{Chunk, SHORTEST_PAUSE};
pub use cutter::{ChunkLengths, Cutter};
pub use mel::Mel;
#[cfg(feature = "server")]
pub use mixer::Mixer;
#[cfg(feature = "server")]
pub use reader::MOST_CHANNELS;
pub use reader::{Audio, silence_invalid};
pub use resampler::Resampler;
pub use silero::FRAME;
pub use speech::{LIKELY, LONG_PAUSE, MARGIN};
pub use vad::Vad;

pub use crate::time::{SAMPLE_RATE, samples, seconds};
