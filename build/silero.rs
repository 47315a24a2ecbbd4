//! Finds the weights of Silero VAD, which the library embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Result;

const FILE: &str = "silero_vad_16k.safetensors";

pub fn provide() -> Result<()> {
    println!("cargo::rerun-if-env-changed=PYTHON");
    let vendored = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("vendor/silero-vad").join(FILE);
    let weights = if vendored.exists() { vendored } else { fetch(Path::new(&env::var("OUT_DIR")?))? };
    println!("cargo::rustc-env=SILERO_VAD_WEIGHTS={}", weights.display());
    Ok(())
}

/// Has pip download the makers' wheel, check its hash and unpack it.
fn fetch(out: &Path) -> Result<PathBuf> {
    let pin = fs::read_to_string("vendor/silero-vad.txt")?;
    let folder = out.join("silero-vad");
    let weights = folder.join("silero_vad/data").join(FILE);
    let fetched_pin = folder.join("pin.txt");
    if fs::read_to_string(&fetched_pin).is_ok_and(|fetched| fetched == pin) {
        return Ok(weights);
    }
    let python = env::var("PYTHON").unwrap_or(if cfg!(windows) { "python" } else { "python3" }.into());
    let failure = |reason: String| {
        format!(
            "a build from Git needs Python with pip, and the network. Install them, name another Python in \
             PYTHON, or fill vendor/silero-vad. `{python} -m pip` failed: {reason}"
        )
    };
    let output = Command::new(&python)
        .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"])
        .args(["--require-hashes", "--requirement=vendor/silero-vad.txt", "--upgrade", "--target"])
        .arg(&folder)
        // A user's own settings for installing would make pip refuse `--target`.
        .envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0")])
        .output()
        .map_err(|error| failure(error.to_string()))?;
    if !output.status.success() {
        return Err(failure(String::from_utf8_lossy(&output.stderr).into()).into());
    }
    fs::write(fetched_pin, pin)?;
    Ok(weights)
}
