//! Subtitles, output folders, progress and cancelling.

use std::fs;
use std::ops::ControlFlow;

use transcribe::{Audio, Error, Event, Model, Options};

use crate::common::*;

#[test]
fn subtitles_start_with_their_speech() {
    let folder = Folder::new();
    let late = folder.wav("late.wav", &[vec![0.0; 24_000], clip()].concat());
    let vtt = cli(["-m", &tiny(), &late, "--format", "vtt", "-o", &folder.path("late.srt")]).succeeded();
    let srt = fs::read_to_string(folder.path("late.srt")).unwrap();
    assert!(vtt.starts_with("WEBVTT\n\n00:00:01.6") && srt.starts_with("1\n00:00:01,6"), "{vtt}");
    assert!(srt.contains("to the sea.\n\n"), "{srt}");
    let lines = srt.split("\n\n").flat_map(|cue| cue.lines().skip(2));
    assert!(lines.clone().all(|line| line.len() <= 42));
    assert_eq!(words(&lines.collect::<Vec<_>>().join(" ")), WORDS);
    assert_eq!(cli(["-m", &tiny(), &late, CLIP, "--format", "srt"]).code, Some(2));
}

#[test]
fn a_folder_goes_to_a_folder_and_a_rerun_does_only_what_is_unfinished() {
    let folder = Folder::new();
    let whole = fs::read(CLIP).unwrap();
    fs::create_dir_all(folder.path("in/deep")).unwrap();
    for name in ["in/a.wav", "in/deep/b.wav", "in/deep/b.WAVE"] {
        folder.file(name, &whole);
    }
    folder.file("in/bad.mp3", "no sound");
    folder.file("in/cut.wav", &whole[..170_000]);
    folder.file("in/notes.txt", "not a recording");
    let input = folder.path("in");
    let output = folder.path("out");
    let transcribe = || cli(["-m", &tiny(), &input, "--output-dir", &output, "--skip-existing", "-q"]);
    let saved = |name: &str| fs::read_to_string(folder.path(&format!("out/{name}"))).ok();

    let first = transcribe();
    assert_eq!(
        (first.code, first.stdout.as_str(), first.stderr.lines().count()),
        (Some(1), "", 2),
        "{first:?}"
    );
    assert!(
        ["a.txt", "deep/b.wav.txt", "deep/b.WAVE.txt"]
            .iter()
            .all(|name| words(&saved(name).unwrap()) == WORDS)
    );
    assert!(
        saved("cut.partial.txt").unwrap().starts_with("The morning")
            && saved("cut.txt").is_none()
            && saved("bad.txt").is_none()
    );

    folder.file("out/a.txt", "edited");
    folder.file("in/cut.wav", &whole);
    fs::remove_file(folder.path("in/bad.mp3")).unwrap();
    transcribe().succeeded();
    assert_eq!(
        (saved("a.txt").unwrap().as_str(), words(&saved("cut.txt").unwrap()).as_str()),
        ("edited", WORDS)
    );
    assert_eq!(listing(&output), [".transcribe-sources", "a.txt", "cut.txt", "deep"]);
    transcribe().succeeded();
}

#[test]
fn an_incomplete_result_does_not_replace_an_earlier_one() {
    let folder = Folder::new();
    let earlier = folder.file("out.txt", "earlier");
    cli(["-m", &tiny(), CLIP, "-o", &earlier, "--max-tokens", "3", "-q"]).failed_with("incomplete");
    assert_eq!(
        [earlier, folder.path("out.partial.txt")].map(|file| fs::read_to_string(file).unwrap()),
        ["earlier", "The morning train\n"]
    );
}

#[test]
fn the_library_reports_progress_and_keeps_what_is_done_when_cancelled() {
    let session = Model::load(tiny()).unwrap().session().unwrap();
    let options = Options::default();
    let audio = Audio::from_samples(clip().repeat(60), 16_000);
    let mut progress = Vec::new();
    let flow = session.transcribe_all([audio], &options, |_, event| {
        match event {
            Event::Progress { done, total } => progress.push(done / total.unwrap()),
            Event::Finished(result) => return ControlFlow::Break(result),
            _ if progress.len() > 3 => options.cancel.cancel(),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    let ControlFlow::Break(Err(Error::Incomplete(part))) = flow.unwrap() else { panic!("not cancelled") };
    assert!(progress.is_sorted() && progress.last() < Some(&0.9) && words(&part.text).starts_with(WORDS));
    // The gap starts at a cut, in the pause after the last word.
    assert!((0.0..0.4).contains(&(part.gaps[0].start - part.segments.last().unwrap().end)));
}

#[cfg(unix)]
#[test]
fn text_appears_as_it_is_decoded_and_ctrl_c_keeps_it() {
    use std::io::Read;
    use std::process::{Command, Stdio};

    let folder = Folder::new();
    let long = folder.wav("long.wav", &clip().repeat(150));
    let saved = folder.path("out.txt");
    let mut child = command()
        .args(["-m", &tiny(), &long, "-o", &saved])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 20]).unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("cancelled"));
    assert!(fs::read_to_string(saved).unwrap().starts_with("The morning train left the station"));
}

#[test]
fn completions_know_the_flags() {
    assert!(cli(["completions", "bash"]).succeeded().contains("--skip-existing"));
}
