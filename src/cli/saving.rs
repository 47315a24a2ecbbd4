//! Where results are written: one file, or a file for each recording. None is ever half written, and
//! an incomplete result never passes for a finished one.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::args::{Misuse, RunArgs};
use crate::formats::Format;
use crate::inputs::Input;

pub struct Destination {
    pub format: Format,
    /// One for all the inputs, or one for each.
    files: Vec<PathBuf>,
    pub is_folder: bool,
}

impl Destination {
    /// Also drops the inputs that are finished, if the caller asked for that.
    pub fn plan(args: &RunArgs, inputs: &mut Vec<Input>, model: &Path) -> Result<Option<Self>> {
        let is_folder =
            |path: &&PathBuf| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        let folder = args.output_dir.as_ref().or(args.output.as_ref().filter(is_folder));
        ensure!(folder.is_some() || !args.skip_existing, Misuse("--skip-existing needs --output-dir".into()));
        let format = args.format.unwrap_or(Format::Text);
        let mut destination = match (folder, &args.output) {
            (Some(folder), _) => Self { format, files: names(inputs, folder, format)?, is_folder: true },
            (None, Some(file)) => {
                let parent = std::path::absolute(file)?.with_file_name("");
                ensure!(parent.is_dir(), "{}: there is no such folder to write to", parent.display());
                Self {
                    format: Format::of_file(file).unwrap_or(format),
                    files: vec![file.clone()],
                    is_folder: false,
                }
            }
            (None, None) => return Ok(None),
        };
        let sources: HashSet<_> = inputs
            .iter()
            .map(|input| input.path.as_path())
            .chain([model])
            .chain(args.batch.as_deref())
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        if let Some(file) = destination
            .files
            .iter()
            .find(|file| file.canonicalize().is_ok_and(|file| sources.contains(&file)))
        {
            bail!(Misuse(format!("the output would overwrite the input {}", file.display())));
        }
        if let Some(folder) = folder {
            fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        }
        if args.skip_existing {
            (*inputs, destination.files) =
                inputs.drain(..).zip(destination.files).filter(|(_, file)| !file.exists()).unzip();
        }
        Ok(Some(destination))
    }

    /// Writes the file with this number. An incomplete result goes to `NAME.partial.EXT` if it could
    /// be mistaken for, or would replace, a finished one.
    pub fn save(&self, index: usize, bytes: &[u8], is_whole: bool) -> Result<()> {
        let file = &self.files[index];
        let partial =
            file.with_extension(Path::new("partial").with_extension(file.extension().unwrap_or_default()));
        let aside = !is_whole && (self.is_folder || file.is_file());
        if self.is_folder {
            fs::create_dir_all(file.with_file_name("")).with_context(|| file.display().to_string())?;
        }
        transcribe::write_atomically(if aside { &partial } else { file }, |file| file.write_all(bytes))?;
        if aside {
            tracing::warn!("what could be had is in {}", partial.display());
        } else if self.is_folder && !self.files.contains(&partial) {
            let _ = fs::remove_file(partial);
        }
        Ok(())
    }
}

/// `talk.wav` gives `talk.srt`, or `talk.wav.srt` if there is a `talk.mp3` too.
fn names(inputs: &[Input], folder: &Path, format: Format) -> Result<Vec<PathBuf>> {
    // Some file systems ignore case.
    let key = |path: &Path| path.to_string_lossy().to_lowercase();
    let mut stems = HashMap::<_, usize>::new();
    inputs.iter().for_each(|input| *stems.entry(key(&input.relative.with_extension(""))).or_default() += 1);
    let mut taken = HashMap::new();
    let name = |input: &Input| {
        let is_shared = stems[&key(&input.relative.with_extension(""))] > 1;
        let name = if is_shared {
            input.relative.with_added_extension(format.extension())
        } else {
            input.relative.with_extension(format.extension())
        };
        if let Some(other) = taken.insert(key(&name), input.path.clone()) {
            bail!(Misuse(format!(
                "{} and {} would both be saved as {}; name the folder that holds them",
                other.display(),
                input.path.display(),
                name.display()
            )));
        }
        Ok(folder.join(name))
    };
    inputs.iter().map(name).collect()
}
