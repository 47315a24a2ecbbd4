//! Voice activity detection (VAD) on a stream of samples, at any level.

use std::array::from_fn;
use std::sync::LazyLock;

use super::silero::{CONTEXT, FRAME, Input, SILERO, State};
use crate::kernels::Isa;

/// From this probability on, speech is sure.
pub const SURE: f32 = 0.9;
/// The highest sensitivity multiplies the odds of speech by this, and the lowest divides them by it.
const WIDEST_ODDS: f32 = 50.0;
/// Silero misses quiet speech, so it hears the loudest nearby frame at this RMS level.
const LEVEL: f32 = 0.2;
/// The gain falls this many frames before a loud one, which keeps the shape of a word's onset.
const LOOKAHEAD: usize = 2;
/// It rises again by 20 dB a second.
const RELEASE: f32 = 0.929;
/// Nothing below -120 dBFS is turned up in full.
const QUIETEST: f32 = 1e-6;
/// Silero doubts speech that has empty bands, as a telephone's has. So it also hears white noise, at
/// 40 dB below `LEVEL`.
static DITHER: LazyLock<[Input; 16]> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(0);
    from_fn(|_| from_fn(|_| 0.01 * LEVEL * 12f32.sqrt() * (rng.f32() - 0.5)))
});
/// Silero comes to take a word that is said again and again, such as a number's zeros, for noise. So
/// it starts afresh where a loud frame follows two hushed ones, if it has heard speech within so many
/// frames. In other sound, that would only give false alarms. Both levels are shares of the envelope.
const HUSHED: f32 = 0.06;
const LOUD: f32 = 0.4;
const RECENT_FRAMES: usize = 32;
/// Silero is surest of a short word just after it, so it hears this many frames of silence after the end.
const TAIL: usize = 4;
/// As many frames as the core's cache holds beside the weights.
const BATCH: usize = 48;

/// What is known of 32 ms of audio.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    /// Of speech.
    pub probability: f32,
    /// RMS, without any constant offset.
    pub level: f32,
    /// Whether it was sure speech in the chunk that it was cut from.
    pub is_sure: bool,
}

/// Analyses each sample once. The frames do not depend on how the samples are divided among calls.
pub struct Vad {
    /// The context of the next frame, and all that has come since.
    waiting: Vec<f32>,
    envelope: f32,
    /// How many frames have been analysed.
    count: usize,
    /// How many were hushed since the last loud one.
    hushed_frames: usize,
    /// The count until which the latest speech is recent.
    recent_until: usize,
    state: State,
    sensitivity: Option<f32>,
}

impl Vad {
    /// See [`Options::vad_sensitivity`](crate::Options::vad_sensitivity).
    pub fn new(sensitivity: Option<f32>) -> Self {
        Self {
            sensitivity,
            waiting: vec![0.0; CONTEXT],
            envelope: 0.0,
            count: 0,
            hushed_frames: 0,
            recent_until: 0,
            state: State::default(),
        }
    }

    /// Appends the frames that `samples` complete. They trail the audio by the lookahead.
    pub fn push(&mut self, samples: &[f32], frames: &mut Vec<Frame>) {
        for samples in samples.chunks(BATCH * FRAME) {
            self.waiting.extend(samples);
            self.analyse(frames);
        }
    }

    /// Appends the remaining frames, and those of the tail, and starts anew.
    pub fn finish(&mut self, frames: &mut Vec<Frame>) {
        let count = (self.waiting.len() - CONTEXT).div_ceil(FRAME);
        self.waiting.resize(CONTEXT + (count + TAIL + LOOKAHEAD) * FRAME, 0.0);
        self.analyse(frames);
        *self = Self::new(self.sensitivity);
    }

    fn analyse(&mut self, frames: &mut Vec<Frame>) {
        let windows = self.waiting.windows(CONTEXT + FRAME).step_by(FRAME);
        let mut inputs: Vec<Input> = windows.filter_map(<[f32]>::first_chunk).copied().collect();
        let levels: Vec<f32> = inputs.iter_mut().map(centre).collect();
        inputs.truncate(levels.len().saturating_sub(LOOKAHEAD));
        let first = self.count;
        let mut onsets = Vec::new();
        for (input, ahead) in inputs.iter_mut().zip(levels.windows(1 + LOOKAHEAD)) {
            self.prepare(input, ahead);
            let is_loud = ahead[0] >= HUSHED * self.envelope
                && ahead.iter().any(|&level| level >= LOUD * self.envelope);
            onsets.push(is_loud && self.hushed_frames >= 2);
            if is_loud {
                self.hushed_frames = 0;
            } else if ahead[0] < HUSHED * self.envelope {
                self.hushed_frames += 1;
            }
        }
        let mut probabilities = Vec::new();
        for run in onsets.chunk_by(|_, &is_onset| !is_onset) {
            let done = probabilities.len();
            if run[0] && first + done < self.recent_until {
                self.state = State::default();
            }
            probabilities.extend(SILERO.forward(Isa::best(), &inputs[done..][..run.len()], &mut self.state));
            if let Some(latest) = probabilities.iter().rposition(|&probability| probability >= SURE) {
                self.recent_until = first + latest + RECENT_FRAMES;
            }
        }
        frames.extend(probabilities.into_iter().zip(levels).map(|(probability, level)| Frame {
            probability:
                self.sensitivity.map_or(probability, |sensitivity| weighted(probability, sensitivity)),
            level,
            is_sure: false,
        }));
        self.waiting.drain(..inputs.len() * FRAME);
    }

    /// Levels and dithers a frame, given its level and those of the lookahead.
    fn prepare(&mut self, input: &mut Input, levels: &[f32]) {
        self.envelope = levels.iter().copied().fold(QUIETEST.max(RELEASE * self.envelope), f32::max);
        let gain = LEVEL / self.envelope;
        let dither = &DITHER[self.count % DITHER.len()];
        input.iter_mut().zip(dither).for_each(|(sample, noise)| *sample = *sample * gain + noise);
        self.count += 1;
    }
}

/// Changes the odds of speech, so that every threshold moves at once.
fn weighted(probability: f32, sensitivity: f32) -> f32 {
    let gain = WIDEST_ODDS.powf(2.0 * sensitivity - 1.0);
    gain * probability / (1.0 + (gain - 1.0) * probability)
}

/// Takes the mean out of `input`, and returns the RMS of the rest.
fn centre(input: &mut Input) -> f32 {
    let (mean, variance) = Isa::best().moments(input);
    input.iter_mut().for_each(|sample| *sample -= mean);
    variance.sqrt()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Audio;
    use crate::testing::seeded;

    fn analyse<'a>(parts: impl IntoIterator<Item = &'a [f32]>) -> Vec<Frame> {
        let mut vad = Vad::new(None);
        let mut frames = Vec::new();
        parts.into_iter().for_each(|part| vad.push(part, &mut frames));
        vad.finish(&mut frames);
        frames
    }

    proptest! {
        #![proptest_config(seeded(30))]

        #[test]
        fn frames_depend_on_neither_the_calls_nor_the_level(len in 0..60_000usize, step in 1..30_000usize, decibels in -40.0..90.0f32) {
            let pcm = &Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap()[4_000..][..len];
            let whole = analyse([pcm]);
            prop_assert_eq!(whole.len(), len.div_ceil(FRAME) + TAIL);
            prop_assert_eq!(&analyse(pcm.chunks(step)), &whole);

            let scaled = Vec::from_iter(pcm.iter().map(|sample| sample * 10f32.powf(decibels / 20.0)));
            for (scaled, whole) in analyse([&scaled[..]]).iter().zip(&whole) {
                prop_assert!((scaled.probability - whole.probability).abs() < 1e-3);
            }
        }
    }
}
