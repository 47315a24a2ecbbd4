//! The command line explains itself.

use crate::common::*;

#[test]
fn the_short_help_fits_a_screen_and_names_only_real_flags() {
    let short = cli(["-h"]).succeeded();
    let long = cli(["--help"]).succeeded();
    assert!(short.lines().count() <= 23 && short.lines().all(|line| line.len() <= 80), "{short}");
    assert_eq!(short.lines().map(str::trim).find(|line| line.starts_with('-')).unwrap()[..2], *"-m");
    let flags = Vec::from_iter(short.split_whitespace().filter(|word| word.starts_with("--")));
    assert!(flags.len() > 9 && flags.iter().all(|flag| long.contains(flag)));
    assert!(
        ["gates", "--dump-dir", "--batch-jsonl"]
            .iter()
            .all(|word| long.contains(word) && !short.contains(word))
    );
    assert_eq!(cli([""; 0]).stderr.trim(), short.trim());
}

#[test]
fn a_subcommand_lists_only_its_own_flags() {
    for (command, own, foreign) in [
        ("listen", "--endpoint-ms", "--track"),
        ("serve", "--port", "--language"),
        ("quantize", "--quant", "--model"),
        ("gates", "--tolerances", "--output"),
    ] {
        let help = cli([command, "-h"]).succeeded();
        assert!(help.contains(own) && !help.contains(foreign) && !help.contains("Raw input"), "{help}");
    }
}

#[test]
fn habits_from_other_programs_get_a_message_that_names_the_cause() {
    for flags in [&["-t", "4"][..], &["-t4"]] {
        let run = cli([&["-m", &tiny(), CLIP][..], flags].concat());
        assert!(run.code == Some(2) && run.stderr.contains("write --threads 4"), "{run:?}");
    }
    assert!(cli(["-m", &tiny(), CLIP, "-osrt"]).stderr.contains("write -o transcript.srt"));
    let url = "https://example.invalid/a b.mp3?c=1&d=2";
    cli([url]).failed_with(&format!("a URL is not read; download it first, with `curl -LO -- '{url}'`"));
    cli(["-m", &tiny(), url]).failed_with("a URL is not read");
}

#[test]
fn a_language_can_be_named() {
    for name in ["English", "en-US"] {
        assert_eq!(words(&cli(["-m", &tiny(), CLIP, "-l", name]).succeeded()), WORDS);
    }
    cli(["-m", &tiny(), CLIP, "-l", "German"]).failed_with("does not know the language \"de\"");
}
