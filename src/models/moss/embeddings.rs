//! The embeddings of a chunk's audio, one for every 80 ms. Its passes share them, so that a retry
//! does not encode the rest of the chunk again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::model::Moss;
use crate::compute::{Compute, yield_now};
use crate::decode::{Encoded, PaddingFrames, encode_windows};
use crate::error::Result;
use crate::graph::Array;

/// Each 30 s window is encoded alone, padding and all. The first pass sets where windows start; a later
/// pass encodes only the window that it starts within, and the one that it ends within.
#[derive(Default)]
pub struct Embeddings {
    first_start: Option<usize>,
    by_window: HashMap<Range<usize>, Arc<Array>>,
}

impl Embeddings {
    /// Those of the samples in `range` of `pcm`.
    pub async fn of(
        &mut self,
        model: &Arc<Moss>,
        compute: &mut Compute,
        pcm: &[f32],
        range: Range<usize>,
    ) -> Result<Arc<Array>> {
        let origin = *self.first_start.get_or_insert(range.start);
        let windows = windows(range.clone(), origin, model.encoder.window());
        self.by_window.retain(|window, _| window.end > range.start);
        let missing = Vec::from_iter(windows.iter().filter(|window| !self.by_window.contains_key(window)));

        // The gates within the encoder are those of the first window alone.
        let is_gating = compute.with_runner(|runner| runner.gate_log.is_some());
        let (alone, batched) = missing.split_at(if is_gating { missing.len().min(1) } else { 0 });
        let at_once = compute.with_runner(|runner| runner.windows_at_once());
        for batch in alone.chunks(1).chain(batched.chunks(at_once)) {
            let spectrogram =
                |&window: &&Range<usize>| model.encoder.spectrogram(&pcm[window.clone()], PaddingFrames::All);
            let spectrograms = compute.time_mel(|| batch.iter().map(spectrogram).collect());
            let encoded = encode_windows(compute, model.clone(), spectrograms).await?;
            for (&window, encoded) in batch.iter().zip(encoded) {
                if let Encoded::Injected { embeddings, .. } = encoded {
                    self.by_window.insert(window.clone(), embeddings);
                }
            }
            yield_now().await;
        }
        let values =
            windows.iter().filter_map(|window| self.by_window.get(window)).flat_map(|own| &own.values);
        Ok(Arc::new(Array { values: values.copied().collect(), width: model.decoder.width }))
    }
}

/// Divides `range` at every `len` samples from `origin`, unless it is no longer than that.
fn windows(range: Range<usize>, origin: usize, len: usize) -> Vec<Range<usize>> {
    let cuts = (origin % len..range.end).step_by(len).filter(|&cut| cut > range.start && range.len() > len);
    let edges = Vec::from_iter([range.start].into_iter().chain(cuts).chain([range.end]));
    edges.windows(2).map(|pair| pair[0]..pair[1]).filter(|window| !window.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_has_one_new_window() {
        assert_eq!(windows(5..100, 5, 30), [5..35, 35..65, 65..95, 95..100]);
        assert_eq!(windows(41..100, 5, 30), [41..65, 65..95, 95..100]);
        assert_eq!(windows(0..100, 75, 30), [0..15, 15..45, 45..75, 75..100]);
        assert_eq!(windows(80..100, 5, 30).len(), 1);
    }
}
