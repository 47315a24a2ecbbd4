//! The speech that leads up to a stream's utterance. The stream keeps it, and the checks use it.

use super::loops::spoken_words;
use crate::audio::{Chunk, FRAME, samples};

/// The latest utterances of a stream, up to where the next one starts.
#[derive(Clone)]
pub struct LeadIn {
    audio: Chunk,
    pub last_word: String,
}

impl LeadIn {
    /// The most samples of an utterance and its lead-in together.
    pub const LONGEST: usize = samples(26.0);

    /// For what follows an utterance with this final `text`. `earlier` was its own lead-in.
    pub fn after(earlier: Option<Self>, utterance: &Chunk, text: &str) -> Option<Self> {
        let mut audio = earlier.map_or_else(|| utterance.part(0..0), |earlier| earlier.audio);
        audio.append(utterance);
        let start = audio.len().saturating_sub(Self::LONGEST) / FRAME * FRAME;
        Some(Self { audio: audio.part(start..audio.len()), last_word: spoken_words(text).pop()? })
    }

    /// Its last `room` samples or somewhat fewer, from a pause on.
    pub fn end(&self, room: usize) -> Chunk {
        let earliest = self.audio.len().checked_sub(room);
        let start = earliest.map_or(0, |earliest| self.audio.cut_within(earliest..earliest + room / 2));
        self.audio.part(start..self.audio.len())
    }
}
