//! Cutting a recording at its pauses, into pieces that a model can take.

use super::silero::FRAME;
use super::speech::LONG_PAUSE;
use super::{Audio, Piece, Vad, samples};

/// A cut leaves at least this much, since a scrap of a word is easily misheard.
const SHORTEST_REST: usize = samples(2.0);
/// More than the VAD trails the audio by.
const VAD_DELAY: usize = 4 * FRAME;

/// How long pieces are, in samples.
#[derive(Clone, Copy, Debug)]
pub struct Cutting {
    pub shortest: usize,
    pub longest: usize,
    /// A recording, or what is left of one, stays whole up to this length. So does speech without a pause.
    pub whole: usize,
    /// How much of its end a piece shares with the next.
    pub overlap: usize,
}

/// The pieces of a recording, which cover it all. It reads only as far ahead as a cut needs.
pub struct Cutter {
    pub audio: Audio,
    cutting: Cutting,
    vad: Option<Vad>,
    rest: Piece,
}

impl Cutter {
    pub fn new(audio: Audio, cutting: Cutting) -> Self {
        Self { audio, cutting, vad: Some(Vad::default()), rest: Piece::default() }
    }

    /// Pieces of `window` samples, without a VAD.
    pub fn plain(audio: Audio, window: usize) -> Self {
        let cutting = Cutting { shortest: window, longest: window, whole: window, overlap: 0 };
        Self { audio, cutting, vad: None, rest: Piece::default() }
    }

    /// How far the pieces so far reach, in seconds.
    pub fn position(&self) -> f64 {
        self.rest.start()
    }

    /// The start of the next piece, up to `len` samples.
    pub fn peek(&self, len: usize) -> Piece {
        self.rest.part(0..len.min(self.rest.len()))
    }

    fn read_ahead(&mut self) {
        while self.rest.len() < self.cutting.whole + SHORTEST_REST + VAD_DELAY {
            let known = self.rest.len();
            if !self.audio.read(&mut self.rest.samples) {
                self.vad.take().into_iter().for_each(|mut vad| vad.finish(&mut self.rest.frames));
                return;
            }
            if let Some(vad) = &mut self.vad {
                vad.push(&self.rest.samples[known..], &mut self.rest.frames);
            }
        }
    }

    /// Where to cut more than `whole` samples: late in the last long pause, or else in the longest.
    fn cut(&self) -> usize {
        let Cutting { shortest, longest, whole, overlap } = self.cutting;
        let last = self.rest.len() - SHORTEST_REST;
        let end = longest.min(last);
        // A piece that overlaps the next must be longer than the overlap.
        let start = if overlap > 0 { shortest.min(end - 1) } else { 0 };
        let pauses =
            self.rest.speech().pauses().into_iter().map(|pause| pause.start.max(start)..pause.end.min(end));
        if let Some(long) = pauses.rev().find(|pause| pause.len() >= LONG_PAUSE) {
            return self.rest.cut_in(long.end - LONG_PAUSE / 2..long.end);
        }
        let usual = shortest.min(end - 1)..end;
        match self.rest.longest_pause(usual) {
            Some(pause) => self.rest.cut_in(pause),
            None => self.rest.cut_within((shortest / 2).max(start)..whole.min(last)),
        }
    }
}

impl Iterator for Cutter {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        self.read_ahead();
        let Cutting { shortest, longest, whole, overlap } = self.cutting;
        let len = self.rest.len();
        let cut = match len {
            0 => return None,
            _ if len <= whole || shortest == longest => len.min(whole),
            _ => self.cut(),
        };
        let rest = self.rest.part(if cut < len { cut - overlap / FRAME * FRAME } else { len }..len);
        if cut < len {
            self.rest.samples.truncate(cut);
            self.rest.frames.truncate(cut / FRAME);
        }
        Some(std::mem::replace(&mut self.rest, rest))
    }
}
