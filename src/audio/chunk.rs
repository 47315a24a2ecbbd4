//! A part of a recording, with what the VAD found in it; and where it can be cut between words.

use std::ops::Range;

use super::silero::FRAME;
use super::speech::Speech;
use super::vad::{Frame, SURE};
use super::{samples, seconds};

/// A shorter hush may be the closure of a "p" or a "t".
pub const SHORTEST_PAUSE: usize = 4 * FRAME;
/// A cut keeps this far from the ends of a pause, if the pause is long enough.
const CLEARANCE: usize = samples(0.3);
/// Speech is faint below this share of the loud speech's level, or of `USUAL_LEVEL`.
const FAINT: f32 = 0.07;
const USUAL_LEVEL: f32 = 0.1;
/// It is turned up if it is sure and lasts this many seconds, within this many samples.
const FAINT_SPEECH: f64 = 0.4;
const RAMP: usize = 2 * FRAME;
/// Far above full scale: such samples are floats on the scale of integers.
const INTEGER_LEVEL: f32 = 4.0;

#[derive(Clone, Default)]
pub struct Chunk {
    /// The index of its first sample in the recording.
    pub offset: usize,
    pub samples: Vec<f32>,
    /// They start with the samples. Plain decoding has none, and a stream's are a little behind.
    pub frames: Vec<Frame>,
}

impl Chunk {
    pub fn start(&self) -> f64 {
        seconds(self.offset)
    }

    pub fn end(&self) -> f64 {
        seconds(self.offset + self.len())
    }

    pub fn duration(&self) -> f64 {
        seconds(self.len())
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// The index of the sample at a time of the recording, or of the nearer end.
    pub fn index(&self, time: f64) -> usize {
        samples(time).saturating_sub(self.offset).min(self.len())
    }

    /// The time in the recording of the sample at `index`.
    pub fn time(&self, index: usize) -> f64 {
        seconds(self.offset + index)
    }

    pub fn speech(&self) -> Speech<'_> {
        Speech::new(&self.frames, self.len())
    }

    /// If `range` does not start at a frame, the frames are early by the difference.
    pub fn part(&self, range: Range<usize>) -> Self {
        Self {
            offset: self.offset + range.start,
            frames: self.speech().within(range.clone()).to_vec(),
            samples: self.samples[range].to_vec(),
        }
    }

    /// The same, but what is sure speech here stays so in the part, whose own frames may all be less sure.
    pub fn sure_part(&self, range: Range<usize>) -> Self {
        let stretches = self.speech().sure_stretches();
        let mut part = self.part(range.clone());
        for (frame, start) in part.frames.iter_mut().zip(range.step_by(FRAME)) {
            frame.is_sure = stretches.iter().any(|stretch| stretch.contains(&start));
        }
        part
    }

    /// Appends `other`, after silence up to a whole frame.
    pub fn append(&mut self, other: &Self) {
        self.pad_to(self.len().div_ceil(FRAME));
        self.samples.extend(&other.samples);
        self.frames.extend(&other.frames);
    }

    /// Appends silence until there are so many frames.
    pub fn pad_to(&mut self, frames: usize) {
        self.samples.resize(frames * FRAME, 0.0);
        self.frames.resize(frames, Frame::default());
    }

    /// The pause that has the most samples within `range`, as far as it lies there; of equals, the last.
    pub fn longest_pause(&self, range: Range<usize>) -> Option<Range<usize>> {
        let inside = |pause: Range<usize>| pause.start.max(range.start)..pause.end.min(range.end);
        let longest = self.speech().pauses().into_iter().map(inside).max_by_key(Range::len);
        longest.filter(|pause| pause.len() >= SHORTEST_PAUSE)
    }

    /// Where to cut within `range`: in its longest pause, or else where it is quietest.
    pub fn cut_within(&self, range: Range<usize>) -> usize {
        self.longest_pause(range.clone()).map_or_else(|| self.quietest(range), |pause| self.cut_in(pause))
    }

    /// Where to cut a pause.
    pub fn cut_in(&self, pause: Range<usize>) -> usize {
        let clearance = CLEARANCE.min(pause.len() / 3);
        self.quietest(pause.start + clearance..pause.end - clearance)
    }

    /// The start of a frame within `range` around which 192 ms are quietest; of equals, the last.
    fn quietest(&self, range: Range<usize>) -> usize {
        const REACH: usize = 3 * FRAME;
        let power = |cut: usize| {
            let around = &self.samples[cut.saturating_sub(REACH)..self.len().min(cut + REACH)];
            // Every fourth sample tells as much.
            around.iter().step_by(4).map(|sample| sample * sample).sum::<f32>() / around.len() as f32
        };
        let cuts = (range.start.div_ceil(FRAME)..=range.end / FRAME).rev().map(|frame| frame * FRAME);
        let best = cuts.map(|cut| (power(cut), cut)).min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(range.end / FRAME * FRAME, |(_, cut)| cut)
    }

    /// Brings its loudest frame to the usual level.
    pub fn normalise(&mut self) {
        let peak = self.speech().peak(0..self.len());
        if peak > 0.0 {
            self.amplify(0..self.len(), |_| USUAL_LEVEL / peak);
        }
    }

    /// Turns up speech that is far quieter than the rest: the models transcribe it well enough alone, but pass
    /// over it beside louder speech. Any other audio stays as it is.
    pub fn level(&mut self) {
        let peak = self.speech().peak(0..self.len());
        if !(FAINT * USUAL_LEVEL..INTEGER_LEVEL).contains(&peak) {
            return self.normalise();
        }
        let loudness = self.speech().loudness();
        for faint in self.speech().quieter_than(FAINT * loudness) {
            let is_sure = self.speech().certainty(faint.clone()) >= SURE;
            if is_sure && self.speech().spoken_seconds(faint.clone()) >= FAINT_SPEECH {
                let gain = loudness / self.speech().peak(faint.clone());
                let ramp = |i: usize| ((i - faint.start).min(faint.end - i) as f32 / RAMP as f32).min(1.0);
                self.amplify(faint.clone(), |i| 1.0 + (gain - 1.0) * ramp(i).powi(2));
            }
        }
    }

    /// `gain` is given a sample's index.
    fn amplify(&mut self, range: Range<usize>, gain: impl Fn(usize) -> f32) {
        for i in range.clone() {
            self.samples[i] *= gain(i);
        }
        for (frame, i) in self.frames.iter_mut().skip(range.start / FRAME).zip(range.step_by(FRAME)) {
            frame.level *= gain(i);
        }
    }
}
