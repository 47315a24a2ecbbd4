//! Who said what, with CAM++'s real weights. The voices are synthesized; `bench/speakers.py` has people's.

use serde_json::Value;
use transcribe::{Audio, Error, Event, GapKind, Model, Options, SAMPLE_RATE};

use crate::common::*;
use crate::gates::assert_passes;
use crate::moss::{miniature, talk};

fn speaker_model() -> String {
    model("campplus-F16")
}

fn diarize(name: &str, file: &str, flags: &[&str]) -> Run {
    cli([&["-m", &model(name), file, "--speaker-model", &speaker_model()], flags].concat())
}

fn row(name: &str, file: &str, flags: &[&str]) -> Value {
    json_lines(&diarize(name, file, &[&["--format=json"], flags].concat()).succeeded()).remove(0)
}

/// Each turn's speaker and words.
fn turns(name: &str, file: &str, flags: &[&str]) -> Vec<String> {
    diarize(name, file, flags).succeeded().split("\n\n").map(words).collect()
}

fn sentence(key: char) -> Vec<f32> {
    samples(&format!("tests/miniature-moss/{key}.flac"))
}

#[test]
fn campplus_passes_its_gates_everywhere() {
    for preset in ["F32", "F16", "Q8_0"] {
        let file = model(&format!("campplus-{preset}"));
        assert_passes(&file, "goldens/campplus", 14);
        cli(["gates", "-m", &file, "goldens/campplus", "--backend", "emulated"]).succeeded();
    }
}

#[test]
fn every_family_tells_three_people_apart_and_changes_no_word() {
    let folder = Folder::new();
    let (file, expected) = talk(&folder, "long");
    let spoken = expected.as_array().unwrap().chunk_by(|a, b| a["speaker"] == b["speaker"]);
    let speakers = Vec::from_iter(spoken.map(|turn| format!("s{}", turn[0]["speaker"])));
    for name in ["moonshine-base-Q8_0", "whisper-base-Q8_0"] {
        let mut turns = turns(name, &file, &[]);
        // A long pause starts a paragraph too.
        turns.dedup_by(|next, turn| next[..2] == turn[..2]);
        assert!(turns.iter().map(|turn| &turn[..2]).eq(&speakers), "{name}: {turns:#?}");
        assert!(
            turns[1].ends_with("on your desk") && turns[2].starts_with("s1 thank you"),
            "{name}: {turns:#?}"
        );
    }
    for (name, flag) in [
        ("moonshine-base-Q8_0", "--timestamps=word"),
        ("whisper-base-Q8_0", "--timestamps=none"),
        ("random-parakeet-tdt-Q8_0", "--plain"),
    ] {
        let with = row(name, &file, &[flag]);
        let without =
            json_lines(&cli(["-m", &model(name), &file, "--format=json", flag]).succeeded()).remove(0);
        let timed_words = |row: &Value| {
            let segments = row["segments"].as_array().unwrap().iter();
            Vec::from_iter(segments.filter_map(|segment| segment["words"].as_array().cloned()).flatten())
        };
        assert_eq!((&with["text"], timed_words(&with)), (&without["text"], timed_words(&without)), "{name}");
        assert!(with["segments"].as_array().unwrap().iter().all(|segment| segment["speaker"].is_u64()));
        assert_ordered(&with);
    }
}

#[test]
fn one_voice_is_not_split_by_its_level_or_its_absence_and_one_remark_is_kept() {
    let folder = Folder::new();
    let faint = Vec::from_iter(clip().iter().map(|sample| sample * 0.01));
    let silence = vec![0.0; 120 * SAMPLE_RATE as usize];
    let file = folder.wav("talk.wav", &[clip(), sentence('c'), silence, faint].concat());
    let expected = [format!("s1 {WORDS}"), "s2 thank you i will read it today".into(), format!("s1 {WORDS}")];
    assert_eq!(turns("moonshine-base-Q8_0", &file, &[]), expected);
    assert_eq!(turns("moonshine-base-Q8_0", CLIP, &[]), expected[..1]);
}

#[test]
fn a_change_without_a_pause_splits_the_segment_between_words() {
    let folder = Folder::new();
    // The first clause of the clip, and then at once the other voice.
    let file = folder.wav("talk.wav", &[&clip()[..44_800], &sentence('c')[3_200..]].concat());
    for flags in [&[][..], &["--kernels=ggml"], &["--backend=emulated"]] {
        let turns = turns("moonshine-base-Q8_0", &file, flags);
        assert!(
            turns[0].starts_with("s1 the morning train left the station at seven"),
            "{flags:?}: {turns:?}"
        );
        assert_eq!(turns[1..], ["s2 thank you i will read it today"], "{flags:?}");
    }
}

#[test]
fn a_count_is_met_or_a_notice_says_that_it_is_not() {
    let folder = Folder::new();
    let (file, _) = talk(&folder, "long");
    for count in 1..=3 {
        let row = row("moonshine-base-Q8_0", &file, &["--speakers", &count.to_string()]);
        let speakers = row["segments"].as_array().unwrap().iter().map(|segment| segment["speaker"].as_u64());
        assert_eq!(speakers.max(), Some(Some(count)));
    }
    let run = diarize("moonshine-base-Q8_0", "tests/miniature-moss/c.flac", &["--speakers=9"]);
    assert!(
        run.stderr.contains("9 speakers were asked for, but there seem to be only 1") && run.code == Some(0),
        "{run:?}"
    );
}

#[test]
fn names_appear_in_every_format_and_stay_text() {
    let folder = Folder::new();
    let (file, _) = talk(&folder, "english");
    let print = |format| {
        diarize("moonshine-base-Q8_0", &file, &["--speaker-names", " <i>Ann & Co", "--format", format])
            .succeeded()
    };
    for (format, first, second) in [
        ("text", "<i>Ann & Co: Good morning", "\nS2: Yes"),
        ("json", r#""speaker":1,"speaker_name":"<i>Ann & Co"}"#, r#""speaker":2}"#),
        ("srt", "\n&lt;i&gt;Ann & Co: Good", "\nS2: Yes"),
        ("vtt", "\n<v &lt;i&gt;Ann &amp; Co>Good", "\n<v S2>Yes"),
        ("rttm", "<NA> <i>Ann_&_Co <NA>", "<NA> S2 <NA>"),
        ("report", "] <i>Ann & Co: Good", "] S2: Yes"),
    ] {
        let text = print(format);
        assert!(text.contains(first) && text.contains(second), "{format}: {text}");
    }
    // MOSS needs no speaker model for names, and keeps its own segments with one.
    let expected = "Ann: Good morning, shall we begin now?\n\nBo: Yes, the report is on your desk.\n";
    assert_eq!(cli(["-m", &miniature(), &file, "--speaker-names=Ann,Bo"]).succeeded(), expected);
    let (file, segments) = talk(&folder, "long");
    assert_eq!(row("miniature-moss-Q8_0", &file, &["--window=23"])["segments"], segments);
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    for (flags, cause) in [
        (&["--speakers=0"][..], "from 1 to 100"),
        (&["--speakers=1", "--speaker-names=Ann,Bo"], "2 names for at most 1"),
        (&["--speaker-names=Ann,,Bo"], "a speaker's name"),
        (&["--speaker-names=Ann\nBo"], "one line"),
        (&["--no-diarize"], "both asked for and left out"),
        (&["--stream-chunk-ms=80"], "a stream cannot be diarized"),
    ] {
        diarize("moonshine-tiny-Q8_0", CLIP, flags).failed_with(cause);
    }
    cli(["-m", &tiny(), CLIP, "--speaker-model", &tiny()]).failed_with("not a speaker model");
    cli(["-m", &speaker_model(), CLIP]).failed_with("is a speaker model");
    let refusal = Model::load(tiny()).unwrap().check(&Options { diarize: true, ..Options::default() });
    assert!(matches!(refusal, Err(Error::Unsupported(reason)) if reason.contains("speaker model")));
}

#[test]
fn a_damaged_speaker_model_costs_no_text() {
    let folder = Folder::new();
    let damaged = folder.edited_model(&speaker_model(), |_, tensors| {
        tensors.iter_mut().find(|(info, _)| info.name() == "spk.dense.weight").unwrap().1.fill(0xff);
    });
    let text = cli(["-m", &tiny(), CLIP, "--speaker-model", &damaged]).failed_with("could not be told apart");
    assert_eq!(words(&text), WORDS);
}

#[test]
fn segments_come_at_the_end_and_a_cancelled_job_labels_what_it_has() {
    let model = Model::load(tiny()).unwrap();
    model.load_speaker_model(speaker_model()).unwrap();
    let audio = Audio::from_samples([clip(), sentence('c')].concat().repeat(200), SAMPLE_RATE).unwrap();
    let mut job =
        model.session().unwrap().submit(audio, &Options { diarize: true, ..Options::default() }).unwrap();
    while let Some(Event::Progress { done: ..40.0, .. }) = job.next() {}
    job.cancel();
    let mut reported = Vec::new();
    for event in job {
        match event {
            Event::Segment(segment) => reported.push(segment),
            Event::Finished(result) => {
                let transcript = result.or_else(Error::into_partial).unwrap();
                assert_eq!(transcript.segments, reported);
                assert_eq!(transcript.gaps.last().unwrap().kind, GapKind::Cancelled);
            }
            _ => assert!(reported.is_empty()),
        }
    }
    assert_eq!(reported.iter().map(|segment| segment.speaker).max(), Some(Some(2)));
    assert!(reported.last().unwrap().end > 30.0);
}
