//! What a GPU would run, on ggml's CPU backend: uploaded weights, caches in buffers of their own,
//! explicit reads, and stock ops only.

use std::ops::ControlFlow;

use transcribe::gates::record;
use transcribe::{Audio, Backend, Event, Model, Options, SAMPLE_RATE, Timestamps};

use crate::common::*;

fn emulated(args: &[&str]) -> Run {
    cli([args, &["--backend", "emulated"]].concat())
}

#[test]
fn every_family_passes_its_gates() {
    for (name, goldens) in [
        ("moonshine-tiny-F32", "moonshine-tiny"),
        ("moonshine-base-Q8_0", "moonshine-base"),
        ("random-streaming-unequal-Q8_0", "random-streaming-unequal"),
        ("whisper-tiny-F16", "whisper-tiny"),
        ("whisper-base-Q4_K_M", "whisper-base"),
        ("random-parakeet-tdt-Q8_0", "random-parakeet-tdt"),
        ("random-parakeet-rnnt-F32", "random-parakeet-rnnt"),
        ("random-parakeet-ctc-F32", "random-parakeet-ctc"),
        ("random-moss-BF16", "random-moss-11s"),
        ("random-moss-outliers-Q8_0", "random-moss-outliers-65s"),
    ] {
        let table = emulated(&["gates", "-m", &model(name), &format!("goldens/{goldens}")]).succeeded();
        assert!(table.ends_with("gates pass\n"), "{name}:\n{table}");
    }
}

#[test]
fn outliers_do_not_overflow_a_product_in_f16() {
    let table =
        emulated(&["gates", "-m", &model("random-moss-outliers-F16"), "goldens/random-moss-outliers-11s"])
            .stdout;
    assert!(table.contains("dec.logits_raw.gen8") && !table.contains("not finite"), "{table}");
}

/// The texts of a batch, and the ops of each graph that was built for it.
fn batch(name: &str, recordings: &[&[f32]], options: &Options) -> (Vec<String>, Vec<String>) {
    let mut session = Model::load_with(model(name), Backend::Emulated).unwrap().session().unwrap();
    let mut texts = Vec::new();
    assert_eq!(session.model().backend(), Backend::Emulated);
    let inputs = recordings.iter().map(|&samples| Audio::from_samples(samples, SAMPLE_RATE));
    let (flow, _, ops) = record(&mut session, |session| {
        session.transcribe_all(inputs, options, |_, event| {
            if let Event::Finished(result) = event {
                texts.push(words(&result.or_else(transcribe::Error::into_partial).unwrap().text));
            }
            ControlFlow::<()>::Continue(())
        })
    });
    assert!(flow.unwrap().is_continue());
    let known = std::fs::read_to_string("vendor/gpu-ops.txt").unwrap();
    for op in &ops {
        assert!(
            known.split_whitespace().any(|known| op.starts_with(&format!("{known} "))),
            "a GPU build lacks {op}"
        );
    }
    (texts, ops)
}

fn count(ops: &[String], start: &str) -> usize {
    ops.iter().filter(|op| op.starts_with(start)).count()
}

#[test]
fn moonshine_pads_its_heads_chooses_on_the_device_and_reuses_its_step() {
    let clip = clip();
    let options = Options { timestamps: Timestamps::Word, ..Options::default() };
    for (name, head) in [("moonshine-tiny-Q8_0", 40), ("moonshine-base-F16", 64)] {
        let (texts, ops) = batch(name, &[&clip, &clip], &options);
        assert_eq!(texts, [WORDS, WORDS]);
        assert_eq!(count(&ops, "FLASH_ATTN_EXT"), count(&ops, &format!("FLASH_ATTN_EXT [{head}, 8,")));
        assert!(count(&ops, "ARGMAX [2,") > 0, "the two clips never share a step");
        // Forty steps take two graphs: the prompt's, and one that outlasts the step that is a gate.
        assert_eq!(count(&batch(name, &[&clip], &options).1, "ARGMAX"), 2);
    }
}

#[test]
fn whispers_step_does_not_grow_with_the_batch_and_keeps_its_logits() {
    let clip = clip();
    let options = Options { language: Some("en".into()), ..Options::default() };
    // The ops of a step of so many rows, from the first of its four layers' eight attentions to the choice of tokens.
    let step = |ops: &[String], rows: usize| {
        let ends = (0..ops.len()).filter(|&i| ops[i].starts_with(&format!("CONCAT [7, {rows},")));
        let mut graphs = ends.filter_map(|end| {
            let start = (0..end).rev().filter(|&i| ops[i].starts_with("FLASH_ATTN_EXT")).nth(7)?;
            Some(&ops[start..end])
        });
        let products = [format!("MUL_MAT [1536, {rows},"), format!("MUL_MAT [51865, {rows},")];
        graphs
            .find(|graph| products.each_ref().map(|product| count(graph, product)) == [4, 1])
            .map(<[_]>::len)
    };
    let alone = step(&batch("whisper-tiny-Q8_0", &[&clip], &options).1, 1).unwrap();
    let (texts, ops) = batch("whisper-tiny-Q8_0", &[&clip[..]; 6], &options);
    assert_eq!(texts, [WORDS; 6]);
    let sizes = Vec::from_iter((2..=6).filter_map(|rows| step(&ops, rows)));
    assert!(!sizes.is_empty() && sizes.iter().all(|&size| size == alone), "{sizes:?}, {alone:?}");
}

#[test]
fn windows_are_encoded_together() {
    let clip = clip();
    for whole_window in [false, true] {
        let options = Options { timestamps: Timestamps::Word, whole_window, ..Options::default() };
        let (texts, ops) = batch("whisper-tiny-Q8_0", &[&clip, &clip[..80_000], &clip, &clip], &options);
        assert!(
            texts[0] == WORDS
                && texts[2] == WORDS
                && texts[1].starts_with(&WORDS[..60])
                && texts[1].len() < 90,
            "{texts:?}"
        );
        // The worker starts on the windows that it has, and the others arrive meanwhile. With sampled padding,
        // only the first block's keys and values have a row for every frame.
        let width = if whole_window { 1536 } else { 384 };
        let windows_at_once = |windows: usize| count(&ops, &format!("MUL_MAT [{width}, {},", windows * 1500));
        assert!((2..=4).map(windows_at_once).sum::<usize>() > 0);
    }

    let limited = Options { plain: true, max_tokens: Some(4), ..Options::default() };
    assert!(count(&batch("random-moss-Q8_0", &[&clip.repeat(10)], &limited).1, "MUL_MAT [256, 4500,") > 0);
    // An exact cache is not rounded to F16, as a GPU's flash attention would do.
    let (texts, ops) = batch("moonshine-tiny-F32", &[&clip, &clip], &Options::default());
    assert!(texts == [WORDS, WORDS] && count(&ops, "FLASH_ATTN_EXT") == 0);
    assert!(count(&batch("random-streaming-unequal-Q8_0", &[&clip], &limited).1, "FLASH_ATTN_EXT [40,") > 0);
}

#[test]
fn parakeet_needs_no_op_that_a_gpu_build_lacks() {
    let options = Options { plain: true, ..Options::default() };
    for name in ["random-parakeet-tdt-Q8_0", "random-parakeet-ctc-F32"] {
        let (texts, _) = batch(name, &[&clip(), &clip()[..50_000]], &options);
        assert!(texts.iter().all(|text| !text.is_empty()));
    }
}

/// With an exact cache the tokens are the same. The longer decodes outgrow their caches.
#[test]
fn searches_streams_and_growing_caches_give_what_the_cpu_gives() {
    let talks = ["a", "b", "c"].map(|name| format!("tests/miniature-moss/{name}.flac"));
    for (name, args) in [
        ("miniature-moss-BF16", Vec::from_iter(talks.iter().map(String::as_str))),
        ("random-moss-F32", vec![CLIP, "--plain", "--max-tokens=330"]),
        ("random-moss-F32", vec![CLIP, "--plain", "--max-tokens=60", "--beam-size=3"]),
        ("random-streaming-unequal-F32", vec![CLIP, "--plain", "--max-tokens=12", "--stream-chunk-ms=400"]),
        ("moonshine-tiny-F32", vec![CLIP, "--beam-size=4"]),
        (
            "whisper-tiny-F32",
            vec![CLIP, "samples/german.flac", "samples/chinese.flac", "samples/number.flac"],
        ),
        ("whisper-tiny-F32", vec![CLIP, "--stream-chunk-ms=400", "--partial-interval-ms=100000"]),
        ("random-parakeet-tdt-F32", vec![CLIP, "samples/german.flac", "--plain", "--beam-size=3"]),
    ] {
        let model = model(name);
        let args =
            [&["-m", &model, "--kernels=ggml", "--kv-type=f32", "--raw-tokens", "--format=json"], &args[..]]
                .concat();
        let [device, cpu] =
            ["emulated", "cpu"].map(|backend| cli([&args[..], &["--backend", backend]].concat()));
        assert!(cpu.stdout.len() > 150, "{cpu:?}");
        assert_eq!((device.code, device.stdout), (cpu.code, cpu.stdout), "{args:?}");
    }
}

#[test]
fn damaged_weights_are_noticed_when_the_device_chooses() {
    let folder = Folder::new();
    let damaged = folder.edited_model(&model("moonshine-tiny-F32"), |_, tensors| {
        tensors
            .iter_mut()
            .find(|(info, _)| info.name() == "dec.blocks.0.ffn.fc2.weight")
            .unwrap()
            .1
            .fill(0xff);
    });
    emulated(&["-m", &damaged, CLIP]).failed_with("its weights are damaged");
}

#[test]
fn a_device_that_is_not_there_is_refused() {
    let listed = cli(["--list-devices"]).succeeded();
    assert!(listed.starts_with("0: cpu\n"));
    let run = |flags: &[&str]| cli([&["-m", &tiny(), CLIP], flags].concat());
    assert_eq!(words(&run(&["--device", "0"]).succeeded()), WORDS);
    run(&["--device", &listed.lines().count().to_string()]).failed_with("there is no device");
    run(&["--device", "0", "--backend", "cuda"]).failed_with("device 0 is no cuda device");
    run(&["--backend", "emulated", "--kernels", "tuned"]).failed_with("only on the CPU");
    for backend in ["cuda", "metal", "vulkan"].into_iter().filter(|backend| !listed.contains(backend)) {
        run(&["--backend", backend]).failed_with(&format!("no {backend} "));
    }
}
