//! Running a model over recordings, several at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::rc::Rc;

use super::Model;
use super::lanes::{self, LANE_BATCH};
use super::recording::Workshop;
use super::seats::Seats;
use crate::audio::Audio;
use crate::decode::{DecodeLoop, InOrder, Rules};
use crate::error::{Error, Result};
use crate::ggml::DType;
use crate::graph::{Lowering, Runner};
use crate::options::Options;
use crate::transcript::{Segment, Transcript};

/// More than this many must be asked for.
const DEFAULT_MAX_THREADS: usize = 32;
/// How many finished recordings may wait behind a slow one.
const MAX_WAITING: usize = 256;

/// How a [`Session`] uses the machine.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// At most one for each core that the process may use; 0 picks for you.
    pub threads: usize,
    /// How many recordings are worked on at once; 0 picks for you.
    pub batch_size: usize,
    /// The type of cached keys and values.
    pub cache_type: CacheType,
}

/// The type of cached keys and values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheType {
    /// F16 on a GPU and on the tuned kernels, unless the weights are F32.
    #[default]
    Auto,
    /// Exact.
    F32,
    /// Half the memory. The tuned kernels keep 16-bit integers instead.
    F16,
}

/// News of one recording, from [`Session::transcribe_all`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The next segment. It will not change.
    Segment(Segment),
    /// How far the work has come.
    Progress {
        /// Seconds of the recording.
        done: f64,
        /// Its length, if its header says.
        total: Option<f64>,
    },
    /// The last event of a recording: what [`Session::transcribe`] would return.
    Finished(Result<Transcript>),
}

/// A model with the threads and the working memory to run it. Keep it for many recordings.
pub struct Session {
    model: Model,
    pub(crate) runner: RefCell<Runner>,
    threads: usize,
    batch_size: usize,
    /// How many pieces are read at once.
    seats: usize,
    /// What each lane's session is made with, if a batch may be spread over lanes.
    lane_options: Option<SessionOptions>,
}

impl Session {
    pub(super) fn new(model: Model, options: &SessionOptions) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(if options.threads == 0 { DEFAULT_MAX_THREADS } else { options.threads });
        let cache_type = match options.cache_type {
            // The stock ops on the CPU are the reference.
            CacheType::Auto if model.0.dtype == DType::F32 || matches!(model.0.lowering, Lowering::Stock) => {
                DType::F32
            }
            CacheType::F32 => DType::F32,
            CacheType::Auto | CacheType::F16 => DType::F16,
        };
        let runner = RefCell::new(Runner::new(model.0.lowering.clone(), cache_type, threads)?);
        let batch_size =
            if options.batch_size == 0 { model.0.family.traits().batch } else { options.batch_size };
        let seats = batch_size.max(model.0.family.traits().batch);
        let has_lanes = model.0.family.traits().is_small
            && options.batch_size == 0
            && threads > 1
            && model.0.lowering.device().is_none();
        let lane_options =
            has_lanes.then(|| SessionOptions { threads: 1, batch_size: LANE_BATCH, ..options.clone() });
        Ok(Self { model, runner, threads, batch_size, seats, lane_options })
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// How many threads it computes on.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Transcribes a recording of any length.
    pub fn transcribe(&mut self, audio: Audio, options: &Options) -> Result<Transcript> {
        self.transcribe_by(audio, options, &[])
    }

    pub(crate) fn transcribe_by(
        &mut self,
        audio: Audio,
        options: &Options,
        rules: &[Rc<dyn Rules>],
    ) -> Result<Transcript> {
        let finished = self.drive([Ok(audio)], options, rules, |_, event| match event {
            Event::Finished(result) => ControlFlow::Break(result),
            _ => ControlFlow::Continue(()),
        });
        finished?
            .break_value()
            .unwrap_or_else(|| Err(Error::Runtime("the recording was never finished".into())))
    }

    /// Transcribes many recordings, decoding them together, which is faster than one by one.
    ///
    /// A recording is taken from `inputs` only when there is room for it, and one that fails does
    /// not stop the others. `on_event` gets each one's index and events, all in order; it cancels the
    /// remaining work by returning `Break`.
    pub fn transcribe_all<B>(
        &mut self,
        inputs: impl IntoIterator<Item = Result<Audio>>,
        options: &Options,
        mut on_event: impl FnMut(usize, Event) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        self.model.check(options)?;
        let (mut inputs, mut done) = (inputs.into_iter().fuse().peekable(), 0);
        let is_many =
            inputs.size_hint().0 >= LANE_BATCH * self.threads && !self.runner.get_mut().is_watched();
        if let Some(each) = self.lane_options.as_ref().filter(|_| is_many) {
            let lane = |_| Ok(Self { seats: LANE_BATCH, ..self.model.session_with(each)? });
            let mut sessions: Vec<_> = (0..self.threads).map(lane).collect::<Result<_>>()?;
            match lanes::transcribe_short(&mut sessions, &mut inputs, options, &mut on_event)? {
                ControlFlow::Break(value) => return Ok(ControlFlow::Break(value)),
                ControlFlow::Continue(count) if count > 0 && options.cancel.is_cancelled() => {
                    return Ok(ControlFlow::Continue(()));
                }
                ControlFlow::Continue(count) => done = count,
            }
        }
        self.drive(inputs, options, &[], |index, event| on_event(done + index, event))
    }

    pub(super) fn seats(&self) -> Seats {
        Seats::new(self.seats)
    }

    pub(super) fn drive<B>(
        &mut self,
        inputs: impl IntoIterator<Item = Result<Audio>>,
        options: &Options,
        rules: &[Rc<dyn Rules>],
        mut on_event: impl FnMut(usize, Event) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        self.model.check(options)?;
        let family = &*self.model.0.family;
        let (decoding, seats) = (DecodeLoop::new(family, &self.runner), self.seats());
        let bias = self.model.bias(options);
        let workshop = &Workshop {
            model: &self.model,
            decoding: &decoding,
            seats: &seats,
            options,
            rules,
            bias,
            pieces_per_turn: usize::MAX,
        };
        let (mut inputs, mut recordings, mut outboxes) =
            (inputs.into_iter().fuse(), InOrder::default(), VecDeque::new());
        let mut oldest = 0;
        let mut work = || loop {
            recordings.poll();
            let has_room = recordings.running() < self.batch_size && recordings.len() < MAX_WAITING;
            let finished = recordings.take().map(Event::Finished);
            let is_finished = finished.is_some();
            let news = outboxes.front().map(|outbox: &Rc<RefCell<Vec<Event>>>| outbox.take());
            news.into_iter().flatten().chain(finished).try_for_each(|event| on_event(oldest, event))?;
            if is_finished {
                outboxes.pop_front();
                oldest += 1;
            } else if has_room
                && seats.free() > 0
                && (!options.cancel.is_cancelled() || oldest + recordings.len() == 0)
                && let Some(audio) = inputs.next()
            {
                let outbox = Rc::new(RefCell::default());
                outboxes.push_back(outbox.clone());
                recordings.start(async move {
                    workshop.transcribe(audio?, |event| outbox.borrow_mut().push(event)).await
                });
            } else if recordings.len() == 0 {
                return ControlFlow::Continue(());
            } else {
                decoding.step();
            }
        };
        Ok(work())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_threads_than_this_machine_has_change_nothing() {
        let model = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf").unwrap();
        let [one, many] = [1, 24].map(|threads| {
            let mut session = model.session().unwrap();
            session.runner =
                RefCell::new(Runner::new(model.0.lowering.clone(), DType::F16, threads).unwrap());
            let trace = crate::gates::trace(
                &mut session,
                Audio::open("samples/harbour.wav").unwrap(),
                &Options::default(),
            );
            trace.gates
        });
        assert!(one.len() > 20 && one == many);
    }
}
