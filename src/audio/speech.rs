//! Finding speech, at any level.
//!
//! Two tests must agree. Speech is *lively*: some band keeps rising above what comes before and
//! after, which silence, steady noise, hum and tones do not. And `earshot` hears a voice in it, which
//! clatter and most music lack. Alone, `earshot` takes tones for speech and misses quiet speech, so
//! it gets levelled audio; it is also the costly one, so it is asked only until it says yes.

use std::array::from_fn;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use realfft::{RealFftPlanner, RealToComplex};

use super::{samples, seconds};

/// 32 ms: two of earshot's frames.
const FRAME: usize = 512;
/// In bins of 31.25 Hz. Each band is wide enough that noise keeps it steady.
const BAND_EDGES: [usize; 9] = [4, 12, 20, 30, 44, 64, 92, 132, 224];
const BANDS: usize = BAND_EDGES.len() - 1;
/// A band is lively at this many times its floors in the frames before and after.
const RISE: f32 = 6.0;
const FLOOR_FRAMES: usize = 24;
/// Only stretches this long with no sign of speech are skipped, and a margin of each is kept.
const LONG_STRETCH: usize = samples(2.0) / FRAME;
const MARGIN: usize = samples(0.5) / FRAME;
/// Speech is turned up if it has at most this share of the power of the loudest frame, or of a frame
/// at -20 dBFS, and lasts this many seconds.
const FAINT: f32 = 5e-3;
const USUAL_POWER: f32 = 500.0;
/// Far above a frame at full scale.
const CLIPPED_POWER: f32 = 1e6;
const FAINT_SPEECH: f64 = 0.4;
/// The level that earshot gets the loudest nearby frame at.
const LEVEL: f32 = 0.1;

struct Analysis {
    fft: Arc<dyn RealToComplex<f32>>,
    window: [f32; FRAME],
}

static ANALYSIS: LazyLock<Analysis> = LazyLock::new(|| Analysis {
    fft: RealFftPlanner::new().plan_fft_forward(FRAME),
    window: from_fn(|i| (std::f32::consts::PI * i as f32 / FRAME as f32).sin().powi(2)),
});

struct Frame {
    bands: [f32; BANDS],
    /// Nearly all its power lies at one or two frequencies.
    tonal: bool,
}

impl Frame {
    fn from_power(power: &mut [f32]) -> Self {
        let bands: [f32; BANDS] = from_fn(|band| power[BAND_EDGES[band]..BAND_EDGES[band + 1]].iter().sum());
        let total: f32 = bands.iter().sum();
        let power = &mut power[BAND_EDGES[0]..BAND_EDGES[BANDS]];
        for _ in 0..2 {
            // Positive floats are ordered like their bits, which the compiler can vectorise.
            let top = power.iter().map(|power| power.to_bits()).max();
            let peak = power.iter().position(|power| Some(power.to_bits()) == top).unwrap_or(0);
            power.iter_mut().take(peak + 3).skip(peak.saturating_sub(2)).for_each(|power| *power = 0.0);
        }
        // The added floor hides what leaks from loud bands into empty ones.
        Self {
            bands: bands.map(|band| band + 1e-5 * total + 1e-14),
            tonal: power.iter().sum::<f32>() < 2e-3 * total,
        }
    }
}

/// Where the signs of speech are in some audio.
pub struct Speech<'a> {
    pcm: &'a [f32],
    power: Vec<f32>,
    lively: Vec<bool>,
    /// No band has risen above its floor in the frames before. Unlike `lively`, that needs no future.
    still: Vec<bool>,
    /// The power of the loudest lively frame.
    loudest: f32,
}

impl<'a> Speech<'a> {
    pub fn new(pcm: &'a [f32]) -> Self {
        let Analysis { fft, window } = &*ANALYSIS;
        let (mut input, mut spectrum, mut scratch) =
            (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());
        let analyse = |frame: &[f32]| {
            input
                .iter_mut()
                .zip(frame.iter().zip(window))
                .for_each(|(input, (sample, weight))| *input = sample * weight);
            // It fails only for buffers of other sizes.
            let _ = fft.process_with_scratch(&mut input, &mut spectrum, &mut scratch);
            Frame::from_power(&mut from_fn::<_, { FRAME / 2 }, _>(|bin| spectrum[bin].norm_sqr()))
        };
        let frames: Vec<_> = pcm.chunks_exact(FRAME).map(analyse).collect();
        let smooth: Vec<[f32; BANDS]> = (0..frames.len())
            .map(|t| {
                let near = &frames[around(t, 1, frames.len())];
                from_fn(|band| near.iter().map(|frame| frame.bands[band]).sum::<f32>() / near.len() as f32)
            })
            .collect();
        let floor = |near: &[[f32; BANDS]]| {
            near.iter().fold([f32::MAX; BANDS], |low, bands| from_fn(|i| low[i].min(bands[i])))
        };
        let classify = |t: usize| {
            let near = around(t, FLOOR_FRAMES, frames.len());
            let (before, after) = (floor(&smooth[near.start..=t]), floor(&smooth[t..near.end]));
            let rises = |floor: [f32; BANDS]| {
                (0..BANDS).any(|band| frames[t].bands[band].min(smooth[t][band]) > RISE * floor[band])
            };
            (!frames[t].tonal && rises(from_fn(|band| before[band].max(after[band]))), !rises(before))
        };
        let power: Vec<f32> = frames.iter().map(|frame| frame.bands.iter().sum()).collect();
        let (lively, still): (Vec<_>, Vec<_>) = (0..frames.len()).map(classify).unzip();
        let loudest =
            power.iter().zip(&lively).filter(|frame| *frame.1).map(|frame| *frame.0).fold(0.0, f32::max);
        Self { pcm, power, lively, still, loudest }
    }

    /// All of the audio, less its long stretches with no sign of speech.
    pub fn regions(&self) -> Vec<Range<usize>> {
        self.lively_regions().into_iter().filter(|region| self.has_voice(region.clone())).collect()
    }

    /// The same by the cheaper test alone.
    pub fn lively_regions(&self) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for t in (0..self.lively.len()).filter(|&t| self.lively[t]) {
            match runs.last_mut() {
                Some(last) if t < last.end + LONG_STRETCH => last.end = t + 1,
                _ => runs.push(t..t + 1),
            }
        }
        let count = self.lively.len();
        let widen = |Range { start, end }: Range<usize>| {
            let start = start - self.margin((0..start).rev());
            let end = end + self.margin(end..count);
            start * FRAME..if end == count { self.pcm.len() } else { end * FRAME }
        };
        runs.into_iter().map(widen).collect()
    }

    /// How many of the frames that lead away from speech go with it: half a second, or all of a short
    /// stretch; but none from where a steady noise sets in, which misleads the models.
    fn margin(&self, frames: impl ExactSizeIterator<Item = usize>) -> usize {
        let (most, mut quietest) =
            (if frames.len() < LONG_STRETCH { frames.len() } else { MARGIN }, f32::MAX);

        let is_calm = |&t: &usize| {
            quietest = quietest.min(self.power[t]);
            self.power[t] < (2.0 * RISE * quietest).max(1e-3 * self.loudest)
        };
        frames.take(most).take_while(is_calm).count()
    }

    /// A copy of `range` in which speech that is far quieter than the rest is as loud as that: the
    /// models read it well enough alone, but pass over it beside louder speech.
    pub fn levelled(&self, range: Range<usize>) -> Vec<f32> {
        let mut pcm = self.pcm[range.clone()].to_vec();
        if self.loudest > CLIPPED_POWER {
            // Floats on the scale of integers.
            let gain = (USUAL_POWER / self.loudest).sqrt();
            return pcm.into_iter().map(|sample| sample * gain).collect();
        }
        let frames = range.start.div_ceil(FRAME)..range.end / FRAME;
        let peak = |frames: Range<usize>| self.power[frames].iter().copied().fold(0.0, f32::max);
        let loudest = if frames.is_empty() { 0.0 } else { peak(frames.clone()) }.max(USUAL_POWER);
        let is_faint = |t: &usize| peak(around(*t, 4, self.power.len())) < FAINT * loudest;
        let all: Vec<_> = frames.collect();
        for run in all.chunk_by(|a, b| is_faint(a) == is_faint(b)).filter(|run| is_faint(&run[0])) {
            let (start, end) = (run[0] * FRAME, (run[0] + run.len()) * FRAME);
            if !self.lasts(start..end, FAINT_SPEECH) {
                continue;
            }
            let spoken = run.iter().filter(|&&t| self.lively[t]).map(|&t| self.power[t]);
            let gain = (0.5 * loudest / spoken.fold(0.0, f32::max)).sqrt();
            for (i, sample) in pcm[start - range.start..end - range.start].iter_mut().enumerate() {
                let ramp = (i.min(end - start - i) as f32 / (2 * FRAME) as f32).min(1.0);
                *sample = (*sample * (1.0 + (gain - 1.0) * ramp * ramp)).clamp(-1.0, 1.0);
            }
        }
        pcm
    }

    /// Where to start an utterance, if speech has begun.
    pub fn onset(&self) -> Option<usize> {
        let first = self.lively.iter().position(|&lively| lively)?;
        let start = (first - self.margin((0..first).rev()).min(MARGIN)) * FRAME;
        self.has_voice(start..self.pcm.len()).then_some(start)
    }

    /// For how many samples the end has been at its floor, or far below the speech before.
    pub fn trailing_pause(&self) -> usize {
        let is_still = |&t: &usize| self.still[t] || self.power[t] < 2e-3 * self.loudest;
        (0..self.power.len()).rev().take_while(is_still).count() * FRAME
    }

    /// `range` without the pauses at its ends; all of it if it is one pause.
    pub fn trim(&self, range: Range<usize>) -> Range<usize> {
        let mut frames = range.start / FRAME..range.end.div_ceil(FRAME).min(self.lively.len());
        let is_heard = |t: &usize| self.lively[*t] && self.power[*t] > 3e-4 * self.loudest;
        let Some(first) = frames.clone().find(is_heard) else { return range };
        (first * FRAME).max(range.start)
            ..frames.rfind(is_heard).map_or(range.end, |last| ((last + 2) * FRAME).min(range.end))
    }

    /// Whether there are three spoken frames within five, which a click or a beep's edges never give.
    fn has_voice(&self, range: Range<usize>) -> bool {
        let mut recent = 0u8;
        self.spoken_frames(range).any(|spoken| {
            recent = (recent << 1 | u8::from(spoken)) & 0b11111;
            recent.count_ones() >= 3
        })
    }

    /// Whether `range` holds at least `duration` seconds that are surely speech.
    pub fn lasts(&self, range: Range<usize>, duration: f64) -> bool {
        let frames = (duration / seconds(FRAME)) as usize;
        let lively = (range.start / FRAME..range.end / FRAME).filter(|&t| self.lively[t]).count();
        lively > frames && self.spoken_frames(range).filter(|&spoken| spoken).nth(frames).is_some()
    }

    /// For each frame within `range`, whether both tests find speech.
    fn spoken_frames(&self, range: Range<usize>) -> impl Iterator<Item = bool> {
        let mut detector = earshot::Detector::default_boxed();
        (range.start / FRAME..range.end / FRAME).map(move |t| {
            let loudest =
                self.power[around(t, FLOOR_FRAMES, self.power.len())].iter().copied().fold(0.0, f32::max);
            // By Parseval, through a Hann window and half of the spectrum.
            let gain = LEVEL * FRAME as f32 / (loudest * 16.0 / 3.0).sqrt();
            let frame = &self.pcm[t * FRAME..][..FRAME];
            let offset = frame.iter().sum::<f32>() / FRAME as f32;
            let levelled: [f32; FRAME] = from_fn(|i| ((frame[i] - offset) * gain).clamp(-1.0, 1.0));
            let voice = levelled.chunks(FRAME / 2).map(|half| detector.predict_f32(half)).fold(0.0, f32::max);
            self.lively[t] && voice > 0.5
        })
    }
}

/// The indices within `reach` of `centre`.
fn around(centre: usize, reach: usize, len: usize) -> Range<usize> {
    centre.saturating_sub(reach)..len.min(centre + reach + 1)
}
