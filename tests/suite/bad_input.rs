//! Bad models and bad audio give one clear line, never a panic, an abort or a hang.

use gguf_rs_lib::prelude::MetadataValue;

use transcribe::{Audio, Error, Kernels, Model, Options};

use crate::common::*;

#[test]
fn unreadable_models() {
    let folder = Folder::new();
    let whole = std::fs::read(tiny()).unwrap();
    for (path, cause) in [
        (folder.path("missing.gguf"), "missing.gguf"),
        (folder.path(""), "a folder"),
        (folder.file("empty.gguf", ""), "not a GGUF file"),
        (CLIP.into(), "not a GGUF file"),
        (folder.file("a.gguf", &whole[..10]), "cut short"),
        (folder.file("b.gguf", &whole[..100_000]), "cut short"),
        (folder.file("c.gguf", &whole[..whole.len() - 1000]), "cut short"),
    ] {
        assert_eq!(cli(["-m", &path, CLIP]).failed_with(cause), "");
        cli(["inspect", &path]).failed_with(cause);
    }
}

#[test]
fn foreign_and_inconsistent_models() {
    use MetadataValue::{F32, String, U32};
    let folder = Folder::new();
    for (key, value, cause) in [
        ("general.architecture", String("llama".into()), "\"llama\""),
        ("stt.moonshine.encoder.n_layers", U32(7), "enc.blocks.6.norm_attn.weight is missing"),
        ("stt.moonshine.decoder.n_layers", U32(5), "dec.blocks.5."),
        ("stt.moonshine.decoder.d_model", U32(320), "has shape [288]"),
        ("stt.moonshine.decoder.n_heads", U32(0), "n_heads must be from 1"),
        ("stt.moonshine.decoder.ffn_dim", F32(1152.0), "ffn_dim must be a whole number"),
        ("stt.moonshine.eos_token_id", U32(40_000), "outside the vocabulary"),
        ("stt.moonshine.partial_rotary_factor", F32(2.0), "RoPE"),
        ("stt.moonshine.conv_stem.groupnorm_eps", F32(-1.0), "inconsistent"),
    ] {
        let edited = folder.edited_model(&tiny(), |keys, _| keys.insert(key.into(), value));
        cli(["-m", &edited, CLIP]).failed_with(cause);
    }
}

#[test]
fn weights_that_are_not_numbers() {
    let folder = Folder::new();
    for name in [
        "enc.conv.1.weight",
        "enc.blocks.3.ffn.fc1.weight",
        "dec.blocks.0.cross_attn.k.weight",
        "dec.final_norm.weight",
    ] {
        let edited = folder.edited_model(&tiny(), |_, tensors| {
            tensors.iter_mut().find(|(info, _)| info.name() == name).unwrap().1[..340].fill(0xff);
        });
        assert_eq!(cli(["-m", &edited, CLIP]).failed_with("number"), "", "{name}");
    }
}

#[test]
fn random_damage_to_the_keys_and_the_tensor_table() {
    let folder = Folder::new();
    let whole = std::fs::read(tiny()).unwrap();
    let rng = &mut fastrand::Rng::with_seed(3);
    let table = whole.windows(17).position(|name| name == b"enc.conv.0.weight").unwrap();
    let speech = &clip()[..16_000];
    let mut refused = 0;
    for round in 0..60 {
        let mut bytes = whole.clone();
        bytes[if round % 2 == 0 { rng.usize(..2_000) } else { table + rng.usize(..9_000) }] = rng.u8(..);
        let model = Model::load_with(
            folder.file("damaged.gguf", bytes),
            [Kernels::Tuned, Kernels::Ggml][round / 2 % 2],
        );
        let result = model.and_then(|model| {
            model.session()?.transcribe(Audio::from_samples(speech, 16_000)?, &Options::default())
        });
        refused += result
            .err()
            .inspect(|error| assert_eq!(error.to_string().lines().count(), 1, "{error}"))
            .iter()
            .count();
    }
    assert!(refused > 20, "only {refused} were noticed");
}

#[test]
fn unreadable_audio() {
    let folder = Folder::new();
    for (path, cause) in [
        (folder.path("missing.wav"), "missing.wav"),
        (folder.file("empty.wav", ""), "is empty"),
        (folder.wav("none.wav", &[]), "no samples"),
        (folder.file("text.wav", "These are words, not sound.\n".repeat(100)), "not"),
        (folder.wav("nan.wav", &[f32::NAN; 16_000]), "not numbers"),
        (folder.wav("infinite.wav", &[f32::INFINITY; 16_000]), "not numbers"),
        (folder.file("slow.wav", wav(&[0.0; 100], 3, 1)), "sample rate"),
    ] {
        assert_eq!(cli(["-m", &tiny(), &path]).failed_with(cause).trim(), "");
    }
}

#[test]
fn ten_milliseconds_give_a_result() {
    // By default the VAD keeps such a blip from the model; plain decoding does not.
    let plain = Options { plain: true, ..Options::default() };
    for kernels in [Kernels::Tuned, Kernels::Ggml] {
        let session = Model::load_with(tiny(), kernels).unwrap().session().unwrap();
        for len in [1, 160, 894, 895] {
            let blip = || Audio::from_samples(&clip()[20_000..][..len], 16_000).unwrap();
            assert_eq!(session.transcribe(blip(), &Options::default()).unwrap().text, "");
            let timings = session.transcribe(blip(), &plain).or_else(Error::into_partial).unwrap().timings;
            assert!(!timings.encode.is_zero() && timings.first_token.is_some(), "{len} samples");
        }
    }
}

#[test]
fn a_cut_file_gives_the_text_that_can_be_had() {
    let folder = Folder::new();
    let cut = folder.file("cut.wav", &std::fs::read(CLIP).unwrap()[..170_000]);
    assert!(
        cli(["-m", &tiny(), &cut])
            .failed_with("from 5.26 s to 10.38 s")
            .starts_with("The morning train left the station")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_machine_that_is_short_of_room_gets_the_cause() {
    let in_shell = |setup: &str, args: &[&str], stdin| {
        let script = format!("{setup}; exec \"$@\"");
        let program = env!("CARGO_BIN_EXE_transcribe-cli");
        run(std::process::Command::new("sh").args(["-c", &script, "-", program]).args(args), stdin)
    };
    let full_stderr = in_shell("exec 2>/dev/full", &["-m", &tiny(), "missing.wav", CLIP], Vec::new());
    assert_eq!((full_stderr.code, words(&full_stderr.stdout).as_str()), (Some(1), WORDS));

    // An MP4 file from a pipe goes to the temporary folder.
    let piped = std::fs::read("tests/formats/clip.m4a").unwrap();
    in_shell("trap '' XFSZ; ulimit -f 1", &["-m", &tiny(), "-"], piped).failed_with("the temporary folder");

    in_shell("ulimit -v 200000", &["-m", &model("whisper-base-F32"), CLIP], Vec::new())
        .failed_with("out of memory");
}
