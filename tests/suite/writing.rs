//! Paragraphs and tables, several outputs at once, and what every format must keep.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use transcribe::output::{Layout, render, render_with};

use crate::common::*;
use crate::subtitles::{parse_cues, transcript};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn no_word_is_lost_doubled_or_reordered_in_any_format(
        parts in prop::collection::vec((0.0..6.0f64, 0.0..20.0f64, prop::option::of(1..3u32), "([a-z]{1,12}[,.]? |the |[你好完工のは。]{1,9}|x{60}|\\? ){0,40}[a-z]"), 1..9),
        overlaps: bool, line_length in prop::option::of(8..60usize), line_count in 1..4usize,
    ) {
        let mut clock = 0.0;
        let segments = parts.iter().map(|(pause, length, speaker, text)| {
            let start = clock + pause;
            clock = if overlaps { start } else { start + length };
            json!({ "start": start, "end": start + length, "speaker": speaker, "text": text })
        });
        let transcript = transcript(300.0, segments.collect());
        let letters = |text: &str| String::from_iter(text.chars().filter(|c| !c.is_whitespace()));
        let unlabelled = |line: &str| letters(["S1: ", "S2: ", "<v S1>", "<v S2>", "</v>"].iter().fold(line.to_owned(), |line, label| line.replace(label, "")).as_str());
        let expected = String::from_iter(parts.iter().map(|part| letters(&part.3)));

        prop_assert_eq!(&unlabelled(&render(&transcript, "text").unwrap()), &expected);
        let table = render(&transcript, "tsv").unwrap();
        prop_assert_eq!(&String::from_iter(table.lines().skip(1).map(|row| letters(row.split('\t').nth(3).unwrap()))), &expected);
        let object: Value = serde_json::from_str(&render(&transcript, "json").unwrap()).unwrap();
        prop_assert_eq!(&String::from_iter(object["segments"].as_array().unwrap().iter().map(|own| letters(own["text"].as_str().unwrap()))), &expected);

        let layout = Layout { line_length, line_count: Some(line_count), times: false };
        for format in ["srt", "vtt"] {
            let cues = parse_cues(&render_with(&transcript, format, &layout).unwrap());
            prop_assert!(cues.iter().flat_map(|cue| [cue.time.start, cue.time.end]).is_sorted_by(|a, b| a < b));
            prop_assert!(cues.iter().all(|cue| (1..=line_count).contains(&cue.lines.len()) && cue.time.end - cue.time.start <= 7_000));
            let lines = cues.iter().flat_map(|cue| &cue.lines);
            let mut shown = Vec::from_iter(lines.flat_map(|line| Vec::from_iter(unlabelled(line).chars())));
            let mut expected = Vec::from_iter(expected.chars());
            // People who talk at once take turns, clause by clause.
            if overlaps && parts.iter().any(|part| part.2 != parts[0].2) {
                shown.sort();
                expected.sort();
            }
            prop_assert_eq!(shown, expected);
        }
    }
}

#[test]
fn paragraphs_end_at_speakers_pauses_and_sentences_and_stay_short() {
    let segment = |start: u32, speaker: u32, text: &str| json!({ "start": start, "end": start + 9, "speaker": speaker, "text": text });
    let short = vec![
        segment(0, 1, "One."),
        segment(9, 1, "Two."),
        segment(3_700, 1, "Three"),
        segment(3_709, 2, "Four."),
    ];
    let timed = render_with(&transcript(4e3, short), "text", &Layout { times: true, ..Layout::default() });
    assert_eq!(timed.unwrap(), "[00:00:00] S1: One. Two.\n\n[01:01:40] S1: Three\n\n[01:01:49] S2: Four.");

    let prose = fs::read_to_string("tests/passages/en.txt").unwrap().trim().replace('\n', " ");
    for text in [prose.clone(), words(&prose)] {
        let long = transcript(4e3, (0..9).map(|i| segment(9 * i, 1, &text)).collect());
        let written = render(&long, "text").unwrap();
        assert!(written.split("\n\n").count() > 8);
        for paragraph in written.split("\n\n") {
            assert!(paragraph.split(' ').count() <= 151, "{paragraph}");
            assert!(
                text != prose || paragraph.ends_with(['.', '?']) && !paragraph.ends_with("Mr."),
                "{paragraph}"
            );
        }
    }
}

#[test]
fn in_a_table_text_stays_text() {
    let texts = ["=1+1", "-Yes", "007", "March 5", "\"Go\", he said", "a\tb\nc"];
    let segments = texts
        .map(|text| json!({ "start": 1.5, "end": 2, "speaker": 1, "speaker_name": "@Al", "text": text }));
    let rows = ["'=1+1", "'-Yes", "'007", "'March 5", "\"\"\"Go\"\", he said\"", "a b c"]
        .map(|cell| format!("1500\t2000\t'@Al\t{cell}\n"));
    assert_eq!(
        render(&transcript(9.0, segments.into()), "tsv").unwrap(),
        "start\tend\tspeaker\ttext\n".to_owned() + &rows.concat()
    );
}

#[test]
fn one_pass_writes_several_files() {
    let folder = Folder::new();
    let write = |inputs: &[&str], names: &[&str]| {
        let outputs = names.iter().flat_map(|name| ["-o".to_owned(), folder.path(name)]);
        run(command().args(["-m", &tiny()]).args(inputs).args(outputs), Vec::new())
    };
    let read = |name: &str| fs::read_to_string(folder.path(name)).unwrap();
    let printed =
        write(&[CLIP, "--format=txt", "--times"], &["a.srt", "a.txt", "a.tsv", "a.json"]).succeeded();
    assert!(printed.starts_with("[00:00:00] The morning") && read("a.txt") == printed);
    assert!(read("a.srt").starts_with("1\n00:00:00,1") && read("a.tsv").contains("\t\tThe morning"));
    assert!(serde_json::from_str::<Value>(&read("a.json")).unwrap().is_object());

    let printed = write(&[CLIP, CLIP, "--format=json"], &["b.json", "b.jsonl"]).succeeded();
    assert_eq!((json_lines(&printed).len(), read("b.jsonl")), (2, printed.clone()));
    assert_eq!(serde_json::from_str::<Vec<Value>>(&read("b.json")).unwrap(), json_lines(&printed));
    for (flags, names, cause) in [
        (&[CLIP][..], &["c.srt", "c.srt"][..], "two outputs would go to"),
        (&[CLIP, "--format=srt,txt"], &[], "only one format can be printed"),
        (&[CLIP, "--line-length=30"], &["c.txt"], "only for srt and vtt"),
        (&[CLIP, "--line-count=4"], &["c.srt"], "from 1 to 3 lines"),
        (&[CLIP, "--times", "--format=json"], &[], "only for text"),
        (&[CLIP, CLIP], &["c.tsv"], "need --output-dir"),
    ] {
        let run = write(flags, names);
        assert!(run.code == Some(2) && run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn a_folder_gets_each_format_and_a_rerun_adds_only_what_is_missing() {
    let folder = Folder::new();
    let out = folder.path("out");
    let transcribe = |formats| {
        cli(["-m", &tiny(), CLIP, "--output-dir", &out, "--skip-existing", "--format", formats]).succeeded()
    };
    transcribe("txt,json");
    folder.file("out/harbour.txt", "edited");
    transcribe("srt,txt,json");
    assert_eq!(listing(&out), [".transcribe-sources", "harbour.json", "harbour.srt", "harbour.txt"]);
    assert_eq!(fs::read_to_string(folder.path("out/harbour.txt")).unwrap(), "edited");
}

#[test]
fn piped_live_text_has_a_line_for_each_utterance_and_the_pause_can_be_set() {
    let folder = Folder::new();
    let file = folder.wav("two.wav", &[&clip()[..47_000], &[0.0; 20_000], &clip()[..47_000]].concat());
    let live = |flags: &[&str]| cli([&["-m", &tiny(), &file, "--stream-chunk-ms=80"], flags].concat());
    let lines = |flags: &[&str]| live(flags).succeeded().matches('\n').count();
    assert_eq!([lines(&[]), lines(&["--endpoint-ms=2500"])], [2, 1]);
    live(&["--endpoint-ms=50"]).failed_with("from 0.2 to 5 s");
}

#[test]
fn a_tag_chooses_the_chinese_script_in_text_and_words() {
    for (tag, own, other) in [("zh-Hans", '气', '氣'), ("zh-Hant", '氣', '气')] {
        let flags = ["-l", tag, "--format=json", "--timestamps=word"];
        let printed =
            cli([&["-m", &model("whisper-base-Q8_0"), "samples/chinese.flac"][..], &flags].concat())
                .succeeded();
        assert!(printed.matches(own).count() >= 3 && !printed.contains(other), "{printed}");
        assert_eq!(json_lines(&printed)[0]["language"], "zh");
    }
}
