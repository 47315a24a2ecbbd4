//! Every input format, whole and damaged.

use transcribe::{Audio, Media};

use crate::common::*;

const CLAUSE: &str = "the morning train left the station at seven";
const READABLE: &str = "alaw.wav mulaw.wav ima.wav ms.wav rf64.wav clip.flac clip.aiff clip.caf clip.mp3 uncounted.mp3 \
    clip.m4a clip.aac alac.m4a vorbis.ogg celt.opus silk.opus surround.opus clip.webm video.mp4 video.mkv";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/formats/{name}")).unwrap()
}

fn clause() -> Vec<f32> {
    samples("tests/formats/clip.flac")
}

/// The words of a file with no telling name, which must be the same when it is piped.
#[track_caller]
fn heard(bytes: Vec<u8>, flags: &[&str]) -> String {
    let folder = Folder::new();
    let opened = cli([&["-m", &tiny(), &folder.file("recording", &bytes)], flags].concat()).succeeded();
    assert_eq!(
        words(&run(command().args(["-m", &tiny(), "-"]).args(flags), bytes).succeeded()),
        words(&opened)
    );
    words(&opened)
}

#[test]
fn each_format_gives_the_same_words() {
    for name in READABLE.split_whitespace() {
        let found = heard(fixture(name), &["--beam-size", "1"]);
        // At the telephone's 8 kHz, "left" and "less" sound alike.
        assert_eq!(
            if name.ends_with("law.wav") { found.replace("less", "left") } else { found },
            CLAUSE,
            "{name}"
        );
    }
}

/// A 16 kHz mono WAV file with these two size fields.
fn wav_with(tag: u8, bits: u8, sizes: [u32; 2], data: &[u8]) -> Vec<u8> {
    let rate = 2_000 * u32::from(bits);
    let format =
        [&[16, 0, 0, 0, tag, 0, 1, 0, 0x80, 0x3e, 0, 0][..], &rate.to_le_bytes(), &[bits / 8, 0, bits, 0]]
            .concat();
    [b"RIFF", &sizes[0].to_le_bytes()[..], b"WAVEfmt ", &format, b"data", &sizes[1].to_le_bytes(), data]
        .concat()
}

fn pcm16(samples: &[f32]) -> Vec<u8> {
    samples.iter().flat_map(|sample| ((sample * 32_767.0) as i16).to_le_bytes()).collect()
}

#[test]
fn wav_of_every_depth() {
    type Encode = fn(f32) -> Vec<u8>;
    let encodings: [(u8, u8, Encode); 5] = [
        (1, 8, |x| vec![(x * 127.0 + 128.5) as u8]),
        (1, 24, |x| ((x * 2e9) as i32).to_le_bytes()[1..].to_vec()),
        (1, 32, |x| ((x * 2e9) as i32).to_le_bytes().to_vec()),
        (3, 64, |x| f64::from(x).to_le_bytes().to_vec()),
        // Floats on the scale of integers.
        (3, 32, |x| (x * 32_768.0).to_le_bytes().to_vec()),
    ];
    for (tag, bits, encode) in encodings {
        let data: Vec<_> = clause().into_iter().flat_map(encode).collect();
        assert_eq!(
            heard(wav_with(tag, bits, [data.len() as u32 + 36, data.len() as u32], &data), &[]),
            CLAUSE,
            "{bits} bits"
        );
    }
}

#[test]
fn wav_sizes_that_are_zero_placeholders_or_stale_lose_nothing() {
    let data = pcm16(&clause());
    for sizes in [[0, 0], [36, 0], [u32::MAX; 2], [0x7fff_f024, 0x7fff_f000], [20_036, 20_000]] {
        assert_eq!(heard(wav_with(1, 16, sizes, &data), &[]), CLAUSE, "{sizes:?}");
    }
    // A chunk after the samples is not sound.
    let folder = Folder::new();
    let tagged = [&data[..], b"LIST\x00\x7d\0\0", &[7; 32_000]].concat();
    assert_eq!(
        samples(&folder.file("tagged.wav", wav_with(1, 16, [0, data.len() as u32], &tagged))).len(),
        data.len() / 2
    );
}

#[test]
fn raw_pcm() {
    assert_eq!(heard(pcm16(&clause()), &["--raw"]), CLAUSE);
    let stereo: Vec<_> = clause().iter().flat_map(|sample| sample.to_le_bytes().repeat(4)).collect();
    assert_eq!(heard(stereo, &["--raw=f32le", "--raw-rate", "32000", "--raw-channels", "2"]), CLAUSE);
}

#[test]
fn files_joined_end_to_end_keep_both_parts() {
    for names in [["clip.mp3", "clip.mp3"], ["clip.mp3", "uncounted.mp3"], ["celt.opus", "vorbis.ogg"]] {
        let folder = Folder::new();
        let joined = folder.file("joined", names.map(fixture).concat());
        assert!((5.85..6.2).contains(&(samples(&joined).len() as f64 / 16e3)), "{names:?}");
    }
}

#[test]
fn he_aac_is_read_by_its_core() {
    // The same frames, declared as the 22.05 kHz core of 44.1 kHz HE-AAC.
    let mut bytes = fixture("clip.m4a");
    let config = bytes.windows(5).position(|config| config == [0x13, 0x88, 0x56, 0xe5, 0]).unwrap();
    bytes[config..][..5].copy_from_slice(&[0x2b, 0x8a, 0x08, 0, 0]);
    assert_eq!(heard(bytes, &[]), CLAUSE);
}

#[test]
fn without_ffmpeg_other_codecs_are_named() {
    for (name, codec) in [("ac3.mkv", "AC-3"), ("clip.wma", "WMA")] {
        let run = run(
            command().args(["-m", &tiny(), &format!("tests/formats/{name}")]).env("PATH", "samples"),
            Vec::new(),
        );
        assert!(run.stderr.contains("install ffmpeg"), "{run:?}");
        run.failed_with(codec);
    }
}

#[test]
fn the_library_names_the_track_and_refuses_one_that_is_not_there() {
    let open = |choice: &str| Audio::from_media(Media::open("tests/formats/video.mkv")?, &choice.parse()?);
    assert_eq!(open("1").unwrap().track().map(|track| track.number), Some(1));
    assert_eq!(open("2").err().unwrap().to_string(), "the file has no audio track 2, only 1");
}

#[test]
fn an_inverted_channel_does_not_cancel() {
    let stereo: Vec<_> = clause().into_iter().flat_map(|sample| [sample, -sample]).collect();
    assert_eq!(heard(wav(&stereo, 16_000, 2), &[]), CLAUSE);
}

#[test]
fn channels_become_speakers_in_order_of_time() {
    let folder = Folder::new();
    let speech = clause();
    let pause = vec![0.0; 40 * 16_000];
    let left = [&speech[..], &pause, &pause, &speech].concat();
    let right = [&pause[..], &speech, &pause, &vec![0.0; speech.len()]].concat();
    let call = folder.file(
        "call.wav",
        wav(&left.into_iter().zip(right).flat_map(<[f32; 2]>::from).collect::<Vec<_>>(), 16_000, 2),
    );
    let text = cli(["-m", &tiny(), &call, "--separate-channels"]).succeeded();
    assert_eq!(
        text.split("\n\n").map(words).collect::<Vec<_>>(),
        [1, 2, 1].map(|speaker| format!("s{speaker} {CLAUSE}"))
    );
}

#[test]
fn a_cut_file_gives_its_start_and_says_where_it_broke() {
    let folder = Folder::new();
    for name in "rf64.wav clip.flac clip.aiff clip.caf clip.mp3 clip.m4a clip.aac vorbis.ogg celt.opus clip.webm video.mkv".split(' ') {
        let whole = fixture(name);
        let text = cli(["-m", &tiny(), &folder.file(name, &whole[..whole.len() * 3 / 4])]).failed_with(" s, the file is damaged");
        assert!(words(&text).starts_with("the morning train"), "{name}: {text}");
    }
}

#[test]
fn damage_in_the_middle_is_passed_over_at_its_true_length() {
    let folder = Folder::new();
    for name in ["clip.flac", "clip.m4a", "celt.opus"] {
        let mut bytes = fixture(name);
        let middle = bytes.len() * 2 / 5;
        bytes[middle..][..400].fill(0);
        let row = json_lines(
            &cli(["-m", &tiny(), &folder.file(name, bytes), "--format", "json"]).failed_with("damaged"),
        )
        .remove(0);
        assert!(words(row["text"].as_str().unwrap()).ends_with("at seven"), "{row}");
        assert!(
            (2.9..3.1).contains(&row["duration"].as_f64().unwrap())
                && row["gaps"][0]["end"].as_f64() < Some(2.0),
            "{row}"
        );
    }
}

#[test]
fn random_damage_never_crashes_a_reader() {
    let folder = Folder::new();
    let rng = &mut fastrand::Rng::with_seed(5);
    let damaged = |(i, name): (usize, &str)| {
        let mut bytes = fixture(name);
        let reach = [64, 600, bytes.len()][i % 3];
        (0..4).for_each(|_| bytes[rng.usize(..reach)] = rng.u8(..));
        folder.file(&format!("{i}-{name}"), bytes)
    };
    let files: Vec<_> = READABLE.split_whitespace().cycle().take(180).enumerate().map(damaged).collect();
    let run = run(command().args(["-m", &tiny(), "--format", "json"]).args(&files), Vec::new());
    assert!(run.code == Some(1) && json_lines(&run.stdout).len() == files.len(), "{}", run.stderr);
}
