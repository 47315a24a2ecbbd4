//! What a model works with while it reads the pieces of one recording.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use crate::audio::{Piece, samples};
use crate::decode::{DecodeLoop, Encoded, Job, Outcome, Rules, Search, until};
use crate::error::Result;
use crate::gguf::Tokenizer;
use crate::graph::Runner;
use crate::options::Options;
use crate::transcript::Timings;

/// No language comes near this many tokens or characters a second, so a decode that does is inventing.
const MAX_TOKEN_RATE: f64 = 20.0;
const MAX_CHARACTER_RATE: f64 = 40.0;
/// Text that compresses better than this repeats itself. The figure is Whisper's.
const MAX_COMPRESSION: f32 = 2.4;
/// A piece that fails is split only while it is longer than this.
const SHORTEST_SPLIT: usize = samples(2.5);

pub struct Context<'a> {
    pub options: &'a Options,
    pub tokenizer: &'a Tokenizer,
    pub decoding: &'a DecodeLoop<'a>,
    /// Rules that every transcript follows.
    rules: &'a [Rc<dyn Rules>],
    started: Instant,
    pub timings: RefCell<Timings>,
    /// The language, and whether that is settled.
    pub language: RefCell<Option<(String, bool)>>,
    detecting: Cell<bool>,
    /// The end of the transcript so far, if pieces are read in turn.
    pub recent_text: RefCell<String>,
    first_piece_end: Cell<Option<f64>>,
    /// Whether the notice about a long prompt has been given.
    pub warned: Cell<bool>,
}

impl<'a> Context<'a> {
    pub fn new(
        options: &'a Options,
        tokenizer: &'a Tokenizer,
        decoding: &'a DecodeLoop<'a>,
        rules: &'a [Rc<dyn Rules>],
    ) -> Self {
        let language = RefCell::new(options.language.clone().map(|code| (code, true)));
        let (timings, detecting, recent_text, first_piece_end, warned) = Default::default();
        Self {
            options,
            tokenizer,
            decoding,
            rules,
            started: Instant::now(),
            timings,
            language,
            detecting,
            recent_text,
            first_piece_end,
            warned,
        }
    }

    /// Computes a spectrogram, and counts its time.
    pub fn spectrogram<T>(&self, compute: impl FnOnce() -> T) -> T {
        let (started, mel) = (Instant::now(), compute());
        self.timings.borrow_mut().mel += started.elapsed();
        mel
    }

    /// Runs an encoder, and counts its time.
    pub fn encode<T>(&self, encode: impl FnOnce(&mut Runner) -> Result<T>) -> Result<T> {
        let (started, encoded) = (Instant::now(), encode(&mut self.decoding.runner.borrow_mut()));
        self.timings.borrow_mut().encode += started.elapsed();
        encoded
    }

    /// A job that transcribes `piece`, with the search and within the limits that the caller chose.
    pub fn job(&self, audio: Encoded, prompt: Vec<u32>, piece: &Piece) -> Job {
        let Options { plain, max_tokens, context, temperature, beam_size, .. } = *self.options;
        let plausible = if plain { usize::MAX } else { (MAX_TOKEN_RATE * (piece.duration() + 1.0)) as usize };
        let room = context.map_or(usize::MAX, |positions| positions.saturating_sub(prompt.len()));
        let search = match beam_size {
            _ if temperature > 0.0 => Search::Sample(temperature),
            0 | 1 => Search::Greedy,
            beams => Search::Beam(beams),
        };
        Job { search, scored: true, ..Job::greedy(audio, prompt, max_tokens.unwrap_or(plausible).min(room)) }
    }

    /// Runs a job that makes a transcript.
    pub async fn decode(&self, mut job: Job) -> Result<Outcome> {
        job.rules.extend(self.rules.iter().cloned());
        let outcome = self.decode_aside(job).await?;
        let timings = &mut *self.timings.borrow_mut();
        timings.tokens += outcome.tokens.len();
        let first_token = outcome.first_token.map(|instant| instant - self.started);
        timings.first_token = [timings.first_token, first_token].into_iter().flatten().min();
        Ok(outcome)
    }

    /// Runs any job, and counts its time.
    pub async fn decode_aside(&self, job: Job) -> Result<Outcome> {
        let outcome = self.decoding.admit(job)?.outcome().await?;
        self.timings.borrow_mut().decode += outcome.elapsed;
        Ok(outcome)
    }

    /// The recording's language. Until that is settled, pieces take turns to `detect` theirs, which
    /// also says whether it is sure.
    pub async fn language(&self, detect: impl AsyncFnOnce() -> Result<(String, bool)>) -> Result<String> {
        until(|| (!self.detecting.get()).then_some(())).await;
        if let Some((code, true)) = &*self.language.borrow() {
            return Ok(code.clone());
        }
        self.detecting.set(true);
        let detected = detect().await;
        self.detecting.set(false);
        Ok(self.language.borrow_mut().insert(detected?).0.clone())
    }

    /// Whether this is the first piece to be read, or a part of that.
    pub fn is_first(&self, piece: &Piece) -> bool {
        let end = self.first_piece_end.get().unwrap_or(piece.end());
        self.first_piece_end.set(Some(end));
        piece.start() < end
    }

    /// Whether a piece that fails can be read again in two parts.
    pub fn may_split(&self, piece: &Piece) -> bool {
        !self.options.plain && !self.options.is_limited() && piece.samples.len() > SHORTEST_SPLIT
    }

    /// Why an outcome cannot be trusted. Repeats that persist down to the shortest piece were spoken.
    pub fn fault(&self, piece: &Piece, outcome: &Outcome) -> Option<&'static str> {
        let text = self.tokenizer.text(&outcome.tokens);
        let repeats = || {
            text.len() as f32
                > MAX_COMPRESSION
                    * miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 6).len() as f32
        };
        match outcome.ended {
            false => Some("the token limit cut the text short"),
            true if self.options.plain => None,
            true if text.chars().count() as f64 > MAX_CHARACTER_RATE * (piece.duration() + 1.0) => {
                Some("the model gave more text than can be spoken")
            }
            true => (self.may_split(piece) && repeats()).then_some("the text repeats itself"),
        }
    }

    pub fn text(&self, tokens: &[u32]) -> String {
        if self.options.raw_tokens { self.tokenizer.raw_text(tokens) } else { self.tokenizer.text(tokens) }
    }
}
