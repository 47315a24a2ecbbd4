//! Where results are written: to one file, or to a file for each recording. None is ever half written, no
//! recording is replaced, and an incomplete result never passes for a finished one.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::args::{Misuse, RunArgs};
use super::format::Format;
use super::inputs::{self, Input};
use super::output_folder::OutputFolder;

pub struct Destination {
    pub format: Format,
    /// One for all the inputs, or one for each. An input whose file is finished has none.
    files: Vec<Option<PathBuf>>,
    folder: Option<OutputFolder>,
    /// Whether its lines of JSON become one array.
    is_array: bool,
}

impl Destination {
    /// Also drops the inputs whose files are all finished, if the caller asked for that.
    pub fn plan(args: &RunArgs, inputs: &mut Vec<Input>, model: &Path) -> Result<Vec<Self>> {
        let is_folder =
            |path: &&PathBuf| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        let (mut folders, files): (Vec<_>, Vec<_>) = args.output.iter().partition(is_folder);
        folders.extend(&args.output_dir);
        ensure!(
            !args.skip_existing || !folders.is_empty() && files.is_empty(),
            Misuse("--skip-existing needs --output-dir".into())
        );
        let sources =
            inputs.iter().map(|input| input.path.as_path()).chain([model]).chain(args.batch.as_deref());
        let sources = sources.chain(args.decoding.vocabulary.iter().map(Path::new));
        let sources: HashSet<_> = sources.filter_map(|path| path.canonicalize().ok()).collect();

        let mut destinations = Vec::new();
        for path in folders {
            for &format in if args.format.is_empty() { &[Format::Text][..] } else { &args.format } {
                let mut folder = OutputFolder::open(path, format.extension(), args.track.clone())?;
                let files = folder.assign(inputs, args.skip_existing);
                destinations.push(Self { format, files, folder: Some(folder), is_array: false });
            }
        }
        if args.skip_existing {
            drop_finished(inputs, &mut destinations);
        }
        for file in files {
            refuse_to_replace(file, &sources)?;
            let parent = std::path::absolute(file)?.with_file_name("");
            ensure!(parent.is_dir(), "{}: there is no such folder to write to", parent.display());
            let is_array = Format::of_file(file) == Some(Format::Json) && args.names_many();
            destinations.push(Self {
                format: format_of(file, args)?,
                files: vec![Some(file.clone())],
                folder: None,
                is_array,
            });
        }
        check_files(destinations.iter().flat_map(|destination| &destination.files).flatten(), &sources)?;
        Ok(destinations)
    }

    pub fn is_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// Writes the file with this number. An incomplete result goes to `NAME.partial.EXT` if it could
    /// be mistaken for, or would replace, a finished one.
    pub fn save(&self, index: usize, bytes: &[u8], is_whole: bool) -> Result<()> {
        let Some(file) = &self.files[index] else { return Ok(()) };
        let bytes = if self.is_array { &as_array(bytes) } else { bytes };
        // A recording can be called `talk.partial.wav`.
        let is_another_s = |path: &PathBuf| {
            self.files.iter().flatten().any(|file| file == path)
                || self.folder.as_ref().is_some_and(|folder| folder.is_finished(path))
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
            folder.note_finished(file)?;
            let _ = fs::remove_file(partial);
        }
        Ok(())
    }
}

fn drop_finished(inputs: &mut Vec<Input>, folders: &mut [Destination]) {
    fn keep<T>(items: &mut Vec<T>, is_kept: &[bool]) {
        let mut is_kept = is_kept.iter();
        items.retain(|_| is_kept.next() == Some(&true));
    }
    let is_wanted =
        Vec::from_iter((0..inputs.len()).map(|i| folders.iter().any(|folder| folder.files[i].is_some())));
    keep(inputs, &is_wanted);
    folders.iter_mut().for_each(|folder| keep(&mut folder.files, &is_wanted));
}

/// Finds out before the work whether they can all be written.
fn check_files<'a>(files: impl Iterator<Item = &'a PathBuf>, sources: &HashSet<PathBuf>) -> Result<()> {
    let mut places = HashSet::new();
    for file in files {
        refuse_to_replace(file, sources)?;
        refuse_to_replace(&partial(file), sources)?;
        ensure!(!file.is_dir(), "{}: a folder is in the way of the output", file.display());
        // A pipe or a device is written to where it is.
        if file.is_file() || !file.exists() {
            let is_new = places.insert(file.canonicalize().or_else(|_| std::path::absolute(file))?);
            ensure!(is_new, Misuse(format!("two outputs would go to {}", file.display())));
        }
    }
    let parents = HashSet::<_>::from_iter(places.iter().filter_map(|place| place.parent()));
    parents.into_iter().try_for_each(try_writing)
}

fn as_array(lines: &[u8]) -> Vec<u8> {
    let objects = Vec::from_iter(lines.trim_ascii().split(|&byte| byte == b'\n'));
    [b"[\n", &objects.join(&b",\n"[..])[..], b"\n]\n"].concat()
}

fn partial(file: &Path) -> PathBuf {
    file.with_extension(Path::new("partial").with_extension(file.extension().unwrap_or_default()))
}

fn format_of(file: &Path, args: &RunArgs) -> Result<Format> {
    // whisper.cpp's `-osrt` would be a file called `srt`.
    if let Some(name) =
        Format::OF_FILES.map(Format::extension).into_iter().find(|name| file == Path::new(name))
    {
        bail!(Misuse(format!("-o takes a file's name; write -o transcript.{name}, or --format {name}")));
    }
    let unnamed = file.extension().is_none().then_some(Format::Text);
    let unknown = || {
        Misuse(format!(
            "{}: the extension is none of {}; name a format with --format",
            file.display(),
            Format::OF_FILES.map(Format::extension).join(", ")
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

/// Whether a file can be made in `folder`, or in the part of it that exists.
fn try_writing(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
    let trial = tempfile::tempfile_in(existing).and_then(|mut file| file.write_all(b"\n"));
    trial.with_context(|| format!("cannot write to {}", existing.display()))
}
