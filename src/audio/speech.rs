//! Where the speech and the pauses are, from the frames of the VAD (voice activity detection).
//! The cutter, the endpointer and the checks all ask here.
//!
//! Audio is of three kinds. *Sure speech* must give text or a gap. *Doubtful sound*, such as singing,
//! whispering or a bark, gives text only if the model is sure of it. The rest is silence, and is not
//! transcribed.

use std::ops::Range;

use super::silero::FRAME;
use super::vad::{Frame, SURE};
use super::{samples, seconds};

/// A sound's certainty is its best mean probability over this many frames, which is 128 ms.
const CERTAINTY_FRAMES: usize = 4;
/// Sure speech reaches as far as frames of this probability follow each other within `BRIDGE`.
const ADJOINING: f32 = 0.15;
const BRIDGE: usize = samples(0.5);
/// A part of it stays sure if it is this long.
const SHORTEST_WORD: usize = samples(0.3);
/// Doubtful sound reaches as far as frames of `TRACE`. It is as certain as `LIKELY`, or as `POSSIBLE`
/// if it lasts for `PHRASE`.
const TRACE: f32 = 0.02;
pub const LIKELY: f32 = 0.7;
const POSSIBLE: f32 = 0.06;
const PHRASE: usize = samples(2.0);
/// A frame of this probability counts as spoken.
const SPOKEN: f32 = 0.5;
/// A frame below this probability, or this share of the level around it, is part of a pause.
const PAUSED: f32 = 0.35;
const HUSHED: f32 = 0.03;
const AROUND: usize = 8;
/// A word has ended where it stays below this share of its own level.
const FADED: f32 = 0.1;
/// A pause this long is left out of what a model hears, but for a margin.
pub const LONG_PAUSE: usize = samples(2.0);
pub const MARGIN: usize = 12 * FRAME;
/// Less than this at either end of the audio stays with the speech: it may hold a clipped word.
const SHORT_EDGE: usize = samples(1.0);

/// The frames of some audio. All ranges count its samples, and those returned start at a frame.
#[derive(Clone, Copy)]
pub struct Speech<'a> {
    frames: &'a [Frame],
    len: usize,
    short_edge: usize,
    long_pause: usize,
}

impl<'a> Speech<'a> {
    pub fn new(frames: &'a [Frame], len: usize) -> Self {
        Self { frames, len, short_edge: SHORT_EDGE, long_pause: LONG_PAUSE }
    }

    /// For a recording that is one chunk: keeps more of its pauses, since trimming them changes uncertain
    /// words.
    pub fn of_whole_recording(self) -> Self {
        Self { short_edge: LONG_PAUSE, long_pause: LONG_PAUSE * 3 / 2, ..self }
    }

    /// The stretches of sure speech, without margins.
    pub fn sure_stretches(self) -> Vec<Range<usize>> {
        let stretches = joined(self.runs(|t| self.frames[t].probability >= ADJOINING), BRIDGE);
        let was_sure = |stretch: &Range<usize>| {
            let is_sure = |frame: &&Frame| frame.is_sure && frame.probability >= SPOKEN;
            FRAME * self.within(stretch.clone()).iter().filter(is_sure).count() >= SHORTEST_WORD
        };
        stretches
            .into_iter()
            .filter(|stretch| self.certainty(stretch.clone()) >= SURE || was_sure(stretch))
            .collect()
    }

    /// From the start of the first stretch to the end of the last.
    pub fn extent(self) -> Option<Range<usize>> {
        joined(self.sure_stretches(), usize::MAX).pop()
    }

    /// The stretches with their margins, and with the short pauses between them.
    pub fn regions(self) -> Vec<Range<usize>> {
        let widen = |Range { start, end }| {
            let start = if start < self.short_edge { 0 } else { start - MARGIN };
            start..if end + self.short_edge > self.len { self.len } else { end + MARGIN }
        };
        joined(self.sure_stretches(), self.long_pause).into_iter().map(widen).collect()
    }

    /// The doubtful sounds outside the regions, with their margins.
    pub fn doubtful_sounds(self) -> Vec<Range<usize>> {
        let mut sounds = Vec::new();
        for rest in complement(self.regions(), self.len) {
            let is_trace = |t: usize| rest.contains(&(t * FRAME)) && self.frames[t].probability >= TRACE;
            let widen = |sound: Range<usize>| {
                sound.start.saturating_sub(MARGIN).max(rest.start)..rest.end.min(sound.end + MARGIN)
            };
            let is_doubtful = |sound: &Range<usize>| {
                self.certainty(sound.clone()) >= if sound.len() >= PHRASE { POSSIBLE } else { LIKELY }
            };
            sounds.extend(joined(self.runs(is_trace), LONG_PAUSE).into_iter().filter(is_doubtful).map(widen));
        }
        sounds
    }

    /// How sure the VAD is that `range` holds any speech.
    pub fn certainty(self, range: Range<usize>) -> f32 {
        let sum = |frames: &[Frame]| frames.iter().map(|frame| frame.probability).sum::<f32>();
        self.within(range).windows(CERTAINTY_FRAMES).map(sum).fold(0.0, f32::max) / CERTAINTY_FRAMES as f32
    }

    /// For how many seconds someone speaks within `range`.
    pub fn spoken_seconds(self, range: Range<usize>) -> f64 {
        let frames = range.start.div_ceil(FRAME)..self.frames.len().min(range.end / FRAME);
        seconds(
            FRAME * frames.filter(|&t| self.frames[t].probability >= SPOKEN && !self.is_paused(t)).count(),
        )
    }

    /// For how many seconds there is any trace of speech.
    pub fn sounding_seconds(self) -> f64 {
        seconds(
            joined(self.runs(|t| self.frames[t].probability >= TRACE), BRIDGE).iter().map(Range::len).sum(),
        )
    }

    /// The level of the loudest frame of `range`.
    pub fn peak(self, range: Range<usize>) -> f32 {
        self.within(range).iter().map(|frame| frame.level).fold(0.0, f32::max)
    }

    /// The level that the loudest half second of speech has. A cough or a bang does not raise it.
    pub fn loudness(self) -> f32 {
        let spoken = self.frames.iter().filter(|frame| frame.probability >= SPOKEN);
        let mut levels = Vec::from_iter(spoken.map(|frame| frame.level));
        levels.sort_by(|a, b| b.total_cmp(a));
        levels.into_iter().take(samples(0.5) / FRAME).next_back().unwrap_or(0.0)
    }

    /// Every pause, down to a single frame.
    pub fn pauses(self) -> Vec<Range<usize>> {
        self.runs(|t| self.is_paused(t))
    }

    /// For how many samples the latest frames have been a pause.
    pub fn trailing_pause(self) -> usize {
        FRAME * (0..self.frames.len()).rev().take_while(|&t| self.is_paused(t)).count()
    }

    /// Where a word lies within `range`, if it takes at most `longest` samples: where speech is surest,
    /// without the pauses at its ends. It holds no pause of `pause` samples.
    pub fn trim(self, range: Range<usize>, longest: usize, pause: usize) -> Range<usize> {
        let frames = range.start / FRAME..self.frames.len().min(range.end.div_ceil(FRAME));
        // The VAD hears an onset a frame late.
        let is_heard = |&t: &usize| !self.is_paused(t) || t + 1 < self.frames.len() && !self.is_paused(t + 1);
        let heard: Vec<usize> = frames.filter(is_heard).collect();
        let from = |first: usize| {
            let rest = &heard[first..];
            let close = 1 + rest.windows(2).take_while(|pair| (pair[1] - pair[0]) * FRAME < pause).count();
            &rest[..close.min(rest.partition_point(|t| (t - rest[0]) * FRAME <= longest))]
        };
        // Noise beside speech gets high probabilities too, but not as near to 1.
        let sureness =
            |frames: &[usize]| frames.iter().map(|&t| self.frames[t].probability.powi(12)).sum::<f32>();
        let surest = (0..heard.len()).rev().map(from).max_by(|a, b| sureness(a).total_cmp(&sureness(b)));
        match surest {
            Some(&[first, ref rest @ ..]) => {
                let last = self.fading(first, rest.last().map_or(first, |&last| last), pause);
                range.start.max(first * FRAME)..range.end.min((last + 1) * FRAME)
            }
            _ => range,
        }
    }

    /// The frame at which a word from frame `first` has faded, at most `last`. After speech, the
    /// probability stays high for a while in noise, so the level has to tell.
    fn fading(self, first: usize, last: usize, pause: usize) -> usize {
        let level = |t: usize| self.frames[t].level;
        let loudest = (first..=last).max_by(|&a, &b| level(a).total_cmp(&level(b))).unwrap_or(first);
        let audible = (loudest..=last).filter(|&t| level(t) >= FADED * level(loudest));
        audible.fold(loudest, |end, t| if (t - end) * FRAME < pause { t } else { end })
    }

    /// The stretches in which no frame, nor any near it, reaches `level`.
    pub fn quieter_than(self, level: f32) -> Vec<Range<usize>> {
        self.runs(|t| self.peak_around(t, AROUND / 2) < level)
    }

    fn is_paused(self, t: usize) -> bool {
        self.frames[t].probability < PAUSED || self.frames[t].level < HUSHED * self.peak_around(t, AROUND)
    }

    fn peak_around(self, t: usize, reach: usize) -> f32 {
        self.peak(t.saturating_sub(reach) * FRAME..(t + reach + 1) * FRAME)
    }

    /// The frames of `range`. The end of the audio takes the VAD's tail with it.
    pub(super) fn within(self, range: Range<usize>) -> &'a [Frame] {
        let end = if range.end >= self.len { usize::MAX } else { range.end.div_ceil(FRAME) };
        self.frames.get(range.start / FRAME..end.min(self.frames.len())).unwrap_or_default()
    }

    fn runs(self, holds: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let frames = (0..self.frames.len().min(self.len.div_ceil(FRAME))).filter(|&t| holds(t));
        joined(frames.map(|t| t * FRAME..self.len.min((t + 1) * FRAME)), 1)
    }
}

/// Joins ordered ranges that are less than `distance` apart.
fn joined(ranges: impl IntoIterator<Item = Range<usize>>, distance: usize) -> Vec<Range<usize>> {
    let mut all: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match all.last_mut() {
            Some(last) if range.start - last.end < distance => last.end = range.end,
            _ => all.push(range),
        }
    }
    all
}

/// What ordered ranges leave of `0..len`.
fn complement(ranges: Vec<Range<usize>>, len: usize) -> Vec<Range<usize>> {
    let starts = std::iter::once(0).chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([len]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|rest| !rest.is_empty()).collect()
}
