//! Everyday sound, synthesized: single words, calls, abrupt edges, repeats, cuts and other languages.

use serde_json::Value;

use crate::common::*;
use crate::trust::{models, noise};

const AS_FILE: &[&str] = &[];
const STREAMED: &[&str] = &["--stream-chunk-ms", "80"];

fn part(start: f64, end: f64) -> Vec<f32> {
    clip()[(start * 16e3) as usize..(end * 16e3) as usize].to_vec()
}

fn silence(seconds: f64) -> Vec<f32> {
    vec![0.0; (seconds * 16e3) as usize]
}

#[track_caller]
fn transcribe(model: &str, samples: &[f32], flags: &[&str]) -> Value {
    let folder = Folder::new();
    let file = folder.wav("a.wav", samples);
    json_lines(&cli([&["-m", model, &file, "--format", "json"], flags].concat()).succeeded()).pop().unwrap()
}

fn text(row: &Value) -> &str {
    row["text"].as_str().unwrap()
}

#[test]
fn a_single_word_is_read_however_tight_or_quiet() {
    for (word, tight) in
        [("morning", part(0.29, 0.7)), ("station", part(1.66, 2.16)), ("children", part(8.0, 8.44))]
    {
        let quiet = Vec::from_iter(tight.iter().map(|sample| sample * 1e-3));
        for model in [tiny(), model("moonshine-base-Q8_0"), model("whisper-base-Q8_0")] {
            assert_eq!(words(text(&transcribe(&model, &tight, &["-l", "en"]))), word, "{model}");
            assert_eq!(
                words(text(&transcribe(&model, &quiet, &[STREAMED, &["-l", "en"]].concat()))),
                word,
                "{model}"
            );
        }
    }
}

#[test]
fn a_loud_first_syllable_is_kept() {
    for model in models() {
        for flags in [AS_FILE, STREAMED] {
            let row = transcribe(&model, &clip()[51_712..], flags);
            assert!(words(text(&row)).starts_with("followed the river"), "{model}: {row}");
        }
    }
}

#[test]
fn the_waits_of_a_call_get_no_words() {
    let knock = |(i, hiss): (usize, f32)| hiss * if i % 19_000 > 18_700 { 40.0 } else { 1.0 };
    let wait = Vec::from_iter(noise(8, 5e-4).into_iter().enumerate().map(knock));
    let call = [&wait[..], &part(0.0, 5.0), &wait, &part(5.0, 10.3), &wait].concat();
    for model in models() {
        for flags in [AS_FILE, STREAMED] {
            let row = transcribe(&model, &call, &[flags, &["--timestamps", "word"]].concat());
            assert_eq!(words(text(&row)), WORDS, "{model}");
            let segments = row["segments"].as_array().unwrap();
            for word in segments.iter().flat_map(|segment| segment["words"].as_array().unwrap()) {
                let [start, end] = ["start", "end"].map(|key| word[key].as_f64().unwrap());
                assert!(start >= 8.0 && end <= 13.2 || start >= 20.9 && end <= 26.5, "{model}: {word}");
            }
        }
    }
}

#[test]
fn a_phrase_that_is_said_three_times_comes_three_times() {
    for pause in [0.2, 0.9] {
        let thrice = [part(3.0, 4.95), silence(pause)].concat().repeat(3);
        for model in models() {
            let expected = ["and followed the river down to the sea"; 3].join(" ");
            assert_eq!(words(text(&transcribe(&model, &thrice, AS_FILE))), expected, "{model}, {pause}");
        }
    }
}

#[test]
fn a_sentence_that_spans_a_cut_has_no_full_stop_in_it() {
    // The longest pause follows the first "harbour".
    let audio = [part(0.0, 7.6), silence(0.2), part(7.6, 10.3), clip(), clip()].concat();
    let row = transcribe(&tiny(), &audio, AS_FILE);
    let [before, after] = [0, 1].map(|i| text(&row["segments"][i]));
    assert!(words(before).ends_with("harbor") && !before.ends_with('.'), "{row}");
    assert!(after.starts_with("and the children"), "{row}");
    assert_eq!(words(text(&row)), [WORDS; 3].join(" "));
    assert!(text(&transcribe(&tiny(), &part(0.0, 7.6), AS_FILE)).ends_with("r."), "it needs no mending");
}

#[test]
fn a_streamed_utterance_is_heard_after_the_one_before() {
    // Alone, what follows the pause is "The sea." or "See."
    let audio = [part(3.0, 4.4), silence(1.0), part(4.4, 4.95), silence(1.0)].concat();
    for model in models() {
        let row = transcribe(&model, &audio, STREAMED);
        assert_eq!(words(text(&row)), "and followed the river down to the sea", "{model}");
        assert!(text(&row["segments"][1]).starts_with(char::is_lowercase), "{model}: {row}");
    }
}

#[test]
fn a_word_that_is_said_again_after_a_pause_comes_as_often_as_it_is_said() {
    let spoken = [(0.29, 0.7), (1.66, 2.1), (1.66, 2.1), (8.0, 8.44), (8.0, 8.44), (0.29, 0.7)];
    let audio = spoken.map(|(start, end)| [part(start, end), silence(1.1)].concat()).concat();
    for model in [model("moonshine-base-Q8_0"), model("whisper-base-Q8_0")] {
        for flags in [AS_FILE, STREAMED] {
            let row = transcribe(&model, &audio, &[flags, &["-l", "en"]].concat());
            assert_eq!(
                words(text(&row)),
                "morning station station children children morning",
                "{model} {flags:?}"
            );
        }
    }
}

#[test]
fn a_word_that_is_played_eight_times_neither_loops_nor_hides_the_next() {
    let station = [part(1.66, 2.16), silence(0.2)].concat();
    let audio = [part(0.29, 0.7), silence(0.2), station.repeat(8), part(8.0, 8.44)].concat();
    let heard = words(text(&transcribe(&tiny(), &audio, AS_FILE)));
    assert!(heard.matches("station").count() == 8 && heard.ends_with("children"), "{heard}");

    // whisper-tiny mishears the parts too, so it has to say that it cannot count them.
    let folder = Folder::new();
    let run = cli(["-m", &models()[1], &folder.wav("a.wav", &audio), "-l", "en"]);
    assert!(words(&run.failed_with("the transcript is incomplete")).ends_with("children"));
}

#[test]
fn a_stream_that_stops_within_a_word_does_not_run_on() {
    for model in models() {
        for (end, spoken) in [(1.9, 6), (3.4, 10), (8.2, 29)] {
            let heard = words(text(&transcribe(&model, &part(0.0, end), STREAMED)));
            let heard = Vec::from_iter(heard.split(' '));
            assert_eq!(heard[..spoken - 1], Vec::from_iter(WORDS.split(' ').take(spoken - 1)), "{model}");
            assert!(heard.len() <= spoken + 1, "{model}: {heard:?}");
        }
    }
}

#[test]
fn whisper_follows_a_change_of_language_within_a_window() {
    let [german, chinese] = ["samples/german.flac", "samples/chinese.flac"].map(samples);
    let cases = [
        ([&clip()[..], &silence(0.4), &german].concat(), &["en", "de"][..], "Guten Morgen"),
        ([clip(), silence(0.4), chinese, silence(0.4), clip()].concat(), &["en", "zh", "en"], "散步"),
    ];
    for ((audio, expected, phrase), flags) in cases.iter().zip([AS_FILE, &["--kernels", "ggml"]]) {
        let row = transcribe(&model("whisper-base-Q8_0"), audio, flags);
        let mut languages =
            Vec::from_iter(row["segments"].as_array().unwrap().iter().map(|segment| &segment["language"]));
        languages.dedup();
        assert_eq!(languages, *expected, "{row}");
        assert!(row["language"] == "en" && text(&row).contains(phrase), "{row}");
        assert!(words(text(&row)).starts_with(WORDS), "{row}");
    }
}

#[test]
fn an_english_only_model_says_that_it_cannot_read_another_language() {
    for file in ["samples/german.flac", "samples/chinese.flac"] {
        cli(["-m", &tiny(), file]).failed_with("this model knows only English");
    }
}

#[test]
fn a_long_number_keeps_its_whole_time() {
    let row =
        transcribe(&model("whisper-base-Q8_0"), &samples("samples/number.flac"), &["--timestamps=word"]);
    let number = row["segments"][0]["words"].as_array().unwrap().last().unwrap();
    let seconds = number["end"].as_f64().unwrap() - number["start"].as_f64().unwrap();
    assert!(number["word"].as_str().unwrap().starts_with("417-386-2714") && seconds > 3.0, "{number}");
}

#[test]
fn a_higher_sensitivity_takes_more_sound_for_speech() {
    let mut rng = fastrand::Rng::with_seed(0);
    let noisy = Vec::from_iter(clip().iter().map(|sample| sample + 0.7 * (rng.f32() - 0.5)));
    let folder = Folder::new();
    let file = folder.wav("noisy.wav", &noisy);
    let [low, high] =
        ["0", "1"].map(|level| cli(["-m", &tiny(), &file, "--vad-sensitivity", level]).stdout.len());
    assert!(low < high, "{low} and {high}");
}
