//! What a caller can ask of a transcription.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How to transcribe. Start from the default: `Options { plain: true, ..Options::default() }`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The language that is spoken, as a code such as `en`.
    pub language: Option<String>,
    /// Translate into English.
    pub translate: bool,
    /// How finely the text is timed.
    pub timestamps: Timestamps,
    /// The reference's greedy decode of the whole input, with no cutting, retries or guards.
    pub plain: bool,
    /// Search with this many beams, up to 16; 1 is greedy. So is 0, but an unlikely text is then
    /// searched for again with beams.
    pub beam_size: usize,
    /// Above 0, tokens are sampled. Whisper raises it for a piece that fails.
    pub temperature: f32,
    /// For Whisper, text that the recording is taken to follow. For MOSS, its instruction.
    pub initial_prompt: Option<String>,
    /// Give the prompt to every piece of the recording, and not only to the first.
    pub prompt_every_window: bool,
    /// Give Whisper the transcript so far. Pieces are then read in turn, which is slower.
    pub condition_on_previous: bool,
    /// Names and terms to expect.
    pub vocabulary: Vec<String>,
    /// Insist on speakers: a model that cannot tell them apart is refused.
    pub diarize: bool,
    /// Leave speakers out of the transcript.
    pub hide_speakers: bool,
    /// For MOSS, the longest single pass in seconds; 1,800 if not set.
    pub window: Option<f64>,
    /// The most tokens for one piece of a recording. Text that this cuts short is incomplete.
    pub max_tokens: Option<usize>,
    /// The most decoder positions, prompt included, if fewer than the model has.
    pub context: Option<usize>,
    /// Keep markers such as `<|en|>` in the text.
    pub raw_tokens: bool,
    /// Transcribe each channel alone, as a speaker.
    pub separate_channels: bool,
    /// Stops the work from another thread.
    pub cancel: Cancel,
}

/// A switch that its clones share. Recordings that it stops are incomplete, and keep what was done.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Stops the work after the current step.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Cancel::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Options {
    /// Whether the caller limits the tokens, so that running out is no reason to try again.
    pub(crate) fn is_limited(&self) -> bool {
        self.max_tokens.is_some() || self.context.is_some()
    }
}

/// How finely a transcript is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timestamps {
    /// Segments, as finely as the model gives them.
    #[default]
    Auto,
    /// The model is not asked for times; a segment is a whole piece of the recording.
    None,
    /// The same as `Auto`.
    Segment,
    /// Each word.
    Word,
}
