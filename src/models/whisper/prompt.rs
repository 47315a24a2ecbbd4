//! The text that Whisper is told comes before a chunk: the caller's prompt, and the transcript so far.

use std::sync::Arc;

use super::model::Whisper;
use crate::error::Result;
use crate::models::{ChunkResult, Settings};
use crate::transcript::separator;

/// More text than any prompt has room for, in bytes.
const KEPT_TEXT: usize = 2_000;

#[derive(Clone)]
pub struct PrecedingText {
    settings: Arc<Settings>,
    marker: u32,
    /// How many tokens fit: the marker and they take half of the decoder's positions.
    room: usize,
    /// The end of the caller's prompt.
    prompt: Vec<u32>,
    /// The end of the transcript, if the caller wants it used.
    transcript: String,
    /// See [`ChunkResult::continuation`].
    continuation: Option<String>,
    /// Set once the transcript no longer leads up to the audio, until it grows again.
    is_interrupted: bool,
}

impl PrecedingText {
    pub fn new(model: &Whisper, settings: Arc<Settings>) -> Result<Self> {
        let room = (model.shape.positions / 2).saturating_sub(1);
        let prompt = encode(&settings, settings.options.initial_prompt.as_deref().unwrap_or_default())?;
        if prompt.len() > room {
            tracing::warn!("the prompt has {} tokens; only its last {room} are used", prompt.len());
        }
        Ok(Self {
            marker: model.tokens.previous,
            room,
            prompt: last(&prompt, room).to_vec(),
            transcript: String::new(),
            continuation: None,
            is_interrupted: false,
            settings,
        })
    }

    /// The marker and the text, or nothing. `is_first` says that no speech came before.
    pub fn tokens(&self, is_first: bool) -> Result<Vec<u32>> {
        let options = &self.settings.options;
        let transcript = encode(&self.settings, if self.is_interrupted { "" } else { &self.transcript })?;
        let text = if options.prompt_every_window {
            [&self.prompt, last(&transcript, self.room - self.prompt.len())].concat()
        } else if is_first || options.condition_on_previous {
            last(&[&self.prompt[..], &transcript].concat(), self.room).to_vec()
        } else {
            Vec::new()
        };
        Ok(if text.is_empty() { text } else { [vec![self.marker], text].concat() })
    }

    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
    }

    /// Adds a chunk's text, as the transcript will have it.
    pub fn append(&mut self, mut result: ChunkResult) {
        result.continue_sentence(self.continuation.take());
        self.continuation = result.continuation;
        for segment in result.segments {
            self.transcript += separator(&self.transcript, &segment.text);
            self.transcript += &segment.text;
            self.is_interrupted = false;
        }
        let surplus = self.transcript.ceil_char_boundary(self.transcript.len().saturating_sub(KEPT_TEXT));
        self.transcript.drain(..surplus);
    }
}

fn encode(settings: &Settings, text: &str) -> Result<Vec<u32>> {
    match text.trim() {
        "" => Ok(Vec::new()),
        text => settings.tokenizer.encode(&format!(" {text}")),
    }
}

fn last(tokens: &[u32], count: usize) -> &[u32] {
    &tokens[tokens.len().saturating_sub(count)..]
}
