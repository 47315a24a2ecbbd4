//! Running `transcribe-convert`, the one converter, as another process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::Hub;
use crate::error::{Error, Result};

const PROGRAM: &str = "transcribe-convert";

static PYTHON: OnceLock<OsString> = OnceLock::new();

/// Has this process convert checkpoints with the converter that is installed for `python`. Otherwise it takes
/// the `transcribe-convert` on the `PATH`. Only the first call counts.
pub fn convert_with_python(python: impl Into<OsString>) {
    let _ = PYTHON.set(python.into());
}

/// Converts `source`, a hub id or an absolute path, to a file in the empty folder `scratch`.
pub fn run(hub: &Hub, source: &Path, scratch: &Path, mut progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
    let scratch = std::path::absolute(scratch).map_err(Error::in_file(scratch))?;
    let output = scratch.join("floats.gguf");
    let log = scratch.join("log.txt");
    let name = source.display();
    let failure = |reason: String| Error::Model(format!("cannot convert {name}: {reason}"));

    let mut command = command(hub).map_err(Error::in_file(&hub.cache))?;
    // Python imports from its working folder, which must not be one that a checkpoint came with.
    command.current_dir(&scratch).args(["--progress", "--"]).arg(source).arg(&output);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&log).map_err(Error::in_file(&log))?);
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => failure(format!(
            "{PROGRAM} is not on the PATH; in the source folder, run `pip install ./converter`"
        )),
        _ => failure(format!("{PROGRAM} does not start: {error}")),
    })?;

    let lines = child.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
    let mut announced = None;
    for line in lines.map_while(io::Result::ok) {
        let Ok((stage, done, total)) = serde_json::from_str::<(Stage, u64, u64)>(&line) else { continue };
        if announced.replace(stage) != Some(stage) {
            match stage {
                Stage::Download => tracing::warn!("downloading {name} ({} MB)", total / 1_000_000),
                Stage::Convert => tracing::warn!("converting {name}, which is done only once"),
            }
        }
        progress(done, total);
    }
    let status = child.wait().map_err(|error| failure(error.to_string()))?;
    if status.success() {
        return Ok(output);
    }
    let log = fs::read_to_string(&log).unwrap_or_default();
    Err(failure(match log.rsplit_once("\nerror: ").map(|parts| parts.1).or(log.strip_prefix("error: ")) {
        Some(message) => Vec::from_iter(message.lines().map(str::trim).take(MOST_LINES)).join(" "),
        None => format!("{PROGRAM} ended with {status}: {}", log.lines().last().unwrap_or_default()),
    }))
}

/// The converter can list a thousand tensors that do not match.
const MOST_LINES: usize = 4;

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Download,
    Convert,
}

fn command(hub: &Hub) -> io::Result<Command> {
    let mut command = Command::new(PYTHON.get().map_or(PROGRAM.as_ref(), OsString::as_os_str));
    if PYTHON.get().is_some() {
        command.args(["-m", "transcribe_convert"]);
    }
    command.env("HF_ENDPOINT", &hub.endpoint).env("HF_HUB_CACHE", std::path::absolute(&hub.cache)?);
    command.env("HF_HUB_OFFLINE", if hub.offline { "1" } else { "0" }).env("PYTHONIOENCODING", "utf-8");
    command.envs(hub.token.as_ref().map(|token| ("HF_TOKEN", token)));
    Ok(command)
}
