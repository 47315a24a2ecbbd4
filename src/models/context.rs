//! What a model works with while it reads the pieces of one recording.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use super::moss::Ledger;
use super::{Findings, LeadIn};
use crate::audio::{Piece, samples};
use crate::decode::{DecodeLoop, Encoded, Job, Outcome, Rules, Search};
use crate::error::Result;
use crate::gguf::Tokenizer;
use crate::graph::Runner;
use crate::options::Options;
use crate::transcript::Timings;

/// A piece that fails is split only while it is longer than this.
const SHORTEST_SPLIT: usize = samples(1.5);

/// A term has to stay in the running until it is spelt out.
const BIASED_BEAMS: usize = 4;

pub struct Context<'a> {
    pub options: &'a Options,
    pub tokenizer: &'a Tokenizer,
    pub decoding: &'a DecodeLoop<'a>,
    /// Rules that every transcript follows.
    rules: &'a [Rc<dyn Rules>],
    /// Toward the caller's vocabulary.
    pub bias: Option<Rc<dyn Rules>>,
    started: Instant,
    pub timings: RefCell<Timings>,
    /// The languages that were detected, by the offsets of their pieces.
    pub languages: RefCell<BTreeMap<usize, String>>,
    /// The end of the transcript so far, if pieces are read in turn.
    pub recent_text: RefCell<String>,
    first_piece_end: Cell<Option<f64>>,
    /// Whether the notice about a long prompt has been given.
    pub warned: Cell<bool>,
    /// What a model that reads its pieces in turn has found, and need not wait to report.
    pub found: RefCell<Findings>,
    /// The output of each pass, if it holds more than the transcript.
    pub raw_text: RefCell<Vec<String>>,
    pub ledger: RefCell<Ledger>,
    pub live: RefCell<Live>,
}

/// What a stream keeps between two readings of its open utterance.
#[derive(Default)]
pub struct Live {
    /// The utterance goes on, so this reading is not retried.
    pub is_partial: bool,
    pub draft: Vec<u32>,
    /// For the final reading.
    pub lead_in: Option<LeadIn>,
    pub encoder: Option<super::moonshine::Progress>,
}

impl<'a> Context<'a> {
    pub fn new(
        options: &'a Options,
        tokenizer: &'a Tokenizer,
        decoding: &'a DecodeLoop<'a>,
        rules: &'a [Rc<dyn Rules>],
    ) -> Self {
        Self {
            options,
            tokenizer,
            decoding,
            rules,
            bias: None,
            started: Instant::now(),
            timings: RefCell::default(),
            languages: RefCell::default(),
            recent_text: RefCell::default(),
            first_piece_end: Cell::default(),
            warned: Cell::default(),
            found: RefCell::default(),
            raw_text: RefCell::default(),
            ledger: RefCell::default(),
            live: RefCell::default(),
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

    /// Runs the decoder outside the loop, and counts its time.
    pub fn aside<T>(&self, run: impl FnOnce(&DecodeLoop) -> T) -> T {
        let started = Instant::now();
        let result = run(self.decoding);
        self.timings.borrow_mut().decode += started.elapsed();
        result
    }

    /// A job for a transcript of at most `plausible` tokens, with the search and the limits that the
    /// caller chose.
    pub fn job(&self, audio: Encoded, prompt: Vec<u32>, plausible: usize) -> Job {
        let Options { plain, max_tokens, context, temperature, beam_size, .. } = *self.options;
        let plausible = if plain { usize::MAX } else { plausible };
        let room = context.map_or(usize::MAX, |positions| positions.saturating_sub(prompt.len()));
        let search = match beam_size {
            _ if temperature > 0.0 => Search::Sample(temperature),
            0 if self.bias.is_some() => Search::SummedBeam(BIASED_BEAMS),
            beams if self.bias.is_some() => Search::SummedBeam(beams),
            0 | 1 => Search::Greedy,
            beams => Search::Beam(beams),
        };
        Job {
            rules: Vec::from_iter(self.bias.clone()),
            search,
            scored: true,
            gated: true,
            ..Job::greedy(audio, prompt, max_tokens.unwrap_or(plausible).min(room))
        }
    }

    /// Runs a job that makes a transcript, handing each token to `take`, which stops it by returning false.
    pub async fn decode(&self, mut job: Job, take: impl FnMut(u32) -> bool) -> Result<Outcome> {
        job.rules.extend(self.rules.iter().cloned());
        job.draft = std::mem::take(&mut self.live.borrow_mut().draft);
        let outcome = self.decoding.admit(job)?.follow(take).await?;
        if self.is_partial() && !self.options.plain {
            self.live.borrow_mut().draft.clone_from(&outcome.tokens);
        }
        let first_token = outcome.first_token.map(|instant| instant - self.started);
        self.timings.borrow_mut().add(Timings {
            decode: outcome.elapsed,
            tokens: outcome.tokens.len(),
            reused_tokens: outcome.drafted,
            first_token,
            ..Timings::default()
        });
        Ok(outcome)
    }

    pub fn is_partial(&self) -> bool {
        self.live.borrow().is_partial
    }

    /// Whether this is the first piece to be read, or a part of that.
    pub fn is_first(&self, piece: &Piece) -> bool {
        let end = self.first_piece_end.get().unwrap_or(piece.end());
        self.first_piece_end.set(Some(end));
        piece.start() < end
    }

    /// Whether a piece that fails can be read again in two parts.
    pub fn may_split(&self, piece: &Piece) -> bool {
        !self.options.plain && !self.options.is_limited() && piece.len() > SHORTEST_SPLIT
    }

    pub fn text(&self, tokens: &[u32]) -> String {
        if self.options.raw_tokens { self.tokenizer.raw_text(tokens) } else { self.tokenizer.text(tokens) }
    }
}
