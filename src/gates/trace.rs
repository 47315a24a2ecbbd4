//! Recording the tensors that a model computes.

use std::sync::Arc;

use super::Gate;
use crate::decode::logits::{LogitsProcessor, log_sum_exp};
use crate::engine::Instruments;
use crate::error::Result;
use crate::graph::{Array, GateLog, Lowering, Runner};
use crate::models::SpeakerModel;
use crate::{Audio, DType, Gguf, Options, Session, Transcript};

/// A transcription, with what went on inside it.
pub struct Trace {
    /// What [`Session::transcribe`] returned.
    pub result: Result<Transcript>,
    /// In the order in which they were computed. Of a name that recurs, the first tensor is kept.
    pub gates: Vec<Gate>,
    /// The ggml nodes of each graph that was built, one line each.
    pub ops: Vec<String>,
}

/// Transcribes while recording gates, which changes no result.
pub fn trace(session: &mut Session, audio: Audio, options: &Options) -> Trace {
    trace_steered(session, audio, options, None)
}

pub(super) fn trace_steered(
    session: &Session,
    audio: Audio,
    options: &Options,
    steering: Option<Arc<dyn LogitsProcessor>>,
) -> Trace {
    let log = GateLog::default();
    let observed =
        session.with_instruments(Instruments { gate_log: Some(log.clone()), meter: None, steering });
    let result = observed.and_then(|session| session.transcribe(audio, options));
    let (gates, ops) = take_gates(&log);
    Trace { result, gates, ops }
}

/// Records the gates and the ops of any `work`, such as a stream, on the session that it is given.
/// There are none if that session's worker cannot be started.
pub fn record<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> (T, Vec<Gate>, Vec<String>) {
    let log = GateLog::default();
    let mut observed =
        session.with_instruments(Instruments { gate_log: Some(log.clone()), ..Instruments::default() });
    let result = work(observed.as_mut().unwrap_or(session));
    let (gates, ops) = take_gates(&log);
    (result, gates, ops)
}

/// The gates of a speaker model, for the embedding of all the `samples`.
pub(super) fn trace_speaker_model(file: &Gguf, lowering: Lowering, samples: &[f32]) -> Result<Vec<Gate>> {
    let log = GateLog::default();
    let mut runner = Runner::new(lowering.clone(), DType::F32, 1, || Ok(1))?;
    runner.gate_log = Some(log.clone());
    SpeakerModel::load(file, lowering)?.embed(
        &mut runner,
        samples,
        std::slice::from_ref(&(0..usize::MAX)),
    )?;
    Ok(take_gates(&log).0)
}

/// The gates and the ops.
fn take_gates(log: &GateLog) -> (Vec<Gate>, Vec<String>) {
    let log = std::mem::take(&mut *log.entries());
    let mut gates = Vec::new();
    for (name, Array { values, width }) in log.taps {
        let shape: Vec<_> = [values.len() / width, width].into_iter().filter(|&len| len != 1).collect();
        // A graph has no log-softmax, so one is taken here of each gate whose name ends like this.
        let normalised = name.strip_suffix("_raw").map(|name| {
            let values = values.chunks(width).flat_map(log_softmax).collect();
            Gate { name: name.into(), shape: shape.clone(), values }
        });
        gates.extend([Gate { name, shape, values }].into_iter().chain(normalised));
    }
    (gates, log.ops)
}

fn log_softmax(logits: &[f32]) -> impl Iterator<Item = f32> {
    let total = log_sum_exp(logits);
    logits.iter().map(move |logit| logit - total)
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::{Kernels, Model};

    #[derive(Default)]
    struct Spy(Mutex<Vec<u32>>);

    impl LogitsProcessor for Spy {
        fn apply(&self, _generated: &[u32], logits: &mut [f32]) {
            self.0.lock().unwrap().extend(logits.iter().map(|logit| logit.to_bits()));
        }
    }

    #[test]
    fn recording_changes_no_bit_of_the_logits() {
        for kernels in [Kernels::Tuned, Kernels::Ggml] {
            let model = Model::load_with("target/test-models/moonshine-tiny-Q8_0.gguf", kernels).unwrap();
            let session = model.session().unwrap();
            let options = Options::default();
            let without = Arc::<Spy>::default();
            let with = Arc::<Spy>::default();
            let clip = || Audio::open("samples/harbour.wav").unwrap();
            let spied = Instruments { steering: Some(without.clone()), ..Instruments::default() };
            session.with_instruments(spied).unwrap().transcribe(clip(), &options).unwrap();
            trace_steered(&session, clip(), &options, Some(with.clone())).result.unwrap();
            let [without, with] = [without, with].map(|spy| spy.0.lock().unwrap().clone());
            assert!(with.len() > 20 * 32_768 && with == without);
        }
    }
}
