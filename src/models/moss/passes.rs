//! Transcribing one chunk in passes. MOSS can stop early, or loop, and say nothing of it; so what it
//! writes is checked against the speech, and a new pass goes on from the last good time.
//!
//! The recognizer calls it. After an error, the reported turns stay, and the rest of the chunk is a gap.

use std::ops::Range;
use std::sync::Arc;

use super::embeddings::Embeddings;
use super::loop_detector::{TurnLoopDetector, runs_on};
use super::model::Moss;
use super::parser::{Parser, Turn};
use super::reporter::{REMAINING_SPEECH, TurnReporter};
use super::stitcher::Pass;
use crate::audio::{Chunk, LONG_PAUSE, samples};
use crate::compute::Compute;
use crate::decode::DecodeRequest;
use crate::error::Result;
use crate::models::attempt::{Evidence, Fault};
use crate::models::checks::is_convincing;
use crate::models::coverage::{Claim, Pace, holes};
use crate::models::generator::Generator;
use crate::models::loops::{LoopDetector, longest_repeat, spoken_words};
use crate::transcript::{Gap, GapKind};

/// After a pass that got nowhere, the next ones take only this much.
const SHORT_PASS: usize = samples(30.0);
/// To see whether text without times reaches the end, up to this much of the end is transcribed alone.
const TAIL: usize = samples(10.0);
const TAIL_WORDS: usize = 6;

pub struct Passes<'a> {
    pub model: &'a Arc<Moss>,
    pub generator: &'a Generator,
    pub compute: &'a mut Compute,
    pub chunk: &'a Chunk,
    pub prompt_suffix: &'a [u32],
    /// How many seconds of what is done a later pass hears again.
    pub overlap: f64,
    pub embeddings: Embeddings,
    pub reporter: TurnReporter<'a>,
}

/// How a pass ended.
struct Ending {
    /// What it wrote after its last whole turn.
    unclosed: Vec<Turn>,
    fault: Option<Fault>,
}

impl Passes<'_> {
    pub async fn transcribe(mut self) -> Result<()> {
        if self.generator.settings.options.plain {
            let mut pass = self.fresh_pass(0..self.chunk.len());
            let ending = self.run(&mut pass).await?;
            self.finish(&mut pass, ending);
            return Ok(());
        }
        let speech = self.chunk.speech().extent().unwrap_or(0..0);
        self.transcribe_doubtful(0..speech.start).await?;
        self.transcribe_speech().await?;
        self.transcribe_doubtful(speech.end..self.chunk.len()).await?;
        self.reporter.stitcher.reached = self.chunk.end();
        Ok(())
    }

    async fn transcribe_speech(&mut self) -> Result<()> {
        let settings = &self.generator.settings;
        let mut is_stuck = false;
        let mut least_speech = 0.0;
        while let Some(mut remaining) = self.remaining_speech(least_speech) {
            let is_short = is_stuck || remaining.len() <= SHORT_PASS;
            if is_stuck && remaining.len() > SHORT_PASS {
                remaining.end =
                    self.chunk.cut_within(remaining.start + SHORT_PASS / 2..remaining.start + SHORT_PASS);
            }
            let reached = self.reached();
            let earliest = (reached - self.overlap).max(self.chunk.start());
            let continuing = self.reporter.stitcher.continuing_pass(earliest, self.chunk.time(remaining.end));
            let continuing = continuing.filter(|_| !is_stuck && settings.tokenizer.can_encode());
            let is_last_resort = continuing.is_none() && is_short;
            let mut pass = continuing.unwrap_or_else(|| self.fresh_pass(remaining.clone()));
            let ending = self.run(&mut pass).await?;

            let has_progressed = self.reached() > reached.max(self.chunk.time(remaining.start)) + 0.1;
            let untimed =
                ending.unclosed.iter().fold(pass.untimed.clone(), |text, turn| text + &turn.text + " ");
            let is_whole = ending.fault.is_none() && self.reaches_the_end(&pass, &untimed).await?;
            // Turns without times cannot be taken back, and another pass would repeat them.
            let cannot_retry = settings.options.is_limited()
                || !pass.untimed.is_empty()
                || is_last_resort && !has_progressed;
            if !is_whole && cannot_retry && ending.fault.is_none() {
                let reason = "the model stopped before the speech did";
                self.reporter.report_gap(Gap::new(GapKind::Skipped, self.reporter.rest_of(&pass), reason));
            }
            if is_whole || cannot_retry {
                self.finish(&mut pass, ending);
            }
            is_stuck = !has_progressed && !is_whole;
            // After the first pass, a breath that follows the last word is no reason for another.
            least_speech = REMAINING_SPEECH;
        }
        Ok(())
    }

    /// Transcribes the doubtful sounds within `range`, which no pass covers. Their text needs the
    /// model's evidence.
    async fn transcribe_doubtful(&mut self, range: Range<usize>) -> Result<()> {
        for sound in self.reporter.doubtful_sounds.clone() {
            if !range.contains(&sound.start) || self.chunk.time(sound.start) < self.reached() {
                continue;
            }
            let mut pass = self.fresh_pass(sound.clone());
            let (turns, evidence) = self.run_unreported(&pass).await?;
            let words = Vec::from_iter(turns.iter().flat_map(|turn| spoken_words(&turn.text)));
            // The tags are tokens too, so it is the words that tell how long the text is.
            let evidence = Evidence { tokens: words.len(), ..evidence };
            let is_orderly = turns.iter().flat_map(|turn| [turn.start, turn.end]).is_sorted()
                && turns.iter().all(|turn| turn.start.is_some() && !runs_on(turn))
                && longest_repeat(&words).is_none();
            if is_orderly && is_convincing(evidence, self.chunk.speech().certainty(sound)) {
                self.reporter.finish_pass(&mut pass, turns);
            }
        }
        Ok(())
    }

    /// What is still without text, less any long pauses at its ends, if it holds `least` seconds of speech.
    fn remaining_speech(&self, least: f64) -> Option<Range<usize>> {
        let from = self.chunk.index(self.reached());
        let first = self.reporter.regions.iter().find(|region| region.end > from)?;
        let last = self.reporter.regions.last()?;
        let start = if first.start > from + LONG_PAUSE { first.start } else { from };
        let end = if last.end + LONG_PAUSE < self.chunk.len() { last.end } else { self.chunk.len() };
        holes(self.chunk, start..end, [], Pace::SLOWEST, least).pop().map(|hole| hole.range)
    }

    /// Encodes the audio of a pass, and makes its prompt.
    async fn request(&mut self, pass: &Pass) -> Result<DecodeRequest> {
        let range = self.chunk.index(pass.start)..self.chunk.index(pass.end);
        let embeddings = self.embeddings.of(self.model, self.compute, &self.chunk.samples, range).await?;
        let audio_tokens = embeddings.values.len() / embeddings.width;
        let tokenizer = &self.generator.settings.tokenizer;
        let opening = if pass.opening.is_empty() { Vec::new() } else { tokenizer.encode(&pass.opening)? };
        let prompt = [&self.model.prompt.audio_span(audio_tokens), self.prompt_suffix, &opening].concat();
        let plausible_tokens = (2 * audio_tokens + 128).max(256);
        Ok(self.generator.request(self.model.audio(embeddings), prompt, plausible_tokens))
    }

    /// Runs the model, and reports each good turn as it is decoded.
    async fn run(&mut self, pass: &mut Pass) -> Result<Ending> {
        let request = self.request(pass).await?;
        let tokenizer = &self.generator.settings.tokenizer;
        let is_plain = self.generator.settings.options.plain;
        let mut parser = Parser::default();
        let given = parser.push(pass.opening.as_bytes());
        pass.new_turns(given);

        let mut token_loops = LoopDetector::new(tokenizer, usize::MAX);
        let mut turn_loops = TurnLoopDetector::default();
        let mut is_looping = false;
        let on_token = |token| {
            is_looping = !is_plain && token_loops.runs_away(token);
            let bytes = if tokenizer.is_special(token) { &[] } else { tokenizer.bytes(token) };
            for turn in pass.new_turns(parser.push(bytes)) {
                let is_accepted = self.reporter.offer(pass, &mut turn_loops, turn);
                is_looping |= !is_accepted;
            }
            !is_looping
        };
        let result = self.generator.decode(self.compute, request, on_token).await?;
        self.reporter.report_raw_text(tokenizer.raw_text(&result.tokens));

        let mut unclosed = pass.new_turns(parser.finish());
        for turn in unclosed.extract_if(.., |turn| turn.end.is_some()) {
            if !is_looping {
                let is_accepted = self.reporter.offer(pass, &mut turn_loops, turn);
                is_looping = !is_accepted;
            }
        }
        if is_looping || !is_plain && unclosed.iter().any(runs_on) {
            return Ok(Ending { unclosed: Vec::new(), fault: Some(Fault::Loop) });
        }
        turn_loops.held.into_iter().for_each(|turn| self.reporter.report(pass, turn));
        Ok(Ending { unclosed, fault: (!result.has_ended).then_some(Fault::TokenLimit) })
    }

    /// The turns of a pass, or none if it does not come to an end.
    async fn run_unreported(&mut self, pass: &Pass) -> Result<(Vec<Turn>, Evidence)> {
        let request = self.request(pass).await?;
        let tokenizer = &self.generator.settings.tokenizer;
        let mut loops = LoopDetector::new(tokenizer, usize::MAX);
        let result = self.generator.decode(self.compute, request, |token| !loops.runs_away(token)).await?;
        let text = if result.has_ended { tokenizer.text(&result.tokens) } else { String::new() };
        let mut parser = Parser::default();
        let mut turns = parser.push(text.as_bytes());
        turns.extend(parser.finish());
        Ok((turns, self.generator.evidence(&result)))
    }

    /// Whether a pass has got to the end of its speech, with the text that it wrote after its last time.
    async fn reaches_the_end(&mut self, pass: &Pass, untimed: &str) -> Result<bool> {
        let Range { start, end } = self.reporter.rest_of(pass);
        let range = self.chunk.index(start)..self.chunk.index(end);
        let claim = (!untimed.is_empty()).then_some(Claim { start, end, text: untimed });
        if !holes(self.chunk, range.clone(), claim, Pace::SLOWEST, REMAINING_SPEECH).is_empty() {
            return Ok(false);
        }
        let speech_len = self.chunk.part(range.clone()).speech().extent().map_or(0, |speech| speech.end);
        let tail_len = TAIL.min(speech_len / 2);
        if untimed.is_empty() || tail_len < TAIL / 4 || self.generator.settings.options.is_limited() {
            return Ok(true);
        }
        // People's pace differs too much to tell from the amount of text.
        let speech_end = range.start + speech_len;
        let cut = self.chunk.cut_within(speech_end - tail_len..speech_end - tail_len / 2);
        let tail = self.fresh_pass(cut..range.end);
        let (turns, _) = self.run_unreported(&tail).await?;
        let last_words = Vec::from_iter(turns.iter().flat_map(|turn| spoken_words(&turn.text)));
        Ok(end_alike(&spoken_words(untimed), &last_words))
    }

    /// Takes a pass as it is, with a gap for its fault.
    fn finish(&mut self, pass: &mut Pass, ending: Ending) {
        if let Some(fault) = ending.fault {
            let rest = self.reporter.rest_of(pass);
            self.reporter.report_gap(fault.gap(rest.start, rest.end));
        }
        self.reporter.finish_pass(pass, ending.unclosed);
    }

    fn fresh_pass(&self, range: Range<usize>) -> Pass {
        self.reporter.stitcher.fresh_pass(self.chunk.time(range.start), self.chunk.time(range.end))
    }

    fn reached(&self) -> f64 {
        self.reporter.stitcher.reached
    }
}

/// Whether most letters of the last words of `tail` are in words near the end of `whole`.
fn end_alike(whole: &[String], tail: &[String]) -> bool {
    let end = &whole[whole.len().saturating_sub(2 * TAIL_WORDS)..];
    let vote = |word: &String| if end.contains(word) { word.len() as isize } else { -(word.len() as isize) };
    tail.iter().rev().take(TAIL_WORDS).map(vote).sum::<isize>() > 0
}
