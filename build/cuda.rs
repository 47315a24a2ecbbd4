//! Compiles as much of ggml's CUDA backend as our ops, types and head sizes need.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

use crate::{Result, files_in};

const MISSING: &str = "the feature `cuda` needs nvcc and cuBLAS: install NVIDIA's CUDA toolkit 12 or later, or \
    conda-forge's cuda-nvcc and libcublas-dev, then put nvcc on the PATH or name it in NVCC";

const TYPES: [&str; 8] = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"];
/// As in `src/graph/device_weights.rs`.
const HEAD_SIZES: [&str; 3] = ["40", "64", "128"];

/// Those that hold our ops, the slowest to compile first.
const FILES: &str = "mmvq mmvf ggml-cuda arange argmax binbcast concat convert cpy fattn fattn-tile getrows im2col \
    mmf mmq norm pad quantize rope scale set-rows softmax unary";
/// Those that the backend's fusions and its start-up name, whatever the graph.
const ALWAYS_LINKED: &str = "allreduce fwht gated_delta_net lightning-indexer mmid moe-weighted-reduction snake softcap \
    ssm-conv topk-moe";

/// Returns the object files, and tells Cargo what they link to.
pub fn compile(tree: &Path) -> Result<Vec<PathBuf>> {
    let nvcc = find_nvcc()?;
    let folder = tree.join("src/ggml-cuda");
    let libraries = library_folder(&nvcc)?;
    let sources = choose_sources(&folder)?;
    let mut flags = Vec::from_iter(
        ["-O3", "-std=c++17", "-use_fast_math", "-extended-lambda", "-w", "-Xfatbin=-compress-all"]
            .map(String::from),
    );
    flags.extend(architectures(&nvcc).iter().flat_map(|cc| {
        [
            format!("-gencode=arch=compute_{cc},code=sm_{cc}"),
            format!("-gencode=arch=compute_{cc},code=compute_{cc}"),
        ]
    }));
    // Without virtual memory the driver's library is not linked, so the program starts where there is none.
    let switches = ["NDEBUG", "GGML_CUDA_USE_GRAPHS", "GGML_CUDA_NO_VMM"];
    flags.extend(switches.map(|name| format!("-D{name}")));
    let cached = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "BF16", "F16"];
    for (k, v) in cached.into_iter().flat_map(|k| cached.map(|v| (k, v))) {
        flags.push(format!("-DGGML_CUDA_FA_{k}_{v}={}", u8::from((k, v) == ("F16", "F16"))));
    }
    flags.extend(["include", "src"].map(|name| format!("-I{}", tree.join(name).display())));
    flags.push(format!("--pre-include={}", tree.join("rename.h").display()));
    let is_windows = env::var("CARGO_CFG_TARGET_OS")? == "windows";
    flags
        .push(if is_windows { "-Xcompiler=/Zc:preprocessor,/MD,/bigobj" } else { "-Xcompiler=-fPIC" }.into());

    let queue = Mutex::new(sources.iter());
    let work = || -> std::result::Result<(), String> {
        while let Some(source) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let mut command = Command::new(&nvcc);
            let output =
                command.args(&flags).arg("-c").arg(source).arg("-o").arg(source.with_extension("o")).output();
            let output = output.map_err(|error| format!("{MISSING} ({error})"))?;
            if !output.status.success() {
                return Err(format!("nvcc failed: {}", String::from_utf8_lossy(&output.stderr)));
            }
        }
        Ok(())
    };
    let jobs: usize = env::var("NUM_JOBS")?.parse()?;
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..jobs).map(|_| scope.spawn(work)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|_| Err("a build thread failed".into())))
    })?;

    println!("cargo::rustc-link-search=native={}", libraries.display());
    println!("cargo::rustc-link-lib=static:-bundle=cudart_static");
    println!("cargo::rustc-link-lib=cublas");
    if !is_windows {
        // As a RUNPATH, which LD_LIBRARY_PATH overrides.
        println!("cargo::rustc-link-arg=-Wl,--enable-new-dtags,-rpath,{}", libraries.display());
    }
    Ok(sources.iter().map(|source| source.with_extension("o")).collect())
}

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn find_nvcc() -> Result<PathBuf> {
    let name = format!("nvcc{}", env::consts::EXE_SUFFIX);
    let homes = [setting("CUDA_PATH"), Some("/usr/local/cuda".into())].into_iter().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let mut found = env::split_paths(&path)
        .chain(homes.map(|home| Path::new(&home).join("bin")))
        .map(|bin| bin.join(&name));
    let nvcc = setting("NVCC").map(PathBuf::from).or_else(|| found.find(|nvcc| nvcc.exists()));
    Ok(nvcc.and_then(|nvcc| nvcc.canonicalize().ok()).ok_or(MISSING)?)
}

/// Where NVIDIA, conda-forge and Debian put the libraries, seen from nvcc.
fn library_folder(nvcc: &Path) -> Result<PathBuf> {
    let home = nvcc.ancestors().nth(2).ok_or(MISSING)?;
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
    let names = [
        format!("targets/{arch}-linux/lib"),
        "lib64".into(),
        "lib/x64".into(),
        format!("lib/{arch}-linux-gnu"),
        "lib".into(),
    ];
    let has_cublas =
        |folder: &PathBuf| ["libcublas.so", "cublas.lib"].iter().any(|name| folder.join(name).exists());
    Ok(names.map(|name| home.join(name)).into_iter().find(has_cublas).ok_or(MISSING)?)
}

/// Those in `CUDAARCHS`, as CMake reads it, or else this machine's.
fn architectures(nvcc: &Path) -> Vec<String> {
    let local = || {
        let output = Command::new(nvcc.with_file_name("__nvcc_device_query")).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let list = setting("CUDAARCHS").filter(|list| list != "native").or_else(local).unwrap_or_default();
    // ggml needs the specific form of Blackwell's.
    let name =
        |cc: &str| if cc.len() == 3 && cc.starts_with("12") { format!("{cc}a") } else { cc.to_owned() };
    let found =
        Vec::from_iter(list.split(|c: char| !c.is_ascii_digit()).filter(|cc| !cc.is_empty()).map(name));
    if found.is_empty() {
        println!(
            "cargo::warning=no GPU was found, so this build is for Turing and, more slowly, later ones; see CUDAARCHS"
        );
        return vec!["75".into()];
    }
    found
}

/// Cuts what we never use out of the switches that would link it in, and returns the files to compile.
fn choose_sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let ops = fs::read_to_string("vendor/gpu-ops.txt")?;
    let is_op = |label: &str| ops.split_whitespace().any(|op| label.strip_prefix("GGML_OP_") == Some(op));
    let is_type = |label: &str| TYPES.iter().any(|name| label.strip_prefix("GGML_TYPE_") == Some(name));
    let is_head = |label: &str| HEAD_SIZES.contains(&label);
    keep_cases(&folder.join("ggml-cuda.cu"), "bool ggml_cuda_compute_forward(", &is_op)?;
    keep_cases(&folder.join("mmq.cu"), "void ggml_cuda_mul_mat_q_switch_type(", &is_type)?;
    keep_cases(&folder.join("mmvq.cu"), "void mul_mat_vec_q_switch_type(", &is_type)?;
    keep_cases(&folder.join("fattn.cu"), "void ggml_cuda_flash_attn_ext_mma_f16(", &is_head)?;
    keep_cases(&folder.join("fattn-tile.cu"), "void ggml_cuda_flash_attn_ext_tile(", &is_head)?;

    let mut sources = Vec::from_iter(
        [FILES, ALWAYS_LINKED]
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(|name| folder.join(format!("{name}.cu"))),
    );
    // Each line of these files compiles a template for one head size, type or count of columns.
    for path in files_in(&folder.join("template-instances"), "cu")? {
        let text = fs::read_to_string(&path)?;
        let mut any = false;
        let is_wanted = |line: &&str| {
            let Some((name, arguments)) = line.strip_prefix("DECL_").and_then(|rest| rest.split_once('('))
            else {
                return true;
            };
            let first = arguments.split([',', ')']).next().unwrap_or_default().trim();
            let is_wanted = match name {
                "FATTN_VEC_CASE" => arguments.contains("GGML_TYPE_F16, GGML_TYPE_F16"),
                _ => name == "MMF_CASE" || is_head(first) || is_type(first),
            };
            any |= is_wanted;
            is_wanted
        };
        fs::write(&path, Vec::from_iter(text.lines().filter(is_wanted)).join("\n") + "\n")?;
        sources.extend(any.then_some(path));
    }
    Ok(sources)
}

/// Removes the cases of a function's outer switch, unless one of their labels is wanted.
fn keep_cases(file: &Path, function: &str, is_wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    const CASE: &str = "\n        case ";
    let text = fs::read_to_string(file)?;
    let after = |from: usize, mark: &str| {
        text[from..].find(mark).map(|at| from + at).ok_or(format!("no {mark:?} in {}", file.display()))
    };
    let start = after(after(0, function)?, CASE)?;
    let end = after(start, "\n        default:")?;
    let cases = Vec::from_iter(text[start..end].split(CASE).skip(1));
    // A label with nothing after it shares the body of the next.
    let groups = cases.split_inclusive(|case| !case.trim_end().ends_with(':'));
    let kept = groups.filter(|group| {
        group.iter().any(|case| is_wanted(case.split(':').next().unwrap_or_default().trim()))
    });
    let middle: String = kept.flatten().map(|case| format!("{CASE}{case}")).collect();
    Ok(fs::write(file, [&text[..start], &middle, &text[end..]].concat())?)
}
