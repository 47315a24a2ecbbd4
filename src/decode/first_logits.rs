//! The decoder's first prediction for parts of some encoded audio, all in one step.

use super::{Decoder, DecoderInput, Encoded};
use crate::error::{Error, Result};
use crate::graph::{Array, Reach, Runner, Span, Taps};

/// For each of `ends`, a row of the logits after `token` when only the `len` frames before that end
/// are attended to.
pub fn first_logits(
    runner: &mut Runner,
    decoder: &dyn Decoder,
    audio: &Encoded,
    token: u32,
    len: usize,
    ends: &[usize],
) -> Result<Array> {
    let Encoded::Attended { cache, frames } = audio else {
        return Err(Error::Internal("the decoder does not attend to audio".into()));
    };
    let shape = decoder.shape();
    let mut graph = runner.graph_with(Taps::Off);
    graph.is_step = true;
    let own_span = |_| Ok(Span::append(&runner.cache(shape.heads, shape.layers, 1)?, 0, 1));
    let at = graph.positions(ends.iter().map(own_span).collect::<Result<_>>()?, Reach::CAUSAL);
    let audio_span = |&end: &usize| Span { cache: cache.clone(), start: end - 1, rows: 1, keys: *frames };
    let reach = if len == *frames { Reach::ALL } else { Reach { back: len - 1, ahead: 0 } };
    let audio = graph.positions(ends.iter().map(audio_span).collect(), reach);
    let hidden =
        decoder.forward(&DecoderInput { tokens: vec![token; ends.len()], at, audio, injected: Vec::new() });
    runner.run(&graph, &[decoder.logits(hidden)])?;
    Ok(runner.array(0))
}
