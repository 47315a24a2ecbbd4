//! Which frames of a window the encoder keeps after its first block.
//!
//! Most of a short clip's window is padding. Without it Whisper loops, because the padding soaks up
//! attention. But its frames are nearly alike, so a sample can stand for them: attention weighs each
//! sampled frame by how many it stands for.
//!
//! The first block must still attend to every frame. Without its neighbours there, a sampled frame comes out
//! so wrong that whisper-tiny mishears or doubles single words.

use std::sync::Arc;

/// So many frames after the audio are all kept, and so many at the window's end.
const MARGIN: usize = 16;
const TAIL: usize = 4;
/// Between those, the stride grows by one for every so many frames, up to the longest.
const FRAMES_PER_GROWTH: usize = 4;

/// The audio's own frames come first, so they keep their indices.
pub struct KeptFrames {
    /// In the window, ascending.
    pub positions: Vec<u32>,
    /// The log of how many frames each stands for. `None` if all are kept.
    pub key_bias: Option<Arc<[f32]>>,
}

impl KeptFrames {
    pub fn all(window: usize) -> Self {
        Self { positions: Vec::from_iter(0..window as u32), key_bias: None }
    }

    /// The `heard` frames at the start of a window, and a sample of the rest.
    pub fn sampled(heard: usize, window: usize, longest_stride: usize) -> Self {
        let sampled = heard + MARGIN..window.saturating_sub(TAIL);
        let mut positions = Vec::new();
        let mut key_bias = Vec::new();
        let mut start = 0;
        while start < window {
            let mut stride = 1;
            if sampled.contains(&start) {
                stride += (start - sampled.start) / FRAMES_PER_GROWTH;
                stride = stride.min(longest_stride).min(sampled.end - start);
            }
            positions.push((start + stride / 2) as u32);
            key_bias.push((stride as f32).ln());
            start += stride;
        }
        let is_whole = positions.len() == window;
        Self { positions, key_bias: (!is_whole).then(|| key_bias.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_audio_is_kept_whole_and_the_weights_add_up_to_the_window() {
        for heard in 0..=1500 {
            let KeptFrames { positions, key_bias } = KeptFrames::sampled(heard, 1500, 16);
            let key_bias = key_bias.unwrap_or(vec![0.0; 1500].into());
            assert!(positions[..heard].iter().copied().eq(0..heard as u32));
            assert!(key_bias[..heard].iter().all(|&bias| bias == 0.0));
            assert!(positions.is_sorted_by(|a, b| a < b) && positions.last() == Some(&1499));
            assert!(positions.len() == key_bias.len() && positions.len() <= heard + 130);
            assert_eq!(key_bias.iter().map(|bias| bias.exp().round()).sum::<f32>(), 1500.0);
        }
    }
}
