//! The one token loop. Each step advances every sequence of a worker, in one run of the decoder.

use std::cell::{RefCell, RefMut};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use super::logits::Restriction;
use super::search::Prediction;
use super::sequence::Sequence;
use super::{DecodeRequest, DecodeResult, Decoder, DecoderInput, Encoded, device_choice};
use crate::compute::{Batcher, Compute};
use crate::error::{Result, catch_panic};
use crate::graph::{Reach, Runner, Span, Taps};
use crate::transcript::Timings;

/// The most prompt tokens in one step, so that memory stays small and other sequences keep moving.
const PREFILL_BLOCK: usize = 512;

/// Generates the tokens of `request`, and hands each to `on_token` once it is certain. If that returns
/// false, the decode stops there. Dropping the future stops it too.
pub async fn decode(
    compute: &mut Compute,
    decoder: &Arc<dyn Decoder>,
    request: DecodeRequest,
    mut on_token: impl FnMut(u32) -> bool,
) -> Result<DecodeResult> {
    let sequence = compute.with_runner(|runner| Sequence::new(request, decoder.shape(), runner))?;
    let sequence = Rc::new(RefCell::new(sequence));
    let decode_loop =
        compute.batcher(|| DecodeLoop { decoder: decoder.clone(), sequences: RefCell::default() });
    decode_loop.sequences.borrow_mut().push(Rc::downgrade(&sequence));

    // No waker is needed: the worker polls its tasks after every step.
    let next = poll_fn(|_| sequence.borrow_mut().hand_on(&mut on_token).map_or(Poll::Pending, Poll::Ready));
    let result = next.await?;
    compute.timings.add(Timings {
        decode: result.elapsed,
        tokens: result.tokens.len(),
        reused_tokens: result.drafted,
        first_token: result.first_token.map(|instant| instant - compute.started),
        ..Timings::default()
    });
    Ok(result)
}

struct DecodeLoop {
    decoder: Arc<dyn Decoder>,
    /// Each is owned by the future that waits for it.
    sequences: RefCell<Vec<Weak<RefCell<Sequence>>>>,
}

/// What a step came to.
#[derive(PartialEq)]
enum Stepped {
    Nothing,
    AllGoOn,
    SomeHaveEnded,
}

impl Batcher for DecodeLoop {
    /// Advances every sequence by a token, or by a block of its prompt.
    fn step(&self, runner: &mut Runner) -> bool {
        self.step_within(runner, PREFILL_BLOCK) != Stepped::Nothing
    }

    /// Advances only the sequences that are past their prompts.
    fn quick_step(&self, runner: &mut Runner) -> bool {
        self.step_within(runner, 0) == Stepped::AllGoOn
    }
}

impl DecodeLoop {
    fn step_within(&self, runner: &mut Runner, mut prompt_budget: usize) -> Stepped {
        let mut all = self.sequences.borrow_mut();
        all.retain(|sequence| sequence.upgrade().is_some_and(|sequence| sequence.borrow().is_running()));
        let running: Vec<_> = all.iter().filter_map(Weak::upgrade).collect();
        let mut batch: Vec<_> = running.iter().map(|sequence| sequence.borrow_mut()).collect();
        // A short prompt does not wait for a long one.
        batch.sort_by_key(|sequence| sequence.unfed_prompt());
        for sequence in &mut batch {
            sequence.plan(&mut prompt_budget);
        }
        batch.retain(|sequence| sequence.has_input());
        if batch.is_empty() {
            return Stepped::Nothing;
        }

        let started = Instant::now();
        let is_past_prompts = batch.iter().all(|sequence| !sequence.is_in_prompt());
        self.advance(runner, &mut batch);
        let elapsed = started.elapsed();
        if let Some(meter) = runner.meter.as_ref().filter(|_| is_past_prompts) {
            meter.count_step(elapsed);
        }
        let share = elapsed / batch.len() as u32;
        batch.iter_mut().for_each(|sequence| sequence.end_step(share));
        if batch.iter().all(|sequence| sequence.is_running()) {
            Stepped::AllGoOn
        } else {
            Stepped::SomeHaveEnded
        }
    }

    /// Runs the decoder, and has each sequence choose its next token.
    fn advance(&self, runner: &mut Runner, batch: &mut [RefMut<Sequence>]) {
        let restrictions = Vec::from_iter(batch.iter().flat_map(|sequence| sequence.restrictions(runner)));
        if let Err(error) = catch_panic(|| self.run_decoder(runner, batch, &restrictions)) {
            match batch {
                [only] => only.fail(error),
                // The others go on without the one that is the cause.
                _ => batch.chunks_mut(1).for_each(|alone| self.advance(runner, alone)),
            }
            return;
        }

        // An output that no prediction needs is not there, so each is read only once a row is asked for.
        let runner = &*runner;
        let rows_of = |output: usize| std::iter::once_with(move || runner.rows(output)).flatten();
        let mut logits = rows_of(0);
        let mut choices = rows_of(usize::from(restrictions.contains(&None)));
        let mut predictions = restrictions.iter().filter_map(|restriction| match restriction {
            None => logits.next().map(Prediction::Logits),
            Some(restriction) => choices.next().map(|row| device_choice::read(row, restriction)),
        });
        for sequence in batch {
            let own: Vec<_> = predictions.by_ref().take(sequence.predictions_needed()).collect();
            if let Err(error) = catch_panic(|| sequence.advance(&own, runner)) {
                sequence.fail(error);
            }
        }
    }

    /// Leaves the predictions that the sequences need as the runner's outputs: the logits, then a device's choices.
    fn run_decoder(
        &self,
        runner: &mut Runner,
        batch: &mut [RefMut<Sequence>],
        restrictions: &[Option<Restriction>],
    ) -> Result<()> {
        batch.iter_mut().try_for_each(|sequence| sequence.grow_caches(runner))?;
        let mut tokens = Vec::new();
        let mut own_spans = Vec::new();
        let mut audio_spans = Vec::new();
        let mut injected = Vec::new();
        let mut predicted_rows = Vec::new();
        for sequence in &*batch {
            let first_row = tokens.len();
            predicted_rows.extend(sequence.queried_row().map(|row| (first_row + row) as u32));
            for (span, new) in sequence.inputs() {
                tokens.extend(new.iter().chain(&sequence.guess));
                let last_rows = tokens.len() - sequence.logit_rows()..tokens.len();
                predicted_rows.extend(last_rows.map(|row| row as u32));
                own_spans.push(span);
            }
            injected.extend(sequence.embeddings().map(|(row, embedding)| (first_row + row, embedding)));
            if let Encoded::Attended { cache, frames } = &sequence.request.audio {
                // A sequence's beams are one span here, so they read the audio's keys once.
                let rows = tokens.len() - first_row;
                audio_spans.push(Span { cache: cache.clone(), start: 0, rows, keys: *frames });
            }
        }

        let mut graph = runner.graph_with(if batch[0].is_in_prompt() { Taps::Append } else { Taps::Off });
        graph.is_step = batch.iter().all(|sequence| !sequence.is_in_prompt());
        let at = graph.positions(own_spans, Reach::CAUSAL);
        let audio = graph.positions(audio_spans, Reach::ALL);
        let hidden = self.decoder.forward(&DecoderInput { tokens, at, audio, injected });
        // What is only tapped is not computed unless gates are being recorded.
        if self.decoder.shape().gates_whole_prompt {
            self.decoder.logits(hidden).tap("dec.logits_raw");
        } else if batch[0].logit_rows() > 0 {
            self.decoder.logits(hidden.pick(&[hidden.rows as u32 - 1])).tap("dec.logits_raw");
        }
        if predicted_rows.is_empty() {
            return runner.run(&graph, &[]);
        }
        let logits = self.decoder.logits(hidden.pick(&predicted_rows));
        let rows_where = |is_chosen: bool| {
            let rows = Vec::from_iter(
                (0..).zip(restrictions).filter(|(_, own)| own.is_some() == is_chosen).map(|(row, _)| row),
            );
            (!rows.is_empty()).then(|| logits.pick(&rows))
        };
        let choose = |logits| device_choice::choose(logits, &Vec::from_iter(restrictions.iter().flatten()));
        let outputs = Vec::from_iter(rows_where(false).into_iter().chain(rows_where(true).map(choose)));
        runner.run(&graph, &outputs)
    }
}
