//! Many recordings at once: enough jobs to keep the workers' slots full, and their events in the order of
//! the inputs. It runs on the caller's thread.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Job;
use super::pool::WorkerPool;
use super::time_slicer::Priority;
use super::wait::block_for;
use crate::audio::{Audio, seconds};
use crate::cancel::CancelScope;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::options::Options;
use crate::transcript::GapKind;

/// How many finished recordings may wait behind a slow one.
const MAX_WAITING: usize = 256;
/// By default no more are open at once. It is half of what macOS lets a process open.
const MAX_OPEN: usize = 128;

/// Recordings that are decoded together, from [`Session::batch`](crate::Session::batch). It is
/// [`Session::transcribe_all`](crate::Session::transcribe_all) for a caller that keeps the loop: push while it
/// has room, and take events until it is empty. Dropping it cancels the work.
pub struct Batch {
    scope: CancelScope,
    entries: VecDeque<Entry>,
    oldest_index: usize,
    options: Options,
    pool: Arc<WorkerPool>,
}

/// An input whose events have not all been handed on.
struct Entry {
    /// `None` once it has finished.
    job: Option<Job>,
    events: VecDeque<Event>,
}

impl Batch {
    /// `options` have been checked.
    pub(super) fn new(pool: &Arc<WorkerPool>, options: &Options) -> Self {
        Self {
            scope: options.cancel.scope(),
            entries: VecDeque::new(),
            oldest_index: 0,
            options: options.clone(),
            pool: pool.clone(),
        }
    }

    /// Whether another recording would make the work quicker. Long recordings go one after the other, so that
    /// the first is done soon.
    pub fn has_room(&self) -> bool {
        let Self { pool, entries, .. } = self;
        let chunk_seconds = seconds(pool.model.family().chunk_lengths(&self.options).longest);
        let chunks_at_once = |job: &Job| {
            job.parallel_seconds().map_or(1, |seconds| ((seconds / chunk_seconds) as usize).max(1))
        };
        let jobs = entries.iter().flat_map(|entry| &entry.job);
        let most_jobs = if pool.options.batch_size == 0 { MAX_OPEN } else { pool.options.batch_size };
        let chunks = jobs.clone().map(chunks_at_once).fold(0, usize::saturating_add);
        chunks < pool.slot_count && jobs.count() < most_jobs && entries.len() < MAX_WAITING.max(most_jobs)
    }

    /// Whether all the events of all that was pushed have been taken.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Starts a recording. One that could not be opened keeps its place, with that error for its result.
    pub fn push(&mut self, audio: Result<Audio>) {
        let start = |audio| Job::start(&self.pool, audio, &self.options, self.scope.child(), Priority::Bulk);
        self.entries.push_back(match audio.and_then(start) {
            Ok(job) => Entry { job: Some(job), events: VecDeque::new() },
            Err(error) => Entry { job: None, events: [Event::Finished(Err(error))].into() },
        });
    }

    /// The next event, with the index of its recording. `None` if there is none within `timeout`, or as soon
    /// as a full batch has room again.
    pub fn next_event(&mut self, timeout: Duration) -> Option<(usize, Event)> {
        let was_full = !self.has_room();
        let next = poll_fn(|cx| {
            if self.entries.front().is_some_and(|oldest| oldest.events.is_empty()) {
                self.entries.iter_mut().for_each(|entry| entry.collect_events(cx));
            }
            match self.take_event() {
                None if !(self.is_empty() || was_full && self.has_room()) => Poll::Pending,
                event => Poll::Ready(event),
            }
        });
        block_for(timeout, next).flatten()
    }

    fn take_event(&mut self) -> Option<(usize, Event)> {
        let event = self.entries.front_mut()?.events.pop_front()?;
        let index = self.oldest_index;
        if let Event::Finished(_) = event {
            self.entries.pop_front();
            self.oldest_index += 1;
        }
        Some((index, event))
    }

    /// The loop of [`Session::transcribe_all`](crate::Session::transcribe_all).
    pub(super) fn run<B>(
        mut self,
        inputs: impl Iterator<Item = Result<Audio>>,
        mut on_event: impl FnMut(usize, Event) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut inputs = inputs.fuse();
        let mut has_reported_cancellation = false;
        let mut timeout = Duration::ZERO;
        loop {
            while let Some((index, event)) = self.next_event(std::mem::take(&mut timeout)) {
                has_reported_cancellation |= reports_cancellation(&event);
                on_event(index, event)?;
            }
            // Unless a result has said that the call was cancelled, one more input is started, whose result will.
            let is_wanted = !self.scope.token.is_cancelled() || self.is_empty() && !has_reported_cancellation;
            if is_wanted
                && self.has_room()
                && let Some(audio) = inputs.next()
            {
                self.push(audio);
            } else if self.is_empty() {
                return ControlFlow::Continue(());
            } else {
                timeout = Duration::MAX;
            }
        }
    }
}

fn reports_cancellation(event: &Event) -> bool {
    match event {
        Event::Finished(Err(Error::Cancelled)) => true,
        Event::Finished(Err(Error::Incomplete(transcript))) => {
            transcript.gaps.iter().any(|gap| gap.kind == GapKind::Cancelled)
        }
        _ => false,
    }
}

impl Entry {
    fn collect_events(&mut self, cx: &mut Context) {
        while let Some(job) = &mut self.job
            && let Poll::Ready(event) = job.poll_event(cx)
        {
            match event {
                Some(event) => self.events.push_back(event),
                None => self.job = None,
            }
        }
    }
}
