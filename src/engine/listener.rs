//! Following live speech: opening utterances, reading what there is of them, and closing them.

use std::rc::Rc;
use std::time::Instant;

use super::Model;
use super::commits::Commits;
use super::endpointing::{self, Cut};
use crate::audio::{Piece, Resampler, SAMPLE_RATE, Vad, samples, seconds, silence_invalid};
use crate::decode::{DecodeLoop, Rules};
use crate::error::{Result, ensure};
use crate::models::{Context, Findings, LeadIn, Live};
use crate::options::Options;
use crate::transcript::{Gap, Segment, Timings, Transcript};

/// Decisions fall at multiples of this in the stream, so they do not depend on its chunks.
const TICK: usize = samples(0.08);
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
        ensure!(!options.condition_on_previous, Unsupported, "a stream takes no prompt of previous tokens");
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
    /// Plain streams have none.
    vad: Option<Vad>,
    /// Samples that have not been looked at.
    arrived: Vec<f32>,
    /// The open utterance; or, between two, the latest audio.
    heard: Piece,
    utterance: Option<Utterance>,
    /// What ends where `heard` starts, if that was speech.
    lead_in: Option<LeadIn>,
    /// See [`Findings::continuation`].
    continuation: Option<String>,
    /// By how many seconds the work is behind the audio.
    debt: f64,
    pub language: Option<String>,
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

/// What one call of `feed` works with, and the events that it has made.
struct Call<'a> {
    decoding: &'a DecodeLoop<'a>,
    options: &'a Options,
    events: Vec<StreamEvent>,
}

impl Listener {
    pub fn new(model: &Model, options: &Options, settings: &StreamOptions) -> Result<Self> {
        settings.check(model, options)?;
        Ok(Self {
            model: model.clone(),
            settings: settings.clone(),
            resampler: Resampler::new(settings.sample_rate)?,
            vad: (!options.plain).then(Vad::default),
            arrived: Vec::new(),
            heard: Piece::default(),
            utterance: None,
            lead_in: None,
            continuation: None,
            debt: 0.0,
            language: None,
            bias: model.bias(options),
            timings: Timings::default(),
        })
    }

    pub async fn feed<'a>(
        &mut self,
        decoding: &'a DecodeLoop<'a>,
        options: &'a Options,
        samples: &[f32],
        is_end: bool,
    ) -> Result<Vec<StreamEvent>> {
        let mut call = Call { decoding, options, events: Vec::new() };
        let mut samples = samples.to_vec();
        if silence_invalid(&mut samples) {
            let start = self.heard.end() + seconds(self.arrived.len());
            let end = start + samples.len() as f64 / f64::from(self.settings.sample_rate);
            let reason = "the audio holds values that are not numbers".into();
            call.events.push(StreamEvent::Gap(Gap { start, end, reason }));
        }
        self.resampler.push(&samples, &mut self.arrived)?;
        if is_end {
            self.resampler.restart(self.settings.sample_rate, &mut self.arrived)?;
        }
        let arrived = std::mem::take(&mut self.arrived);
        let (ticks, rest) = arrived.as_chunks::<TICK>();
        for tick in ticks {
            let started = Instant::now();
            self.hear(tick);
            self.tick(&mut call).await?;
            self.debt = (self.debt + started.elapsed().as_secs_f64() - seconds(TICK)).max(0.0);
        }
        if is_end {
            self.hear(rest);
            self.vad.iter_mut().for_each(|vad| vad.finish(&mut self.heard.frames));
            self.listen_for_speech(&mut call).await?;
            self.close(&mut call, Cut::at(self.heard.len())).await?;
            self.heard.frames.clear();
            self.lead_in = None;
        } else {
            self.arrived = rest.to_vec();
        }
        Ok(call.events)
    }

    fn hear(&mut self, samples: &[f32]) {
        self.heard.samples.extend(samples);
        self.vad.iter_mut().for_each(|vad| vad.push(samples, &mut self.heard.frames));
    }

    async fn tick(&mut self, call: &mut Call<'_>) -> Result<()> {
        self.listen_for_speech(call).await?;
        let family = &self.model.0.family;
        let cut = match &self.utterance {
            None => endpointing::background_end(&self.heard, family.cutting(call.options).longest),
            Some(_) if self.heard.len() + TICK > family.traits().window => {
                Some(endpointing::forced(&self.heard))
            }
            Some(_) if call.options.plain => None,
            Some(_) => endpointing::utterance_end(&self.heard, self.settings.ends_at_pauses),
        };
        if let Some(cut) = cut {
            return self.close(call, cut).await;
        }
        let is_due = |utterance: &mut Utterance| {
            seconds(self.heard.len() - utterance.read) >= self.settings.partial_interval - 1e-6
                && self.debt < BEHIND
        };
        if let Some(mut utterance) = self.utterance.take_if(is_due) {
            let result = self.read_partial(call, &mut utterance).await;
            self.utterance = Some(utterance);
            result?;
        }
        Ok(())
    }

    /// Opens an utterance if there is none, and sure speech has begun.
    async fn listen_for_speech(&mut self, call: &mut Call<'_>) -> Result<()> {
        if self.utterance.is_some() || self.heard.len() == 0 {
            return Ok(());
        }
        let first_region = self.heard.speech().regions().first().map(|region| region.start);
        let Some(start) = first_region.or(call.options.plain.then_some(0)) else { return Ok(()) };
        if start > 0 {
            self.close(call, Cut::at(start)).await?;
        }
        self.utterance = Some(Utterance::default());
        call.events.push(StreamEvent::Started { time: self.heard.start() });
        Ok(())
    }

    async fn read_partial(&mut self, call: &mut Call<'_>, utterance: &mut Utterance) -> Result<()> {
        utterance.live.is_partial = true;
        utterance.read = self.heard.len();
        let mut findings = self.read(call, &mut utterance.live, self.heard.clone(), Piece::default()).await?;
        findings.continue_sentence(self.continuation.clone());
        let heard = transcript(findings);
        let update = utterance.commits.update(&heard, self.heard.duration());
        if let Some((committed, tentative)) = update {
            call.events.push(StreamEvent::Partial { committed, tentative, time: self.heard.end() });
        }
        Ok(())
    }

    /// Reads what was heard until `cut`. Without an open utterance, that makes events only if it has text.
    async fn close(&mut self, call: &mut Call<'_>, cut: Cut) -> Result<()> {
        let piece = self.heard.part(0..cut.end);
        let following = self.heard.part(cut.end..self.heard.len());
        let span = piece.start()..piece.end();
        let was_open = self.utterance.is_some();
        let Utterance { mut live, commits, .. } = self.utterance.take().unwrap_or_default();
        live.is_partial = false;
        let lead_in = self.lead_in.take().filter(|_| was_open);
        live.lead_in.clone_from(&lead_in);
        let mut findings = match was_open || !piece.speech().doubtful_sounds().is_empty() {
            true => self.read(call, &mut live, piece, following).await?,
            false => Findings::default(),
        };
        let closed = self.heard.part(0..cut.next);
        self.heard = self.heard.part(cut.next..self.heard.len());
        findings.continue_sentence(self.continuation.take());
        self.continuation = findings.continuation.take();

        let mut heard = transcript(findings);
        if commits.lack_words_of(&heard.text) {
            let reason = "words that were already committed leave out some speech".into();
            heard.gaps.push(Gap { start: span.start, end: span.end, reason });
        }
        let start = heard.segments.first().map_or(span.start, |first| first.start);
        let end = heard.segments.last().map_or(span.end, |last| last.end);
        match commits.finish(&heard, start, end) {
            Some(segment) if was_open => {
                self.lead_in = LeadIn::after(lead_in, &closed, &heard.text);
                call.events.push(StreamEvent::Final(segment));
            }
            Some(segment) => {
                call.events.extend([StreamEvent::Started { time: start }, StreamEvent::Final(segment)])
            }
            None if was_open => call.events.push(StreamEvent::Dropped { time: span.end }),
            None => {}
        }
        call.events.extend(heard.gaps.into_iter().map(StreamEvent::Gap));
        Ok(())
    }

    async fn read(
        &mut self,
        call: &Call<'_>,
        live: &mut Live,
        piece: Piece,
        following: Piece,
    ) -> Result<Findings> {
        let loaded = &*self.model.0;
        let mut context = Context::new(call.options, &loaded.tokenizer, call.decoding, &[]);
        context.bias.clone_from(&self.bias);
        context.warned.set(self.timings.tokens > 0);
        context.languages.borrow_mut().extend(self.language.clone().map(|code| (0, code)));
        context.live.replace(std::mem::take(live));
        let findings = loaded.family.read(&context, piece, following).await?;
        *live = context.live.take();
        self.timings.add(context.timings.take());
        self.language = context.languages.take().into_values().next_back();
        Ok(findings)
    }
}

fn transcript(Findings { segments, gaps, .. }: Findings) -> Transcript {
    let mut transcript = Transcript { gaps, ..Transcript::default() };
    segments.into_iter().for_each(|segment| transcript.push(segment));
    transcript
}
