//! Which frames of a window the encoder keeps after its first block.
//!
//! Most of a short clip's window is padding. Without it Whisper loops, because the padding soaks up
//! attention. But its frames are nearly alike, so a sample can stand for them: attention weighs each
//! sampled frame by how many it stands for.
//!
//! The first block must still attend to every frame. Without its neighbours there, a sampled frame comes out
//! so wrong that whisper-tiny mishears or doubles single words.
//!
//! Later blocks make a few fixed frames into attention sinks, with norms far above the rest. Where a regular
//! sample would miss too many, they are kept: without its eight or so, large-v3-turbo loops or misspells.

use std::sync::Arc;

/// So many frames after the audio are all kept.
const MARGIN: usize = 16;
/// After those, the stride grows by one for every so many frames, up to the longest.
const FRAMES_PER_GROWTH: usize = 4;

/// How one size of Whisper has its padding sampled.
#[derive(Clone, Copy)]
pub struct Sampling {
    longest_stride: usize,
    /// So many frames at the window's end are all kept.
    tail: usize,
    /// Ascending, from `bench/sinks.py` on short clips of test-clean.
    /// For other weights of that size, they are only a few more samples.
    sinks: &'static [usize],
}

impl Sampling {
    /// The narrow models are upset more easily, and their frames cost little.
    const TINY: Self = Self {
        longest_stride: 8,
        tail: 4,
        sinks: &[
            281, 282, 448, 608, 671, 716, 717, 718, 732, 733, 841, 842, 953, 1000, 1001, 1002, 1066, 1153,
            1167, 1168, 1203, 1311, 1312, 1313, 1362, 1424, 1425, 1480, 1486, 1487, 1488, 1492, 1493, 1494,
            1495,
        ],
    };
    const BASE: Self = Self {
        longest_stride: 8,
        tail: 4,
        sinks: &[
            297, 305, 312, 361, 362, 377, 378, 457, 458, 530, 531, 538, 539, 579, 580, 587, 588, 594, 595,
            596, 668, 733, 734, 976, 977, 1024, 1025, 1031, 1032, 1033, 1073, 1243, 1250, 1371, 1372, 1373,
            1379, 1380, 1381, 1382, 1396, 1397, 1437, 1438, 1444, 1445, 1446, 1447, 1452, 1453, 1454, 1459,
            1460, 1461, 1462, 1476, 1477,
        ],
    };
    /// These have about a hundred sinks, so any sample holds enough.
    const SMALL_AND_MEDIUM: Self = Self { longest_stride: 16, tail: 4, sinks: &[] };
    /// Its sinks lie within that tail.
    const LARGE_V3: Self = Self { longest_stride: 8, tail: 34, sinks: &[] };
    /// With every 16th frame or a shorter tail, it takes other languages for English.
    const TURBO: Self =
        Self { longest_stride: 8, tail: 16, sinks: &[565, 566, 971, 972, 1454, 1455, 1456, 1457] };

    /// `None` for the sizes whose sinks have not been measured.
    pub fn of(width: usize, mel_bands: usize, decoder_layers: usize) -> Option<Self> {
        match (width, mel_bands, decoder_layers) {
            (..=384, ..) => Some(Self::TINY),
            (512, ..) => Some(Self::BASE),
            (768 | 1024, ..) => Some(Self::SMALL_AND_MEDIUM),
            (1280, 128, 32) => Some(Self::LARGE_V3),
            (1280, 128, 4) => Some(Self::TURBO),
            _ => None,
        }
    }
}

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
    pub fn sampled(heard: usize, window: usize, sampling: Sampling) -> Self {
        let sampled = heard + MARGIN..window.saturating_sub(sampling.tail);
        let mut positions = Vec::new();
        let mut key_bias = Vec::new();
        let mut start = 0;
        while start < window {
            let mut stride = 1;
            if sampled.contains(&start) {
                let next_sink = sampling.sinks.iter().find(|&&sink| sink >= start);
                let end = next_sink.map_or(sampled.end, |&sink| sink.min(sampled.end));
                stride += (start - sampled.start) / FRAMES_PER_GROWTH;
                stride = stride.min(sampling.longest_stride).min(end - start).max(1);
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
        let samplings = [(Sampling::SMALL_AND_MEDIUM, 130), (Sampling::TURBO, 240)];
        for (heard, (sampling, most_padding)) in
            (0..=1500).flat_map(|heard| samplings.map(|row| (heard, row)))
        {
            let KeptFrames { positions, key_bias } = KeptFrames::sampled(heard, 1500, sampling);
            let key_bias = key_bias.unwrap_or(vec![0.0; 1500].into());
            assert!(positions[..heard].iter().copied().eq(0..heard as u32));
            assert!(key_bias[..heard].iter().all(|&bias| bias == 0.0));
            assert!(positions.is_sorted_by(|a, b| a < b) && positions.last() == Some(&1499));
            assert!(positions.len() == key_bias.len() && positions.len() <= heard + most_padding);
            assert_eq!(key_bias.iter().map(|bias| bias.exp().round()).sum::<f32>(), 1500.0);
            for &sink in sampling.sinks {
                assert_eq!(key_bias[positions.binary_search(&(sink as u32)).unwrap()], 0.0);
            }
        }
    }
}
