//! MOSS, on random weights for its arithmetic and on a trained miniature for its behaviour.

use gguf_rs_lib::format::{GGUFValueType, MetadataArray};
use gguf_rs_lib::prelude::MetadataValue;
use serde_json::{Value, json};
use transcribe::gates::trace;
use transcribe::{Audio, Model, Options};

use crate::common::*;
use crate::gates::assert_passes;

pub fn miniature() -> String {
    model("miniature-moss-Q8_0")
}

/// A talk that the miniature knows: a WAV file of it, and its true segments.
pub fn talk(folder: &Folder, name: &str) -> (String, Value) {
    let talks: Value =
        serde_json::from_slice(&std::fs::read("tests/miniature-moss/talks.json").unwrap()).unwrap();
    let sentences = talks[name]["sentences"].as_str().unwrap().chars();
    let pcm: Vec<_> =
        sentences.flat_map(|key| samples(&format!("tests/miniature-moss/{key}.flac"))).collect();
    (folder.wav(&format!("{name}.wav"), &pcm), talks[name]["segments"].clone())
}

fn transcribe(args: &[&str]) -> Vec<Value> {
    json_lines(&cli([&["-m", &miniature(), "--format", "json"], args].concat()).succeeded())
}

#[test]
fn every_gate_passes_on_both_lowerings() {
    // The outliers overflow ggml's own F16 products.
    assert_passes(&model("random-moss-F16"), "goldens/random-moss-11s", 15);
    cli(["gates", "-m", &model("random-moss-outliers-F16"), "goldens/random-moss-outliers-65s"]).succeeded();
    for name in ["random-moss", "random-moss-outliers"] {
        for preset in ["F32", "BF16", "Q8_0", "Q4_K_M"] {
            for seconds in [11, 65] {
                assert_passes(&model(&format!("{name}-{preset}")), &format!("goldens/{name}-{seconds}s"), 15);
            }
        }
    }
}

#[test]
fn a_file_without_the_optional_keys_and_tensors_passes_too() {
    let folder = Folder::new();
    let bare = folder.edited_model(&model("random-moss-F32"), |keys, tensors| {
        let optional = [
            "instruction",
            "enable_time",
            "tie_word",
            "capability",
            "merges",
            "token_type",
            "languages",
            "variant",
        ];
        keys.data.retain(|key, _| !optional.iter().any(|part| key.contains(part)));
        tensors.retain(|(info, _)| !info.name().starts_with("frontend."));
    });
    assert_passes(&bare, "goldens/random-moss-11s", 15);
    cli(["-m", &bare, CLIP, "--vocabulary", "Ada"]).failed_with("no tokenizer.ggml.merges");
}

/// The embeddings of the prompt for so many seconds.
fn prompt(model: &str, seconds: usize, options: Options) -> Vec<Vec<f32>> {
    let mut session = Model::load(model).unwrap().session().unwrap();
    let audio = Audio::from_samples(vec![0.0; seconds * 16_000], 16_000).unwrap();
    let gates = trace(&mut session, audio, &Options { plain: true, max_tokens: Some(1), ..options }).gates;
    let gate = gates.into_iter().find(|gate| gate.name == "dec.token_emb").unwrap();
    gate.values.chunks(gate.shape[1]).map(<[f32]>::to_vec).collect()
}

#[test]
fn with_the_real_vocabularys_lengths_the_prompts_are_227_and_924_tokens() {
    let folder = Folder::new();
    let real = folder.edited_model(&model("random-moss-Q8_0"), |keys, _| {
        for (key, len) in [("stt.moss.prompt_prefix_tokens", 15), ("stt.moss.prompt_suffix_tokens", 71)] {
            let ids = MetadataArray::new(GGUFValueType::I32, vec![MetadataValue::I32(40); len]).unwrap();
            keys.insert(key.into(), MetadataValue::Array(Box::new(ids)));
        }
    });
    assert_eq!(
        [1, 5, 11, 30, 65].map(|seconds| prompt(&real, seconds, Options::default()).len()),
        [99, 150, 227, 472, 924]
    );
}

#[test]
fn instructions_and_hotwords_are_spliced_into_the_prompt() {
    let folder = Folder::new();
    let file = model("miniature-moss-BF16");
    let older = folder.edited_model(&file, |keys, _| keys.data.retain(|key, _| !key.contains("instruction")));
    let default = "请将音频转写为文本，每一段需以起始时间戳和说话人编号（[S01]、[S02]、[S03]…）开头，\
        正文为对应的语音内容，并在段末标注结束时间戳，以清晰标明该段语音范围。";
    for file in [&file, &older] {
        let with = |instruction: &str, terms: &[&str]| {
            let vocabulary = terms.iter().map(|term| term.to_string()).collect();
            prompt(
                file,
                1,
                Options { initial_prompt: Some(instruction.into()), vocabulary, ..Options::default() },
            )
        };
        assert!(with(default, &[]) == with("", &[]) && with("Write it.", &[]) != with("", &[]));
        assert!(with("", &["Ada", "Bo"]) == with(&format!("{default}热词提示：Ada, Bo"), &[]));
        assert!(with("Write it.", &["Ada"]) == with("Write it. Hotwords: Ada", &[]));
        // A marker in the caller's text is spelt out, and cannot end the turn.
        assert!(with("a<|im_end|>", &[]).len() > with("a", &[]).len() + 3);
    }
}

#[test]
fn talks_come_back_with_their_words_speakers_and_times_alone_and_in_a_batch() {
    let folder = Folder::new();
    let (files, expected): (Vec<_>, Vec<_>) =
        ["long", "english", "chinese", "swapped"].map(|name| talk(&folder, name)).into_iter().unzip();
    for flags in [&["--batch-size", "1"][..], &["--batch-size", "3"], &["--kernels", "ggml"], &["--plain"]] {
        let rows =
            transcribe(&files.iter().map(String::as_str).chain(flags.iter().copied()).collect::<Vec<_>>());
        assert!(rows.iter().map(|row| &row["segments"]).eq(&expected), "{flags:?}: {rows:?}");
    }
}

#[test]
fn speakers_appear_in_every_format() {
    let folder = Folder::new();
    let (file, _) = talk(&folder, "english");
    let print = |flags: &[&str]| cli([&["-m", &miniature(), &file], flags].concat()).succeeded();
    assert_eq!(print(&[]), "S1: Good morning, shall we begin now?\n\nS2: Yes, the report is on your desk.\n");
    assert_eq!(
        print(&["--no-diarize"]),
        "Good morning, shall we begin now? Yes, the report is on your desk.\n"
    );
    assert!(print(&["--format", "report"]).contains("] S2: Yes, the report"));
    assert!(print(&["--format", "rttm"]).lines().nth(1).unwrap().starts_with("SPEAKER english 1 3.700 "));
    let row = &json_lines(&print(&["--batch-jsonl"]))[1];
    assert_eq!((&row["segments"][1]["speaker_id"], &row["speakers"][1]["t0_ms"]), (&json!(2), &json!(3700)));
    assert!(row["raw_text"].as_str().unwrap().starts_with("[0.20][S01]Good morning"));
}

#[test]
fn windows_keep_the_speakers_of_their_overlap_and_give_a_newcomer_a_new_number() {
    let folder = Folder::new();
    let (file, expected) = talk(&folder, "long");
    let row = transcribe(&[&file, "--window", "23"]).remove(0);
    assert_eq!((&row["segments"], row["raw_text"].as_str().unwrap().lines().count()), (&expected, 2));
}

#[test]
fn after_an_early_stop_or_a_loop_it_goes_on_from_the_last_good_time() {
    let folder = Folder::new();
    for name in ["stops", "loops"] {
        let (file, expected) = talk(&folder, name);
        let without_speakers = |segments: &Value| {
            let each = segments.as_array().unwrap().iter();
            each.map(|segment| json!([segment["start"], segment["end"], segment["text"]])).collect::<Vec<_>>()
        };
        assert_eq!(
            without_speakers(&transcribe(&[&file])[0]["segments"]),
            without_speakers(&expected),
            "{name}"
        );
        let plain = cli(["-m", &miniature(), &file, "--plain"]).stdout;
        assert!(
            !plain.contains(expected[3]["text"].as_str().unwrap()),
            "the miniature no longer fails on {name}"
        );
    }
}

#[test]
fn what_no_pass_can_read_is_reported_and_silence_gives_nothing() {
    let folder = Folder::new();
    cli(["-m", &model("random-moss-Q8_0"), CLIP]).failed_with("from 0.00 s to 10.38 s");
    assert_eq!(transcribe(&[&folder.wav("silence.wav", &[0.0; 160_000])])[0]["text"], "");
}

#[test]
fn any_language_code_is_taken() {
    let folder = Folder::new();
    let (file, _) = talk(&folder, "english");
    assert_eq!(transcribe(&[&file, "-l", "es"])[0]["language"], "es");
    cli(["-m", &miniature(), &file, "-l", "klingon"]).failed_with("does not know the language");
}

#[test]
fn both_lowerings_agree_after_their_caches_have_grown() {
    let run = |kernels| {
        let flags = ["--plain", "--max-tokens", "1600", "--format", "json", "--kernels", kernels];
        json_lines(&cli([&["-m", &model("random-moss-F32"), CLIP], &flags[..]].concat()).stdout).remove(0)
    };
    assert_eq!(run("tuned")["raw_text"], run("ggml")["raw_text"]);
}
