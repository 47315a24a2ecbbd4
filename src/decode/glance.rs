//! What the decoder makes of parts of some encoded audio, in one step.

use super::{DecodeLoop, Encoded, Step};
use crate::error::{Error, Result};
use crate::graph::{Array, Reach, Span, Taps};

impl DecodeLoop<'_> {
    /// For each of `ends`, a row of the logits after `token` when only the `len` frames before that
    /// end are attended to.
    pub fn first_logits(&self, audio: &Encoded, token: u32, len: usize, ends: &[usize]) -> Result<Array> {
        let Encoded::Attended { cache, frames } = audio else {
            return Err(Error::Runtime("the decoder does not attend to audio".into()));
        };
        let runner = &mut *self.runner.borrow_mut();
        let shape = self.decoder.shape();
        let mut graph = runner.graph_with(Taps::Off);
        graph.is_step = true;
        let own = |_| Ok(Span::append(&runner.cache(shape.heads, shape.layers, 1)?, 0, 1));
        let at = graph.positions(ends.iter().map(own).collect::<Result<_>>()?, Reach::CAUSAL);
        let heard = |&end: &usize| Span { cache: cache.clone(), start: end - 1, rows: 1, keys: *frames };
        let reach = if len == *frames { Reach::ALL } else { Reach { back: len - 1, ahead: 0 } };
        let audio = graph.positions(ends.iter().map(heard).collect(), reach);
        let x =
            self.decoder.decode(&Step { tokens: vec![token; ends.len()], at, audio, injected: Vec::new() });
        runner.run(&graph, &[self.decoder.head().forward(x)])?;
        Ok(runner.array(0))
    }
}
