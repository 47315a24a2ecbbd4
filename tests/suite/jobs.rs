//! Job and stream handles, on real weights: moved, polled, cancelled and dropped.

use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use transcribe::{
    Audio, Error, Event, GapKind, Job, Model, Options, RawFormat, Scheduler, Session, SessionOptions, Stream,
    StreamEvent, StreamOptions, Transcript,
};

use crate::common::*;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

fn session() -> Session {
    Model::load(tiny()).unwrap().session().unwrap()
}

fn audio() -> Audio {
    Audio::open(CLIP).unwrap()
}

fn open_stream(session: &Session, options: &Options) -> Stream {
    session.stream(options, &StreamOptions::default()).unwrap()
}

fn assert_works(session: &Session, options: &Options) {
    assert_eq!(words(&session.transcribe(audio(), options).unwrap().text), WORDS);
}

fn gap_kinds(transcript: &Transcript) -> Vec<GapKind> {
    transcript.gaps.iter().map(|gap| gap.kind).collect()
}

/// The clip five times, and then whatever `rest` does.
fn speech_then(rest: impl Read + Send + Sync + 'static) -> Audio {
    let pcm: Vec<_> = clip().repeat(5).iter().flat_map(|sample| sample.to_le_bytes()).collect();
    Audio::from_raw(Cursor::new(pcm).chain(rest), RawFormat::F32, 16_000, 1).unwrap()
}

/// A job whose reader stalls until the sender is dropped, and that has reported its first text.
fn stalled_job(session: &Session, options: &Options) -> (Job, mpsc::Sender<()>) {
    struct Stall(Mutex<mpsc::Receiver<()>>);
    impl Read for Stall {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            let _ = self.0.lock().unwrap().recv();
            Ok(0)
        }
    }
    let (release, released) = mpsc::channel();
    let mut job = session.submit(speech_then(Stall(released.into())), options).unwrap();
    assert!(matches!(job.next_event(PATIENCE), Some(Event::Segment(_))));
    (job, release)
}

#[test]
fn a_job_moves_to_another_thread_and_outlives_its_session() {
    let job = session().submit(audio(), &Options::default()).unwrap();
    let events: Vec<_> = thread::spawn(|| job.collect()).join().unwrap();
    let [Event::Segment(segment), Event::Progress { .. }, Event::Finished(Ok(transcript))] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!([words(&segment.text), words(&transcript.text)], [WORDS; 2]);
}

#[test]
fn a_reader_that_stalls_holds_up_only_its_own_job() {
    let session = session();
    let (mut stalled, release) = stalled_job(&session, &Options::default());
    assert_works(&session, &Options::default());
    while let Some(event) = stalled.next_event(Duration::from_millis(200)) {
        assert!(!matches!(event, Event::Finished(_)));
    }
    drop(release);
    assert_eq!(words(&stalled.wait().unwrap().text), [WORDS; 5].join(" "));
}

#[test]
fn a_cancelled_job_keeps_its_text_and_stops_no_other() {
    let session = session();
    let options = Options::default();
    let (cancelled, _never_released) = stalled_job(&session, &options);
    let (other, release) = stalled_job(&session, &options);
    cancelled.cancel();
    let transcript = cancelled.wait().unwrap_err().into_partial().unwrap();
    assert!(transcript.text.starts_with("The morning train"));
    assert_eq!(gap_kinds(&transcript), [GapKind::Cancelled]);
    drop(release);
    assert!(other.wait().is_ok());
}

#[test]
fn a_dropped_job_lets_go_of_its_reader() {
    /// Endless silence, until it is dropped.
    struct Endless(#[expect(dead_code)] mpsc::Sender<()>);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            io::repeat(0).read(buffer)
        }
    }
    let session = session();
    let (sender, receiver) = mpsc::channel();
    let mut job = session.submit(speech_then(Endless(sender)), &Options::default()).unwrap();
    assert!(job.next_event(PATIENCE).is_some());
    drop(job);
    assert_eq!(receiver.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    assert_works(&session, &Options::default());
}

#[test]
fn a_reader_that_panics_costs_none_of_the_speech_before() {
    struct Panics;
    impl Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("a bug in the reader")
        }
    }
    let session = session();
    let transcript =
        session.transcribe(speech_then(Panics), &Options::default()).unwrap_err().into_partial().unwrap();
    assert!(words(&transcript.text).starts_with(&[WORDS; 4].join(" ")));
    assert_eq!(gap_kinds(&transcript), [GapKind::Damaged]);
    assert_works(&session, &Options::default());
}

#[test]
fn cancelling_options_stops_jobs_and_streams_once() {
    let session = session();
    let options = Options::default();
    let (job, _never_released) = stalled_job(&session, &options);
    let mut stream = open_stream(&session, &options);
    let cancel = options.cancel.clone();
    thread::spawn(move || cancel.cancel());
    assert_eq!(gap_kinds(&job.wait().unwrap_err().into_partial().unwrap()), [GapKind::Cancelled]);
    assert!(matches!(stream.next_event(PATIENCE), Err(Error::Cancelled)));
    assert!(options.cancel.is_cancelled());
    assert_works(&session, &options);

    // One that comes just before the work is not lost.
    options.cancel.cancel();
    let transcript = session.transcribe(audio(), &options).unwrap_err().into_partial().unwrap();
    assert_eq!(gap_kinds(&transcript), [GapKind::Cancelled]);
    assert_works(&session, &options);
}

#[test]
fn the_largest_vocabulary_is_honoured_beside_other_jobs() {
    let rng = &mut fastrand::Rng::with_seed(3);
    let mut vocabulary =
        Vec::from_iter((1..10_000).map(|_| String::from_iter((0..200).map(|_| rng.lowercase()))));
    vocabulary.push("harbor".into());
    let session = session();
    let biased = session.submit(audio(), &Options { vocabulary, ..Options::default() }).unwrap();
    assert!(session.transcribe(audio(), &Options::default()).unwrap().text.contains("harbour"));
    assert!(biased.wait().unwrap().text.contains("harbor"));
}

#[test]
fn a_stream_moves_to_another_thread_and_is_polled() {
    let mut stream = open_stream(&session(), &Options::default());
    assert_eq!(stream.next_event(Duration::from_millis(10)).unwrap(), None);
    stream.push(&clip()).unwrap();
    stream.push_end().unwrap();
    let poll = move || {
        let mut text = String::new();
        while !stream.is_caught_up() {
            if let Some(StreamEvent::Final(segment)) = stream.next_event(Duration::from_millis(5)).unwrap() {
                text += &(segment.text + " ");
            }
        }
        text
    };
    assert_eq!(words(&thread::spawn(poll).join().unwrap()), WORDS);
}

#[test]
fn a_cancelled_stream_reports_what_was_not_final_and_a_dropped_one_frees_the_session() {
    let session = session();
    let mut stream = open_stream(&session, &Options::default());
    stream.feed(&clip()[..48_000]).unwrap();
    assert!(matches!(stream.finish().unwrap().last(), Some(StreamEvent::Final(_))));
    stream.feed(&clip()[..32_000]).unwrap();
    stream.cancel();
    let last = stream.next_event(PATIENCE).unwrap();
    let Some(StreamEvent::Gap(gap)) = &last else { panic!("{last:?}") };
    assert_eq!((gap.kind, gap.start, gap.end), (GapKind::Cancelled, 3.0, 5.0));
    assert!(matches!(stream.feed(&[0.0]), Err(Error::Cancelled)));

    let mut dropped = open_stream(&session, &Options::default());
    dropped.push(&clip().repeat(300)).unwrap();
    assert!(dropped.next_event(PATIENCE).unwrap().is_some());
    drop(dropped);
    assert_works(&session, &Options::default());
}

#[test]
fn the_sessions_of_a_scheduler_serve_many_threads_at_once() {
    let scheduler = Scheduler::new(&SessionOptions::default());
    let sessions = ["moonshine-tiny-Q8_0", "whisper-tiny-Q8_0"]
        .map(|name| scheduler.session(&Model::load(model(name)).unwrap()).unwrap());
    let long = Audio::from_samples(clip().repeat(12), 16_000).unwrap();
    let long = sessions[0].submit(long, &Options::default()).unwrap();
    thread::scope(|scope| {
        for session in sessions.iter().cycle().take(6) {
            scope.spawn(|| assert_works(session, &Options::default()));
        }
    });
    assert_eq!(words(&long.wait().unwrap().text), [WORDS; 12].join(" "));
}

#[test]
fn a_reader_that_breaks_off_is_not_taken_for_the_end() {
    struct Broken(io::ErrorKind);
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(self.0.into())
        }
    }
    for kind in [io::ErrorKind::UnexpectedEof, io::ErrorKind::ConnectionReset] {
        let result = session().transcribe(speech_then(Broken(kind)), &Options::default());
        assert_eq!(gap_kinds(&result.or_else(Error::into_partial).unwrap()), [GapKind::Damaged], "{kind}");
    }
}

#[test]
fn a_batch_that_is_cancelled_between_two_inputs_says_so() {
    let one_at_a_time = SessionOptions { batch_size: 1, ..SessionOptions::default() };
    let session = Model::load(tiny()).unwrap().session_with(&one_at_a_time).unwrap();
    let options = Options::default();
    let mut gaps = Vec::new();
    let flow = session.transcribe_all([(); 3].map(|()| Audio::open(CLIP)), &options, |_, event| {
        if let Event::Finished(result) = event {
            gaps.push(gap_kinds(&result.or_else(Error::into_partial).unwrap()));
            options.cancel.cancel();
        }
        ControlFlow::<()>::Continue(())
    });
    assert!(flow.unwrap().is_continue());
    assert_eq!(gaps, [vec![], vec![GapKind::Cancelled]]);
}
