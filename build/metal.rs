//! Compiles ggml's Metal backend, with its shaders inside the program.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Result, SYMBOL_PREFIX, files_in};

/// Returns the object files, and tells Cargo what they link to.
pub fn compile(tree: &Path, common: &cc::Build) -> Result<Vec<PathBuf>> {
    if env::var("CARGO_CFG_TARGET_VENDOR")? != "apple" {
        return Err("the feature `metal` is for Apple's systems; on this one, use `cuda` or neither".into());
    }
    let folder = tree.join("src/ggml-metal");
    let mut common = common.clone();
    common.define("GGML_METAL_EMBED_LIBRARY", None).define("GGML_METAL_NDEBUG", None);
    // Objective-C has one name space for all of a program's classes.
    common.define("GGMLMetalClass", "TranscribeGGMLMetalClass");

    // ggml compiles each shader by itself when it starts, and finds it between two symbols.
    let mut assembly = String::from(".section __DATA,__transcribe_mtl\n");
    for shader in files_in(&folder.join("kernels"), "metal")? {
        let name = shader.file_stem().unwrap_or_default().to_string_lossy();
        if !name.ends_with("common") {
            let whole = tree.join(format!("{name}.metal"));
            fs::write(&whole, with_headers(&shader, &mut Vec::new())?)?;
            let [start, end] = ["start", "end"].map(|edge| {
                let symbol = format!("ggml_metallib_{name}_{edge}");
                common.define(&symbol, &*format!("{SYMBOL_PREFIX}{symbol}"));
                format!(".globl _{SYMBOL_PREFIX}{symbol}\n_{SYMBOL_PREFIX}{symbol}:\n")
            });
            assembly += &format!("{start}.incbin {:?}\n{end}", whole.to_string_lossy());
        }
    }
    fs::write(tree.join("shaders.s"), assembly)?;

    let missing = |error| {
        format!(
            "the feature `metal` needs Apple's command line tools, from `xcode-select --install` ({error})"
        )
    };
    let mut objects =
        cc::Build::new().file(tree.join("shaders.s")).try_compile_intermediates().map_err(missing)?;
    objects
        .extend(common.clone().files(files_in(&folder, "m")?).try_compile_intermediates().map_err(missing)?);
    objects
        .extend(common.cpp(true).std("c++17").files(files_in(&folder, "cpp")?).try_compile_intermediates()?);
    for framework in ["Foundation", "Metal", "MetalKit"] {
        println!("cargo::rustc-link-lib=framework={framework}");
    }
    // `@available` calls into clang's runtime, which rustc does not link by itself.
    let runtime = common.try_get_compiler()?.to_command().arg("--print-resource-dir").output()?.stdout;
    println!("cargo::rustc-link-search=native={}/lib/darwin", String::from_utf8(runtime)?.trim());
    println!("cargo::rustc-link-lib=clang_rt.osx");
    Ok(objects)
}

/// A shader with each of ggml's headers in the place of its first mention.
fn with_headers(file: &Path, seen: &mut Vec<String>) -> Result<String> {
    let mut whole = String::new();
    for line in fs::read_to_string(file)?.lines().filter(|line| *line != "#pragma once") {
        let included = line.strip_prefix("#include \"").and_then(|rest| rest.split('"').next());
        match included.or((line == "__embed_ggml-common.h__").then_some("ggml-common.h")) {
            Some(name) if seen.iter().any(|earlier| earlier == name) => {}
            Some(name) => {
                seen.push(name.to_owned());
                let header = file.ancestors().map(|folder| folder.join(name)).find(|header| header.is_file());
                whole += &with_headers(&header.ok_or(format!("no header {name}"))?, seen)?;
            }
            None => whole.extend([line, "\n"]),
        }
    }
    Ok(whole)
}
