//! Cutting a recording at its pauses, into pieces that a model can take.

use std::ops::Range;

use super::{Audio, Speech, samples, seconds};

/// Loudness is measured in frames of 10 ms, and a pause is the quietest 300 ms.
const FRAME: usize = samples(0.01);
const PAUSE_FRAMES: usize = 30;
/// A cut leaves at least this much, since a scrap of a word is easily misheard.
const SHORTEST_REST: usize = samples(2.0);

/// A part of a recording.
#[derive(Clone)]
pub struct Piece {
    /// The index of its first sample in the recording.
    pub offset: usize,
    pub samples: Vec<f32>,
}

impl Piece {
    pub fn start(&self) -> f64 {
        seconds(self.offset)
    }

    pub fn end(&self) -> f64 {
        seconds(self.offset + self.samples.len())
    }

    pub fn duration(&self) -> f64 {
        seconds(self.samples.len())
    }

    pub fn part(&self, range: Range<usize>) -> Self {
        Self { offset: self.offset + range.start, samples: self.samples[range].to_vec() }
    }

    /// The middle of the clearest pause within `range`.
    pub fn pause_within(&self, range: Range<usize>) -> usize {
        quietest(&self.samples, range)
    }

    /// Splits it at the clearest pause within `range`.
    pub fn split(&self, range: Range<usize>) -> [Self; 2] {
        let cut = quietest(&self.samples, range);
        [self.part(0..cut), self.part(cut..self.samples.len())]
    }
}

/// The middle of the quietest 300 ms that is centred within `range`; of equals, the last.
fn quietest(samples: &[f32], range: Range<usize>) -> usize {
    let reach = PAUSE_FRAMES / 2 * FRAME;
    let start = range.start.saturating_sub(reach);
    let frames = samples[start..samples.len().min(range.end + reach)].chunks_exact(FRAME);
    let energies: Vec<f32> = frames.map(|frame| frame.iter().map(|x| x * x).sum()).collect();
    let pauses = energies.windows(PAUSE_FRAMES).map(|pause| pause.iter().sum::<f32>()).enumerate();
    pauses.rev().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(range.end, |(i, _)| start + i * FRAME + reach)
}

/// How long pieces are, in samples.
#[derive(Clone, Copy, Debug)]
pub struct Cutting {
    pub shortest: usize,
    pub longest: usize,
    /// A recording, or what is left of one, stays whole up to this length.
    pub whole: usize,
    /// How much of its end a piece shares with the next.
    pub overlap: usize,
}

/// The pieces of a recording, which cover it all. It reads only as far ahead as a cut needs.
pub struct Cutter {
    pub audio: Audio,
    cutting: Cutting,
    rest: Piece,
}

impl Cutter {
    pub fn new(audio: Audio, cutting: Cutting) -> Self {
        Self { audio, cutting, rest: Piece { offset: 0, samples: Vec::new() } }
    }

    /// How far the pieces so far reach, in seconds.
    pub fn position(&self) -> f64 {
        self.rest.start()
    }

    /// Where to cut more than `longest` samples: at the edge of a long pause, or else in the quietest.
    fn cut(&self) -> usize {
        let (Cutting { shortest, longest, .. }, pcm) = (self.cutting, &self.rest.samples);
        let end = longest.min(pcm.len() - SHORTEST_REST);
        if self.cutting.overlap > 0 {
            return quietest(pcm, shortest.min(end - 1)..end);
        }
        let regions = Speech::new(&pcm[..pcm.len().min(longest + SHORTEST_REST)]).lively_regions();
        match regions.first() {
            None => end,
            // The lead-in is a piece of its own, so that the speech gets a whole one.
            Some(first) if first.start > SHORTEST_REST => first.start.min(end),
            _ => regions
                .iter()
                .map(|region| region.end)
                .rfind(|&cut| cut <= end)
                .unwrap_or_else(|| quietest(pcm, shortest..end)),
        }
    }
}

impl Iterator for Cutter {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let Cutting { shortest, longest, whole, overlap } = self.cutting;
        while self.rest.samples.len() < whole + SHORTEST_REST && self.audio.read(&mut self.rest.samples) {}
        let cut = match self.rest.samples.len() {
            0 => return None,
            len if len <= whole || shortest == longest => len.min(whole),
            _ => self.cut(),
        };
        let len = self.rest.samples.len();
        let rest = self.rest.part(if cut < len { cut - overlap } else { len }..len);
        self.rest.samples.truncate(cut);
        Some(std::mem::replace(&mut self.rest, rest))
    }
}
