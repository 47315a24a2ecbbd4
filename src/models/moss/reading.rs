//! Reading a window in passes. MOSS can stop early, or loop, and say nothing of it; so what it
//! writes is checked against the speech, and a new pass goes on from the last good time.

use std::ops::Range;

use super::Moss;
use super::ledger::Pass;
use super::parser::{Parser, Turn};
use crate::audio::{Piece, Speech, samples, seconds};
use crate::error::Result;
use crate::models::{Context, Family, Findings};
use crate::transcript::Gap;

/// This many seconds of sure speech after the last segment, or between two, were left out.
const REMAINING_SPEECH: f64 = 1.0;
const SKIPPED_SPEECH: f64 = 5.0;
/// An unclosed segment with less text than this for each second of speech does not cover it all.
const FEWEST_BYTES_PER_SECOND: f64 = 4.0;
/// After a pass that got nowhere, the next ones take only this much.
const SHORT_PASS: usize = samples(30.0);
/// A pause at either end is left out of a pass if it is this long.
const LONG_PAUSE: usize = samples(2.0);
/// This many segments in a row with the same text are a loop.
const LOOP_SEGMENTS: usize = 8;

pub async fn read(model: &Moss, context: &Context<'_>, piece: Piece) -> Result<Findings> {
    let suffix = model.prompt.suffix(context.options, context.tokenizer, model.shape.end_token)?;
    let speech = Speech::new(&piece.samples);
    let reader = Reader { model, context, piece: &piece, suffix, regions: speech.regions(), speech };
    reader.read().await?;
    // All has been reported as it came.
    Ok(Findings::default())
}

struct Reader<'a> {
    model: &'a Moss,
    context: &'a Context<'a>,
    piece: &'a Piece,
    suffix: Vec<u32>,
    speech: Speech<'a>,
    regions: Vec<Range<usize>>,
}

/// How a pass ended.
struct Ending {
    /// What it wrote after its last good segment.
    rest: Vec<Turn>,
    fault: Option<&'static str>,
}

impl Reader<'_> {
    async fn read(&self) -> Result<()> {
        let (options, ledger, len) = (self.context.options, &self.context.ledger, self.piece.samples.len());
        if options.plain {
            let mut pass = ledger.borrow().fresh_pass(self.piece.start(), self.piece.end());
            let ending = self.run(&mut pass).await?;
            self.give_up(&mut pass, ending);
            return Ok(());
        }
        let overlap = seconds(self.model.cutting(options).overlap);
        let (mut stuck, mut least) = (false, 0.0);
        while let Some(rest) = self.remaining_speech(least) {
            let reached = ledger.borrow().reached;
            let end = if stuck && rest.len() > SHORT_PASS {
                self.piece.pause_within(rest.start + SHORT_PASS / 2..rest.start + SHORT_PASS)
            } else {
                rest.end
            };
            let (start, end) = (self.time(rest.start), self.time(end));
            let continuing =
                ledger.borrow_mut().continuing_pass((reached - overlap).max(self.piece.start()), end);
            let continuing = continuing.filter(|_| !stuck && self.context.tokenizer.can_encode());
            let is_last_resort = continuing.is_none() && (stuck || rest.len() <= SHORT_PASS);
            let mut pass = continuing.unwrap_or_else(|| ledger.borrow().fresh_pass(start, end));
            let ending = self.run(&mut pass).await?;

            let progressed = ledger.borrow().reached > reached.max(start) + 0.1;
            let covers_the_rest =
                ending.fault.is_none() && !ending.rest.is_empty() && !self.is_sparse(&pass, &ending.rest);
            if covers_the_rest || options.is_limited() || (is_last_resort && !progressed) {
                self.give_up(&mut pass, ending);
            }
            // Once the model has had its say, a breath after its last word is no reason for another pass.
            (stuck, least) = (!progressed && !covers_the_rest, REMAINING_SPEECH);
        }
        ledger.borrow_mut().reached = self.time(len);
        Ok(())
    }

    /// What is still to be read, without long pauses at its ends, if it holds `least` seconds of speech.
    fn remaining_speech(&self, least: f64) -> Option<Range<usize>> {
        let (from, len) = (self.index(self.context.ledger.borrow().reached), self.piece.samples.len());
        let (first, last) = (self.regions.iter().find(|region| region.end > from)?, self.regions.last()?);
        let rest = (if first.start > from + LONG_PAUSE { first.start } else { from })
            ..if last.end + LONG_PAUSE < len { last.end } else { len };
        self.speech.lasts(rest.clone(), least).then_some(rest)
    }

    /// Runs the model, and reports each good segment as it is decoded.
    async fn run(&self, pass: &mut Pass) -> Result<Ending> {
        let Self { model, context, .. } = *self;
        let range = self.index(pass.start)..self.index(pass.end);
        let pcm =
            if context.options.plain { self.piece.samples.clone() } else { self.speech.levelled(range) };
        let embeddings = model.encode(context, &pcm).await?;
        drop(pcm);
        let count = embeddings.values.len() / embeddings.width;
        let opening =
            if pass.opening.is_empty() { Vec::new() } else { context.tokenizer.encode(&pass.opening)? };
        let prompt = [model.prompt.audio_span(count), self.suffix.clone(), opening].concat();
        let job = context.job(model.audio(embeddings), prompt, (2 * count + 128).max(256));

        let (mut parser, mut screen, mut tokens) = (Parser::default(), Screen::default(), Vec::new());
        let given = parser.push(pass.opening.as_bytes());
        pass.new_turns(given);
        let mut looping = false;
        let outcome = context.decode_live(job, |token| {
            tokens.push(token);
            looping = !context.options.plain && ends_in_loop(&tokens);
            let bytes =
                if context.tokenizer.is_special(token) { &[] } else { context.tokenizer.bytes(token) };
            for turn in pass.new_turns(parser.push(bytes)) {
                looping |= !self.take(pass, &mut screen, turn);
            }
            !looping
        });
        let ended = outcome.await?.ended;
        context.raw_text.borrow_mut().push(context.tokenizer.raw_text(&tokens));

        let (mut rest, fault) =
            (pass.new_turns(parser.finish()), (!ended).then_some("the token limit cut the text short"));
        if looping {
            return Ok(Ending { rest: Vec::new(), fault: Some("the model loops") });
        }
        for turn in rest.extract_if(.., |turn| turn.end.is_some()) {
            self.take(pass, &mut screen, turn);
        }
        screen.held.into_iter().for_each(|turn| self.report(pass, turn));
        Ok(Ending { rest, fault })
    }

    /// Reports a turn, holds it back, or drops it if it lies in silence. False if it shows a loop.
    fn take(&self, pass: &mut Pass, screen: &mut Screen, turn: Turn) -> bool {
        if self.context.options.plain {
            self.report(pass, turn);
            return true;
        }
        if let (Some(start), Some(end)) = (turn.start, turn.end) {
            if pass.start + start > pass.end + 1.0 || screen.recent.contains(&turn) {
                return false;
            }
            let (start, end) = (self.index(pass.start + start), self.index(pass.start + end.max(start)));
            if !self.regions.iter().any(|region| region.start <= end && start <= region.end) {
                return true;
            }
        }
        let repeats = screen.recent.last().is_some_and(|last| last.text == turn.text);
        screen.recent.push(turn.clone());
        screen.held.push(turn);
        if !repeats {
            screen.held.drain(..).for_each(|turn| self.report(pass, turn));
        }
        screen.held.len() + 1 < LOOP_SEGMENTS
    }

    fn report(&self, pass: &mut Pass, turn: Turn) {
        let (reached, is_timed) = (self.context.ledger.borrow().reached, turn.start.is_some());
        let segment = self.context.ledger.borrow_mut().enter(pass, turn);
        let skipped = self.index(reached)..self.index(segment.start.max(reached));
        let found = &mut self.context.found.borrow_mut();
        if is_timed && !self.context.options.plain && self.speech.lasts(skipped, SKIPPED_SPEECH) {
            found.gaps.push(Gap {
                start: reached,
                end: segment.start,
                reason: "the model skipped speech".into(),
            });
        }
        found.segments.push(segment);
    }

    /// Keeps what a pass left unclosed, and reports what it has not covered.
    fn give_up(&self, pass: &mut Pass, Ending { rest, fault }: Ending) {
        let stopped_early = !self.context.options.plain && self.is_sparse(pass, &rest);
        let start = self.context.ledger.borrow().reached.max(pass.start);
        for turn in rest {
            self.report(pass, Turn { end: Some(pass.end - pass.start), ..turn });
        }
        if let Some(reason) = fault.or(stopped_early.then_some("the model stopped before the speech did")) {
            self.context.found.borrow_mut().gaps.push(Gap { start, end: pass.end, reason: reason.into() });
        }
        self.context.ledger.borrow_mut().reached = pass.end;
    }

    /// Whether the speech from the last good time to the end of the pass is more than `rest` can hold.
    fn is_sparse(&self, pass: &Pass, rest: &[Turn]) -> bool {
        let bytes: usize = rest.iter().map(|turn| turn.text.len()).sum();
        let unread = self.index(self.context.ledger.borrow().reached)..self.index(pass.end);
        self.speech
            .lasts(unread, REMAINING_SPEECH + (bytes + pass.untimed_bytes) as f64 / FEWEST_BYTES_PER_SECOND)
    }

    fn index(&self, time: f64) -> usize {
        samples(time).saturating_sub(self.piece.offset).min(self.piece.samples.len())
    }

    fn time(&self, index: usize) -> f64 {
        seconds(self.piece.offset + index)
    }
}

/// What a pass has written, for telling a loop from words that were really repeated.
#[derive(Default)]
struct Screen {
    recent: Vec<Turn>,
    /// Repeats of the last reported turn, which are reported once something else follows.
    held: Vec<Turn>,
}

/// Whether the tokens end in a block that has come eight times and spans 64, or four times and 192.
fn ends_in_loop(tokens: &[u32]) -> bool {
    (1..=128usize).any(|period| {
        let span = period * 64usize.div_ceil(period).max(8).min(192usize.div_ceil(period).max(4));
        tokens.len() >= span
            && tokens[tokens.len() - span..].windows(period + 1).rev().all(|run| run[0] == run[period])
    })
}
