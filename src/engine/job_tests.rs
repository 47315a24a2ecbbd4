//! The engine's promises, on a family whose every chunk does what the test says. It has no decoder, and
//! needs nothing but [`Family`] and [`Recognizer`].

use std::cell::Cell;
use std::collections::HashSet;
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::time_slicer::TimeSlicer;
use crate::audio::{Chunk, ChunkLengths, SAMPLE_RATE, samples};
use crate::compute::{Batcher, Compute, yield_now};
use crate::error::Result;
use crate::graph::Runner;
use crate::models::{
    Capabilities, ChunkResult, Family, Input, InputKind, Recognizer, Settings, VocabularyUse,
};
use crate::{
    Audio, Error, Event, GapKind, Model, Options, RawFormat, Segment, Session, SessionOptions, StreamEvent,
    StreamOptions, Transcript,
};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const BATCH: usize = 8;

/// Called on a worker with each chunk but partials. If it succeeds, the chunk's text is its start in seconds.
type Behaviour = dyn Fn(&Chunk, &Compute) -> Result<()> + Send + Sync;

#[derive(Clone)]
struct Scripted {
    behaviour: Arc<Behaviour>,
    forks: bool,
    samples_per_slot: Option<usize>,
    /// A job with a vocabulary waits for this before it has a recognizer.
    vocabulary_is_ready: Arc<Latch>,
}

impl Family for Scripted {
    fn capabilities(&self) -> Capabilities {
        let longest_input = samples(30.0);
        Capabilities {
            longest_input,
            chunks_per_batch: BATCH,
            vocabulary: VocabularyUse::Prompt,
            most_workers: 2,
            samples_per_slot: self.samples_per_slot,
            streams: true,
            ..Capabilities::default()
        }
    }

    fn vocab_size(&self) -> usize {
        0
    }

    fn chunk_lengths(&self, _: &Options) -> ChunkLengths {
        ChunkLengths { shortest: samples(4.0), longest: samples(4.0), whole: samples(4.0), overlap: 0 }
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        if !settings.options.vocabulary.is_empty() {
            self.vocabulary_is_ready.wait_for(1);
        }
        Ok(Box::new(Self::clone(&self)))
    }
}

impl Recognizer for Scripted {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            if let InputKind::Partial = input.kind {
                return Ok(ChunkResult::default());
            }
            yield_now().await;
            (self.behaviour)(&input.chunk, compute)?;
            let (start, end) = (input.chunk.start(), input.chunk.end());
            let segment = Segment { start, end, text: format!("{start:.0}"), ..Segment::default() };
            Ok(ChunkResult { segments: vec![segment], ..ChunkResult::default() })
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        self.forks.then(|| Box::new(self.clone()) as _)
    }
}

impl Scripted {
    fn new(behaviour: impl Fn(&Chunk, &Compute) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            behaviour: Arc::new(behaviour),
            forks: true,
            samples_per_slot: None,
            vocabulary_is_ready: Arc::default(),
        }
    }

    /// On two cores, whatever this machine has.
    fn session(&self) -> Session {
        let model = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf").unwrap();
        let model = model.with_family(Arc::new(self.clone()));
        Session::new(&model, &SessionOptions::default(), Arc::new(TimeSlicer::new(2))).unwrap()
    }
}

/// A count that threads can wait for.
#[derive(Default)]
struct Latch(Mutex<usize>, Condvar);

impl Latch {
    fn raise(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    fn wait_for(&self, least: usize) {
        let (_count, wait) =
            self.1.wait_timeout_while(self.0.lock().unwrap(), PATIENCE, |count| *count < least).unwrap();
        assert!(!wait.timed_out());
    }
}

fn silence(seconds: f64) -> Audio {
    Audio::from_samples(vec![0.0; samples(seconds)], SAMPLE_RATE).unwrap()
}

fn gaps(transcript: &Transcript) -> Vec<(GapKind, f64, f64)> {
    transcript.gaps.iter().map(|gap| (gap.kind, gap.start, gap.end)).collect()
}

fn incomplete(result: Result<Transcript>) -> Transcript {
    match result {
        Err(Error::Incomplete(transcript)) => *transcript,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_error_or_a_panic_in_a_chunk_is_a_gap_and_other_jobs_go_on() {
    for forks in [true, false] {
        let family = Scripted::new(|chunk, _| match chunk.start() as usize {
            8 => Err(Error::OutOfMemory("no room".into())),
            16 => panic!("a bug"),
            _ => Ok(()),
        });
        let session = Scripted { forks, ..family }.session();
        let failing = session.submit(silence(24.0), &Options::default()).unwrap();
        let other = session.submit(silence(8.0), &Options::default()).unwrap();

        let transcript = incomplete(failing.wait());
        assert_eq!(transcript.text, "0 4 12 20");
        assert_eq!(gaps(&transcript), [(GapKind::Failed, 8.0, 12.0), (GapKind::Failed, 16.0, 20.0)]);
        assert!(
            transcript.describe_gaps().contains("no room") && transcript.describe_gaps().contains("a bug")
        );
        assert_eq!(other.wait().unwrap().text, "0 4");
        assert_eq!(session.transcribe(silence(8.0), &Options::default()).unwrap().text, "0 4");
    }
}

#[test]
fn a_worker_outlives_a_batcher_that_panics() {
    struct Panics;
    impl Batcher for Panics {
        fn step(&self, _: &mut Runner) -> bool {
            panic!("a bug")
        }
    }
    let family = Scripted::new(|chunk, compute| {
        if chunk.duration() < 2.0 {
            compute.batcher(|| Panics);
        }
        Ok(())
    });
    let session = family.session();
    for seconds in [1.0, 3.0, 1.0, 3.0] {
        assert_eq!(session.transcribe(silence(seconds), &Options::default()).unwrap().text, "0");
    }
}

#[test]
fn what_a_family_does_not_claim_is_refused() {
    let session = Scripted::new(|_, _| Ok(())).session();
    let default = Options::default;
    for options in [
        Options { beam_size: 2, ..default() },
        Options { temperature: 0.5, ..default() },
        Options { context: Some(9), ..default() },
    ] {
        assert!(matches!(session.submit(silence(1.0), &options), Err(Error::Unsupported(_))));
    }
}

#[test]
fn a_recording_without_any_text_gets_the_error_itself() {
    let session = Scripted::new(|_, _| Err(Error::OutOfMemory("no room".into()))).session();
    assert!(matches!(session.transcribe(silence(9.0), &Options::default()), Err(Error::OutOfMemory(_))));
}

#[test]
fn an_utterance_that_fails_is_a_gap_and_the_stream_goes_on() {
    let speech = Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap();
    let family = Scripted::new(|chunk, _| if chunk.start() < 2.0 { panic!("a bug") } else { Ok(()) });
    let mut stream = family.session().stream(&Options::default(), &StreamOptions::default()).unwrap();
    let [first, second] = [(); 2].map(|()| {
        stream.push(&speech[..samples(3.0)]).unwrap();
        stream.finish().unwrap().pop().unwrap()
    });
    assert!(
        matches!(&first, StreamEvent::Gap(gap) if gap.kind == GapKind::Failed && gap.end == 3.0),
        "{first:?}"
    );
    assert!(matches!(&second, StreamEvent::Final(segment) if segment.text == "3"), "{second:?}");
}

#[test]
fn one_long_recording_and_a_batch_both_use_every_worker_at_once() {
    // Long recordings whose chunks go one after the other must not go one after the other too.
    for (lengths, forks) in [(&[8.0][..], true), (&[4.0, 4.0], true), (&[80.0, 80.0], false)] {
        let arrived = Latch::default();
        // Neither chunk ends before the other has started, which one thread could not do.
        let family = Scripted::new(move |_, _| {
            arrived.raise();
            arrived.wait_for(2);
            Ok(())
        });
        let inputs = lengths.iter().map(|&seconds| Ok(silence(seconds)));
        let mut segments = 0;
        let flow =
            Scripted { forks, ..family }.session().transcribe_all(inputs, &Options::default(), |_, event| {
                segments += usize::from(matches!(event, Event::Segment(_)));
                std::ops::ControlFlow::<()>::Continue(())
            });
        assert!(flow.is_ok() && segments == lengths.iter().sum::<f64>() as usize / 4);
    }
}

#[test]
fn a_short_recording_passes_a_long_one_whose_front_end_stays_near() {
    /// Endless silence that counts its bytes.
    struct Counted(Arc<AtomicUsize>);
    impl Read for Counted {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            buffer.fill(0);
            self.0.fetch_add(buffer.len(), Ordering::Relaxed);
            Ok(buffer.len())
        }
    }
    let [blocked, released] = [(); 2].map(|()| Arc::new(Latch::default()));
    let session = Scripted::new({
        let [blocked, released] = [&blocked, &released].map(Arc::clone);
        move |chunk, _| {
            if chunk.duration() == 4.0 {
                blocked.raise();
                released.wait_for(1);
            }
            Ok(())
        }
    })
    .session();
    let bytes = Arc::new(AtomicUsize::new(0));
    let endless = Audio::from_raw(Counted(bytes.clone()), RawFormat::S16, SAMPLE_RATE, 1).unwrap();
    let long = session.submit(endless, &Options::default()).unwrap();
    blocked.wait_for(2);

    assert_eq!(session.transcribe(silence(3.0), &Options::default()).unwrap().text, "0");
    thread::sleep(Duration::from_millis(500));
    let seconds_read = bytes.load(Ordering::Relaxed) / 2 / SAMPLE_RATE as usize;
    assert!((4 * BATCH..4 * (BATCH + 4)).contains(&seconds_read), "{seconds_read}");

    long.cancel();
    assert_eq!(gaps(&incomplete(long.wait())), [(GapKind::Cancelled, 0.0, 0.0)]);
    released.raise();
}

#[test]
fn a_reader_that_stalls_within_a_large_chunk_holds_no_slots() {
    /// Says that it is reached, and never returns.
    struct Stall(Arc<Latch>);
    impl Read for Stall {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            self.0.raise();
            loop {
                thread::park();
            }
        }
    }
    let session = Scripted { samples_per_slot: Some(samples(0.5)), ..Scripted::new(|_, _| Ok(())) }.session();
    let stalled = Arc::new(Latch::default());
    let reader = std::io::repeat(0).take(2 * samples(5.0) as u64).chain(Stall(stalled.clone()));
    let audio = Audio::from_raw(reader, RawFormat::S16, SAMPLE_RATE, 1).unwrap();
    let _stalling = session.submit(audio, &Options::default()).unwrap();
    stalled.wait_for(1);
    let mut other = session.submit(silence(8.0), &Options::default()).unwrap();
    assert!(matches!(other.next_event(PATIENCE), Some(Event::Segment(_))));
}

#[test]
fn a_slow_vocabulary_holds_up_no_other_job_and_can_be_cancelled() {
    let family = Scripted::new(|_, _| Ok(()));
    let session = family.session();
    let with_terms = Options { vocabulary: vec!["term".into()], ..Options::default() };
    let mut slow = session.submit(silence(3.0), &with_terms).unwrap();

    assert_eq!(session.transcribe(silence(3.0), &Options::default()).unwrap().text, "0");
    assert!(slow.next_event(Duration::from_millis(10)).is_none());
    slow.cancel();
    assert_eq!(gaps(&incomplete(slow.wait())), [(GapKind::Cancelled, 0.0, 3.0)]);
    family.vocabulary_is_ready.raise();
}

#[test]
fn a_dropped_job_does_no_more_work() {
    let [started, dropped] = [(); 2].map(|()| Arc::new(Latch::default()));
    let session = Scripted::new({
        let [started, dropped] = [&started, &dropped].map(Arc::clone);
        move |_, _| {
            started.raise();
            dropped.wait_for(1);
            Ok(())
        }
    })
    .session();
    let job = session.submit(silence(400.0), &Options::default()).unwrap();
    started.wait_for(2);
    drop(job);
    dropped.raise();

    assert_eq!(session.transcribe(silence(8.0), &Options::default()).unwrap().text, "0 4");
    assert_eq!(*started.0.lock().unwrap(), 2 + 2);
}

#[test]
fn a_family_can_have_a_batcher_of_its_own_on_each_worker() {
    /// Notes the threads that step it.
    struct Own {
        has_work: Cell<bool>,
        threads: Arc<Mutex<HashSet<thread::ThreadId>>>,
    }
    impl Batcher for Own {
        fn step(&self, _: &mut Runner) -> bool {
            self.threads.lock().unwrap().insert(thread::current().id());
            self.has_work.take()
        }
    }
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let made = Arc::new(AtomicUsize::new(0));
    let session = Scripted::new({
        let threads = threads.clone();
        let made = made.clone();
        move |_, compute| {
            let make = || {
                made.fetch_add(1, Ordering::Relaxed);
                Own { has_work: Cell::new(false), threads: threads.clone() }
            };
            compute.batcher(make).has_work.set(true);
            Ok(())
        }
    })
    .session();
    assert_eq!(session.transcribe(silence(80.0), &Options::default()).unwrap().segments.len(), 20);
    drop(session);
    let made = made.load(Ordering::Relaxed);
    assert!((1..=2).contains(&made) && threads.lock().unwrap().len() == made);
}
