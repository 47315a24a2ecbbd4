//! The models pass their gates, and the gates catch what they are for.

use std::path::Path;

use serde_json::json;
use transcribe::gates::{Gate, Goldens, trace};
use transcribe::{Audio, Kernels, Model, Options};

use crate::common::*;

const TINY_GOLDENS: &str = "goldens/moonshine-tiny";

#[track_caller]
pub fn assert_passes(model: &str, goldens: &str, gates: usize) {
    for kernels in ["tuned", "ggml"] {
        let table = cli(["gates", "-m", model, goldens, "--kernels", kernels]).succeeded();
        assert!(table.ends_with(&format!("all {gates} gates pass\n")), "{model} on {kernels}:\n{table}");
    }
}

#[test]
fn moonshine_passes_on_both_lowerings() {
    for (name, gates) in [("moonshine-tiny", 26), ("moonshine-base", 30)] {
        for preset in ["F32", "F16", "Q8_0"] {
            assert_passes(&model(&format!("{name}-{preset}")), &format!("goldens/{name}"), gates);
        }
    }
}

#[test]
fn the_slower_instruction_sets_pass_too() {
    let mut sets = vec!["scalar"];
    #[cfg(target_arch = "x86_64")]
    sets.extend(["avx2"].into_iter().chain(is_x86_feature_detected!("avxvnni").then_some("avx-vnni")));
    #[cfg(target_arch = "aarch64")]
    sets.push("neon");
    for isa in sets {
        let with_set = |args: &[&str]| {
            let model = ["-m", &tiny(), "--kernels", "tuned"];
            run(command().args(args).args(model).env("TRANSCRIBE_ISA", isa), Vec::new()).succeeded()
        };
        // A set that is absent, or fails its self-check, is replaced by another.
        let summary = json_lines(&with_set(&["bench", CLIP, "--json", "--repeat=1"])).pop().unwrap();
        assert_eq!(summary["kernels"], isa);
        with_set(&["gates", TINY_GOLDENS]);
    }
}

/// Runs the gates on weights whose rows are reordered so that the right graph computes a wrong one.
fn assert_caught(tensors: &[&str], source_row: fn(usize) -> usize, first: &str) {
    let folder = Folder::new();
    let edited = folder.edited_model(&model("moonshine-tiny-F32"), |_, all| {
        for (info, bytes) in
            all.iter_mut().filter(|(info, _)| tensors.iter().any(|name| info.name().contains(name)))
        {
            let rows: Vec<_> =
                bytes.chunks(bytes.len() / *info.shape().dims().last().unwrap() as usize).collect();
            *bytes = (0..rows.len()).flat_map(|row| rows[source_row(row)]).copied().collect();
        }
    });
    for kernels in ["tuned", "ggml"] {
        cli(["gates", "-m", &edited, TINY_GOLDENS, "--kernels", kernels])
            .failed_with(&format!("first to drift is {first}\n"));
    }
}

#[test]
fn neox_rope_is_caught_in_the_first_block() {
    // Pairing neighbours of these rows is pairing the two halves of the original ones.
    let neox = |row: usize| match row % 36 {
        dim @ 0..32 => row - dim + dim / 2 + dim % 2 * 16,
        _ => row,
    };
    assert_caught(&[".attn.q.", ".attn.k.", "self_attn.q.", "self_attn.k."], neox, "enc.block.0.out");
}

#[test]
fn a_swapped_swiglu_is_caught_in_its_own_block() {
    assert_caught(&["dec.blocks.2.ffn.fc1."], |row| (row + 1152) % 2304, "dec.block.2.out");
}

fn tiny_gates() -> (Goldens, Vec<Gate>) {
    let goldens = Goldens::open(Path::new(TINY_GOLDENS), None, None).unwrap();
    let mut session = Model::load(model("moonshine-tiny-F32")).unwrap().session().unwrap();
    let gates = goldens.record(&mut session).unwrap().gates;
    (goldens, gates)
}

#[test]
fn one_corrupted_frame_of_any_tensor_is_caught_there() {
    let (goldens, gates) = tiny_gates();
    for (i, gate) in gates.iter().enumerate().filter(|(_, gate)| gate.shape.len() == 2) {
        let rows = gate.shape[0];
        let width = gate.shape[1];
        for row in [rows - 1, rows / 2 + 1] {
            let mut damaged = gates.clone();
            damaged[i].values[row * width..][..width].iter_mut().for_each(|value| *value += 0.2);
            let failed: Vec<_> =
                goldens.compare(&damaged).into_iter().filter(|verdict| !verdict.passed()).collect();
            assert_eq!(
                failed.iter().map(|verdict| &verdict.name).collect::<Vec<_>>(),
                [&gate.name],
                "row {row}"
            );
        }
    }
}

#[test]
fn a_corrupted_last_frame_of_audio_is_caught_at_the_input() {
    let folder = Folder::new();
    let mut samples = clip();
    samples.iter_mut().rev().take(384).for_each(|sample| *sample = 0.25);
    let damaged = folder.wav("damaged.wav", &samples);
    cli(["gates", "-m", &model("moonshine-tiny-F32"), TINY_GOLDENS, "--audio", &damaged])
        .failed_with("is enc.audio.in");
}

#[test]
fn other_weights_are_told_so() {
    let refusal = "these goldens are for another checkpoint; make yours with: python goldens/dump.py";
    cli(["gates", "-m", &model("moonshine-base-Q8_0"), TINY_GOLDENS]).failed_with(refusal);
}

#[test]
fn the_stock_graph_holds_the_ops_of_the_forward_map() {
    let ops = |kernels| {
        let mut session = Model::load_with(tiny(), kernels).unwrap().session().unwrap();
        trace(&mut session, Audio::open(CLIP).unwrap(), &Options::default()).ops
    };
    let stock = ops(Kernels::Ggml);
    let tuned = ops(Kernels::Tuned);
    let named = |name: &'static str| stock.iter().filter(move |op| op.starts_with(name));
    assert_eq!(named("GROUP_NORM ").count(), 1);
    assert!(named("ROPE ").count() >= 24 && named("ROPE ").all(|op| op.ends_with("mode 0")));
    assert!(
        named("FLASH_ATTN_EXT ").count() >= 18 && named("FLASH_ATTN_EXT ").all(|op| op.contains(" [40, 8,"))
    );
    assert!(named("GELU_ERF ").count() == 8 && named("GELU ").count() == 0 && named("SET_ROWS ").count() > 0);
    assert_eq!(named("CUSTOM").count(), 0);
    assert!(!tuned.is_empty() && tuned.iter().all(|op| op.starts_with("CUSTOM")));
}

#[test]
fn whole_tensors_in_the_peers_layout_are_read_with_a_tolerance_file() {
    let folder = Folder::new();
    let f32_model = model("moonshine-tiny-F32");
    let dump = folder.path("harbour/all/ref");
    let text = cli(["-m", &f32_model, CLIP, "--kernels", "ggml", "--dump-dir", &dump]).succeeded();
    assert_eq!(words(&text), WORDS);
    let entries = ["dec.logits_raw.gen20", "enc.final", "enc.conv1.out"].map(|name| {
        let sidecar: serde_json::Value =
            serde_json::from_slice(&std::fs::read(format!("{dump}/{name}.json")).unwrap()).unwrap();
        json!({ "case": "harbour", "stage_dir": "all", "name": sidecar["name"], "shape": sidecar["shape"] })
    });
    assert_eq!(entries[1]["shape"], json!([431, 288]));
    folder.file("dump_coverage.json", json!({ "tensors": entries }).to_string());
    let gates = |bound: f64| {
        let tolerances = folder.file(
            "t.json",
            json!({ "_note": "", "enc.final": { "max_abs": bound, "mean_abs": bound } }).to_string(),
        );
        cli([
            "gates",
            "-m",
            &f32_model,
            &folder.path(""),
            "--kernels",
            "tuned",
            "--audio",
            CLIP,
            "--tolerances",
            &tolerances,
        ])
    };
    assert!(gates(1e-4).succeeded().contains("all 3 gates pass"));
    gates(1e-12).failed_with("is enc.final");
    cli(["gates", "-m", &f32_model, &folder.path("")]).failed_with("--audio");
}
