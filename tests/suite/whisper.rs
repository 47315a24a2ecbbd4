//! Whisper: languages, tasks, prompts and long recordings.

use serde_json::Value;
use transcribe::{Audio, Kernels, Model, Options, SAMPLE_RATE, Timestamps, profile};

use crate::common::*;
use crate::gates::assert_passes;

fn base() -> String {
    model("whisper-base-Q8_0")
}

fn transcribe(args: &[&str]) -> Value {
    json_lines(&cli([&["-m", &base(), "--format", "json"], args].concat()).succeeded()).remove(0)
}

#[test]
fn real_weights_pass_on_both_lowerings() {
    for (name, gates) in [("whisper-tiny", 21), ("whisper-base", 25)] {
        for preset in ["F32", "F16", "Q8_0", "Q4_K_M"] {
            assert_passes(&model(&format!("{name}-{preset}")), &format!("goldens/{name}"), gates);
        }
    }
}

#[test]
#[ignore = "needs turbo's real weights"]
fn turbo_passes_on_both_lowerings() {
    for preset in ["F32", "F16", "Q8_0"] {
        assert_passes(
            &model(&format!("whisper-large-v3-turbo-{preset}")),
            "goldens/whisper-large-v3-turbo",
            49,
        );
    }
}

#[test]
fn sampled_padding_gives_what_the_whole_window_does() {
    let german = samples("samples/german.flac");
    let clips = [&clip()[..14_000], &clip()[..47_000], &german[..], &clip()[..]];
    for kernels in [Kernels::Tuned, Kernels::Ggml] {
        let session = Model::load_with(model("whisper-tiny-F32"), kernels).unwrap().session().unwrap();
        for pcm in clips {
            let [sampled, whole] = [false, true].map(|whole_window| {
                let options = Options {
                    whole_window,
                    timestamps: Timestamps::Word,
                    beam_size: 1,
                    ..Options::default()
                };
                session.transcribe(Audio::from_samples(pcm, SAMPLE_RATE).unwrap(), &options).unwrap()
            });
            assert_eq!((words(&sampled.text), &sampled.language), (words(&whole.text), &whole.language));
            let [ours, theirs] = [&sampled, &whole].map(|transcript| &transcript.segments[0]);
            let differences = [
                ours.decoding.mean_log_prob - theirs.decoding.mean_log_prob,
                ours.decoding.no_speech - theirs.decoding.no_speech,
            ];
            assert!(differences.iter().all(|difference| difference.abs() < 0.05), "{differences:?}");
            for (ours, theirs) in ours.words.iter().zip(&theirs.words) {
                assert!((ours.start - theirs.start).abs() < 0.1, "{ours:?} {theirs:?}");
            }
        }
    }
}

#[test]
fn a_short_clip_takes_a_fraction_of_the_whole_windows_work() {
    let mut session = Model::load_with(base(), Kernels::Tuned).unwrap().session().unwrap();
    let [sampled, whole] = [false, true].map(|whole_window| {
        let audio = Audio::from_samples(&clip()[..47_000], SAMPLE_RATE).unwrap();
        let options = Options { whole_window, beam_size: 1, ..Options::default() };
        let (_, profile) =
            profile::measure(&mut session, |session| session.transcribe(audio, &options)).unwrap();
        profile.kernels.iter().map(|kernel| kernel.operations).sum::<usize>()
    });
    assert!(4 * sampled < whole, "{sampled} of {whole}");
}

#[test]
fn the_english_and_the_large_v3_layouts_pass() {
    for (name, gates) in [("random-whisper-en", 19), ("random-whisper-v3", 17)] {
        assert_passes(&model(&format!("{name}-F32")), &format!("goldens/{name}"), gates);
    }
    cli(["-m", &model("random-whisper-en-F32"), CLIP, "-l", "de"]).failed_with("does not know the language");
    cli([
        "-m",
        &model("random-whisper-v3-F32"),
        CLIP,
        "-l",
        "yue",
        "--timestamps",
        "none",
        "--max-tokens",
        "2",
    ])
    .failed_with("token limit");
}

#[test]
fn segments_follow_the_sentences() {
    let row = transcribe(&[CLIP]);
    assert_eq!(
        (words(row["text"].as_str().unwrap()).as_str(), row["language"].as_str()),
        (WORDS, Some("en"))
    );
    let second = &row["segments"][1];
    assert!(
        second["text"].as_str().unwrap().starts_with("By noon")
            && (4.5..5.7).contains(&second["start"].as_f64().unwrap())
    );
    assert_eq!(transcribe(&[CLIP, "--timestamps", "none"])["segments"].as_array().unwrap().len(), 1);
    let report = cli(["-m", &base(), CLIP, "--format", "report", "--raw-tokens"]).succeeded();
    assert!(
        report.contains("\ndetected-language: en\nsegments: 2\n  [   0.16 ->") && report.contains("|>"),
        "{report}"
    );
}

#[test]
fn the_language_comes_from_the_speech_after_a_silent_opening() {
    let folder = Folder::new();
    let late = folder.wav("late.wav", &[vec![0.0; 45 * 16_000], samples("samples/german.flac")].concat());
    let row = transcribe(&[&late]);
    assert!(row["language"] == "de" && row["text"].as_str().unwrap().starts_with("Guten Morgen"), "{row}");
    assert!(row["segments"][0]["start"].as_f64() > Some(44.0));
}

#[test]
fn chinese_characters_survive_their_tokens() {
    let row = transcribe(&["samples/chinese.flac"]);
    let text = row["text"].as_str().unwrap();
    // 散 has no token of its own.
    assert!(
        row["language"] == "zh"
            && text.contains("今天")
            && text.contains("散步")
            && !text.contains('\u{fffd}'),
        "{row}"
    );
    // Wherever the limit falls, `cli` finds valid UTF-8.
    for limit in 12..20 {
        cli(["-m", &base(), "samples/chinese.flac", "--max-tokens", &limit.to_string()])
            .failed_with("incomplete");
    }
}

#[test]
fn it_translates() {
    let row = transcribe(&["samples/german.flac", "--translate", "-l", "de"]);
    assert!(words(row["text"].as_str().unwrap()).starts_with("good morning"), "{row}");
}

#[test]
fn a_long_recording_keeps_every_word_in_order() {
    let folder = Folder::new();
    let long = folder.wav("long.wav", &clip().repeat(7));
    for flags in [&[][..], &["--condition-on-prev-tokens"]] {
        let row = transcribe(&[&[long.as_str()], flags].concat());
        assert_eq!(words(row["text"].as_str().unwrap()), [WORDS; 7].join(" "), "{flags:?}");
        assert_ordered(&row);
    }
    cli(["-m", &base(), &long, "--plain"]).failed_with("only the first 30 s");
}

#[test]
fn a_prompt_sets_the_spelling_and_a_long_one_is_trimmed_with_a_notice() {
    let prompt = "Our favourite harbour is the old harbour, the colour of its neighbour.";
    let repeated = "The boats lay in the harbour. From the train we saw boats in the harbour, and by noon we \
        were in the harbour.";
    // A prompt only just tips this word, so at Q8_0 rounding would decide.
    let exact = model("whisper-base-F32");
    let text = |flags: &[&str]| cli([&["-m", &exact, CLIP], flags].concat()).succeeded();
    assert!(text(&[]).contains("harbor"));
    assert!(text(&["--initial-prompt", prompt, "--whole-window"]).contains("harbour"));
    assert!(text(&["--initial-prompt", repeated]).contains("harbour"));
    let long = format!("{} {prompt}", (0..400).map(|i| format!("{i},")).collect::<String>());
    let run = cli(["-m", &base(), CLIP, "--initial-prompt", &long]);
    assert!(run.stderr.contains("only its last 223 are used") && run.stderr.lines().count() == 1, "{run:?}");
    assert_eq!(words(&run.succeeded()), WORDS);
}

#[test]
fn sampling_is_repeatable_and_differs_from_greedy() {
    let text = |temperature| {
        cli(["-m", &base(), "samples/german.flac", "--plain", "--temperature", temperature]).stdout
    };
    assert!(text("1") == text("1") && text("1") != text("0"));
}

#[test]
fn beam_search_matches_transformers_for_both_families() {
    let folder = Folder::new();
    let samples = clip();
    for name in ["whisper-tiny", "moonshine-tiny"] {
        let expected = json_lines(&std::fs::read_to_string(format!("goldens/{name}/beams.jsonl")).unwrap());
        assert!(expected.iter().any(|clip| clip["text"] != clip["greedy"]));
        let file = |clip: &Value| {
            let [start, stop] = ["start", "stop"].map(|key| clip[key].as_u64().unwrap() as usize);
            folder.wav(&format!("{start}.wav"), &samples[start..stop])
        };
        let flags = [
            "-m",
            &model(&format!("{name}-F32")),
            "--plain",
            "--beam-size",
            "5",
            "-l",
            "en",
            "--timestamps",
            "none",
        ];
        let found = cli(flags.map(String::from).into_iter().chain(expected.iter().map(file))).stdout;
        assert_eq!(
            found.lines().collect::<Vec<_>>(),
            expected.iter().map(|clip| clip["text"].as_str().unwrap()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_published_file_gets_its_makers_alignment_heads() {
    let folder = Folder::new();
    let published =
        folder.edited_model(&base(), |keys, _| drop(keys.remove("stt.whisper.alignment_heads").unwrap()));
    let timed =
        |model: &str| cli(["-m", model, CLIP, "--format", "json", "--timestamps", "word"]).succeeded();
    assert_eq!(timed(&published), timed(&base()));
}
