//! Which language a window is in, and where within it another starts.

use std::ops::Range;
use std::sync::Arc;

use super::encoder::SAMPLES_PER_FRAME;
use super::model::Whisper;
use crate::audio::{Chunk, samples};
use crate::compute::Compute;
use crate::decode::logits::{argmax, log_sum_exp};
use crate::decode::{Encoded, first_logits};
use crate::error::Result;

/// The language that was spoken so far stays unless another is this much likelier, as a log. Less
/// speech than `AMPLE_SPEECH` seconds needs more, in proportion.
const HYSTERESIS: f32 = 2.0;
const AMPLE_SPEECH: f32 = 4.0;
/// A language holds for later chunks, and for the parts of its own, only after so many seconds of speech.
const ENOUGH_SPEECH: f32 = 1.5;
/// The probability from which a language is sure. A wrong one makes Whisper translate.
const SURE: f32 = 0.9;
/// To find a change, the decoder is shown stretches of this length, one every `STRIDE`.
const STRETCH: usize = samples(3.0);
const STRIDE: usize = samples(1.5);
/// A change lies in a pause of this length, and raises the stretches' log-probabilities by so much.
const LEAST_PAUSE: usize = samples(0.25);
const LEAST_GAIN: f32 = 8.0;
/// A pause with this share of the best gain is as good.
const NEARLY: f32 = 0.7;
/// The logit of a language that the caller rules out. It is finite, since it gets multiplied by 0.
const RULED_OUT: f32 = -1e4;

/// The language that a window is decoded in.
pub struct Choice {
    /// Into the model's languages.
    pub index: usize,
    /// Each language's code and probability; empty if the caller has named one.
    pub probs: Arc<[(String, f32)]>,
    /// Whether there is enough speech to tell, and yet it is neither sure nor the language so far.
    pub is_unsure: bool,
}

/// The language of a chunk that follows speech in `previous`, which is an index too.
pub fn detect(
    model: &Whisper,
    compute: &mut Compute,
    audio: &Encoded,
    chunk: &Chunk,
    previous: Option<usize>,
    possible: &[String],
) -> Result<Choice> {
    let frames = audio.frames();
    let log_probs = log_probs(model, compute, audio, frames, &[frames], possible)?.concat();
    let best = argmax(&log_probs).unwrap_or(0);
    let spoken = chunk.speech().spoken_seconds(0..chunk.len()) as f32;
    let lead_over = |other: usize| (log_probs[best] - log_probs[other]) * (spoken / AMPLE_SPEECH).min(1.0);
    let index = previous.filter(|&previous| lead_over(previous) < HYSTERESIS).unwrap_or(best);
    let codes = model.tokens.languages.iter().map(|(code, _)| code.clone());
    let probs = codes.zip(log_probs.iter().map(|log_prob| log_prob.exp())).collect();
    let is_unsure =
        has_enough_speech(chunk, 0..chunk.len()) && log_probs[index].exp() < SURE && previous != Some(best);
    Ok(Choice { index, probs, is_unsure })
}

/// Whether `range` has enough speech to tell its language by.
pub fn has_enough_speech(chunk: &Chunk, range: Range<usize>) -> bool {
    chunk.speech().spoken_seconds(range) as f32 >= ENOUGH_SPEECH
}

/// A pause at the edge of some speech that another language fits far better than the chunk's main one.
pub fn find_change(
    model: &Whisper,
    compute: &mut Compute,
    audio: &Encoded,
    chunk: &Chunk,
    possible: &[String],
) -> Result<Option<usize>> {
    let speech = chunk.speech();
    let has_speech = |range: Range<usize>| has_enough_speech(chunk, range);
    let mut pauses = speech.pauses();
    pauses.retain(|pause| {
        pause.len() >= LEAST_PAUSE && has_speech(0..pause.start) && has_speech(pause.end..chunk.len())
    });
    let ends = (STRETCH..chunk.len() + STRIDE).step_by(STRIDE).map(|end| end.min(chunk.len()));
    let ends: Vec<_> = ends.filter(|&end| end >= STRETCH && has_speech(end - STRETCH..end)).collect();
    if pauses.is_empty() || ends.is_empty() {
        return Ok(None);
    }
    let last_frames = Vec::from_iter(ends.iter().map(|end| end / SAMPLES_PER_FRAME));
    let stretches = log_probs(model, compute, audio, STRETCH / SAMPLES_PER_FRAME, &last_frames, possible)?;
    // For each language, the log-probability of all before `end`. A stretch counts by its share of speech
    // there.
    let sums_until = |end: usize| {
        let mut sums = vec![0.0; model.tokens.languages.len()];
        for (&own_end, log_probs) in ends.iter().zip(&stretches) {
            let before = speech.spoken_seconds(own_end - STRETCH..end.min(own_end));
            let share = (before / speech.spoken_seconds(own_end - STRETCH..own_end)) as f32;
            sums.iter_mut().zip(log_probs).for_each(|(sum, log_prob)| *sum += share * log_prob);
        }
        sums
    };
    let edges = Vec::from_iter(
        pauses.iter().map(|pause| pause.end).chain([0, chunk.len()]).map(|end| (end, sums_until(end))),
    );
    let main = argmax(&sums_until(chunk.len())).unwrap_or(0);
    // How much better than the main language another fits the speech between two edges.
    let lead = |from: &[f32], to: &[f32]| {
        from.iter().zip(to).map(|(from, to)| to - from).fold(f32::MIN, f32::max) - (to[main] - from[main])
    };
    // The best lead of any stretch of speech that starts or ends at an edge.
    let gain = |(edge, own): &(usize, Vec<f32>)| {
        let apart = edges.iter().filter(|(other, _)| has_speech(*edge.min(other)..*edge.max(other)));
        apart
            .map(|(other, sums)| if other < edge { lead(sums, own) } else { lead(own, sums) })
            .fold(0.0, f32::max)
    };
    let gains: Vec<_> = edges[..pauses.len()].iter().map(gain).collect();
    let most = gains.iter().copied().fold(0.0, f32::max);
    // The stretches place a change only roughly; of the pauses near it, the longest is the likeliest.
    let near = pauses.into_iter().zip(gains).filter(|&(_, gain)| gain >= NEARLY * most && most >= LEAST_GAIN);
    Ok(near.map(|(pause, _)| pause).max_by_key(Range::len).map(|pause| chunk.cut_in(pause)))
}

/// The log-probability of each language, for the `len` frames before each of `ends`. If `possible` is empty,
/// all are.
fn log_probs(
    model: &Whisper,
    compute: &mut Compute,
    audio: &Encoded,
    len: usize,
    ends: &[usize],
    possible: &[String],
) -> Result<Vec<Vec<f32>>> {
    let logits =
        compute.run_decoder(|runner| first_logits(runner, model, audio, model.tokens.start, len, ends))?;
    let of_languages = |row: &[f32]| {
        let logit = |(code, token): &(String, u32)| {
            if possible.is_empty() || possible.contains(code) { row[*token as usize] } else { RULED_OUT }
        };
        let logits = Vec::from_iter(model.tokens.languages.iter().map(logit));
        let total = log_sum_exp(&logits);
        logits.into_iter().map(|logit| logit - total).collect()
    };
    Ok(logits.values.chunks(logits.width).map(of_languages).collect())
}
