//! The main command: transcribe the inputs, and print or write the results.

use std::io::{self, IsTerminal, Stdout, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use transcribe::{Audio, Cancel, Error, Event, Options, Session, StreamOptions, Timestamps, gates};

use super::args::{Misuse, RunArgs};
use super::format::Format;
use super::inputs::{self, Input};
use super::live::{Display, Streaming};
use super::printer::{Printer, RunInfo};
use super::progress::Progress;
use super::saving::Destination;

const LIVE_CHUNK_MS: usize = 80;

/// Transcribes the inputs that `args` name, or else the `microphone`, which comes with what stops it.
pub fn transcribe(args: &RunArgs, microphone: Option<(Audio, Cancel)>) -> Result<bool> {
    let (mut microphone, stop) = microphone.unzip();
    if args.list_devices {
        for (index, device) in transcribe::devices()?.iter().enumerate() {
            writeln!(io::stdout(), "{index}: {device}")?;
        }
        return Ok(true);
    }
    let names_none = args.audio.is_empty() && args.batch.is_none();
    ensure!(
        names_none == microphone.is_some(),
        Misuse(
            if names_none { "name a recording, or - for stdin" } else { "listen takes no recording" }.into()
        )
    );
    ensure!(
        microphone.is_none() || args.track.is_none() && args.raw.raw.is_none(),
        Misuse("listen takes neither --track nor --raw".into())
    );
    ensure!(
        microphone.is_none() || args.repeat == 1 && args.dump_dir.is_none(),
        Misuse("listen takes neither --repeat nor --dump-dir".into())
    );
    ensure!(
        args.partial_interval_ms.is_none() || args.stream_chunk_ms > 0 || microphone.is_some(),
        Misuse("--partial-interval-ms needs --stream-chunk-ms".into())
    );
    let paths = if names_none { &["microphone".into()] } else { &args.audio[..] };
    let mut inputs = inputs::gather(paths, args.batch.as_deref())?;
    // A mistyped name must not start a download that nobody asked for.
    let is_missing = |input: &Input| input.path != Path::new("-") && !input.path.exists();
    if let Some(first) = inputs.first()
        && args.engine.model.is_none()
        && !names_none
        && inputs.iter().all(is_missing)
    {
        bail!("{}: there is no such recording", first.path.display());
    }
    let mut options = args.decoding.options()?;
    let destination = Destination::plan(args, &mut inputs, args.engine.model(&options)?)?;
    let printed = args.named_format().unwrap_or(Format::Text);
    let formats = [printed].into_iter().chain(destination.as_ref().map(|destination| destination.format));
    let subtitles = formats.into_iter().any(|format| matches!(format, Format::Srt | Format::Vtt));
    check(args, &inputs, subtitles && !destination.as_ref().is_some_and(Destination::is_folder))?;

    let started = Instant::now();
    let mut session = args.engine.session(&options)?;
    let model = session.model().clone();
    if subtitles && model.times_words() && options.timestamps == Timestamps::Auto {
        options.timestamps = Timestamps::Word;
    }
    let chunk_ms =
        if microphone.is_some() && args.stream_chunk_ms == 0 { LIVE_CHUNK_MS } else { args.stream_chunk_ms };
    if chunk_ms > 0 {
        StreamOptions::default().check(&model, &options)?;
    }
    args.decoding.load_speaker_model(&model, &options)?;
    let load_time = started.elapsed();
    // Ctrl-C is how listening ends, so all that was said until then is still transcribed.
    cancel_on_interrupt(stop.unwrap_or(options.cancel.clone()));
    let open = |input: &Input| inputs::open(&input.path, args, &options.cancel);
    for _ in 1..args.repeat {
        each_event(&mut session, args, inputs.iter().map(open), &options, |_, _| Ok(()))?;
        ensure!(!options.cancel.is_cancelled(), Error::Cancelled);
    }

    let run = RunInfo {
        model: &model,
        model_path: args.engine.model(&options)?,
        inputs: &inputs,
        options: &options,
        load_time,
    };
    let mut results = Results::new(&run, printed, destination, chunk_ms > 0)?;
    let recordings = inputs.iter().map(|input| microphone.take().map_or_else(|| open(input), Ok));
    let finished = if chunk_ms > 0 {
        let display = results.screen.as_ref().map_or(Display::Nothing, |_| Display::for_format(printed));
        let mut settings = StreamOptions::default();
        if let Some(ms) = args.partial_interval_ms {
            settings.partial_interval = f64::from(ms) / 1e3;
        }
        let streaming = Streaming { chunk_ms, options: settings, display };
        let mut wanted =
            recordings.enumerate().take_while(|(index, _)| *index == 0 || !options.cancel.is_cancelled());
        wanted.try_for_each(|(index, audio)| {
            streaming.run(&session, audio, &options, |event| results.take(index, &event))
        })
    } else {
        each_event(&mut session, args, recordings, &options, |index, event| results.take(index, &event))
    };
    let is_whole = results.finish()?;
    finished.map(|()| is_whole)
}

#[cfg(feature = "microphone")]
pub fn listen(args: &RunArgs) -> Result<bool> {
    let (audio, capture) = super::microphone::open()?;
    Ok(transcribe(args, Some((audio, capture.stop.clone())))? && capture.is_whole())
}

#[cfg(not(feature = "microphone"))]
pub fn listen(_: &RunArgs) -> Result<bool> {
    anyhow::bail!(
        "this build has no microphone support: install it with --features microphone, or pipe PCM in with --raw --stream-chunk-ms 80 -"
    )
}

fn check(args: &RunArgs, inputs: &[Input], subtitles_in_one: bool) -> Result<()> {
    let stdin_reads = args.repeat * inputs.iter().filter(|input| input.path == Path::new("-")).count();
    ensure!(stdin_reads <= 1, Misuse("stdin can be read only once".into()));
    ensure!(args.repeat == 1 || args.stream_chunk_ms == 0, Misuse("a stream cannot be repeated".into()));
    ensure!(args.dump_dir.is_none() || inputs.len() == 1, Misuse("--dump-dir takes one recording".into()));
    ensure!(
        !subtitles_in_one || inputs.len() == 1,
        Misuse("subtitles for several recordings need --output-dir".into())
    );
    Ok(())
}

/// The first Ctrl-C keeps what is done; a second does not wait for that.
pub fn cancel_on_interrupt(cancel: Cancel) {
    // Without a handler, Ctrl-C just ends the program.
    let _ = ctrlc::set_handler(
        move || if cancel.is_cancelled() { std::process::exit(1) } else { cancel.cancel() },
    );
}

fn each_event(
    session: &mut Session,
    args: &RunArgs,
    mut recordings: impl Iterator<Item = transcribe::Result<Audio>>,
    options: &Options,
    mut handle: impl FnMut(usize, Event) -> Result<()>,
) -> Result<()> {
    if let Some(folder) = &args.dump_dir
        && let Some(audio) = recordings.next()
    {
        let trace = gates::trace(session, audio?, &Options { plain: true, ..options.clone() });
        gates::write_dump(folder, &trace)?;
        let segments =
            trace.result.clone().or_else(Error::into_partial).map(|transcript| transcript.segments);
        return segments
            .into_iter()
            .flatten()
            .map(Event::Segment)
            .chain([Event::Finished(trace.result)])
            .try_for_each(|event| handle(0, event));
    }
    let flow = session.transcribe_all(recordings, options, |index, event| {
        handle(index, event).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    flow.break_value().map_or(Ok(()), Err)
}

/// Takes events to the screen and to files.
struct Results<'a> {
    run: &'a RunInfo<'a>,
    screen: Option<Printer<'a, Stdout>>,
    saved: Option<(Destination, Printer<'a, Vec<u8>>)>,
    progress: Progress,
    finished_inputs: usize,
    /// How many inputs were transcribed whole, and saved.
    whole_inputs: usize,
    any_transcript: bool,
}

impl<'a> Results<'a> {
    fn new(
        run: &'a RunInfo,
        printed: Format,
        destination: Option<Destination>,
        is_live: bool,
    ) -> Result<Self> {
        let progress = Progress::new(run.inputs.len(), is_live);
        let prints = destination.as_ref().is_none_or(|destination| !destination.is_folder());
        let mut screen = prints.then(|| Printer::new(printed, run, io::stdout())).transpose()?;
        if let Some(screen) = &mut screen {
            screen.whole_lines = progress.shares_screen() || is_live && io::stdout().is_terminal();
        }
        let buffer = destination
            .as_ref()
            .map(|destination| Printer::new(destination.format, run, Vec::new()))
            .transpose()?;
        Ok(Self {
            run,
            screen,
            saved: destination.zip(buffer),
            progress,
            finished_inputs: 0,
            whole_inputs: 0,
            any_transcript: false,
        })
    }

    fn take(&mut self, index: usize, event: &Event) -> Result<()> {
        if let Event::Progress { done, total } = *event {
            self.progress.advance(index, done, total);
            return Ok(());
        }
        if let Some((_, buffer)) = &mut self.saved {
            buffer.print(index, event)?;
            self.any_transcript |= matches!(event, Event::Segment(_));
        }
        if let Some(screen) = &mut self.screen {
            match self.progress.suspend(|| screen.print(index, event)) {
                // A reader that has left must not cost the file.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && self.saved.is_some() => {
                    self.screen = None
                }
                printed => printed?,
            }
        }
        let Event::Finished(result) = event else { return Ok(()) };
        self.finished_inputs += 1;
        let has_transcript = matches!(result, Ok(_) | Err(Error::Incomplete(_)));
        self.any_transcript |= has_transcript;
        let mut problems = Vec::from_iter(result.as_ref().err().map(Error::to_string));
        if let Some((destination, buffer)) =
            self.saved.as_mut().filter(|(destination, _)| destination.is_folder())
        {
            let bytes = std::mem::take(&mut buffer.out);
            let saved = self
                .progress
                .suspend(|| has_transcript.then(|| destination.save(index, &bytes, result.is_ok())));
            problems.extend(saved.and_then(Result::err).map(|error| format!("{error:#}")));
        }
        if problems.is_empty() {
            self.whole_inputs += 1;
        }
        for problem in problems {
            self.progress
                .suspend(|| tracing::error!("error: {}: {problem}", self.run.inputs[index].path.display()));
        }
        Ok(())
    }

    /// Whether every input was transcribed whole.
    fn finish(self) -> Result<bool> {
        let is_whole = self.whole_inputs == self.run.inputs.len();
        drop(self.progress);
        let left = self.run.inputs.len() - self.finished_inputs;
        if left > 0 && self.run.options.cancel.is_cancelled() {
            tracing::error!("error: cancelled before {left} of {} inputs", self.run.inputs.len());
        }
        if let Some((destination, buffer)) =
            self.saved.filter(|(destination, _)| !destination.is_folder() && self.any_transcript)
        {
            destination.save(0, &buffer.out, is_whole)?;
        }
        Ok(is_whole)
    }
}
