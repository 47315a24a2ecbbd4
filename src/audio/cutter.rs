//! Cutting a recording at its pauses, into chunks that a model can take.

use super::silero::FRAME;
use super::speech::LONG_PAUSE;
use super::{Audio, Chunk, Vad, samples, seconds};

/// A cut leaves at least this much, since a scrap of a word is easily misheard.
const SHORTEST_REST: usize = samples(2.0);
/// More than the VAD trails the audio by.
const VAD_DELAY: usize = 4 * FRAME;

/// How long chunks are, in samples.
#[derive(Clone, Copy, Debug)]
pub struct ChunkLengths {
    pub shortest: usize,
    pub longest: usize,
    /// A recording, or what is left of one, stays whole up to this length. So does speech without a pause.
    pub whole: usize,
    /// How much of its end a chunk shares with the next.
    pub overlap: usize,
}

/// The chunks of a recording, which cover it all. It reads only as far ahead as a cut needs.
pub struct Cutter {
    pub audio: Audio,
    lengths: ChunkLengths,
    vad: Option<Vad>,
    /// What has been read, and is in no chunk yet.
    rest: Chunk,
    has_read_all: bool,
}

impl Cutter {
    pub fn new(audio: Audio, lengths: ChunkLengths, vad: Vad) -> Self {
        Self { audio, lengths, vad: Some(vad), rest: Chunk::default(), has_read_all: false }
    }

    /// Chunks of `len` samples, without a VAD.
    pub fn plain(audio: Audio, len: usize) -> Self {
        let lengths = ChunkLengths { shortest: len, longest: len, whole: len, overlap: 0 };
        Self { audio, lengths, vad: None, rest: Chunk::default(), has_read_all: false }
    }

    /// How far the chunks so far reach, in seconds.
    pub fn position(&self) -> f64 {
        self.rest.start()
    }

    /// The start of the next chunk, up to `len` samples.
    pub fn peek(&self, len: usize) -> Chunk {
        self.rest.part(0..len.min(self.rest.len()))
    }

    /// Whether there are no more chunks. It is known only once `read_more` has returned false.
    pub fn is_finished(&self) -> bool {
        self.has_read_all && self.rest.len() == 0
    }

    /// The recording's length, if it has all been read and is a single chunk.
    pub fn only_chunk_len(&self) -> Option<usize> {
        let is_whole = self.has_read_all && self.rest.offset == 0 && self.rest.len() <= self.lengths.whole;
        is_whole.then_some(self.rest.len())
    }

    /// How long the next chunk can be, by what is known of the recording.
    pub fn expected_len(&self) -> usize {
        let stated = self.audio.duration().map_or(usize::MAX, |duration| samples(duration - self.position()));
        let remaining = if self.has_read_all { self.rest.len() } else { stated.max(self.rest.len()) };
        remaining.min(self.lengths.whole)
    }

    /// Reads a little. False if the next chunk can be cut, or `limit` samples of it are there.
    pub fn read_more(&mut self, limit: usize) -> bool {
        let known = self.rest.len();
        if self.has_read_all || known >= limit.min(self.lengths.whole + SHORTEST_REST + VAD_DELAY) {
            return false;
        }
        self.has_read_all = !self.audio.read(&mut self.rest.samples);
        match &mut self.vad {
            Some(vad) if self.has_read_all => vad.finish(&mut self.rest.frames),
            Some(vad) => vad.push(&self.rest.samples[known..], &mut self.rest.frames),
            None => {}
        }
        true
    }

    /// Where to cut more than `whole` samples: late in the last long pause, or else in the longest.
    fn cut(&self) -> usize {
        let ChunkLengths { shortest, longest, whole, overlap } = self.lengths;
        let last = self.rest.len() - SHORTEST_REST;
        let end = longest.min(last);
        // A chunk that overlaps the next must be longer than the overlap.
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
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        while self.read_more(usize::MAX) {}
        let ChunkLengths { shortest, longest, whole, overlap } = self.lengths;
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

impl Audio {
    /// How many of its seconds are speech, with the margins and short pauses that a model is given too.
    pub fn into_speech_duration(self) -> f64 {
        let len = samples(30.0);
        let chunks = Cutter::new(
            self,
            ChunkLengths { shortest: len / 2, longest: len, whole: len, overlap: 0 },
            Vad::new(None),
        );
        seconds(chunks.flat_map(|chunk| chunk.speech().regions()).map(|region| region.len()).sum())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::audio::SAMPLE_RATE;
    use crate::testing::seeded;

    const LENGTHS: ChunkLengths =
        ChunkLengths { shortest: samples(4.0), longest: samples(8.0), whole: samples(12.0), overlap: 0 };

    /// The sample's first clause, with so many seconds of silence after each time.
    fn clauses(pauses: &[f64]) -> Vec<f32> {
        let clip = Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap();
        let with_pause =
            |&pause: &f64| [&clip[samples(0.2)..samples(2.8)], &vec![0.0; samples(pause)]].concat();
        pauses.iter().flat_map(with_pause).collect()
    }

    fn cutter(pcm: &[f32], lengths: ChunkLengths) -> Cutter {
        Cutter::new(Audio::from_samples(pcm, SAMPLE_RATE).unwrap(), lengths, Vad::new(None))
    }

    #[test]
    fn a_cut_falls_in_the_longest_pause_and_a_short_recording_stays_whole() {
        let pcm = clauses(&[0.2, 0.9, 0.2, 0.2, 0.2, 0.2]);
        let first = cutter(&pcm, LENGTHS).next().unwrap();
        assert!((5.4..6.3).contains(&first.end()), "{}", first.end());

        let mut short = cutter(&pcm[..LENGTHS.whole], LENGTHS);
        while short.read_more(usize::MAX) {}
        assert_eq!(short.only_chunk_len(), Some(LENGTHS.whole));
        assert_eq!(short.count(), 1);
    }

    #[test]
    fn it_reads_no_further_than_it_is_asked_to_or_a_cut_needs() {
        let mut cutter = cutter(&clauses(&[0.5; 20]), LENGTHS);
        while cutter.read_more(samples(2.0)) {}
        assert!((samples(2.0)..samples(3.5)).contains(&cutter.rest.len()));
        assert_eq!((cutter.only_chunk_len(), cutter.expected_len()), (None, LENGTHS.whole));
        cutter.next();
        assert!(cutter.rest.end() < 16.0 && !cutter.is_finished());
    }

    proptest! {
        #![proptest_config(seeded(20))]

        #[test]
        fn chunks_hold_every_sample_in_its_place(pauses in prop::collection::vec(0.0..4.0f64, 0..12), overlap in prop::sample::select(vec![0, 32 * FRAME])) {
            let pcm = clauses(&pauses);
            let mut reached = 0usize;
            for chunk in cutter(&pcm, ChunkLengths { overlap, ..LENGTHS }) {
                prop_assert_eq!(chunk.offset, reached.saturating_sub(overlap));
                prop_assert!(chunk.len() <= LENGTHS.whole && chunk.offset + chunk.len() > reached);
                prop_assert!(chunk.frames.len() >= chunk.len() / FRAME);
                prop_assert!(pcm[chunk.offset..].starts_with(&chunk.samples));
                reached = chunk.offset + chunk.len();
            }
            prop_assert_eq!(reached, pcm.len());
        }
    }
}
