//! No text without speech, and no speech without text, for both families with real weights.

use std::f32::consts::TAU;

use crate::common::*;

/// The sample's words, by a forced alignment with wav2vec2-base-960h.
const FORCED_STARTS: [f64; 35] = [
    0.18, 0.3, 0.7, 1.26, 1.56, 1.7, 2.16, 2.34, 3.06, 3.22, 3.56, 3.68, 3.96, 4.26, 4.4, 4.56, 5.14, 5.4,
    5.72, 5.86, 6.06, 6.3, 6.4, 6.76, 6.84, 6.96, 7.76, 7.88, 8.0, 8.44, 8.72, 9.08, 9.24, 9.64, 9.86,
];

pub fn models() -> [String; 2] {
    [tiny(), model("whisper-tiny-Q8_0")]
}

pub fn noise(seconds: usize, level: f32) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..seconds * 16_000).map(|_| level * (rng.f32() + rng.f32() - 1.0)).collect()
}

#[test]
fn no_speech_gives_no_text() {
    let folder = Folder::new();
    let wave =
        |shape: fn(f32) -> f32| (0..320_000).map(|i| shape((i % 16_000) as f32 / 16e3)).collect::<Vec<_>>();
    let sounds = [
        ("zeros", vec![0.0; 320_000]),
        ("faint", noise(20, 1e-3)),
        ("loud", noise(20, 0.8)),
        ("hum", wave(|t| (1..9).map(|h| (TAU * 50.0 * h as f32 * t).sin() * 0.1 / h as f32).sum())),
        ("tone", wave(|t| 0.3 * (TAU * 440.0 * t).sin())),
        ("siren", wave(|t| 0.3 * (TAU * (700.0 * t + 40.0 * (TAU * t).sin())).sin())),
        ("engine", wave(|t| 0.3 * ((110.0 * t + 2.0 * (TAU * t).sin()).rem_euclid(1.0) - 0.5))),
        ("beeps", wave(|t| if t < 0.4 { 0.3 * (TAU * 800.0 * t).sin() } else { 0.0 })),
    ];
    let files = sounds.map(|(name, sound)| folder.wav(name, &sound));
    for model in models() {
        assert_eq!(
            run(command().args(["-m", &model]).args(&files), Vec::new()).succeeded(),
            "\n".repeat(files.len())
        );
    }
}

#[test]
fn pauses_noise_and_changes_of_level_cost_no_words() {
    let folder = Folder::new();
    let loud = clip();
    let turned_down =
        |decibels: f32| loud.iter().map(|sample| sample * 10f32.powf(-decibels / 20.0)).collect::<Vec<_>>();
    let recordings = [
        [&loud[..], &vec![0.0; 60 * 16_000], &loud].concat(),
        [&noise(31, 0.1)[..], &loud, &noise(60, 0.1), &loud, &noise(9, 0.1)].concat(),
        [&loud[..], &turned_down(35.0)].concat(),
        turned_down(60.0).repeat(2),
    ];
    for (i, recording) in recordings.iter().enumerate() {
        for model in models() {
            assert_eq!(
                words(&cli(["-m", &model, &folder.wav("a.wav", recording)]).succeeded()),
                [WORDS; 2].join(" "),
                "{i}, {model}"
            );
        }
    }
}

#[test]
fn words_really_spoken_several_times_stay() {
    let folder = Folder::new();
    let again = [&samples("tests/formats/clip.flac")[..], &[0.0; 4_000]].concat().repeat(6);
    for model in models() {
        let text = words(&cli(["-m", &model, &folder.wav("again.wav", &again)]).succeeded());
        assert_eq!(text, ["the morning train left the station at seven"; 6].join(" "), "{model}");
    }
}

#[test]
fn a_piece_that_overruns_the_token_limit_is_split_and_what_still_fails_is_reported() {
    use gguf_rs_lib::prelude::MetadataValue::U32;
    let folder = Folder::new();
    let with_positions = |count| {
        folder.edited_model(&tiny(), |keys, _| {
            keys.insert("stt.moonshine.decoder.max_position_embeddings".into(), U32(count))
        })
    };
    assert_eq!(words(&cli(["-m", &with_positions(30), CLIP]).succeeded()), WORDS);
    cli(["-m", &with_positions(3), CLIP]).failed_with("from 0.00 s to");
}

#[test]
fn words_are_timed_on_both_lowerings_and_without_alignment_heads() {
    let folder = Folder::new();
    let headless = folder.edited_model(&models()[1], |keys, _| {
        keys.remove("stt.whisper.alignment_heads").unwrap();
        keys.remove("stt.variant").unwrap();
    });
    let late = folder.wav("late.wav", &[vec![0.0; 80_000], clip()].concat());
    for model in models().into_iter().chain([headless]) {
        for kernels in ["tuned", "ggml"] {
            let flags =
                ["-m", &model, &late, "--format", "json", "--timestamps", "word", "--kernels", kernels];
            let row = json_lines(&cli(flags).succeeded()).remove(0);
            let all: Vec<_> = row["segments"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|segment| segment["words"].as_array().unwrap())
                .collect();
            assert_eq!(
                all.iter().map(|word| word["word"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
                row["text"]
            );
            assert!(all.iter().flat_map(|word| [word["start"].as_f64(), word["end"].as_f64()]).is_sorted());
            assert!(
                all.iter().all(|word| (0.01..=1.0).contains(&word["confidence"].as_f64().unwrap())),
                "{row}"
            );
            let mut errors: Vec<_> = all
                .iter()
                .zip(FORCED_STARTS)
                .map(|(word, start)| (word["start"].as_f64().unwrap() - 5.0 - start).abs())
                .collect();
            errors.sort_by(f64::total_cmp);
            assert!(errors.len() == 35 && errors[17] <= 0.1 && errors[34] < 0.4, "{model}: {errors:?}");
        }
    }
}

#[test]
fn a_vocabulary_respells_what_is_said_and_adds_nothing() {
    let folder = Folder::new();
    let terms =
        folder.file("terms.txt", "\u{feff}Ada\r\n\r\n\"Zbigniew Kowalczyk\", Quetzalcoatl\r\nharbour\r\n");
    let quiet = folder.wav("quiet.wav", &noise(8, 0.01));
    let text = cli(["-m", &models()[1], CLIP, &quiet, "--vocabulary", &terms]).succeeded();
    assert!(text.contains("harbour") && words(&text) == WORDS && text.ends_with("\n\n"), "{text}");
    let text = cli(["-m", &tiny(), CLIP, &quiet, "--vocabulary", "harbor, Zbigniew"]).succeeded();
    assert!(text.contains("harbor") && words(&text) == WORDS && text.ends_with("\n\n"), "{text}");
}
