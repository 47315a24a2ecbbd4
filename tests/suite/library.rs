//! The library's promises.

use std::ops::ControlFlow;

use transcribe::gates::trace;
use transcribe::{Audio, Error, Event, Kernels, Model, Options, SessionOptions};

use crate::common::*;

fn audio(samples: &[f32]) -> Audio {
    Audio::from_samples(samples, 16_000).unwrap()
}

#[test]
fn threads_share_one_model() {
    let model = Model::load(tiny()).unwrap();
    let samples = &clip();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            let session = model.session().unwrap();
            scope.spawn(move || {
                assert_eq!(
                    words(&session.transcribe(audio(samples), &Options::default()).unwrap().text),
                    WORDS
                )
            });
        }
    });
}

#[test]
fn a_batch_of_unequal_lengths_gives_what_each_gives_alone() {
    let samples = clip();
    let clips: Vec<_> = (1..=7).map(|i| &samples[i * 3_000..][..i * 20_000]).collect();
    for kernels in [Kernels::Tuned, Kernels::Ggml] {
        let model = Model::load_with(model("moonshine-tiny-F32"), kernels).unwrap();
        let session = model.session_with(&SessionOptions { batch_size: 3, ..Default::default() }).unwrap();
        let alone: Vec<_> = clips
            .iter()
            .map(|clip| session.transcribe(audio(clip), &Options::default()).unwrap().text)
            .collect();
        let mut together = Vec::new();
        let flow = session.transcribe_all(
            clips.iter().map(|clip| Ok(audio(clip))),
            &Options::default(),
            |index, event| {
                if let Event::Finished(result) = event {
                    assert_eq!(index, together.len());
                    together.push(result.unwrap().text);
                }
                ControlFlow::<()>::Continue(())
            },
        );
        assert!(flow.unwrap().is_continue());
        assert_eq!(together, alone);
    }
}

#[test]
fn a_session_works_on_after_a_cancelled_call() {
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let endless = std::iter::repeat_with(|| Audio::open(CLIP));
    let flow = session.transcribe_all(endless, &Options::default(), |index, _| ControlFlow::Break(index));
    assert_eq!(flow.unwrap(), ControlFlow::Break(0));
    assert_eq!(words(&session.transcribe(audio(&clip()), &Options::default()).unwrap().text), WORDS);
}

#[test]
fn incomplete_text_is_an_error_that_carries_it() {
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let result = session.transcribe(audio(&clip()), &Options { max_tokens: Some(3), ..Options::default() });
    let Err(Error::Incomplete(transcript)) = result else { panic!("{result:?}") };
    assert_eq!((transcript.text.as_str(), transcript.gaps.len()), ("The morning train", 1));
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let model = Model::load_with(tiny(), Kernels::Tuned).unwrap();
    let [one, two] = [1, 2].map(|threads| {
        let mut session = model.session_with(&SessionOptions { threads, ..Default::default() }).unwrap();
        trace(&mut session, audio(&clip()), &Options::default()).gates
    });
    assert!(one.len() > 20 && one == two);
}
