//! The main command: transcribe the inputs, and print or write the results.

use std::fs;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use transcribe::{Audio, Event, Options, Session, gates};

use crate::args::{Misuse, RunArgs};
use crate::formats::{Format, Printer, Setting};

pub fn open(path: &Path) -> transcribe::Result<Audio> {
    if path == Path::new("-") { Audio::from_reader(io::stdin()) } else { Audio::open(path) }
}

pub fn transcribe(args: &RunArgs) -> Result<bool> {
    if args.list_devices {
        writeln!(io::stdout(), "0: cpu")?;
        return Ok(true);
    }
    let inputs = args.batch.as_deref().map_or_else(|| Ok(args.audio.clone()), read_list)?;
    let model_path = args.engine.model()?;
    check(args, &inputs, &model_path)?;
    let started = Instant::now();
    let mut session = args.engine.session()?;
    let (model, options) = (session.model().clone(), args.decoding.options()?);
    let setting = Setting {
        model: &model,
        model_path: &model_path,
        inputs: &inputs,
        options: &options,
        load_time: started.elapsed(),
    };
    model.check(&options)?;
    for _ in 1..args.repeat {
        let _ = session.transcribe_all(inputs.iter().map(|path| open(path)), &options, |_, _| {
            ControlFlow::<()>::Continue(())
        })?;
    }

    let format = if args.batch_jsonl { Format::BatchJsonl } else { args.format.unwrap_or(Format::Text) };
    let mut screen = Printer::new(format, &setting, io::stdout())?;
    let saved_format = |path: &PathBuf| Format::of_file(path).or(args.format).unwrap_or(Format::Text);
    let mut saved = args
        .output
        .as_ref()
        .map(|path| Printer::new(saved_format(path), &setting, Vec::new()))
        .transpose()?;
    let (mut all_whole, mut any_text) = (true, false);
    let finished = each_event(&mut session, &inputs, &options, args.dump_dir.as_deref(), |index, event| {
        if let Some(saved) = &mut saved {
            saved.print(index, &event)?;
        }
        screen.print(index, &event)?;
        match &event {
            Event::Finished(Err(error)) => {
                tracing::error!("error: {}: {error}", inputs[index].display());
                all_whole = false;
            }
            _ => any_text = true,
        }
        Ok(())
    });
    // An earlier result is not replaced by nothing.
    if let (Some(path), Some(saved), true) = (&args.output, saved, any_text) {
        transcribe::write_atomically(path, |file| file.write_all(&saved.into_inner()))?;
    }
    finished.map(|()| all_whole)
}

fn check(args: &RunArgs, inputs: &[PathBuf], model: &Path) -> Result<()> {
    let stdin_reads = args.repeat * inputs.iter().filter(|path| path.as_os_str() == "-").count();
    ensure!(stdin_reads <= 1, Misuse("stdin can be read only once".into()));
    ensure!(args.dump_dir.is_none() || inputs.len() == 1, Misuse("--dump-dir takes one recording".into()));
    let Some(output) = &args.output else { return Ok(()) };
    let mut sources = inputs.iter().map(PathBuf::as_path).chain([model]).chain(args.batch.as_deref());
    let overwrites = output
        .canonicalize()
        .is_ok_and(|output| sources.any(|source| source.canonicalize().is_ok_and(|source| source == output)));
    ensure!(!overwrites, Misuse(format!("-o would overwrite the input {}", output.display())));
    let folder = std::path::absolute(output)?.with_file_name("");
    ensure!(folder.is_dir() && !output.is_dir(), "{}: cannot write a file there", output.display());
    Ok(())
}

fn each_event(
    session: &mut Session,
    inputs: &[PathBuf],
    options: &Options,
    dump_dir: Option<&Path>,
    mut handle: impl FnMut(usize, Event) -> io::Result<()>,
) -> Result<()> {
    if let Some(folder) = dump_dir {
        let audio = open(&inputs[0]).with_context(|| inputs[0].display().to_string())?;
        let trace = gates::trace(session, audio, &Options { plain: true, ..options.clone() });
        gates::write_dump(folder, &trace)?;
        let segments = trace
            .result
            .clone()
            .or_else(transcribe::Error::into_partial)
            .map(|transcript| transcript.segments);
        let mut events =
            segments.into_iter().flatten().map(Event::Segment).chain([Event::Finished(trace.result)]);
        return Ok(events.try_for_each(|event| handle(0, event))?);
    }
    let flow = session.transcribe_all(inputs.iter().map(|path| open(path)), options, |index, event| {
        handle(index, event).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    flow.break_value().map_or(Ok(()), |error| Err(error.into()))
}

/// The lines of a UTF-8 text file that are not blank, trimmed.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

fn read_list(path: &Path) -> Result<Vec<PathBuf>> {
    let lines = read_lines(path)?;
    ensure!(!lines.is_empty(), "{}: the list is empty", path.display());
    Ok(lines.into_iter().map(PathBuf::from).collect())
}
