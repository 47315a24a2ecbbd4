//! Every flag with every family: it changes the result, or is refused by name.

use crate::common::*;
use crate::moss::talk;

#[derive(Clone, Copy, Debug)]
enum Outcome {
    Changes,
    /// The family does this anyway, or the clip is one on which it makes no difference.
    Same,
    /// With these words.
    Refused(&'static str),
}
use Outcome::{Changes, Refused, Same};

const NO_PROMPT: Outcome = Refused("takes no prompt");
const NO_TRANSLATION: Outcome = Refused("cannot translate");
const NO_WINDOW: Outcome = Refused("has no window");
const NO_PADDING: Outcome = Refused("does not pad");
/// The cache is empty, and the hub is not to be asked.
const NO_SPEAKERS: Outcome = Refused("the speaker model is needed");
const NO_GERMAN: Outcome = Refused("does not know the language");

/// For Moonshine, Moonshine v2, Whisper and MOSS.
const FLAGS: &[(&str, [Outcome; 4])] = &[
    ("--language de", [NO_GERMAN, NO_GERMAN, Changes, Changes]),
    ("--translate", [NO_TRANSLATION, NO_TRANSLATION, Changes, NO_TRANSLATION]),
    ("--translate --target-language en", [NO_TRANSLATION, NO_TRANSLATION, Changes, NO_TRANSLATION]),
    ("--timestamps word", [Changes, Changes, Changes, Refused("no word times")]),
    ("--plain", [Changes, Changes, Changes, Same]),
    ("--whole-window", [NO_PADDING, NO_PADDING, Same, Same]),
    ("--beam-size 3", [Same, Changes, Changes, Same]),
    ("--temperature 2", [Changes, Changes, Changes, Same]),
    ("--beam-size 3 --temperature 1", [Refused("beam size above 1 needs a temperature"); 4]),
    ("--initial-prompt 天气很好。", [NO_PROMPT, NO_PROMPT, Changes, Changes]),
    ("--prompt-condition all", [NO_PROMPT, NO_PROMPT, Same, Same]),
    ("--condition-on-prev-tokens", [NO_PROMPT, NO_PROMPT, Same, NO_PROMPT]),
    ("--vocabulary Morning,Shoe,公园", [Changes; 4]),
    ("--diarize", [NO_SPEAKERS, NO_SPEAKERS, NO_SPEAKERS, Same]),
    ("--diarize --separate-channels", [Changes; 4]),
    ("--speaker-model target/test-models/campplus-F16.gguf", [Changes, Changes, Changes, Same]),
    ("--speakers 2", [NO_SPEAKERS, NO_SPEAKERS, NO_SPEAKERS, Refused("counts the speakers itself")]),
    (
        "--speakers 2 --separate-channels",
        [
            Refused("take no count"),
            Refused("take no count"),
            Refused("take no count"),
            Refused("counts the speakers"),
        ],
    ),
    ("--speaker-names Ann", [NO_SPEAKERS, NO_SPEAKERS, NO_SPEAKERS, Changes]),
    ("--no-diarize", [Same, Same, Same, Changes]),
    ("--window 10", [NO_WINDOW, NO_WINDOW, NO_WINDOW, Changes]),
    ("--window 10 --plain", [NO_WINDOW; 4]),
    ("--max-tokens 3", [Changes; 4]),
    ("--n-ctx 7", [Changes, Changes, Changes, Refused("no room for a token")]),
    ("--raw-tokens", [Same, Same, Changes, Same]),
    ("--stream-chunk-ms 80", [Changes, Changes, Changes, Refused("cannot stream")]),
    ("--stream-chunk-ms 80 --condition-on-prev-tokens", [NO_PROMPT; 4]),
    (
        "--stream-chunk-ms 80 --separate-channels",
        [Refused("one channel"), Refused("one channel"), Refused("one channel"), Refused("cannot stream")],
    ),
    ("--partial-interval-ms 500", [Refused("needs --stream-chunk-ms"); 4]),
    ("--endpoint-ms 300", [Refused("needs --stream-chunk-ms"); 4]),
    ("--vad-sensitivity 0.5", [Same; 4]),
    ("--vad-sensitivity 2", [Refused("from 0 to 1"); 4]),
    ("--vad-sensitivity 1 --plain", [Refused("has no VAD"); 4]),
    ("--track 2", [Refused("no audio track 2"); 4]),
];

/// These never reach a family, and have tests of their own.
const ELSEWHERE: &str = "--batch --batch-jsonl --format --output --output-dir --skip-existing --repeat --dump-dir \
    --list-devices --quiet --help --version --model --threads --batch-size --kernels --kv-type --backend --device \
    --raw --raw-rate --raw-channels --times --line-length --line-count";

#[test]
fn the_table_has_every_flag() {
    let help = cli(["--help"]).succeeded();
    let flags =
        help.lines().filter_map(|line| line.trim().split(' ').take(2).find(|word| word.starts_with("--")));
    let flags = flags.filter_map(|flag| flag.split('[').next());
    let known =
        Vec::from_iter(FLAGS.iter().map(|row| row.0).chain([ELSEWHERE]).flat_map(str::split_whitespace));
    let unknown = Vec::from_iter(flags.clone().filter(|flag| !known.contains(flag)));
    assert!(flags.count() > 35 && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn each_flag_is_honoured_or_refused_by_name() {
    let folder = Folder::new();
    let short = folder.wav("short.wav", &clip()[..47_000]);
    let families = [
        ("moonshine-tiny-Q8_0", &*short),
        ("random-streaming-tiny-Q8_0", &short),
        // Its two scripts for this clip are nearly tied, so at Q8_0 rounding would decide.
        ("whisper-tiny-F32", "samples/chinese.flac"),
        ("miniature-moss-Q8_0", &talk(&folder, "swapped").0),
    ];
    let mut surprises = Vec::new();
    for (family, (name, file)) in families.into_iter().enumerate() {
        // The checks would throw away all that random weights write, unless its length is the caller's choice.
        let limit = |flags: &str| {
            (name.starts_with("random") && !flags.contains("--max-tokens")).then_some("--max-tokens=12")
        };
        let transcribe = |flags: &str| {
            run(
                command()
                    .envs([("HF_HUB_OFFLINE", "1"), ("HF_HUB_CACHE", &folder.path("cache"))])
                    .args(["-m", &model(name), file, "--format=json"])
                    .args(flags.split_whitespace())
                    .args(limit(flags)),
                Vec::new(),
            )
        };
        let result = |run: &Run| {
            Some(json_lines(&run.stdout)).filter(|rows| rows.last().is_some_and(|row| row["duration"] != 0.0))
        };
        let usual = result(&transcribe(""));
        for (flags, outcomes) in FLAGS {
            let run = transcribe(flags);
            let is_expected = match outcomes[family] {
                Changes => result(&run).is_some() && result(&run) != usual,
                Same => result(&run) == usual,
                Refused(cause) => run.code != Some(0) && result(&run).is_none() && run.stderr.contains(cause),
            };
            surprises.extend(
                (!is_expected).then(|| format!("{name} {flags}: not {:?}: {}", outcomes[family], run.stderr)),
            );
        }
    }
    assert!(surprises.is_empty(), "{surprises:#?}");
}

#[test]
fn a_whisper_whose_decoder_was_cut_down_cannot_translate() {
    // Like large-v3-turbo, it has fewer layers in its decoder, and its file says that it translates.
    cli(["-m", &model("random-whisper-v3-F32"), CLIP, "--translate"]).failed_with("cannot translate");
}
