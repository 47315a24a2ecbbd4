//! Parakeet: each head on a small random checkpoint, and in `real` the weights of TDT 0.6b v3.

use gguf_rs_lib::prelude::MetadataValue;
use serde_json::Value;

use crate::common::*;
use crate::gates::assert_passes;

const HEADS: [&str; 3] = ["tdt", "rnnt", "ctc"];

fn random(head: &str, preset: &str) -> String {
    model(&format!("random-parakeet-{head}-{preset}"))
}

fn rows(model: &str, args: &[&str]) -> Vec<Value> {
    json_lines(&cli([&["-m", model, "--format=json"], args].concat()).succeeded())
}

fn text(model: &str, args: &[&str]) -> String {
    rows(model, args)[0]["text"].as_str().unwrap().to_owned()
}

/// Turns each block's projection of positions by one frame, so that the right graph is one off in its shift.
fn assert_a_wrong_shift_is_caught(model: &str, goldens: &str) {
    let folder = Folder::new();
    let edited = folder.edited_model(model, |_, tensors| {
        for (info, bytes) in tensors.iter_mut().filter(|(info, _)| info.name().contains("linear_pos")) {
            let pairs = info.shape().dims()[0] as usize / 2;
            for (i, pair) in bytes.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                let [of_sine, of_cosine]: [f32; 2] = bytemuck::cast(*pair);
                let (sin, cos) = 10_000f32.powf(-((i % pairs) as f32) / pairs as f32).sin_cos();
                *pair = bytemuck::cast([of_sine * cos - of_cosine * sin, of_sine * sin + of_cosine * cos]);
            }
        }
    });
    for kernels in ["tuned", "ggml"] {
        cli(["gates", "-m", &edited, goldens, "--kernels", kernels])
            .failed_with("first to drift is enc.block.0.out\n");
    }
}

#[test]
fn every_head_passes_on_both_lowerings() {
    for (head, presets, gates) in [
        ("tdt", &["F32", "F16", "Q8_0", "Q4_K_M"][..], 18),
        ("rnnt", &["F32", "Q8_0"], 18),
        ("ctc", &["F32", "Q8_0"], 8),
    ] {
        for preset in presets {
            assert_passes(&random(head, preset), &format!("goldens/random-parakeet-{head}"), gates);
        }
    }
}

#[test]
fn a_wrong_relative_shift_is_caught() {
    assert_a_wrong_shift_is_caught(&random("tdt", "F32"), "goldens/random-parakeet-tdt");
}

#[test]
fn a_clip_gives_the_same_in_a_batch_as_alone() {
    let folder = Folder::new();
    let files = [300, 20_000, 33_333, 90_000].map(|len| folder.wav(&format!("{len}.wav"), &clip()[..len]));
    let files = files.each_ref().map(String::as_str);
    for head in HEADS {
        let flags = ["--plain", "--timestamps=word", "--threads=1"];
        let alone = files.map(|file| rows(&random(head, "Q8_0"), &[&flags[..], &[file]].concat()).remove(0));
        assert!(alone[3]["segments"][0]["words"].as_array().unwrap().len() > 3);
        assert_eq!(rows(&random(head, "Q8_0"), &[&flags[..], &files].concat()), alone);
    }
}

#[test]
fn banded_attention_is_the_same_on_both_lowerings() {
    let folder = Folder::new();
    let banded = folder.edited_model(&random("ctc", "F32"), |keys, _| {
        keys.insert("stt.parakeet.encoder.att_context_left".into(), MetadataValue::I32(5));
        keys.insert("stt.parakeet.encoder.att_context_right".into(), MetadataValue::I32(3));
    });
    let [tuned, stock] =
        ["tuned", "ggml"].map(|kernels| text(&banded, &[CLIP, "--plain", "--kernels", kernels]));
    assert_eq!(tuned, stock);
    assert_ne!(tuned, text(&random("ctc", "F32"), &[CLIP, "--plain"]));
}

#[test]
fn a_language_keeps_the_text_to_its_script() {
    for head in HEADS {
        let letters = |flags: &[&str]| {
            let text = text(&random(head, "F32"), &[&[CLIP, "--plain"], flags].concat());
            [text.contains('w'), text.contains('ж')]
        };
        assert_eq!(letters(&[]), [true, true]);
        assert_eq!(letters(&["-l", "en"]), [true, false]);
        assert_eq!(letters(&["-l", "uk"]), [false, true]);
    }
}

#[test]
fn beams_and_a_vocabulary_change_the_search() {
    for head in HEADS {
        let with = |flags: &[&str]| text(&random(head, "F32"), &[&[CLIP, "--plain"], flags].concat());
        let searched = with(&["--beam-size=4"]);
        assert_ne!(searched, with(&[]), "{head}");
        let terms = Vec::from_iter((2..40).step_by(2).map(|i| format!("w{i}")));
        let share = |text: &str| {
            let words = Vec::from_iter(text.split(' '));
            100 * words.iter().filter(|word| terms.iter().any(|term| term == *word)).count() / words.len()
        };
        assert!(share(&with(&["--vocabulary", &terms.join(",")])) > share(&searched), "{head}");
    }
}

#[test]
fn what_it_cannot_do_is_refused_by_name() {
    for (flag, refusal) in [
        ("--translate", "cannot translate"),
        ("--initial-prompt=Ahoy", "takes no prompt"),
        ("--temperature=1", "takes no temperature"),
        ("--n-ctx=7", "no decoder positions"),
        ("--window=10", "has no window"),
        ("--max-tokens=2", "token limit"),
    ] {
        cli(["-m", &random("tdt", "Q8_0"), CLIP, flag]).failed_with(refusal);
    }
}

#[test]
fn damaged_weights_are_an_error() {
    let folder = Folder::new();
    for (head, tensor) in [("tdt", "joint.pred.weight"), ("ctc", "enc.blocks.1.ff1.linear2.weight")] {
        let damaged = folder.edited_model(&random(head, "F32"), |_, tensors| {
            tensors.iter_mut().find(|(info, _)| info.name() == tensor).unwrap().1.fill(0xff);
        });
        cli(["-m", &damaged, CLIP]).failed_with("its weights are damaged");
    }
}

/// These need 6 GB of files, so `scripts/check-parakeet` runs them and `scripts/test` does not.
mod real {
    use super::*;

    const GOLDENS: &str = "goldens/parakeet-tdt-0.6b-v3";

    fn v3(preset: &str) -> String {
        model(&format!("parakeet-tdt-0.6b-v3-{preset}"))
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn the_gates_pass_and_catch_a_wrong_shift() {
        for preset in ["F32", "Q8_0", "Q4_K_M"] {
            assert_passes(&v3(preset), GOLDENS, 40);
        }
        cli(["gates", "-m", &v3("Q8_0"), GOLDENS, "--backend=emulated"]).succeeded();
        assert_a_wrong_shift_is_caught(&v3("F32"), GOLDENS);
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn a_long_recording_has_sentences_and_word_times_but_no_language() {
        let folder = Folder::new();
        let row =
            rows(&v3("Q8_0"), &[&folder.wav("long.wav", &clip().repeat(7)), "--timestamps=word"]).remove(0);
        assert_eq!(words(row["text"].as_str().unwrap()), [WORDS; 7].join(" "));
        assert_ordered(&row);
        let first = &row["segments"][1]["words"][0];
        assert!(first["word"] == "By" && (4.5..5.7).contains(&first["start"].as_f64().unwrap()), "{first}");
        assert!(first["confidence"].as_f64().unwrap() > 0.9 && row["language"].is_null());
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn a_stream_has_partials_and_the_same_words() {
        let events = rows(&v3("Q8_0"), &[CLIP, "--stream-chunk-ms=80", "--partial-interval-ms=1000"]);
        assert!(events.iter().filter(|event| event["type"] == "partial").count() > 5);
        assert_eq!(words(events.last().unwrap()["text"].as_str().unwrap()), WORDS);
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn a_sentence_that_is_cut_off_is_not_finished_for_the_speaker() {
        let folder = Folder::new();
        let cut = folder.wav("cut.wav", &clip()[..83 * 1_600]);
        let checked = words(&text(&v3("Q8_0"), &[&cut]));
        assert!(WORDS.starts_with(&checked) && checked.contains("the children"), "{checked}");
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn speech_in_another_script_than_the_language_is_kept_and_reported() {
        let run = cli(["-m", &v3("Q8_0"), CLIP, "-l", "ru"]);
        assert_eq!(words(&run.stdout), WORDS);
        run.failed_with("in another script than the given language, ru");
    }

    #[test]
    #[ignore = "needs the real weights"]
    fn a_language_that_it_lacks_is_sent_to_whisper() {
        cli(["-m", &v3("Q8_0"), "samples/chinese.flac"]).failed_with("Whisper");
        cli(["-m", &v3("Q8_0"), "samples/chinese.flac", "-l", "zh"]).failed_with("Whisper");
    }
}
