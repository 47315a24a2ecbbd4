//! Embedding the speech of each chunk, once a family has transcribed it.
//!
//! The words' times say where the VAD's speech is, and where it may be cut. So a sound that gives no text, such
//! as music or a cough, is never taken for a speaker. If the embedding fails, the text stays, with a gap.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use futures_util::future::LocalBoxFuture;

use super::model::{LONGEST_INPUT, SAMPLES_PER_FRAME, SpeakerModel};
use super::voice::{EmbeddedWindow, Voice};
use super::windows::{MARGIN, windows, words_of};
use crate::audio::{Chunk, samples};
use crate::compute::{Compute, yield_now};
use crate::error::{Error, Result};
use crate::graph::Runner;
use crate::models::{ChunkResult, Input, Recognizer};
use crate::transcript::{Gap, GapKind, Segment, Word};

const SHORTEST_INPUT: usize = samples(0.3);
/// A word's embedding is pooled from at least so many frames, which is 0.4 s.
const WORD_FRAMES: usize = 20;
/// Each window is brought to this RMS level, since the features' floor would make a quiet voice another one.
const LEVEL: f32 = 0.05;
/// No speech counts for less than this many seconds, however doubtful its words are.
const LEAST_SECONDS: f32 = 0.01;
/// The worker's other tasks, and a cancellation, wait for no more windows than this.
const WINDOWS_AT_ONCE: usize = 24;

/// A family's recognizer, with the speaker model after it.
pub struct Embedder {
    pub recognizer: Box<dyn Recognizer>,
    pub model: Arc<SpeakerModel>,
}

impl Recognizer for Embedder {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            let chunk = input.chunk.clone();
            let (early_sender, early_segments) = mpsc::channel();
            let report_early = Box::new(move |result: ChunkResult| {
                let _ = early_sender.send(result.segments.clone());
                (input.report_early)(result);
            });
            let mut result = self.recognizer.recognize(Input { report_early, ..input }, compute).await?;
            let segments = Vec::from_iter(early_segments.try_iter().flatten().chain(result.segments.clone()));
            match embed_segments(&self.model, compute, &chunk, &segments).await {
                Ok(windows) => result.windows = windows,
                Err(Error::Cancelled) => {}
                Err(error) => {
                    let reason = format!("the speakers could not be told apart: {error}");
                    result.gaps.push(Gap::new(GapKind::Failed, chunk.start()..chunk.end(), reason));
                }
            }
            Ok(result)
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        Some(Box::new(Self { recognizer: self.recognizer.fork()?, model: self.model.clone() }))
    }
}

async fn embed_segments(
    model: &SpeakerModel,
    compute: &mut Compute,
    chunk: &Chunk,
    segments: &[Segment],
) -> Result<Vec<EmbeddedWindow>> {
    let mut embedded = Vec::new();
    for turn in segments.chunk_by(|a, b| a.speaker == b.speaker) {
        let words = Vec::from_iter(turn.iter().flat_map(words_of));
        for words in windows(&words) {
            let started = Instant::now();
            let window = compute.with_runner(|runner| embed_window(model, runner, chunk, words))?;
            compute.timings.speakers += started.elapsed();
            embedded.push(EmbeddedWindow { speaker: turn[0].speaker, ..window });
            if embedded.len().is_multiple_of(WINDOWS_AT_ONCE) {
                yield_now().await;
            }
        }
    }
    Ok(embedded)
}

/// There is at least one word.
fn embed_window(
    model: &SpeakerModel,
    runner: &mut Runner,
    chunk: &Chunk,
    words: &[Word],
) -> Result<EmbeddedWindow> {
    let [start, end] =
        [words[0].start - MARGIN, words[words.len() - 1].end + MARGIN].map(|time| chunk.index(time));
    let len = end.saturating_sub(start).clamp(SHORTEST_INPUT, LONGEST_INPUT);
    let range = centred(start.midpoint(end), len, chunk.len());
    let mut audio = at_level(&chunk.samples[range.clone()]);
    audio.resize(len, 0.0);

    let frames = len / SAMPLES_PER_FRAME;
    let frame_at = |time: f64| chunk.index(time).saturating_sub(range.start) / SAMPLES_PER_FRAME;
    let frames_of = |word: &Word| {
        let [start, end] = [word.start, word.end].map(frame_at);
        centred(start.midpoint(end), end.saturating_sub(start).max(WORD_FRAMES), frames)
    };
    let spans = Vec::from_iter(std::iter::once(0..frames).chain(words.iter().map(frames_of)));
    let mut embeddings = model.embed(runner, &audio, &spans)?;

    // Doubtful words are often of several people at once, or of nobody.
    let confidence = words.iter().map(|word| word.confidence).sum::<f32>() / words.len() as f32;
    let seconds = (crate::audio::seconds(range.len()) as f32 * confidence).max(LEAST_SECONDS);
    let voice = Voice::new(embeddings.remove(0), seconds);
    Ok(EmbeddedWindow { voice, speaker: None, words: words.iter().cloned().zip(embeddings).collect() })
}

/// A range of `len` around `middle`, which is moved, and if need be shortened, to lie below `limit`.
fn centred(middle: usize, len: usize, limit: usize) -> Range<usize> {
    let start = middle.saturating_sub(len / 2).min(limit.saturating_sub(len));
    start..limit.min(start + len)
}

fn at_level(samples: &[f32]) -> Vec<f32> {
    let count = samples.len() as f64;
    let offset = samples.iter().map(|&x| f64::from(x)).sum::<f64>() / count;
    let power = samples.iter().map(|&x| (f64::from(x) - offset).powi(2)).sum::<f64>() / count;
    let gain = if power > 0.0 { f64::from(LEVEL) / power.sqrt() } else { 0.0 };
    samples.iter().map(|&x| ((f64::from(x) - offset) * gain) as f32).collect()
}
