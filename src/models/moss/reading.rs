//! Reading a window in passes. MOSS can stop early, or loop, and say nothing of it; so what it
//! writes is checked against the speech, and a new pass goes on from the last good time.

use std::ops::Range;

use super::Moss;
use super::embeddings::Embeddings;
use super::ledger::Pass;
use super::parser::{Parser, Turn};
use super::screen::{Screen, runs_on};
use crate::audio::{LONG_PAUSE, Piece, samples, seconds};
use crate::decode::Job;
use crate::error::Result;
use crate::models::checks::is_convincing;
use crate::models::coverage::{Claim, Pace, SKIPPED, SURE_HOLE, holes};
use crate::models::loops::{LoopDetector, longest_repeat, spoken_words};
use crate::models::reading::{Evidence, Fault};
use crate::models::{Context, Family, Findings};
use crate::transcript::Gap;

/// This many seconds of sure speech after the last segment were left out. Less may be its end being early.
const REMAINING_SPEECH: f64 = 0.5;
/// After a pass that got nowhere, the next ones take only this much.
const SHORT_PASS: usize = samples(30.0);
/// Near pauses, the model's times can be off by nearly this many seconds.
const DRIFT: f64 = 15.0;
/// To see whether text without times reaches the end, up to this much of the end is read alone.
const TAIL: usize = samples(10.0);
const TAIL_WORDS: usize = 6;

const STOPPED: &str = "the model stopped before the speech did";

pub async fn read(model: &Moss, context: &Context<'_>, mut piece: Piece) -> Result<Findings> {
    let suffix = model.prompt.suffix(context.options, context.tokenizer, model.shape.end_token)?;
    piece.level();
    let speech = piece.speech();
    let reader = Reader {
        model,
        context,
        piece: &piece,
        suffix,
        regions: speech.regions(),
        doubtful_sounds: speech.doubtful_sounds(),
        embeddings: Embeddings::default(),
    };
    reader.read().await?;
    // All has been reported as it came.
    Ok(Findings::default())
}

struct Reader<'a> {
    model: &'a Moss,
    context: &'a Context<'a>,
    piece: &'a Piece,
    suffix: Vec<u32>,
    regions: Vec<Range<usize>>,
    doubtful_sounds: Vec<Range<usize>>,
    embeddings: Embeddings,
}

/// How a pass ended.
struct Ending {
    /// What it wrote after its last good segment.
    rest: Vec<Turn>,
    fault: Option<Fault>,
}

impl Reader<'_> {
    async fn read(mut self) -> Result<()> {
        let Context { options, ledger, .. } = self.context;
        if options.plain {
            let mut pass = ledger.borrow().fresh_pass(self.piece.start(), self.piece.end());
            let Ending { rest, fault } = self.run(&mut pass).await?;
            self.finish(&mut pass, rest, fault.map(Fault::reason));
            return Ok(());
        }
        let speech = self.piece.speech().extent().unwrap_or(0..0);
        self.read_doubtful(0..speech.start).await?;
        self.read_speech().await?;
        self.read_doubtful(speech.end..self.piece.len()).await?;
        ledger.borrow_mut().reached = self.piece.end();
        Ok(())
    }

    async fn read_speech(&mut self) -> Result<()> {
        let Context { options, ledger, tokenizer, .. } = self.context;
        let overlap = seconds(self.model.cutting(options).overlap);
        let mut is_stuck = false;
        let mut least = 0.0;
        while let Some(unread) = self.remaining_speech(least) {
            let reached = self.reached();
            let end = match is_stuck && unread.len() > SHORT_PASS {
                true => self.piece.cut_within(unread.start + SHORT_PASS / 2..unread.start + SHORT_PASS),
                false => unread.end,
            };
            let (start, end) = (self.piece.time(unread.start), self.piece.time(end));
            let continuing =
                ledger.borrow_mut().continuing_pass((reached - overlap).max(self.piece.start()), end);
            let continuing = continuing.filter(|_| !is_stuck && tokenizer.can_encode());
            let is_last_resort = continuing.is_none() && (is_stuck || unread.len() <= SHORT_PASS);
            let mut pass = continuing.unwrap_or_else(|| ledger.borrow().fresh_pass(start, end));
            let Ending { rest, fault } = self.run(&mut pass).await?;

            let has_progressed = self.reached() > reached.max(start) + 0.1;
            let untimed = rest.iter().fold(pass.untimed.clone(), |text, turn| text + &turn.text + " ");
            let is_whole = fault.is_none() && self.reaches_the_end(&pass, &untimed).await?;
            // Turns without times cannot be taken back, and another pass would repeat them.
            let is_final =
                options.is_limited() || !pass.untimed.is_empty() || is_last_resort && !has_progressed;
            if is_whole || is_final {
                self.finish(&mut pass, rest, fault.map(Fault::reason).or((!is_whole).then_some(STOPPED)));
            }
            is_stuck = !has_progressed && !is_whole;
            // Once the model has had its say, a breath after its last word is no reason for another pass.
            least = REMAINING_SPEECH;
        }
        Ok(())
    }

    /// Reads the doubtful sounds within `range`, which no pass covers. Their text needs the model's evidence.
    async fn read_doubtful(&mut self, range: Range<usize>) -> Result<()> {
        for sound in self.doubtful_sounds.clone() {
            if !range.contains(&sound.start) || self.piece.time(sound.start) < self.reached() {
                continue;
            }
            let ledger = &self.context.ledger;
            let mut pass =
                ledger.borrow().fresh_pass(self.piece.time(sound.start), self.piece.time(sound.end));
            let (turns, evidence) = self.try_out(&pass).await?;
            let words = Vec::from_iter(turns.iter().flat_map(|turn| spoken_words(&turn.text)));
            // The tags are tokens too, so it is the words that tell how long the text is.
            let evidence = Evidence { tokens: words.len(), ..evidence };
            let is_orderly = turns.iter().flat_map(|turn| [turn.start, turn.end]).is_sorted()
                && turns.iter().all(|turn| turn.start.is_some() && !runs_on(turn))
                && longest_repeat(&words).is_none();
            if is_orderly && is_convincing(evidence, self.piece.speech().certainty(sound)) {
                self.finish(&mut pass, turns, None);
            }
        }
        Ok(())
    }

    /// The turns of a pass, which are not reported; none if it does not come to an end.
    async fn try_out(&mut self, pass: &Pass) -> Result<(Vec<Turn>, Evidence)> {
        let context = self.context;
        let job = self.job(pass).await?;
        let mut detector = LoopDetector::new(context.tokenizer, usize::MAX);
        let outcome = context.decode(job, |token| !detector.runs_away(token)).await?;
        let text = if outcome.ended { context.tokenizer.text(&outcome.tokens) } else { String::new() };
        let mut parser = Parser::default();
        let turns = [parser.push(text.as_bytes()), parser.finish()].concat();
        Ok((turns, Evidence::new(context, &outcome)))
    }

    /// What is still to be read, without long pauses at its ends, if it holds `least` seconds of speech.
    fn remaining_speech(&self, least: f64) -> Option<Range<usize>> {
        let from = self.piece.index(self.reached());
        let first = self.regions.iter().find(|region| region.end > from)?;
        let last = self.regions.last()?;
        let start = if first.start > from + LONG_PAUSE { first.start } else { from };
        let end = if last.end + LONG_PAUSE < self.piece.len() { last.end } else { self.piece.len() };
        holes(self.piece, start..end, [], Pace::SLOWEST, least).pop().map(|hole| hole.range)
    }

    async fn job(&mut self, pass: &Pass) -> Result<Job> {
        let Self { model, context, piece, .. } = *self;
        let range = piece.index(pass.start)..piece.index(pass.end);
        let embeddings = self.embeddings.of(model, context, &piece.samples, range).await?;
        let count = embeddings.values.len() / embeddings.width;
        let opening =
            if pass.opening.is_empty() { Vec::new() } else { context.tokenizer.encode(&pass.opening)? };
        let prompt = [model.prompt.audio_span(count), self.suffix.clone(), opening].concat();
        Ok(context.job(model.audio(embeddings), prompt, (2 * count + 128).max(256)))
    }

    /// Runs the model, and reports each good segment as it is decoded.
    async fn run(&mut self, pass: &mut Pass) -> Result<Ending> {
        let context = self.context;
        let job = self.job(pass).await?;
        let mut parser = Parser::default();
        let given = parser.push(pass.opening.as_bytes());
        pass.new_turns(given);

        let mut screen = Screen::default();
        let mut detector = LoopDetector::new(context.tokenizer, usize::MAX);
        let mut tokens = Vec::new();
        let mut is_looping = false;
        let outcome = context.decode(job, |token| {
            tokens.push(token);
            is_looping = !context.options.plain && detector.runs_away(token);
            let bytes =
                if context.tokenizer.is_special(token) { &[] } else { context.tokenizer.bytes(token) };
            for turn in pass.new_turns(parser.push(bytes)) {
                is_looping |= !self.take(pass, &mut screen, turn);
            }
            !is_looping
        });
        let has_ended = outcome.await?.ended;
        context.raw_text.borrow_mut().push(context.tokenizer.raw_text(&tokens));

        let mut rest = pass.new_turns(parser.finish());
        for turn in rest.extract_if(.., |turn| turn.end.is_some()) {
            is_looping = is_looping || !self.take(pass, &mut screen, turn);
        }
        if is_looping || !context.options.plain && rest.iter().any(runs_on) {
            return Ok(Ending { rest: Vec::new(), fault: Some(Fault::Loop) });
        }
        screen.held.into_iter().for_each(|turn| self.report(pass, turn));
        Ok(Ending { rest, fault: (!has_ended).then_some(Fault::TokenLimit) })
    }

    /// Reports a turn, or holds it back. False if it shows a loop.
    fn take(&self, pass: &mut Pass, screen: &mut Screen, turn: Turn) -> bool {
        if self.context.options.plain {
            self.report(pass, turn);
            return true;
        }
        if turn.start.is_some_and(|start| pass.start + start > pass.end + DRIFT) {
            return false;
        }
        let Some(turns) = screen.admit(turn) else { return false };
        turns.into_iter().for_each(|turn| self.report(pass, turn));
        true
    }

    fn report(&self, pass: &mut Pass, turn: Turn) {
        let Some(turn) = self.place(pass, turn) else { return };
        let from = self.piece.index(self.reached());
        let is_timed = turn.start.is_some() && turn.end.is_some();
        let segment = self.context.ledger.borrow_mut().enter(pass, turn);
        if is_timed {
            let range = from..self.piece.index(segment.end).max(from);
            for hole in holes(self.piece, range, [Claim::from(&segment)], Pace::SLOWEST, SURE_HOLE) {
                self.report_gap(self.piece.time(hole.range.start), self.piece.time(hole.range.end), SKIPPED);
            }
        }
        self.context.found.borrow_mut().segments.push(segment);
    }

    /// A turn whose times lie in silence is moved to nearby speech that has no text yet. If nearby
    /// speech all has text, it stays, with a gap. If there is none, it is invented.
    fn place(&self, pass: &Pass, turn: Turn) -> Option<Turn> {
        let (Some(start), Some(end), false) = (turn.start, turn.end, self.context.options.plain) else {
            return Some(turn);
        };
        let around = |slack: f64| {
            self.piece.index(pass.start + start - slack)
                ..self.piece.index(pass.start + end.max(start) + slack)
        };
        let overlaps = |sounds: &[Range<usize>], range: Range<usize>| {
            sounds.iter().any(|sound| sound.start < range.end && range.start < sound.end)
        };
        if overlaps(&self.regions, around(0.01)) {
            return Some(turn);
        }
        let near = around(DRIFT);
        let from = near.start.max(self.piece.index(self.reached()));
        let rest = |utterance: Range<usize>| utterance.start.max(from)..utterance.end;
        let mut unclaimed = self.piece.speech().utterances().into_iter().map(rest);
        if let Some(speech) =
            unclaimed.find(|rest| rest.start < near.end && seconds(rest.len()) >= REMAINING_SPEECH)
        {
            let moved = self.piece.time(speech.start) - pass.start;
            return Some(Turn { start: Some(moved), end: Some(moved + end - start), ..turn });
        }
        if overlaps(&self.doubtful_sounds, around(0.0)) {
            return Some(turn);
        }
        overlaps(&self.regions, near).then(|| {
            let [start, end] = [start, end].map(|time| pass.end.min(pass.start + time));
            self.report_gap(start, end, "the model placed text where there is no speech");
            turn
        })
    }

    /// Whether a pass has got to the end of its speech, with the text that it wrote after its last time.
    async fn reaches_the_end(&mut self, pass: &Pass, untimed: &str) -> Result<bool> {
        let start = self.reached().max(pass.start);
        let range = self.piece.index(start)..self.piece.index(pass.end);
        let claim = (!untimed.is_empty()).then_some(Claim { start, end: pass.end, text: untimed });
        if !holes(self.piece, range.clone(), claim, Pace::SLOWEST, REMAINING_SPEECH).is_empty() {
            return Ok(false);
        }
        let end = self
            .piece
            .part(range.clone())
            .speech()
            .extent()
            .map_or(range.start, |speech| range.start + speech.end);
        let len = TAIL.min((end - range.start) / 2);
        if untimed.is_empty() || len < TAIL / 4 || self.context.options.is_limited() {
            return Ok(true);
        }
        // People's pace differs too much to tell from the amount of text.
        let cut = self.piece.cut_within(end - len..end - len / 2);
        let tail = self.context.ledger.borrow().fresh_pass(self.piece.time(cut), pass.end);
        let (turns, _) = self.try_out(&tail).await?;
        let last_words = Vec::from_iter(turns.iter().flat_map(|turn| spoken_words(&turn.text)));
        Ok(end_alike(&spoken_words(untimed), &last_words))
    }

    /// Keeps what a pass left unclosed, and reports why it is not whole.
    fn finish(&self, pass: &mut Pass, rest: Vec<Turn>, reason: Option<&str>) {
        let start = self.reached().max(pass.start);
        for turn in rest {
            let turn = Turn { end: turn.end.or(Some(pass.end - pass.start)), ..turn };
            let segment = self.context.ledger.borrow_mut().enter(pass, turn);
            self.context.found.borrow_mut().segments.push(segment);
        }
        reason.into_iter().for_each(|reason| self.report_gap(start, pass.end, reason));
        self.context.ledger.borrow_mut().reached = pass.end;
    }

    fn report_gap(&self, start: f64, end: f64, reason: &str) {
        self.context.found.borrow_mut().gaps.push(Gap { start, end, reason: reason.into() });
    }

    fn reached(&self) -> f64 {
        self.context.ledger.borrow().reached
    }
}

/// Whether most letters of the last words of `tail` are in words near the end of `whole`.
fn end_alike(whole: &[String], tail: &[String]) -> bool {
    let end = &whole[whole.len().saturating_sub(2 * TAIL_WORDS)..];
    let vote = |word: &String| if end.contains(word) { word.len() as isize } else { -(word.len() as isize) };
    tail.iter().rev().take(TAIL_WORDS).map(vote).sum::<isize>() > 0
}
