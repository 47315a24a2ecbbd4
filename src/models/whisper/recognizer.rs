//! Running Whisper on a chunk: its language, its prompt, the retries at higher temperatures, and its
//! segments.
//!
//! Chunks run at the same time, yet each needs the language of the one before. So a recognizer sends
//! its fork a [`History`] once it is about to decode, and the fork waits for that after encoding.
//! It holds the language of the chunk's first attempt.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;

use super::encoder::SAMPLES_PER_FRAME;
use super::language;
use super::model::Whisper;
use super::prompt::PrecedingText;
use crate::audio::{Chunk, ChunkLengths, seconds};
use crate::compute::Compute;
use crate::decode::{DecodeRequest, DecodeResult, Encoded, PaddingFrames, TokenQuery, encode_windows};
use crate::error::{Error, Result};
use crate::models::alignment::Aligner;
use crate::models::attempt::{Attempt, Attempter, Fault, Languages, Padding, Purpose, Quirks};
use crate::models::generator::Generator;
use crate::models::loops::plausible_tokens;
use crate::models::{
    Capabilities, ChunkResult, Family, Input, InputKind, PromptUse, Recognizer, Settings, VocabularyUse,
    checks,
};
use crate::options::{Options, Timestamps};
use crate::transcript::Segment;

/// What the caches of encoded audio may take on the CPU, over all the chunks of a batch.
const BATCH_BYTES: usize = 512 << 20;
/// The reference's.
const TEMPERATURE_STEP: f32 = 0.2;
/// A wide model takes seconds over a lead-in, so a stream cannot afford one for most utterances.
const WIDE_LEAD_IN_BELOW: f32 = -0.5;

impl Family for Whisper {
    fn capabilities(&self) -> Capabilities {
        let batch = (BATCH_BYTES / self.shape.cache_bytes(self.encoder.frames)).clamp(1, 8);
        Capabilities {
            longest_input: self.encoder.window(),
            chunks_per_batch: batch,
            bytes_per_slot: self.shape.cache_bytes(self.encoder.frames + self.shape.positions),
            most_workers: batch / 2,
            prompt: PromptUse::PrecedingText,
            vocabulary: VocabularyUse::Bias,
            streams: true,
            pads_to_window: true,
            translates: self.tokens.translate.is_some(),
            times_segments: true,
            times_words: true,
            ..Generator::capabilities()
        }
    }

    fn vocab_size(&self) -> usize {
        self.shape.vocab_size
    }

    /// Attention makes longer chunks cost more for each second. Shorter ones lose accuracy with whisper-tiny.
    /// No cut may leave a full window, whose last sentence Whisper takes for unfinished and leaves out.
    fn chunk_lengths(&self, _: &Options) -> ChunkLengths {
        let window = self.encoder.window();
        let (shortest, longest) = match self.sampling {
            Some(_) => (window * 2 / 5, window * 4 / 5),
            // Every chunk costs a whole window.
            None => (window * 2 / 3, window * 14 / 15),
        };
        ChunkLengths { shortest, longest, whole: window, overlap: 0 }
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        Ok(Box::new(WhisperRecognizer {
            preceding_text: PrecedingText::new(&self, settings.clone())?,
            generator: Generator::new(self.clone(), settings).biased_to_vocabulary(),
            model: self,
            history: History::default(),
            detected: BTreeMap::new(),
            padding: PaddingFrames::All,
            from_parent: None,
            to_fork: None,
        }))
    }
}

struct WhisperRecognizer {
    model: Arc<Whisper>,
    generator: Generator,
    preceding_text: PrecedingText,
    history: History,
    /// The languages that were detected within the current chunk, by the sample at which each starts.
    detected: BTreeMap<usize, usize>,
    /// For the current chunk's next attempt.
    padding: PaddingFrames,
    from_parent: Option<oneshot::Receiver<History>>,
    to_fork: Option<oneshot::Sender<History>>,
}

/// What a chunk needs to know of those before it.
#[derive(Clone, Copy, Default)]
struct History {
    /// An index into the model's languages.
    language: Option<usize>,
    /// When the first speech ends, which is all that the caller's prompt is for.
    first_speech_end: Option<f64>,
}

impl Recognizer for WhisperRecognizer {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(self.recognize_chunk(input, compute))
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        if self.generator.settings.options.condition_on_previous {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        self.to_fork = Some(sender);
        Some(Box::new(Self {
            model: self.model.clone(),
            generator: self.generator.clone(),
            preceding_text: self.preceding_text.clone(),
            history: History::default(),
            detected: BTreeMap::new(),
            padding: PaddingFrames::All,
            from_parent: Some(receiver),
            to_fork: None,
        }))
    }
}

impl Attempter for WhisperRecognizer {
    fn quirks(&self) -> Quirks {
        Quirks {
            splices_regions: true,
            lead_in_below: Some(if self.model.is_wide {
                WIDE_LEAD_IN_BELOW
            } else {
                Quirks::USUAL_LEAD_IN_BELOW
            }),
            languages: if self.model.tokens.languages.is_empty() {
                Languages::English
            } else {
                Languages::Most
            },
            // Checking a cut costs an attempt, padding and all.
            sentence_pause: 0.6,
            paddings: &[Padding { before: 2.0, after: 0.0 }],
            least_lone_confidence: 0.0,
        }
    }

    fn attempt<'a>(
        &'a mut self,
        compute: &'a mut Compute,
        chunk: &'a Chunk,
        purpose: Purpose,
    ) -> LocalBoxFuture<'a, Result<Attempt>> {
        Box::pin(self.run_attempt(compute, chunk, purpose))
    }

    fn stop_shortcuts(&mut self) {
        self.padding = PaddingFrames::All;
    }

    fn forget_previous_text(&mut self) {
        self.preceding_text.interrupt();
    }
}

impl WhisperRecognizer {
    async fn recognize_chunk(&mut self, input: Input, compute: &mut Compute) -> Result<ChunkResult> {
        if !matches!(input.kind, InputKind::Recording) {
            // Each utterance of a stream gets the prompt.
            self.history.first_speech_end = None;
        }
        let settings = self.generator.settings.clone();
        let is_exact =
            settings.options.plain || settings.options.whole_window || self.model.sampling.is_none();
        self.padding = if is_exact { PaddingFrames::All } else { PaddingFrames::Sampled };
        let result = checks::recognize(self, &settings, compute, &input).await;

        // A chunk without speech has made no attempt, and still passes the history on.
        self.receive_history().await;
        self.send_history();
        self.history = self.latest_history();
        self.detected.clear();
        if !matches!(input.kind, InputKind::Partial) {
            self.generator.forget_draft();
        }

        let result = result?;
        if settings.options.condition_on_previous {
            self.preceding_text.append(result.clone());
        }
        let language = self.history.language.map(|index| self.model.tokens.languages[index].0.clone());
        Ok(ChunkResult { language, ..result })
    }

    async fn receive_history(&mut self) {
        if let Some(from_parent) = self.from_parent.take() {
            // A parent that has panicked sends none.
            self.history = from_parent.await.unwrap_or_default();
        }
    }

    fn send_history(&mut self) {
        if let Some(to_fork) = self.to_fork.take() {
            let _ = to_fork.send(self.latest_history());
        }
    }

    fn latest_history(&self) -> History {
        History { language: self.language_at(usize::MAX), ..self.history }
    }

    /// The language that is known to be spoken at a sample of the recording, or last before it.
    fn language_at(&self, offset: usize) -> Option<usize> {
        self.detected.range(..=offset).next_back().map(|(_, &language)| language).or(self.history.language)
    }

    async fn run_attempt(
        &mut self,
        compute: &mut Compute,
        chunk: &Chunk,
        purpose: Purpose,
    ) -> Result<Attempt> {
        let model = self.model.clone();
        let settings = self.generator.settings.clone();
        let tokens = &model.tokens;
        let options = &settings.options;

        let padding = self.padding;
        let window = compute.time_mel(|| model.encoder.spectrogram(&chunk.samples, padding));
        let audio = encode_windows(compute, model.clone(), vec![window]).await?.remove(0);
        let took_shortcut = audio.frames() < model.encoder.frames;
        let may_change =
            purpose == Purpose::Speech && options.language.is_none() && !tokens.languages.is_empty();
        let possible = &self.generator.settings.options.possible_languages;
        let change =
            if may_change { language::find_change(&model, compute, &audio, chunk, possible)? } else { None };

        self.receive_history().await;
        let mut preceding = Vec::new();
        // Given a scrap or a noise, Whisper tends to repeat its prompt.
        if purpose != Purpose::Trial {
            let first_speech_end = self.history.first_speech_end.unwrap_or(chunk.end());
            self.history.first_speech_end = Some(first_speech_end);
            preceding = self.preceding_text.tokens(chunk.start() < first_speech_end)?;
        }
        if change.is_some() {
            return Ok(Attempt { language_change: change, ..Attempt::default() });
        }
        let choice = self.choose_language(compute, &audio, chunk, purpose)?;
        let language = choice.as_ref().map(|choice| &tokens.languages[choice.index]);
        self.send_history();

        let mut task = vec![tokens.start];
        if let Some((_, language_token)) = language {
            let task_token = tokens.translate.filter(|_| options.translate).unwrap_or(tokens.transcribe);
            task.extend([*language_token, task_token]);
        }
        let is_timed = options.timestamps != Timestamps::None;
        let untimed_task = [&task[..], &[tokens.no_timestamps]].concat();
        let prompt = [&preceding[..], if is_timed { &task } else { &untimed_task }].concat();
        let mut request = self.generator.request(audio.clone(), prompt, plausible_tokens(chunk.duration()));
        request.processors.extend(tokens.processors(is_timed.then_some(model.encoder.frames)));
        request.query = Some(TokenQuery { position: preceding.len(), token: tokens.no_speech });
        if purpose == Purpose::Forced {
            // A timestamp comes before the word.
            self.generator.require_tokens(&mut request, 1 + usize::from(is_timed));
        }
        // With sampled padding, a loop is first tried again with the whole window.
        let (result, fault) = if purpose == Purpose::Forced && !took_shortcut {
            self.decode_with_fallback(compute, request, chunk).await?
        } else {
            self.generator.decode_with_retry(compute, request, chunk, purpose).await?
        };

        let (mut segments, segment_tokens) = self.split_at_timestamps(chunk, &result);
        for segment in &mut segments {
            segment.language = language.map(|(code, _)| code.clone());
            segment.decoding.language_probs =
                choice.as_ref().map(|choice| choice.probs.clone()).unwrap_or_default();
        }
        let aligner = Aligner {
            decoder: model.clone(),
            tokenizer: settings.tokenizer.clone(),
            audio,
            samples_per_frame: SAMPLES_PER_FRAME,
            prompt: untimed_task,
            heads: model.alignment_heads.clone(),
            tokens: segment_tokens,
        };
        let evidence = self.generator.evidence(&result);
        Ok(Attempt {
            segments,
            fault,
            language_change: None,
            word_timer: Some(Box::new(aligner)),
            evidence,
            took_shortcut,
            is_language_unsure: choice.is_some_and(|choice| choice.is_unsure),
        })
    }

    /// The caller's language or the detected one. `None` for an English-only model.
    fn choose_language(
        &mut self,
        compute: &mut Compute,
        audio: &Encoded,
        chunk: &Chunk,
        purpose: Purpose,
    ) -> Result<Option<language::Choice>> {
        let languages = &self.model.tokens.languages;
        if languages.is_empty() {
            return Ok(None);
        }
        if let Some(code) = &self.generator.settings.options.language {
            let index = languages.iter().position(|(known, _)| known == code);
            let unknown = || Error::Unsupported(format!("the model has no token for the language {code:?}"));
            return index
                .map(|index| Some(language::Choice { index, probs: Arc::default(), is_unsure: false }))
                .ok_or_else(unknown);
        }
        let previous = self.language_at(chunk.offset);
        let possible = &self.generator.settings.options.possible_languages;
        let language = language::detect(&self.model, compute, audio, chunk, previous, possible)?;
        // Such a guess would bias the whole window's, which follows.
        let is_guess = language.is_unsure && audio.frames() < self.model.encoder.frames;
        if matches!(purpose, Purpose::Speech | Purpose::Forced)
            && !is_guess
            && language::has_enough_speech(chunk, 0..chunk.len())
        {
            self.detected.insert(chunk.offset, language.index);
        }
        Ok(Some(language))
    }

    /// The last resort: ever higher temperatures while the text loops. Sampling would also shake off
    /// repeats that were really spoken, so the checks try shorter chunks first.
    async fn decode_with_fallback(
        &mut self,
        compute: &mut Compute,
        mut request: DecodeRequest,
        chunk: &Chunk,
    ) -> Result<(DecodeResult, Option<Fault>)> {
        let mut temperature = self.generator.settings.options.temperature;
        loop {
            let (result, fault) =
                self.generator.decode_with_retry(compute, request.clone(), chunk, Purpose::Forced).await?;
            temperature += TEMPERATURE_STEP;
            if fault != Some(Fault::Loop) || temperature > 1.01 {
                return Ok((result, fault));
            }
            self.generator.switch_to_sampling(&mut request, temperature);
        }
    }

    /// The segments, and the scored tokens of each. Text that lacks a timestamp reaches as far as it can.
    fn split_at_timestamps(
        &self,
        chunk: &Chunk,
        result: &DecodeResult,
    ) -> (Vec<Segment>, Vec<Vec<(u32, f32)>>) {
        let settings = &self.generator.settings;
        let is_timed = settings.options.timestamps != Timestamps::None;
        let time = |(token, _): &(u32, f32)| {
            let frame = token.checked_sub(self.model.tokens.first_time).filter(|_| is_timed)?;
            Some(chunk.end().min(chunk.start() + seconds(frame as usize * SAMPLES_PER_FRAME)))
        };
        let mut segments = Vec::new();
        let mut segment_tokens = Vec::new();
        let mut start = chunk.start();
        for scored in result.scored_tokens().split_inclusive(|token| time(token).is_some()) {
            let end = scored.last().and_then(time).unwrap_or(chunk.end());
            let tokens = Vec::from_iter(scored.iter().map(|&(token, _)| token));
            if !settings.tokenizer.text(&tokens).is_empty() {
                segments.push(self.generator.segment(result, tokens, start, end));
                segment_tokens.push(scored.to_vec());
            }
            start = end;
        }
        (segments, segment_tokens)
    }
}
