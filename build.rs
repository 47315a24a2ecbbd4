//! Compiles the pinned ggml for the CPU and any GPU feature, patched, with every global symbol renamed.
//! It also finds the VAD's weights. `vendor/README.md` explains where both come from.

#[path = "build/cuda.rs"]
mod cuda;
#[path = "build/metal.rs"]
mod metal;
#[path = "build/silero.rs"]
mod silero;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use walkdir::WalkDir;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const GGML_VERSION: &str = "0.26.0";
const SYMBOL_PREFIX: &str = "transcribe_";

/// How ggml's global names start. `tests/suite/linking.rs` fails if one escapes.
const GLOBAL_STEMS: [&str; 10] = [
    "ggml_",
    "gguf_",
    "quantize_",
    "dequantize_",
    "iq2xs_",
    "iq3xs_",
    "llamafile_",
    "tiled_",
    "cmp_",
    "mul_mat_f_cuda",
];

/// `ggml.cpp` is left out, because it replaces the host program's terminate handler.
const CORE_FILES: [&str; 6] = [
    "ggml.c",
    "ggml-alloc.c",
    "ggml-backend.cpp",
    "ggml-backend-meta.cpp",
    "ggml-quants.c",
    "ggml-threading.cpp",
];

fn main() {
    println!("cargo::rerun-if-changed=vendor");
    if let Err(error) = silero::provide() {
        println!("cargo::error=cannot get Silero VAD's weights: {}", error.to_string().replace('\n', " "));
    } else if let Err(error) = build() {
        println!("cargo::error=cannot build ggml: {}", error.to_string().replace('\n', " "));
    }
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let vendored = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("vendor/ggml");
    let source = if vendored.join("include/ggml.h").exists() { vendored } else { fetch(&out.join("pin"))? };
    // For scripts/vendor, and for the test that links a second copy.
    println!("cargo::rustc-env=GGML_SOURCE={}", source.display());

    let tree = out.join("ggml");
    let files = copy_sources(&source, &tree)?;
    apply_patches(&tree, &files)?;
    let version = format!("#define GGML_VERSION \"{GGML_VERSION}\"\n#define GGML_COMMIT \"pinned\"\n");
    fs::write(tree.join("src/ggml-version.h"), version)?;
    fs::write(tree.join("rename.h"), renaming_header(&files)?)?;
    compile(&tree, &files)?;
    #[cfg(feature = "bindgen")]
    generate_bindings(&tree, &out.join("bindings.rs"))?;
    Ok(())
}

/// Has Cargo download the crate that carries ggml. Depending on it would claim `links = "llama"`.
fn fetch(folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    fs::copy("vendor/pin.toml", folder.join("Cargo.toml"))?;
    fs::write(folder.join("lib.rs"), "")?;
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--filter-platform", &env::var("TARGET")?])
        .arg("--manifest-path")
        .arg(folder.join("Cargo.toml"))
        .output()?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(format!("fetching it failed (offline, fill vendor/ggml first): {reason}").into());
    }
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let field = |package: &str, pointer: &str| {
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let value = packages.find(|p| p["name"] == package).and_then(|p| p.pointer(pointer)?.as_str());
        value.ok_or_else(|| format!("cargo metadata has no {pointer} for {package}"))
    };
    // Cargo has checked the download against the lock file.
    if !fs::read_to_string(folder.join("Cargo.lock"))?.contains(field("ggml-pin", "/metadata/checksum")?) {
        return Err("the downloaded source does not have the checksum in vendor/pin.toml".into());
    }
    let manifest = Path::new(field(field("ggml-pin", "/metadata/crate")?, "/manifest_path")?);
    Ok(manifest.with_file_name(field("ggml-pin", "/metadata/folder")?))
}

/// Copies what this build reads, so that patches touch only `OUT_DIR`.
fn copy_sources(source: &Path, tree: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let gpus = [(cfg!(feature = "cuda"), "src/ggml-cuda"), (cfg!(feature = "metal"), "src/ggml-metal")];
    let gpus = gpus.into_iter().filter_map(|(is_wanted, folder)| is_wanted.then_some((folder, 2)));
    for (folder, depth) in [("include", 1), ("src", 1), ("src/ggml-cpu", 3)].into_iter().chain(gpus) {
        for entry in WalkDir::new(source.join(folder)).max_depth(depth).sort_by_file_name() {
            let entry = entry?;
            if has_extension(entry.path(), &["h", "c", "cpp", "cu", "cuh", "m", "metal"]) {
                let copy = tree.join(entry.path().strip_prefix(source)?);
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::write(&copy, fs::read(entry.path())?)?;
                files.push(copy);
            }
        }
    }
    Ok(files)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().filter(|file| has_extension(file, &[extension])).collect())
}

fn apply_patches(tree: &Path, files: &[PathBuf]) -> Result<()> {
    for entry in WalkDir::new("vendor/patches").min_depth(1).sort_by_file_name() {
        let text = fs::read_to_string(entry?.path())?;
        let patch = diffy::Patch::from_str(&text)?;
        let file =
            tree.join(patch.modified().and_then(|name| name.strip_prefix("b/")).ok_or("no file name")?);
        if files.contains(&file) {
            fs::write(&file, diffy::apply(&fs::read_to_string(&file)?, &patch)?)?;
        }
    }
    Ok(())
}

/// A macro for each global name, so that a program can link another ggml beside ours.
fn renaming_header(files: &[PathBuf]) -> Result<String> {
    let mut names = BTreeSet::from(["ggml".to_owned()]); // the C++ namespace
    for file in files {
        let text = fs::read_to_string(file)?;
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let globals = words.filter(|word| GLOBAL_STEMS.iter().any(|stem| word.starts_with(stem)));
        names.extend(globals.map(str::to_owned));
    }
    Ok(names.iter().map(|name| format!("#define {name} {SYMBOL_PREFIX}{name}\n")).collect())
}

fn compile(tree: &Path, files: &[PathBuf]) -> Result<()> {
    let os = env::var("CARGO_CFG_TARGET_OS")?;
    let arch = match env::var("CARGO_CFG_TARGET_ARCH")?.as_str() {
        "x86_64" => "x86",
        "aarch64" => "arm",
        other => return Err(format!("{other} is not supported, only x86_64 and aarch64").into()),
    };
    let core = tree.join("src");
    let cpu = tree.join("src/ggml-cpu");
    let folders = ["", "amx", "llamafile", "tiled", &format!("arch/{arch}")].map(|name| cpu.join(name));
    let sources = files.iter().filter(|file| {
        let in_backend = folders.iter().any(|folder| file.parent() == Some(folder));
        (in_backend && !file.ends_with("cpu-feats.cpp")) || CORE_FILES.iter().any(|f| **file == core.join(f))
    });

    let mut common = cc::Build::new();
    common.includes([&tree.join("include"), &core, &cpu]).opt_level(3).debug(false).warnings(false);
    for name in ["NDEBUG", "GGML_USE_CPU", "GGML_USE_LLAMAFILE"] {
        common.define(name, None);
    }
    match os.as_str() {
        "windows" => common.define("_CRT_SECURE_NO_WARNINGS", None),
        "macos" | "ios" => common.define("_DARWIN_C_SOURCE", None),
        _ => common.define("_GNU_SOURCE", None),
    };
    let msvc = common.try_get_compiler()?.is_like_msvc();
    common.flag(if msvc { "/FI" } else { "-include" }).flag(tree.join("rename.h"));
    // ggml redefines a few of the renamed names as macros of its own, which is harmless.
    common.flag(if msvc { "/w" } else { "-w" });
    // `ggml::check_processor` tests for the same extensions before the first call.
    common.flags(match (arch, msvc) {
        ("x86", false) => &["-mavx2", "-mfma", "-mf16c", "-mbmi2"][..],
        ("x86", true) => &["/arch:AVX2", "/D__BMI2__", "/utf-8", "/bigobj", "/EHsc"],
        _ => &[],
    });

    let mut c = common.clone();
    let mut cpp = common.clone();
    c.std("c11").files(sources.clone().filter(|file| has_extension(file, &["c"])));
    cpp.cpp(true).std("c++17").files(sources.filter(|file| has_extension(file, &["cpp"])));
    if cfg!(feature = "cuda") {
        cpp.objects(cuda::compile(tree)?);
    }
    if cfg!(feature = "metal") {
        cpp.objects(metal::compile(tree, &common)?);
    }
    // The C and C++ halves call each other, so they share one archive.
    cpp.objects(c.try_compile_intermediates()?).try_compile("transcribe_ggml")?;
    if os == "windows" {
        println!("cargo::rustc-link-lib=advapi32");
    }
    Ok(())
}

#[cfg(feature = "bindgen")]
fn generate_bindings(tree: &Path, output: &Path) -> Result<()> {
    use bindgen::callbacks::{ItemInfo, ParseCallbacks};

    #[derive(Debug)]
    struct Renamed;
    impl ParseCallbacks for Renamed {
        fn generated_link_name_override(&self, item: ItemInfo<'_>) -> Option<String> {
            Some(format!("{SYMBOL_PREFIX}{}", item.name))
        }
    }

    let mut builder = bindgen::builder().header(tree.join("include/ggml-cpu.h").display().to_string());
    for function in fs::read_to_string("vendor/functions.txt")?.split_whitespace() {
        builder = builder.allowlist_function(format!("ggml_{function}"));
    }
    let builder = builder.allowlist_var("GGML_(ROPE_TYPE_(NORMAL|NEOX)|MAX_SRC)").prepend_enum_name(false);
    let bindings = builder.layout_tests(false).merge_extern_blocks(true).parse_callbacks(Box::new(Renamed));
    // Without bindgen's "do not mangle" mark, the same file serves macOS, which prefixes C names.
    Ok(fs::write(output, bindings.generate()?.to_string().replace("\\u{1}", ""))?)
}
