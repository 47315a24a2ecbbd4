//! The decode loop, on a decoder that counts: after token `n` it writes `n + 1`.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};

use super::*;
use crate::compute::{Compute, SharedRunner};
use crate::error::{Error, Result};
use crate::ggml::{Backend, DType, Device};
use crate::graph::{Array, DeviceWeights, GateLog, Heads, Lowering, Runner, Tensor};

const END: u32 = 40;
/// The decoder panics when it is given this.
const POISON: u32 = 50;
const VOCABULARY: usize = 64;

#[derive(Default)]
struct Counter {
    runs: AtomicUsize,
}

impl Decoder for Counter {
    fn shape(&self) -> DecoderShape {
        DecoderShape {
            layers: 1,
            heads: Heads { queries: 1, keys: 1, dim: 16, padded_dim: 16 },
            positions: 4_000,
            vocab_size: VOCABULARY,
            end_token: END,
            gated_step: 0,
            gates_whole_prompt: false,
        }
    }

    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g> {
        assert!(!input.tokens.contains(&POISON), "poisoned");
        self.runs.fetch_add(1, Ordering::Relaxed);
        let row =
            |&token: &u32| (0..VOCABULARY as u32).map(move |next| if next == token + 1 { 9.0 } else { 0.0 });
        input.at.graph.input(input.tokens.iter().flat_map(row).collect(), VOCABULARY)
    }

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        hidden + hidden
    }
}

fn after(prompt: &[u32]) -> DecodeRequest {
    let audio =
        Encoded::Injected { embeddings: Arc::new(Array { values: Vec::new(), width: 1 }), placeholder: 63 };
    DecodeRequest::greedy(audio, prompt.to_vec(), 100)
}

struct Loop {
    runner: Rc<SharedRunner>,
    decoder: Arc<Counter>,
}

impl Loop {
    fn new() -> Self {
        let runner = Runner::new(Lowering::Stock, DType::F32, 1, || Ok(1)).unwrap();
        Self { runner: Rc::new(SharedRunner::new(runner)), decoder: Arc::default() }
    }

    /// The decode is stopped at `last_token`.
    fn start(
        &self,
        request: DecodeRequest,
        last_token: u32,
    ) -> LocalBoxFuture<'static, Result<DecodeResult>> {
        let mut compute = Compute::new(self.runner.clone(), Instant::now());
        let decoder: Arc<dyn Decoder> = self.decoder.clone();
        async move { decode(&mut compute, &decoder, request, |token| token != last_token).await }
            .boxed_local()
    }

    /// The results, and how often the decoder has run.
    fn run(&self, requests: Vec<DecodeRequest>) -> (Vec<Result<DecodeResult>>, usize) {
        let mut all = join_all(requests.into_iter().map(|request| self.start(request, END)));
        loop {
            if let Some(results) = (&mut all).now_or_never() {
                return (results, self.decoder.runs.swap(0, Ordering::Relaxed));
            }
            assert!(self.runner.step());
        }
    }
}

/// A layer that attends to its own past and to audio, and then counts.
#[derive(Default)]
struct Attending(Counter);

impl Decoder for Attending {
    fn shape(&self) -> DecoderShape {
        DecoderShape {
            heads: Heads { queries: 1, keys: 1, dim: VOCABULARY, padded_dim: VOCABULARY },
            gated_step: 999,
            ..self.0.shape()
        }
    }

    fn forward<'g>(&self, input: &DecoderInput<'g>) -> Tensor<'g> {
        let heads = self.shape().heads;
        let x = self.0.forward(input);
        input.at.store(x, x, heads);
        x + (input.at.attend(x, heads) + input.audio.attend(x, heads)).scale(0.01)
    }

    fn logits<'g>(&self, hidden: Tensor<'g>) -> Tensor<'g> {
        self.0.logits(hidden)
    }
}

/// The ops that a device has been given for each graph, while so many sequences count to the end.
fn graphs_on_a_device(count: usize) -> Vec<usize> {
    let device = Device::all_of(Backend::Emulated).unwrap()[0];
    let weights = Arc::new(DeviceWeights::upload(device, &[]).unwrap());
    let mut runner = Runner::new(Lowering::Device(weights), DType::F16, 1, || Ok(1)).unwrap();
    let log = GateLog::default();
    runner.gate_log = Some(log.clone());
    let decoder: Arc<dyn Decoder> = Arc::new(Attending::default());
    let lengths = Vec::from_iter((0..count).map(|i| 100 + 30 * i));
    let caches = runner.whole_caches(&lengths, decoder.shape().heads, 1).unwrap();
    let runner = Rc::new(SharedRunner::new(runner));
    let start = |(cache, frames)| {
        let mut compute = Compute::new(runner.clone(), Instant::now());
        let request = DecodeRequest::greedy(Encoded::Attended { cache, frames }, vec![30], 100);
        let decoder = decoder.clone();
        async move { decode(&mut compute, &decoder, request, |_| true).await }
    };
    let mut all = join_all(caches.into_iter().zip(lengths).map(start));
    let mut graphs = Vec::new();
    loop {
        if let Some(results) = (&mut all).now_or_never() {
            assert!(results.iter().all(|result| tokens(result).iter().copied().eq(31..END)));
            return graphs;
        }
        assert!(runner.step());
        graphs.push(std::mem::take(&mut log.entries().ops).len());
    }
}

#[test]
fn on_a_device_a_step_has_as_many_ops_for_any_batch_and_is_lowered_once() {
    let alone = graphs_on_a_device(1);
    assert!(alone[1] > 20 && alone[2..].iter().all(|&ops| ops == 0), "{alone:?}");
    for count in [2, 7, 30] {
        // The first graph is the prompt's, which has a gate.
        assert_eq!(graphs_on_a_device(count)[1..], alone[1..]);
    }
}

fn tokens(result: &Result<DecodeResult>) -> &[u32] {
    &result.as_ref().unwrap().tokens
}

#[test]
fn sequences_share_their_steps_and_each_gets_its_own_tokens() {
    let beams = DecodeRequest { search: Search::SummedBeam(3), ..after(&[34]) };
    let limited = DecodeRequest { max_tokens: 2, ..after(&[7, 20]) };
    let (results, runs) = Loop::new().run(vec![after(&[30]), beams, limited]);
    let expected = [Vec::from_iter(31..END), Vec::from_iter(35..END), vec![21, 22]];
    assert_eq!(Vec::from_iter(results.iter().map(tokens)), expected);
    assert_eq!(Vec::from_iter(results.iter().flatten().map(|result| result.has_ended)), [true, true, false]);
    assert_eq!(runs, 10);
}

#[test]
fn a_draft_saves_steps_and_changes_no_token() {
    let right = Vec::from_iter(1..END);
    let mut flawed = right.clone();
    flawed[20] = 3;
    for (draft, most_runs) in [(right.clone(), 1), (flawed, 6), (vec![9; 30], 40)] {
        let (results, runs) = Loop::new().run(vec![DecodeRequest { draft, ..after(&[0]) }]);
        assert_eq!(tokens(&results[0]), right);
        assert!(runs <= most_runs, "{runs}");
        assert_eq!(results[0].as_ref().unwrap().drafted, 40 - runs);
    }
}

#[test]
fn a_long_prompt_does_not_hold_up_a_short_one() {
    let decode_loop = Loop::new();
    let mut long = decode_loop.start(after(&[38; 3_000]), END);
    let mut short = decode_loop.start(after(&[38]), END);
    assert!((&mut long).now_or_never().is_none() && (&mut short).now_or_never().is_none());
    assert!(decode_loop.runner.step() && decode_loop.runner.step());
    assert_eq!(tokens(&short.now_or_never().unwrap()), [39]);
    assert!((&mut long).now_or_never().is_none());

    drop(long);
    assert!(!decode_loop.runner.step(), "a dropped decode goes on");
}

#[test]
fn a_decode_stops_at_the_refused_token_however_late_it_is_polled() {
    for steps in [5, 99] {
        let decode_loop = Loop::new();
        let mut stopped = decode_loop.start(after(&[0]), 3);
        assert!((&mut stopped).now_or_never().is_none());
        (0..steps).for_each(|_| _ = decode_loop.runner.step());
        assert_eq!(tokens(&stopped.now_or_never().unwrap()), [1, 2, 3]);
    }
}

#[test]
fn a_panic_fails_only_the_sequence_that_causes_it() {
    struct Panics;
    impl LogitsProcessor for Panics {
        fn apply(&self, generated: &[u32], _: &mut [f32]) {
            assert!(generated.len() < 2, "in a processor");
        }
    }
    let processed = DecodeRequest { processors: vec![Arc::new(Panics)], ..after(&[0]) };
    let (results, _) = Loop::new().run(vec![processed, after(&[POISON - 3]), after(&[33])]);
    assert!(matches!(&results[0], Err(Error::Internal(text)) if text == "in a processor"));
    assert!(matches!(&results[1], Err(Error::Internal(text)) if text == "poisoned"));
    assert_eq!(tokens(&results[2]), Vec::from_iter(34..END));
}
