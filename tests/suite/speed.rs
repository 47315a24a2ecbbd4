//! What makes it fast changes no result. The times themselves are in `bench/`.

use std::ops::ControlFlow;

use transcribe::{Audio, Error, Event, Model, Options, SAMPLE_RATE, SessionOptions};

use crate::common::*;

/// Clips of many lengths, one that cannot be opened, and near the end a long one.
fn mixed_inputs(count: usize) -> impl Iterator<Item = transcribe::Result<Audio>> {
    let clip = clip();
    (0..count).map(move |i| match i {
        3 => Err(Error::Audio("unreadable".into())),
        _ if i + 3 == count => Audio::from_samples(clip.repeat(7), SAMPLE_RATE),
        _ => Audio::from_samples(&clip[..clip.len() * (i % 9 + 2) / 10], SAMPLE_RATE),
    })
}

#[test]
fn a_batch_spread_over_the_cores_gives_the_same_events_in_the_same_order() {
    let model = Model::load(tiny()).unwrap();
    // That the workers really run at once is tested in `engine/job_tests.rs`.
    let [spread, single] = [(2, 0), (1, 1)].map(|(threads, batch_size)| {
        let options = SessionOptions { threads, batch_size, ..SessionOptions::default() };
        let mut events = Vec::new();
        let flow = model.session_with(&options).unwrap().transcribe_all(
            mixed_inputs(24),
            &Options::default(),
            |index, event| {
                match event {
                    Event::Segment(segment) => events.push((index, segment.text)),
                    Event::Finished(result) => {
                        events.push((index, format!("{:?}", result.map(|transcript| transcript.text))))
                    }
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            },
        );
        assert!(flow.unwrap().is_continue());
        events
    });
    assert!(spread.len() > 40 && spread.contains(&(3, r#"Err(Audio("unreadable"))"#.into())));
    assert_eq!(spread, single);
}

#[test]
fn a_spread_batch_stops_when_told_to() {
    let options = SessionOptions { threads: 2, ..SessionOptions::default() };
    let session = Model::load(tiny()).unwrap().session_with(&options).unwrap();
    for by_cancel in [false, true] {
        let options = Options::default();
        let mut opened = 0;
        let flow =
            session.transcribe_all(mixed_inputs(500).inspect(|_| opened += 1), &options, |index, _| {
                if by_cancel {
                    options.cancel.cancel();
                }
                if by_cancel { ControlFlow::Continue(()) } else { ControlFlow::Break(index) }
            });
        assert_eq!(flow.unwrap().break_value(), (!by_cancel).then_some(0));
        assert!(opened < 20, "{opened}");
    }
}

#[test]
fn a_recording_does_not_depend_on_the_one_before() {
    let whisper = model("whisper-tiny-Q8_0");
    let last = |files: &[&str]| {
        let rows =
            cli([&["-m", &whisper, "--format", "json", "--batch-size", "1"], files].concat()).succeeded();
        json_lines(&rows).pop()
    };
    assert_eq!(last(&["samples/german.flac", "samples/chinese.flac", CLIP]), last(&[CLIP]));
}

#[test]
fn the_profile_counts_the_models_work() {
    let mut session = Model::load(model("whisper-tiny-Q8_0")).unwrap().session().unwrap();
    let options = Options { plain: true, ..Options::default() };
    let work = |session: &mut transcribe::Session| session.transcribe(Audio::open(CLIP)?, &options);
    let (transcript, profile) = transcribe::profile::measure(&mut session, work).unwrap();
    assert_eq!(words(&transcript.unwrap().text), WORDS);
    let operations = |name| -> usize {
        let own = profile.kernels.iter().filter(|kernel| kernel.name == name && !kernel.in_steps);
        own.map(|kernel| kernel.operations).sum()
    };
    let layers = 4;
    let frames = 1500;
    let width = 384;
    // The prompts add a little to the encoder's.
    let is_near = |found: usize, encoder: usize| (encoder..encoder + encoder / 50).contains(&found);
    assert!(is_near(operations("attention"), layers * 4 * frames * frames * width));
    let convolutions = 3 * width * (2 * frames * 80 + frames * width);
    assert!(is_near(operations("product"), 2 * (convolutions + layers * (12 + 2) * frames * width * width)));
    assert!((35..45).contains(&(profile.step_bytes / 1_000_000)));
    assert!(profile.kernels.iter().map(|kernel| kernel.time).sum::<std::time::Duration>() < profile.time);

    assert!(cli(["bench", "-m", &tiny(), CLIP, "--profile"]).succeeded().contains("step product, int8"));
    cli(["bench", "-m", &tiny(), CLIP, "--profile", "--kernels", "ggml"])
        .failed_with("only the tuned kernels");
}
