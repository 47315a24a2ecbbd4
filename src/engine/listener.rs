//! Following live speech: when an utterance starts and ends, and when to read what there is of it.

use std::rc::Rc;
use std::time::Instant;

use super::Model;
use super::commits::Commits;
use crate::audio::{Piece, Resampler, SAMPLE_RATE, Speech, samples, seconds, silence_invalid};
use crate::decode::{DecodeLoop, Rules};
use crate::error::{Result, ensure};
use crate::models::{Context, Findings, Live};
use crate::options::Options;
use crate::transcript::{Gap, Segment, Timings, Transcript};

/// Decisions fall at multiples of this in the stream, so they do not depend on its chunks.
const TICK: usize = samples(0.08);
/// How much is kept while nobody speaks, and how much of the latest audio a pause is looked for in.
const RECENT: usize = samples(2.56);
/// Lengths of an utterance in seconds, with the pause that then ends it: the longer, the shorter.
const PAUSES: [(f64, f64); 4] = [(0.0, 0.7), (6.0, 0.35), (12.0, 0.15), (20.0, 0.0)];
const SHORTEST_PAUSE: usize = samples(PAUSES[2].1);
/// An utterance that has to end without a pause is cut at the quietest of this much, which is too
/// recent to hold committed words.
const FORCED_CUT: usize = samples(1.2);
/// Partials are skipped while the work is this many seconds behind the audio.
const BEHIND: f64 = 0.3;

/// How a [`Stream`](super::Stream) is fed, and how eager it is.
#[derive(Clone, Debug)]
pub struct StreamOptions {
    /// Samples per second; 16,000 by default.
    pub sample_rate: u32,
    /// Seconds of audio between two partials; 0.24 by default, and infinite for none.
    pub partial_interval: f64,
    /// Whether a pause ends an utterance, as it does by default. If not, only `finish` and length do.
    pub ends_at_pauses: bool,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self { sample_rate: SAMPLE_RATE, partial_interval: 0.24, ends_at_pauses: true }
    }
}

impl StreamOptions {
    /// Refuses a stream that the model cannot run.
    pub fn check(&self, model: &Model, options: &Options) -> Result<()> {
        model.check(options)?;
        ensure!(!model.tells_speakers(), Unsupported, "{} cannot stream", model.name());
        ensure!(!options.separate_channels, Unsupported, "a stream takes one channel");
        ensure!(
            self.partial_interval >= 0.0,
            Unsupported,
            "the interval between partials cannot be negative"
        );
        Resampler::new(self.sample_rate).map(drop)
    }
}

/// News from a [`Stream`](super::Stream).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StreamEvent {
    /// Someone has started to speak.
    Started {
        /// When.
        time: f64,
    },
    /// The open utterance so far: `committed`, then `tentative`.
    Partial {
        /// It only grows, and the final text starts with it.
        committed: String,
        /// It may still change. It starts with a space if one is needed.
        tentative: String,
        /// How far into the stream this was heard.
        time: f64,
    },
    /// An utterance has ended. This will not change.
    Final(Segment),
    /// What seemed to be an utterance has ended without text. Its tentative words are void.
    Dropped {
        /// When.
        time: f64,
    },
    /// Some speech could not be transcribed.
    Gap(Gap),
}

pub struct Listener {
    model: Model,
    settings: StreamOptions,
    resampler: Resampler,
    /// Samples that have not been looked at.
    arrived: Vec<f32>,
    /// The open utterance; or, between two, the latest audio.
    heard: Piece,
    utterance: Option<Utterance>,
    /// By how many seconds the work is behind the audio.
    debt: f64,
    pub language: Option<(String, bool)>,
    bias: Option<Rc<dyn Rules>>,
    pub timings: Timings,
}

#[derive(Default)]
struct Utterance {
    live: Live,
    commits: Commits,
    /// Its length at the last partial.
    read: usize,
}

impl Listener {
    pub fn new(model: &Model, options: &Options, settings: &StreamOptions) -> Result<Self> {
        settings.check(model, options)?;
        let (resampler, heard) =
            (Resampler::new(settings.sample_rate)?, Piece { offset: 0, samples: Vec::new() });
        let (arrived, utterance, debt, timings) = Default::default();
        let language = options.language.clone().map(|code| (code, true));
        Ok(Self {
            model: model.clone(),
            settings: settings.clone(),
            resampler,
            arrived,
            heard,
            utterance,
            debt,
            language,
            bias: model.bias(options),
            timings,
        })
    }

    pub async fn feed(
        &mut self,
        decoding: &DecodeLoop<'_>,
        options: &Options,
        samples: &[f32],
        is_end: bool,
    ) -> Result<Vec<StreamEvent>> {
        let (mut events, mut samples) = (Vec::new(), samples.to_vec());
        if silence_invalid(&mut samples) {
            let start = self.heard.end() + seconds(self.arrived.len());
            let end = start + samples.len() as f64 / f64::from(self.settings.sample_rate);
            events.push(StreamEvent::Gap(Gap {
                start,
                end,
                reason: "the audio holds values that are not numbers".into(),
            }));
        }
        self.resampler.push(&samples, &mut self.arrived)?;
        if is_end {
            self.resampler.restart(self.settings.sample_rate, &mut self.arrived)?;
        }
        let arrived = std::mem::take(&mut self.arrived);
        let (ticks, rest) = arrived.as_chunks::<TICK>();
        self.arrived = rest.to_vec();
        for tick in ticks {
            let started = Instant::now();
            self.heard.samples.extend(tick);
            self.tick(decoding, options, &mut events).await?;
            self.debt = (self.debt + started.elapsed().as_secs_f64() - seconds(TICK)).max(0.0);
        }
        if is_end {
            self.heard.samples.append(&mut self.arrived);
            self.listen_for_speech(options, &mut events);
            self.close(decoding, options, self.heard.samples.len(), 0, &mut events).await?;
        }
        Ok(events)
    }

    async fn tick(
        &mut self,
        decoding: &DecodeLoop<'_>,
        options: &Options,
        events: &mut Vec<StreamEvent>,
    ) -> Result<()> {
        self.listen_for_speech(options, events);
        let (Some(utterance), len) = (&self.utterance, self.heard.samples.len()) else { return Ok(()) };
        let pause = if options.plain {
            0
        } else {
            Speech::new(&self.heard.samples[len.saturating_sub(RECENT)..]).trailing_pause()
        };
        let mut pauses = PAUSES.iter().skip(if self.settings.ends_at_pauses { 0 } else { 2 });
        let has_ended = !options.plain
            && pauses.any(|&(length, needed)| len >= samples(length) && pause >= samples(needed));
        if has_ended || len + TICK > self.model.0.family.traits().window {
            let (cut, shared) = match pause >= SHORTEST_PAUSE {
                // The next word may have begun unnoticed, so the next utterance shares the end of the pause.
                true => (len, (pause / 2).min(SHORTEST_PAUSE)),
                false => (self.heard.pause_within(len.saturating_sub(FORCED_CUT)..len), 0),
            };
            return self.close(decoding, options, cut, shared, events).await;
        }
        if seconds(len - utterance.read) >= self.settings.partial_interval - 1e-6 && self.debt < BEHIND {
            let heard = self.read(decoding, options, true).await?;
            let Some(utterance) = &mut self.utterance else { return Ok(()) };
            utterance.read = len;
            if let Some((committed, tentative)) = utterance.commits.update(&heard.text, seconds(len)) {
                events.push(StreamEvent::Partial { committed, tentative, time: self.heard.end() });
            }
        }
        Ok(())
    }

    /// Opens an utterance if there is none, and speech has begun.
    fn listen_for_speech(&mut self, options: &Options, events: &mut Vec<StreamEvent>) {
        let len = self.heard.samples.len();
        if self.utterance.is_some() || len == 0 {
            return;
        }
        let start = if options.plain { Some(0) } else { Speech::new(&self.heard.samples).onset() };
        self.heard = self.heard.part(start.unwrap_or(len.saturating_sub(RECENT))..len);
        if start.is_some() {
            self.utterance = Some(Utterance::default());
            events.push(StreamEvent::Started { time: self.heard.start() });
        }
    }

    /// Ends the open utterance at `cut`. The next gets the rest, and `shared` samples before it.
    async fn close(
        &mut self,
        decoding: &DecodeLoop<'_>,
        options: &Options,
        cut: usize,
        shared: usize,
        events: &mut Vec<StreamEvent>,
    ) -> Result<()> {
        let rest = self.heard.part(cut - shared..self.heard.samples.len());
        if let Some(utterance) = &mut self.utterance {
            // An encoder that has gone past the cut must start again.
            utterance.live.encoder.take_if(|_| cut < self.heard.samples.len());
            self.heard.samples.truncate(cut);
            let heard = self.read(decoding, options, false).await?;
            let commits = self.utterance.take().map(|utterance| utterance.commits).unwrap_or_default();
            let spoken = Speech::new(&self.heard.samples).trim(0..self.heard.samples.len());
            let [start, end] = [spoken.start, spoken.end].map(|index| seconds(self.heard.offset + index));
            let segment = commits.finish(&heard, start, end);
            events.push(segment.map_or(StreamEvent::Dropped { time: self.heard.end() }, StreamEvent::Final));
            events.extend(heard.gaps.into_iter().map(StreamEvent::Gap));
        }
        self.heard = rest;
        Ok(())
    }

    async fn read(
        &mut self,
        decoding: &DecodeLoop<'_>,
        options: &Options,
        is_partial: bool,
    ) -> Result<Transcript> {
        let (loaded, mut transcript) = (&*self.model.0, Transcript::default());
        let Some(utterance) = &mut self.utterance else { return Ok(transcript) };
        let mut context = Context::new(options, &loaded.tokenizer, decoding, &[]);
        context.bias.clone_from(&self.bias);
        context.warned.set(self.timings.tokens > 0);
        context.language.replace(self.language.clone());
        context.live.replace(Live { is_live: true, is_partial, ..std::mem::take(&mut utterance.live) });
        let Findings { segments, gaps } = loaded.family.read(&context, self.heard.clone()).await?;
        utterance.live = context.live.take();
        self.timings.add(context.timings.take());
        // The first syllables are too little to settle a language by.
        if !is_partial {
            self.language = context.language.take();
        }
        segments.into_iter().for_each(|segment| transcript.push(segment));
        Ok(Transcript { gaps, ..transcript })
    }
}
