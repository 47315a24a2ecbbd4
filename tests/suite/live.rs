//! Streams, on real weights for their behaviour and on random ones for Moonshine v2's arithmetic.

use transcribe::{Kernels, Model, Options, Session, StreamEvent, StreamOptions};

use crate::common::*;
use crate::gates::assert_passes;

fn stream(
    session: &mut Session,
    options: &Options,
    samples: &[f32],
    mut chunk: impl FnMut() -> usize,
) -> Vec<StreamEvent> {
    let mut stream = session.stream(options, &StreamOptions::default()).unwrap();
    let mut rest = samples;
    let mut events = Vec::new();
    while !rest.is_empty() {
        events.extend(stream.feed(rest.split_off(..chunk().min(rest.len())).unwrap()).unwrap());
    }
    [events, stream.finish().unwrap()].concat()
}

fn text(events: &[StreamEvent]) -> String {
    let finals = events.iter().filter_map(|event| {
        if let StreamEvent::Final(segment) = event { Some(segment.text.as_str()) } else { None }
    });
    finals.collect::<Vec<_>>().join(" ")
}

#[test]
fn v2_passes_its_gates_on_both_lowerings() {
    for (name, gates) in [("random-streaming-tiny", 27), ("random-streaming-unequal", 25)] {
        for preset in ["F32", "Q8_0"] {
            assert_passes(&model(&format!("{name}-{preset}")), &format!("goldens/{name}"), gates);
        }
    }
}

#[test]
fn v2_encodes_each_frame_once_and_as_in_one_shot_whatever_the_chunks() {
    let samples = &clip()[..50_123];
    let options = Options { plain: true, ..Options::default() };
    let rng = &mut fastrand::Rng::with_seed(2);
    for (preset, kernels) in [("F32", Kernels::Tuned), ("F32", Kernels::Ggml), ("Q8_0", Kernels::Tuned)] {
        let mut session = Model::load_with(model(&format!("random-streaming-unequal-{preset}")), kernels)
            .unwrap()
            .session()
            .unwrap();
        let whole = transcribe::gates::trace(
            &mut session,
            transcribe::Audio::from_samples(samples, 16_000).unwrap(),
            &options,
        );
        let whole_text = whole.result.or_else(transcribe::Error::into_partial).unwrap().text;
        for chunk in [Some(1), Some(160), Some(1_600), Some(16_000), None] {
            let (events, gates, _) = transcribe::gates::record(&mut session, |session| {
                stream(session, &options, samples, || chunk.unwrap_or(rng.usize(1..9_000)))
            });
            assert!(text(&events) == whole_text && !whole_text.is_empty());
            for name in ["enc.embedder.conv2.out", "enc.block.2.out", "enc.final", "adapter.out"] {
                let [live, whole] =
                    [&gates, &whole.gates].map(|gates| gates.iter().find(|gate| gate.name == name).unwrap());
                // Every frame that is computed is recorded, so equal shapes mean that none was computed twice.
                assert_eq!(live.shape, whole.shape, "{name}");
                assert!(
                    live.values.iter().zip(&whole.values).all(|(a, b)| (a - b).abs() <= 1e-4),
                    "{name}, {kernels:?}, {chunk:?}"
                );
            }
        }
    }
}

#[test]
fn committed_and_final_text_is_never_revised() {
    for name in ["moonshine-tiny-Q8_0", "whisper-tiny-Q8_0"] {
        let events = stream(
            &mut Model::load(model(name)).unwrap().session().unwrap(),
            &Options::default(),
            &clip(),
            || 1_280,
        );
        let mut so_far = String::new();
        let mut most = 0;
        for event in &events {
            match event {
                StreamEvent::Partial { committed, .. } => {
                    assert!(committed.starts_with(&std::mem::replace(&mut so_far, committed.clone())))
                }
                StreamEvent::Final(segment) => {
                    assert!(segment.text.starts_with(&std::mem::take(&mut so_far)))
                }
                _ => {}
            }
            most = most.max(so_far.len());
        }
        assert!(words(&text(&events)) == WORDS && most > 10, "{name}: {events:?}");
    }
}

#[test]
fn a_pause_ends_an_utterance_a_last_word_is_kept_and_silence_says_nothing() {
    let mut session = Model::load(tiny()).unwrap().session().unwrap();
    let options = Options::default();
    let clause = &clip()[..44_000];
    let events = stream(
        &mut session,
        &options,
        &[&[0.0; 80_000][..], clause, &[0.0; 16_000], clause].concat(),
        || 999,
    );
    let finals: Vec<_> = events
        .iter()
        .filter_map(|event| if let StreamEvent::Final(segment) = event { Some(segment) } else { None })
        .collect();
    assert_eq!(
        Vec::from_iter(finals.iter().map(|segment| words(&segment.text))),
        ["the morning train left the station at seven"; 2]
    );
    assert!(
        (5.1..5.3).contains(&finals[0].start) && (7.5..7.9).contains(&finals[0].end) && finals[1].start > 8.7,
        "{finals:?}"
    );

    let mut rng = fastrand::Rng::with_seed(1);
    let hiss: Vec<_> = (0..160_000).map(|i| if i < 50_000 { 0.0 } else { 0.1 * (rng.f32() - 0.5) }).collect();
    assert_eq!(stream(&mut session, &options, &hiss, || 1_280), []);
}

#[test]
fn any_rate_is_taken_and_most_tokens_are_reused() {
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let mut stream = session
        .stream(&Options::default(), &StreamOptions { sample_rate: 48_000, ..Default::default() })
        .unwrap();
    let tripled: Vec<_> = clip().into_iter().flat_map(|sample| [sample; 3]).collect();
    assert_eq!(words(&text(&[stream.feed(&tripled).unwrap(), stream.finish().unwrap()].concat())), WORDS);
    assert!(2 * stream.timings().reused_tokens > stream.timings().tokens);
}

#[test]
fn a_draft_does_not_change_the_text() {
    // Plain streams use no drafts, and within its first pause this clip is one utterance either way.
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let clause = &clip()[..80_000];
    let [(drafted, reused), (plain, reused_plainly)] = [false, true].map(|plain| {
        let mut stream =
            session.stream(&Options { plain, ..Options::default() }, &StreamOptions::default()).unwrap();
        let events = [stream.feed(clause).unwrap(), stream.finish().unwrap()].concat();
        (text(&events), stream.timings().reused_tokens)
    });
    assert!(reused > 50 && reused_plainly == 0, "{reused}");
    assert!(drafted == plain && plain.contains("to the sea"), "{drafted}");
}

#[test]
fn the_command_streams_files_and_live_pcm() {
    let pcm: Vec<_> = clip().iter().flat_map(|sample| sample.to_le_bytes()).collect();
    let args = ["-m", &tiny(), "-", "--raw=f32le", "--stream-chunk-ms", "80", "--format", "json"];
    let rows = json_lines(&run(command().args(args), pcm).succeeded());
    assert!(
        rows.iter().filter(|row| row["type"] == "partial").count() > 10
            && rows.iter().any(|row| row["type"] == "final")
    );
    assert_eq!(words(rows.last().unwrap()["text"].as_str().unwrap()), WORDS);
    assert_eq!(words(&cli(["-m", &tiny(), CLIP, "--stream-chunk-ms", "500"]).succeeded()), WORDS);
    cli(["-m", &crate::moss::miniature(), CLIP, "--stream-chunk-ms", "80"]).failed_with("cannot stream");
}

#[test]
fn an_utterance_without_a_pause_is_cut_between_words() {
    // A plain stream knows no pauses, and must cut at 64 s. With this lead-in, that is within "noon".
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let speech = clip();
    let samples = [vec![0.0; 64 * 16_000 - 88_000], speech].concat();
    let options = Options { plain: true, ..Options::default() };
    let settings = StreamOptions { partial_interval: f64::INFINITY, ..Default::default() };
    let mut stream = session.stream(&options, &settings).unwrap();
    let events = [stream.feed(&samples).unwrap(), stream.finish().unwrap()].concat();
    let Some(StreamEvent::Started { time }) =
        events.iter().rfind(|event| matches!(event, StreamEvent::Started { .. }))
    else {
        panic!("{events:?}")
    };
    let loudness =
        |at: f64| samples[(at * 16e3) as usize - 800..][..1_600].iter().map(|x| x * x).sum::<f32>();
    assert!((62.7..64.0).contains(time) && 10.0 * loudness(*time) < loudness(64.0), "cut at {time}");
}

#[cfg(unix)]
#[test]
fn an_interrupted_stream_is_kept_and_does_not_pass_for_finished() {
    use std::io::Read;

    let folder = Folder::new();
    let pcm: Vec<_> = clip().repeat(60).iter().flat_map(|sample| sample.to_le_bytes()).collect();
    let input = folder.file("long.pcm", pcm);
    let output = folder.path("long.txt");
    let mut command = command();
    command.args(["-m", &tiny(), &input, "--raw=f32le", "--stream-chunk-ms=80", "-q", "-o", &output]);
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(std::fs::read_to_string(output).unwrap().starts_with("The morning train"));
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_a_stalled_pipe_and_keeps_what_is_done() {
    use std::io::Write;
    use std::process::{Command, Stdio};

    let speech: Vec<_> = clip().iter().flat_map(|sample| sample.to_le_bytes()).collect();
    // More than a pipe holds, so it has been written only once it is being read; but no whole header.
    let header = [b"RIFF\xff\xff\xff\x7fWAVEJUNK\0\0\x20\0", &[0; 1 << 20][..]].concat();
    for (args, written) in
        [(&["-", "--raw=f32le", "--stream-chunk-ms=80"][..], speech), (&[CLIP, "-"], header)]
    {
        let folder = Folder::new();
        let output = folder.path("out.txt");
        let mut command = command();
        command.args(["-m", &tiny(), "-q", "-o", &output]).args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&written).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(3));
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(1));
        assert!(std::fs::read_to_string(output).unwrap().contains("The morning train"), "{args:?}");
    }
}
