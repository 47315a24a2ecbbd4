//! `quantize` and `inspect`.

use crate::common::*;

#[test]
fn every_preset_transcribes_on_both_lowerings() {
    let folder = Folder::new();
    let source = model("moonshine-base-F16");
    let output = folder.path("out.gguf");
    for preset in ["Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "q4_0"] {
        cli(["quantize", &source, &output, "--quant", preset]).succeeded();
        for kernels in ["tuned", "ggml"] {
            assert_eq!(
                words(&cli(["-m", &output, CLIP, "--kernels", kernels]).succeeded()),
                WORDS,
                "{preset}"
            );
        }
    }
}

#[test]
fn inspect_shows_the_types_that_a_preset_gives() {
    let described = cli(["inspect", &tiny(), "--tensors"]).succeeded();
    let described = described.split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in [
        "27.1 M in 160 tensors",
        "general.file_type = 7",
        "stt.moonshine.conv_stem.strides = [64, 3, 2]",
        "dec.token_embd.weight Q8_0 [32768, 288]",
        "enc.conv.1.weight F32 [576, 288, 7]",
        "dec.final_norm.weight F32 [288]",
    ] {
        assert!(described.contains(fact), "no {fact:?} in {described}");
    }
}

#[test]
fn quantizing_twice_is_refused_and_leaves_the_target_alone() {
    let folder = Folder::new();
    let target = folder.file("kept.gguf", "kept");
    cli(["quantize", &tiny(), &target, "--quant", "Q4_0"]).failed_with("already Q8_0");
    assert_eq!(std::fs::read(&target).unwrap(), b"kept");
    assert_eq!(cli(["quantize", &tiny(), &target, "--quant", "Q3"]).code, Some(2));
}
