//! Nothing of the user's is overwritten or passed over.

use std::fs;

use crate::common::*;

const FIRST: &str = "the morning train left the station at seven and followed the river down to the sea";

fn second() -> &'static str {
    &WORDS[FIRST.len() + 1..]
}

/// Two recordings that say other things.
fn recordings(folder: &Folder, names: [&str; 2]) -> [String; 2] {
    for name in names {
        fs::create_dir_all(std::path::Path::new(&folder.path(name)).parent().unwrap()).unwrap();
    }
    [folder.wav(names[0], &clip()[..80_000]), folder.wav(names[1], &clip()[80_000..])]
}

fn saved(folder: &Folder, name: &str) -> String {
    words(&fs::read_to_string(folder.path(name)).unwrap())
}

#[test]
fn a_recording_is_never_overwritten() {
    let folder = Folder::new();
    let mp3 = fs::read("tests/formats/clip.mp3").unwrap();
    let raw = fs::read("tests/formats/alaw.wav").unwrap().split_off(100);
    for (name, bytes) in [("a.mp3", &mp3), ("a.txt", &mp3), ("a", &mp3), ("a.pcm", &raw)] {
        let file = folder.file(name, bytes);
        for flags in [&[][..], &["--format", "text"]] {
            let run = cli([&["-m", &tiny(), "-o", &file, CLIP], flags].concat());
            assert!(run.code == Some(2) && run.stderr.contains("would overwrite"), "{name}: {run:?}");
        }
        assert_eq!(&fs::read(file).unwrap(), bytes);
    }
    folder.file("harbour.txt", &mp3);
    assert_eq!(cli(["-m", &tiny(), CLIP, "--output-dir", &folder.path("")]).code, Some(2));
}

#[test]
fn an_unknown_output_extension_needs_a_format() {
    let folder = Folder::new();
    let args = ["-m", &tiny(), CLIP, "-o", &folder.path("out.docx")];
    let refused = cli(args);
    assert!(
        refused.code == Some(2)
            && refused.stderr.contains("--format")
            && listing(&folder.path("")).is_empty()
    );
    for _ in 0..2 {
        cli([&args[..], &["--format", "text"]].concat()).succeeded();
        assert_eq!(saved(&folder, "out.docx"), WORDS);
    }
}

#[test]
fn a_folder_s_files_are_taken_or_named() {
    let folder = Folder::new();
    for name in ["a.ts", "b.MTS", "c.m4r", "d.mpga", "e.download"] {
        folder.file(name, fs::read("tests/formats/clip.flac").unwrap());
    }
    folder.file("code.ts", "export const a = 1;\n");
    folder.file("photo.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic");
    let run = cli(["-m", &tiny(), &folder.path("")]);
    assert!(run.stderr.ends_with("passing over what is no recording: code.ts, photo.heic\n"), "{run:?}");
    assert_eq!(
        Vec::from_iter(run.succeeded().lines().map(words)),
        ["the morning train left the station at seven"; 5]
    );
}

#[test]
fn another_recording_s_file_does_not_pass_for_finished() {
    let folder = Folder::new();
    let [a, b] = recordings(&folder, ["a/t.wav", "b/t.wav"]);
    let resume = |input: &str| {
        cli(["-m", &tiny(), input, "--output-dir", &folder.path("out"), "--skip-existing"]).succeeded()
    };
    for input in [&a, &b] {
        resume(input);
    }
    assert_eq!([saved(&folder, "out/t.txt"), saved(&folder, "out/t.2.txt")], [FIRST, second()]);

    // Each is still known after it has moved.
    folder.file("out/t.2.txt", "edited");
    fs::rename(folder.path("b"), folder.path("moved")).unwrap();
    for input in [a, folder.path("moved")] {
        resume(&input);
    }
    assert_eq!(listing(&folder.path("out")), [".transcribe-sources", "t.2.txt", "t.txt"]);
    assert_eq!(saved(&folder, "out/t.2.txt"), "edited");
}

#[test]
fn a_folder_that_lists_no_sources_resumes_by_its_names() {
    let folder = Folder::new();
    let [a, b] = recordings(&folder, ["a/t.wav", "b/t.wav"]);
    fs::create_dir(folder.path("out")).unwrap();
    folder.file("out/t.txt", "earlier");
    let resume = |input: &str| {
        cli(["-m", &tiny(), input, "--output-dir", &folder.path("out"), "--skip-existing"]).succeeded()
    };
    resume(&a);
    assert_eq!(listing(&folder.path("out")), [".transcribe-sources", "t.txt"]);
    resume(&b);
    assert_eq!([saved(&folder, "out/t.txt"), saved(&folder, "out/t.2.txt")], ["earlier", second()]);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_differ_only_in_case_each_get_a_file() {
    let folder = Folder::new();
    recordings(&folder, ["in/A.wav", "in/a.wav"]);
    for _ in 0..2 {
        cli(["-m", &tiny(), &folder.path("in"), "--output-dir", &folder.path("out"), "--skip-existing"])
            .succeeded();
        assert_eq!([saved(&folder, "out/A.wav.txt"), saved(&folder, "out/a.wav.2.txt")], [FIRST, second()]);
        assert_eq!(listing(&folder.path("out")).len(), 3);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_that_cannot_be_written_is_found_before_the_model_is_loaded() {
    for output in [["--output-dir", "/proc/sys"], ["-o", "/proc/sys/out.txt"]] {
        cli([&["-m", "missing.gguf", CLIP][..], &output].concat()).failed_with("cannot write to /proc/sys");
    }
}

#[test]
fn lists_and_vocabularies_are_read_as_windows_saves_them() {
    let folder = Folder::new();
    let file = folder.wav("Übung.wav", &clip());
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let save = |name, text: &str| {
            folder.file(name, Vec::from_iter(format!("\u{feff}{text}\r\n").encode_utf16().flat_map(to_bytes)))
        };
        let text = cli([
            "-m",
            &tiny(),
            "--batch",
            &save("list.txt", &file),
            "--vocabulary",
            &save("terms.txt", "Morning Train"),
        ])
        .succeeded();
        assert!(text.starts_with("The Morning Train") && words(&text) == WORDS, "{text}");
    }
    for bytes in [&b"M\xfcller\r\n"[..], b"a\0.\0w\0a\0v\0"] {
        cli(["-m", &tiny(), "--batch", &folder.file("list.txt", bytes)]).failed_with("save it as UTF-8");
    }
}

#[test]
fn a_recording_replaces_only_its_own_file() {
    let folder = Folder::new();
    let [a, b] = recordings(&folder, ["a/t.wav", "b/t.wav"]);
    let transcribe = |input: &str| cli(["-m", &tiny(), input, "--output-dir", &folder.path("out")]);
    transcribe(&a).succeeded();
    transcribe(&b).succeeded();
    transcribe(&folder.wav("b/t.wav", &clip())).succeeded();
    assert_eq!([saved(&folder, "out/t.txt"), saved(&folder, "out/t.2.txt")], [FIRST, WORDS]);

    transcribe(&folder.wav("cut.partial.wav", &clip())).succeeded();
    assert_eq!(transcribe(&folder.file("cut.wav", &fs::read(CLIP).unwrap()[..170_000])).code, Some(1));
    assert_eq!(saved(&folder, "out/cut.partial.txt"), WORDS);
    assert!(saved(&folder, "out/cut.partial.partial.txt").starts_with(FIRST));
}

#[test]
fn a_file_that_used_to_be_passed_over_does_not_undo_its_neighbour() {
    let folder = Folder::new();
    recordings(&folder, ["in/talk.ts", "in/talk.wav"]);
    fs::create_dir(folder.path("out")).unwrap();
    folder.file("out/talk.txt", "earlier");
    for _ in 0..2 {
        cli(["-m", &tiny(), &folder.path("in"), "--output-dir", &folder.path("out"), "--skip-existing"])
            .succeeded();
        assert_eq!(listing(&folder.path("out")), [".transcribe-sources", "talk.ts.txt", "talk.txt"]);
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_the_shell_appends_to_keeps_what_it_held() {
    let folder = Folder::new();
    let log = fs::File::options().append(true).open(folder.file("log", "earlier\n")).unwrap();
    assert!(
        command()
            .args(["-m", &tiny(), CLIP, "-o", "/dev/stderr"])
            .stderr(log)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(saved(&folder, "log"), format!("earlier {WORDS}"));
}
