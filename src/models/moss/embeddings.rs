//! The embeddings of a window's audio, one for every 80 ms. Its passes share them, so that a retry
//! does not encode the rest of the window again.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::Moss;
use crate::decode::{Encoded, yield_now};
use crate::error::Result;
use crate::graph::Array;
use crate::models::Context;

/// Each 30 s part is encoded alone, padding and all. The first pass sets where parts start; a later
/// pass encodes only the part that it starts within, and the one that it ends within.
#[derive(Default)]
pub struct Embeddings {
    first_start: Option<usize>,
    parts: HashMap<Range<usize>, Rc<Array>>,
}

impl Embeddings {
    pub async fn of(
        &mut self,
        model: &Moss,
        context: &Context<'_>,
        pcm: &[f32],
        range: Range<usize>,
    ) -> Result<Rc<Array>> {
        let parts =
            parts(range.clone(), *self.first_start.get_or_insert(range.start), model.encoder.window());
        self.parts.retain(|part, _| part.end > range.start);
        let missing = Vec::from_iter(parts.iter().filter(|part| !self.parts.contains_key(part)));
        // The gates within the encoder are those of the first part.
        let is_gated = context.decoding.runner.borrow().log.is_some();
        let (first, rest) = missing.split_at(missing.len().min(is_gated.into()));
        let at_once = context.decoding.runner.borrow().windows_at_once();
        for batch in first.chunks(1).chain(rest.chunks(at_once)) {
            let spectrogram = |&part: &&Range<usize>| model.encoder.spectrogram(&pcm[part.clone()]);
            let windows = context.spectrogram(|| batch.iter().map(spectrogram).collect());
            let encode = |windows| context.encode(|runner| model.encode_windows(runner, windows));
            for (&part, encoded) in batch.iter().zip(context.decoding.encode_together(windows, encode).await?)
            {
                if let Encoded::Injected { embeddings, .. } = encoded {
                    self.parts.insert(part.clone(), embeddings);
                }
            }
            yield_now().await;
        }
        let values = parts.iter().filter_map(|part| self.parts.get(part)).flat_map(|part| &part.values);
        Ok(Rc::new(Array { values: values.copied().collect(), width: model.decoder.width }))
    }
}

/// Divides `range` at every `window` samples from `origin`, unless it fits into one.
fn parts(range: Range<usize>, origin: usize, window: usize) -> Vec<Range<usize>> {
    let cuts = (origin..range.end).step_by(window).filter(|&cut| cut > range.start && range.len() > window);
    let edges = Vec::from_iter([range.start].into_iter().chain(cuts).chain([range.end]));
    edges.windows(2).map(|pair| pair[0]..pair[1]).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_has_one_new_part() {
        assert_eq!(parts(5..100, 5, 30), [5..35, 35..65, 65..95, 95..100]);
        assert_eq!(parts(41..100, 5, 30), [41..65, 65..95, 95..100]);
        assert_eq!(parts(80..100, 5, 30).len(), 1);
    }
}
