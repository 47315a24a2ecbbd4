//! What the engine needs from a model family.
//!
//! For each recording or stream, its front end asks the [`Family`] for a [`Recognizer`]. That goes to
//! a worker with each chunk, and comes back with the result. An error in making it fails the job. An
//! error or a panic in a chunk becomes a gap, and the recognizer is given the next chunk.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::{ChunkResult, LeadIn, Settings};
use crate::audio::{Chunk, ChunkLengths, FRAME};
use crate::compute::Compute;
use crate::error::Result;
use crate::options::Options;

/// How many samples of what follows a chunk come with it.
pub const LOOKAHEAD: usize = 40 * FRAME;

/// A loaded model's weights.
pub trait Family: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// The name that users know it by, given the variant in its file.
    fn name(&self, variant: &str) -> String {
        variant.to_owned()
    }

    /// How many tokens it has.
    fn vocab_size(&self) -> usize;

    /// The lengths that it does best on.
    fn chunk_lengths(&self, options: &Options) -> ChunkLengths;

    /// This runs off the workers, so it is the place to prepare a prompt or a vocabulary.
    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>>;
}

/// Turns the chunks of one recording or stream into text, and owns what carries over between them.
pub trait Recognizer: Send {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>>;

    /// Called before it is given a chunk of a recording: a recognizer for the next chunk, which can
    /// run at the same time. `None` if the next chunk has to wait for this recognizer.
    fn fork(&mut self) -> Option<Box<dyn Recognizer>>;
}

pub struct Input {
    pub chunk: Chunk,
    /// The start of the next chunk, up to [`LOOKAHEAD`].
    pub following: Chunk,
    pub kind: InputKind,
    /// Takes parts of a long chunk's result as they are known. They are left out of what is returned.
    pub report_early: Box<dyn Fn(ChunkResult) + Send>,
}

pub enum InputKind {
    /// A chunk of a recording.
    Recording,
    /// A stream's open utterance so far. It will be given again, longer.
    Partial,
    /// A stream's utterance that has ended, and any speech that leads up to it.
    Final(Option<LeadIn>),
}

/// What a model can do, and how it is best run.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// The most samples that it can take at once.
    pub longest_input: usize,
    /// How many chunks are worth decoding together on the CPU.
    pub chunks_per_batch: usize,
    /// What the KV caches of a slot's chunk may take, from which a device's batch follows.
    pub bytes_per_slot: usize,
    /// If set, a chunk takes one slot for each so many samples, rounded up. If not, it takes one slot.
    pub samples_per_slot: Option<usize>,
    /// How many workers may divide its chunks. Each reads the weights for itself, but waits for no other.
    pub most_workers: usize,
    pub prompt: PromptUse,
    pub vocabulary: VocabularyUse,
    pub takes_beams: bool,
    pub takes_temperature: bool,
    /// Whether it has decoder positions, which the caller can limit.
    pub takes_context: bool,
    pub streams: bool,
    pub translates: bool,
    /// Whether the caller can set the length of its chunks.
    pub takes_chunk_length: bool,
    /// Whether it pads audio to a window of one length.
    pub pads_to_window: bool,
    /// Whether it needs no token for a language, and knows more of them than its file lists.
    pub takes_any_language: bool,
    pub times_segments: bool,
    pub times_words: bool,
    pub tells_speakers: bool,
}

/// What a model takes a prompt for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum PromptUse {
    #[default]
    None,
    /// Text that the speech follows. The transcript so far can serve too.
    PrecedingText,
    Instruction,
}

/// What a model does with the caller's names and terms.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum VocabularyUse {
    #[default]
    None,
    /// They steer its beam search.
    Bias,
    Prompt,
}
