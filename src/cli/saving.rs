//! Where results are written: one file, or a file for each recording. None is ever half written, no
//! recording is replaced, and an incomplete result never passes for a finished one.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::args::{Misuse, RunArgs};
use super::format::Format;
use super::inputs::{self, Input};
use super::output_folder::OutputFolder;

pub struct Destination {
    pub format: Format,
    /// One for all the inputs, or one for each.
    files: Vec<PathBuf>,
    folder: Option<OutputFolder>,
}

impl Destination {
    /// Also drops the inputs that are finished, if the caller asked for that.
    pub fn plan(args: &RunArgs, inputs: &mut Vec<Input>, model: &Path) -> Result<Option<Self>> {
        let is_folder =
            |path: &&PathBuf| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        let folder = args.output_dir.as_ref().or(args.output.as_ref().filter(is_folder));
        ensure!(folder.is_some() || !args.skip_existing, Misuse("--skip-existing needs --output-dir".into()));
        let sources =
            inputs.iter().map(|input| input.path.as_path()).chain([model]).chain(args.batch.as_deref());
        let sources = sources.chain(args.decoding.vocabulary.iter().map(Path::new));
        let sources: HashSet<_> = sources.filter_map(|path| path.canonicalize().ok()).collect();
        let destination = match (folder, &args.output) {
            (Some(path), _) => {
                let format = args.format.unwrap_or(Format::Text);
                let mut folder = OutputFolder::open(path, format.extension(), args.track.clone())?;
                Self { format, files: folder.assign(inputs, args.skip_existing), folder: Some(folder) }
            }
            (None, Some(file)) => {
                refuse_to_replace(file, &sources)?;
                let parent = std::path::absolute(file)?.with_file_name("");
                ensure!(parent.is_dir(), "{}: there is no such folder to write to", parent.display());
                Self { format: format_of(file, args)?, files: vec![file.clone()], folder: None }
            }
            (None, None) => return Ok(None),
        };
        let mut parents = HashSet::new();
        for file in &destination.files {
            refuse_to_replace(file, &sources)?;
            refuse_to_replace(&partial(file), &sources)?;
            ensure!(!file.is_dir(), "{}: a folder is in the way of the output", file.display());
            // A pipe or a device is written to where it is.
            if file.is_file() || !file.exists() {
                parents
                    .insert(file.canonicalize().or_else(|_| std::path::absolute(file))?.with_file_name(""));
            }
        }
        parents.iter().try_for_each(|parent| try_writing(parent))?;
        Ok(Some(destination))
    }

    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// Writes the file with this number. An incomplete result goes to `NAME.partial.EXT` if it could
    /// be mistaken for, or would replace, a finished one.
    pub fn save(&self, index: usize, bytes: &[u8], is_whole: bool) -> Result<()> {
        let file = &self.files[index];
        // A recording can be called `talk.partial.wav`.
        let is_another_s = |path: &PathBuf| {
            self.files.contains(path) || self.folder.as_ref().is_some_and(|folder| folder.is_finished(path))
        };
        let mut names = std::iter::successors(Some(partial(file)), |name| Some(partial(name)));
        let partial = names.find(|name| !is_another_s(name)).unwrap_or_default();
        let aside = !is_whole && (self.is_folder() || file.is_file());
        if self.is_folder() {
            fs::create_dir_all(file.with_file_name("")).with_context(|| file.display().to_string())?;
        }
        transcribe::write_atomically(if aside { &partial } else { file }, |file| file.write_all(bytes))?;
        if aside {
            tracing::warn!("what could be had is in {}", partial.display());
        } else if let Some(folder) = &self.folder {
            folder.note_finished(index)?;
            let _ = fs::remove_file(partial);
        }
        Ok(())
    }
}

fn partial(file: &Path) -> PathBuf {
    file.with_extension(Path::new("partial").with_extension(file.extension().unwrap_or_default()))
}

fn format_of(file: &Path, args: &RunArgs) -> Result<Format> {
    let unnamed = file.extension().is_none().then_some(Format::Text);
    let unknown = || {
        Misuse(format!(
            "{}: the extension is none of txt, json, srt, vtt and rttm; name a format with --format",
            file.display()
        ))
    };
    Ok(Format::of_file(file).or(args.named_format()).or(unnamed).ok_or_else(unknown)?)
}

fn refuse_to_replace(file: &Path, sources: &HashSet<PathBuf>) -> Result<()> {
    let refusal = |what: &str| Misuse(format!("the output would overwrite {what} {}", file.display()));
    if file.metadata().is_ok_and(|existing| existing.is_file() && existing.len() > 0) {
        ensure!(!sources.contains(&file.canonicalize()?), refusal("the input"));
        ensure!(!inputs::is_recording(file), refusal("the recording"));
        // Raw PCM has neither a header nor an extension of its own.
        ensure!(
            Format::of_file(file).is_some() || super::text_files::is_text(file),
            refusal("what may be a recording,")
        );
    }
    Ok(())
}

/// Finds out before the work whether a file can be made in `folder`, or in the part of it that exists.
fn try_writing(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
    let trial = tempfile::tempfile_in(existing).and_then(|mut file| file.write_all(b"\n"));
    trial.with_context(|| format!("cannot write to {}", existing.display()))
}
