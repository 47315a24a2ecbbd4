//! The main command's inputs, formats and exit codes.

use serde_json::json;

use crate::common::*;

#[test]
fn it_prints_the_words_and_nothing_else() {
    let run = cli(["-m", &tiny(), CLIP]);
    assert_eq!((run.stderr.as_str(), run.stdout.lines().count()), ("", 1));
    assert_eq!(words(&run.succeeded()), WORDS);
}

#[test]
fn any_rate_and_channel_count_is_read_also_from_stdin() {
    // Each sample three times over, in the second of three channels.
    let samples: Vec<_> = clip().into_iter().flat_map(|sample| [0.0, sample, 0.0].repeat(3)).collect();
    assert_eq!(
        words(&run(command().args(["-m", &tiny(), "-"]), wav(&samples, 48_000, 3)).succeeded()),
        WORDS
    );
}

#[test]
fn a_long_recording_loses_no_words() {
    let folder = Folder::new();
    let long = folder.wav("long.wav", &clip().repeat(9));
    let row = &json_lines(&cli(["-m", &tiny(), &long, "--format", "json"]).succeeded())[0];
    assert_eq!(words(row["text"].as_str().unwrap()), [WORDS; 9].join(" "));
    assert_eq!(
        (&row["file"], &row["language"], &row["duration"]),
        (&json!(long), &json!("en"), &json!(93.41))
    );
    assert_ordered(row);
    assert!(!cli(["-m", &tiny(), &long, "--plain"]).failed_with("only the first 64 s").trim().is_empty());
}

#[test]
fn text_cut_short_is_printed_and_exits_1() {
    for limit in [["--max-tokens", "5"], ["--n-ctx", "6"]] {
        let text = cli([&["-m", &tiny(), CLIP][..], &limit].concat()).failed_with("incomplete");
        assert_eq!(text, "The morning train left the\n");
    }
}

#[test]
fn a_batch_goes_on_past_a_bad_file_and_keeps_its_order() {
    let folder = Folder::new();
    let short = folder.wav("a short one.wav", &clip()[..85_000]);
    let list = folder.file("list.txt", format!("\u{feff}{CLIP} \r\n\r\nmissing.wav\r\n{short}\t\r\n"));
    let [single, batched] = ["1", "8"].map(|size| {
        let lines = cli(["-m", &tiny(), "--batch", &list, "--batch-jsonl", "--batch-size", size])
            .failed_with("missing.wav");
        let rows = json_lines(&lines);
        assert_eq!(rows[0]["type"], "batch_header");
        assert!(
            rows[2]["error"].as_str().unwrap().starts_with("wav: ")
                && rows[1]["decode_ms"].as_f64() > Some(0.0)
        );
        rows[1..]
            .iter()
            .map(|row| ["file", "text"].map(|key| row[key].as_str().unwrap().to_owned()))
            .collect::<Vec<_>>()
    });
    assert_eq!(single, batched);
    assert_eq!(single.iter().map(|row| &row[0]).collect::<Vec<_>>(), [CLIP, "missing.wav", &short]);
    assert!(
        words(&single[0][1]) == WORDS && single[1][1].is_empty() && single[2][1].starts_with("The morning")
    );
}

#[test]
fn the_report_has_the_lines_that_scripts_look_for() {
    let report =
        cli(["-m", &tiny(), CLIP, "--format", "report", "-l", "en", "-q", "-r", "2", "--backend", "cpu"])
            .succeeded();
    assert!(report.starts_with("audio: samples/harbour.wav\n") && report.contains("\nrun: ok\n"));
    assert_eq!(words(report.lines().find_map(|line| line.strip_prefix("text: ")).unwrap()), WORDS);
}

#[test]
fn the_output_file_takes_its_format_from_its_extension_and_spares_the_input() {
    let folder = Folder::new();
    let text = cli(["-m", &tiny(), CLIP, "-o", &folder.path("out.json")]).succeeded();
    assert_eq!(
        json_lines(&std::fs::read_to_string(folder.path("out.json")).unwrap())[0]["text"],
        text.trim()
    );
    let input = folder.wav("in.wav", &clip());
    assert_eq!(cli(["-m", &tiny(), &input, "-o", &input]).code, Some(2));
    assert!(std::fs::read(input).unwrap().starts_with(b"RIFF"));
}

#[test]
fn usage_errors_exit_2() {
    let tiny = tiny();
    for args in
        [&[][..], &["-m", &tiny], &["-m", &tiny, CLIP, "--batch", "x"], &["-m", &tiny, CLIP, "--nope"]]
    {
        assert_eq!(cli(args).code, Some(2), "{args:?}");
    }
}

#[test]
fn bench_gives_its_figures() {
    let rows = json_lines(&cli(["bench", "-m", &tiny(), CLIP, "-r", "3", "--json"]).succeeded());
    assert_eq!(words(rows[0]["text"].as_str().unwrap()), WORDS);
    let figure = |name: &str| rows[1][name].as_f64().unwrap();
    assert!(
        [0.1, figure("encode_ms"), figure("first_token_ms"), figure("mean_ms"), figure("p95_ms")].is_sorted()
    );
    assert!(
        figure("p50_ms") <= figure("p95_ms") && figure("real_time_factor") > 0.0 && figure("runs") == 3.0
    );
}
