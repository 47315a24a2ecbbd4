//! What the recognizers of one recording or stream are told. It never changes.

use std::sync::Arc;

use crate::decode::LogitsProcessor;
use crate::gguf::Tokenizer;
use crate::options::Options;

pub struct Settings {
    pub options: Options,
    pub tokenizer: Arc<Tokenizer>,
    /// Has the last say on every token. Gates use it to follow the reference, and tests to force faults.
    pub steering: Option<Arc<dyn LogitsProcessor>>,
}

impl Settings {
    /// The text of `tokens`, with their markers if the caller wants those.
    pub fn text(&self, tokens: &[u32]) -> String {
        if self.options.raw_tokens { self.tokenizer.raw_text(tokens) } else { self.tokenizer.text(tokens) }
    }
}
