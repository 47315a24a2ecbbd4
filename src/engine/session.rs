//! Where work is handed in: a recording, many recordings, or a stream.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::pool::{Instruments, WorkerPool};
use super::time_slicer::{Priority, TimeSlicer};
use super::{Batch, Job, Model, Stream};
use crate::audio::Audio;
use crate::error::Result;
use crate::event::Event;
use crate::options::{Options, SessionOptions, StreamOptions};
use crate::transcript::Transcript;

/// A model with the threads and the working memory to run it. Keep it for many recordings.
///
/// Any number of threads can use it at once, and its clones share its workers. Their recordings are
/// decoded together, and streams and short recordings go before long ones.
#[derive(Clone)]
pub struct Session(Arc<WorkerPool>);

impl Session {
    pub(super) fn new(model: &Model, options: &SessionOptions, time_slicer: Arc<TimeSlicer>) -> Result<Self> {
        Ok(Self(Arc::new(WorkerPool::new(
            model.clone(),
            options.clone(),
            Instruments::default(),
            time_slicer,
        )?)))
    }

    /// A session like this one, on workers of its own that have the instruments.
    pub(crate) fn with_instruments(&self, instruments: Instruments) -> Result<Self> {
        let WorkerPool { model, options, time_slicer, .. } = &*self.0;
        Ok(Self(Arc::new(WorkerPool::new(model.clone(), options.clone(), instruments, time_slicer.clone())?)))
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.0.model
    }

    /// How many threads it computes on.
    pub fn threads(&self) -> usize {
        self.0.time_slicer.cores
    }

    /// Transcribes a recording of any length.
    pub fn transcribe(&self, audio: Audio, options: &Options) -> Result<Transcript> {
        self.submit(audio, options)?.wait()
    }

    /// Starts to transcribe a recording, and returns at once.
    pub fn submit(&self, audio: Audio, options: &Options) -> Result<Job> {
        self.model().check(options)?;
        Job::start(&self.0, audio, options, options.cancel.scope(), Priority::Urgent)
    }

    /// Transcribes many recordings, decoding them together, which is faster than one by one.
    ///
    /// A recording is taken from `inputs` only when there is room for it, and one that fails does
    /// not stop the others. `on_event` gets each one's index and events, all in order; it cancels the
    /// remaining work by returning `Break`. Both run on the calling thread, so no event comes while
    /// `inputs` waits for a pipe to open.
    pub fn transcribe_all<B>(
        &self,
        inputs: impl IntoIterator<Item = Result<Audio>>,
        options: &Options,
        on_event: impl FnMut(usize, Event) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>> {
        Ok(self.batch(options)?.run(inputs.into_iter(), on_event))
    }

    /// Starts a batch that has no recordings yet.
    pub fn batch(&self, options: &Options) -> Result<Batch> {
        self.model().check(options)?;
        Ok(Batch::new(&self.0, options))
    }

    /// Starts a stream.
    pub fn stream(&self, options: &Options, stream: &StreamOptions) -> Result<Stream> {
        stream.check(self.model(), options)?;
        Stream::start(&self.0, options, stream)
    }
}
