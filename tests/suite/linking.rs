//! Our ggml keeps out of the way of another one in the same program.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::*;

const PROGRAM: &str = r#"
unsafe extern "C" {
    fn other_ggml_square(x: f32) -> f32;
}

fn main() -> transcribe::Result<()> {
    let args: Vec<_> = std::env::args().collect();
    let mut session = transcribe::Model::load_with(&args[1], transcribe::Kernels::Ggml)?.session()?;
    let square = unsafe { other_ggml_square(7.0) };
    let transcript = session.transcribe(transcribe::Audio::open(&args[2])?, &Default::default())?;
    println!("{square} {}", transcript.text);
    Ok(())
}"#;

const OTHER_USER: &str = r#"
#include "ggml-cpu.h"

float other_ggml_square(float x) {
    struct ggml_context * context = ggml_init((struct ggml_init_params) { .mem_size = 1 << 20 });
    struct ggml_tensor * square = ggml_sqr(context, ggml_new_f32(context, x));
    struct ggml_cgraph * graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, square);
    ggml_graph_compute_with_ctx(context, graph, 2);
    return ggml_get_f32_1d(square, 0);
}"#;

fn output(command: &mut Command) -> String {
    run(command, Vec::new()).succeeded()
}

fn files(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn every_global_symbol_is_renamed() {
    let archive = concat!(env!("OUT_DIR"), "/libtranscribe_ggml.a");
    let symbols = output(Command::new("nm").args(["--extern-only", "--defined-only", "--demangle", archive]));
    let names: Vec<_> = symbols.lines().filter_map(|line| line.splitn(3, ' ').nth(2)).collect();
    let is_standard =
        |name: &str| ["std::", "__gnu_cxx", "DW.ref.", "__clang"].iter().any(|mark| name.contains(mark));
    let escaped: Vec<_> =
        names.iter().filter(|name| !name.contains("transcribe_") && !is_standard(name)).collect();
    assert!(names.len() > 500 && escaped.is_empty(), "{escaped:?}");
}

#[test]
fn a_program_runs_ours_and_an_unrenamed_ggml() {
    let folder = Folder::new();
    let source = Path::new(env!("GGML_SOURCE"));
    folder.file("ggml-version.h", "#define GGML_VERSION \"other\"\n#define GGML_COMMIT \"other\"\n");
    let backend = ["", "amx", "llamafile", "tiled"]
        .into_iter()
        .flat_map(|name| files(source.join("src/ggml-cpu").join(name)));
    let sources = files(source.join("src"))
        .chain(backend)
        .filter(|file| file.extension().is_some_and(|e| e == "c" || e == "cpp"));
    let includes =
        ["include", "src", "src/ggml-cpu"].map(|name| format!("-I{}", source.join(name).display()));
    let mut link = Command::new("rustc");
    for (i, file) in sources.chain([folder.file("user.c", OTHER_USER).into()]).enumerate() {
        let object = folder.path(&format!("{i}.o"));
        let flags = [
            "-c",
            "-w",
            "-fPIC",
            "-D_GNU_SOURCE",
            "-DGGML_CPU_GENERIC",
            "-I",
            &folder.path(""),
            "-o",
            &object,
        ];
        output(Command::new("cc").args(flags).args(&includes).arg(file));
        // Objects, unlike an archive, are linked whole, so any clash is an error.
        link.arg(format!("-Clink-arg={object}"));
    }

    // Cargo gives each crate a folder of its own.
    let built = Path::new(env!("CARGO_BIN_EXE_transcribe-cli")).with_file_name("build");
    let built = walkdir::WalkDir::new(built).max_depth(4).into_iter().map(|entry| entry.unwrap().into_path());
    let libraries = Vec::from_iter(built.filter(|file| {
        file.extension().is_some_and(|e| e == "rlib" || e == std::env::consts::DLL_EXTENSION)
    }));
    let ours = libraries
        .iter()
        .filter(|file| file.to_string_lossy().contains("/libtranscribe-"))
        .max_by_key(|file| file.metadata().unwrap().modified().unwrap())
        .unwrap();
    link.args(libraries.iter().map(|file| format!("-Ldependency={}", file.with_file_name("").display())));
    link.args([
        "--edition=2024",
        "-Clink-args=-lstdc++ -lm -lc",
        "--extern",
        &format!("transcribe={}", ours.display()),
    ]);
    output(link.args([&folder.file("both.rs", PROGRAM), "-o", &folder.path("both")]));
    assert_eq!(
        words(&output(Command::new(folder.path("both")).args([&tiny(), CLIP]))),
        format!("49 {WORDS}")
    );
}
