//! Many recordings in one call: enough jobs at once to keep the workers' slots full, and their events
//! in the order of the inputs. It runs on the caller's thread.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Job;
use super::pool::WorkerPool;
use super::time_slicer::Priority;
use super::wait::Sleeper;
use crate::audio::{Audio, seconds};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::options::Options;
use crate::transcript::GapKind;

/// How many finished recordings may wait behind a slow one.
const MAX_WAITING: usize = 256;
/// By default no more are open at once. It is half of what macOS lets a process open.
const MAX_OPEN: usize = 128;

/// An input whose events have not all been handed on.
struct Entry {
    /// `None` once it has finished.
    job: Option<Job>,
    events: Vec<Event>,
}

pub fn transcribe_all<B>(
    pool: &Arc<WorkerPool>,
    inputs: impl Iterator<Item = Result<Audio>>,
    options: &Options,
    mut on_event: impl FnMut(usize, Event) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut inputs = inputs.fuse();
    let scope = options.cancel.scope();
    let sleeper = Sleeper::new();
    let waker = sleeper.waker();
    let mut entries = VecDeque::<Entry>::new();
    let mut oldest_index = 0;
    let mut has_reported_cancellation = false;
    loop {
        entries.iter_mut().for_each(|entry| entry.collect_events(&mut Context::from_waker(&waker)));
        while let Some(oldest) = entries.front_mut() {
            has_reported_cancellation |= oldest.events.iter().any(reports_cancellation);
            oldest.events.drain(..).try_for_each(|event| on_event(oldest_index, event))?;
            if oldest.job.is_some() {
                break;
            }
            entries.pop_front();
            oldest_index += 1;
        }

        // Unless a result has said that the call was cancelled, one more input is started, whose result will.
        let is_wanted = !scope.token.is_cancelled() || entries.is_empty() && !has_reported_cancellation;
        if is_wanted
            && has_room(pool, options, &entries)
            && let Some(audio) = inputs.next()
        {
            let job = audio.and_then(|audio| Job::start(pool, audio, options, scope.child(), Priority::Bulk));
            entries.push_back(Entry::new(job));
        } else if entries.is_empty() {
            return ControlFlow::Continue(());
        } else {
            sleeper.sleep();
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

/// Whether the running jobs have too few chunks left to fill the slots. So long recordings go one after
/// the other, and the first is done soon.
fn has_room(pool: &WorkerPool, options: &Options, entries: &VecDeque<Entry>) -> bool {
    let chunk_seconds = seconds(pool.model.family().chunk_lengths(options).longest);
    let chunks_at_once =
        |job: &Job| job.parallel_seconds().map_or(1, |seconds| ((seconds / chunk_seconds) as usize).max(1));
    let jobs = entries.iter().flat_map(|entry| &entry.job);
    let most_jobs = if pool.options.batch_size == 0 { MAX_OPEN } else { pool.options.batch_size };
    let chunks = jobs.clone().map(chunks_at_once).fold(0, usize::saturating_add);
    chunks < pool.slot_count && jobs.count() < most_jobs && entries.len() < MAX_WAITING.max(most_jobs)
}

impl Entry {
    fn new(job: Result<Job>) -> Self {
        match job {
            Ok(job) => Self { job: Some(job), events: Vec::new() },
            Err(error) => Self { job: None, events: vec![Event::Finished(Err(error))] },
        }
    }

    fn collect_events(&mut self, cx: &mut Context) {
        while let Some(job) = &mut self.job
            && let Poll::Ready(event) = job.poll_event(cx)
        {
            match event {
                Some(event) => self.events.push(event),
                None => self.job = None,
            }
        }
    }
}
