//! The main command: transcribe the inputs, and print or write the results.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use transcribe::{Audio, Cancel, Error, Event, Options, Session, Timestamps, gates};

use super::args::{Misuse, RunArgs};
use super::format::Format;
use super::inputs::{self, Input};
use super::live::{Display, Streaming};
use super::printer::RunInfo;
use super::results::Results;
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
    ensure!(
        args.endpoint_ms.is_none() || args.stream_chunk_ms > 0 || microphone.is_some(),
        Misuse("--endpoint-ms is for live speech, and needs --stream-chunk-ms".into())
    );
    let paths = if names_none { &["microphone".into()] } else { &args.audio[..] };
    let mut inputs = inputs::gather(paths, args.batch.as_deref())?;
    // A mistyped name must not start a download that nobody asked for.
    if args.engine.model.is_none()
        && !names_none
        && inputs.iter().all(|input| inputs::is_missing(&input.path))
        && let Some(Input { path, .. }) = inputs.first()
    {
        bail!(
            "{}: {}",
            path.display(),
            inputs::url_refusal(path).unwrap_or("there is no such recording".into())
        );
    }
    let mut options = args.decoding.options()?;
    let destinations = Destination::plan(args, &mut inputs, args.engine.model(&options)?)?;
    let prints = !destinations.iter().any(Destination::is_folder);
    let printed = prints.then(|| args.named_format().unwrap_or(Format::Text));
    check_inputs(args, &inputs)?;
    check_formats(args, &inputs, printed, &destinations)?;
    let mut formats = printed.into_iter().chain(destinations.iter().map(|destination| destination.format));
    let needs_word_times = args.layout().times || formats.any(Format::is_subtitles);

    let started = Instant::now();
    let mut session = args.engine.session(&options)?;
    let model = session.model().clone();
    if needs_word_times && model.times_words() && options.timestamps == Timestamps::Auto {
        options.timestamps = Timestamps::Word;
    }
    let chunk_ms =
        if microphone.is_some() && args.stream_chunk_ms == 0 { LIVE_CHUNK_MS } else { args.stream_chunk_ms };
    if chunk_ms > 0 {
        args.stream_options().check(&model, &options)?;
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
        layout: args.layout(),
        load_time,
    };
    let mut results = Results::new(&run, printed, destinations, chunk_ms > 0)?;
    let recordings = inputs.iter().map(|input| microphone.take().map_or_else(|| open(input), Ok));
    let finished = if chunk_ms > 0 {
        let display = printed.map_or(Display::Nothing, Display::for_format);
        let streaming = Streaming { chunk_ms, options: args.stream_options(), display };
        let mut wanted =
            recordings.enumerate().take_while(|(index, _)| *index == 0 || !options.cancel.is_cancelled());
        wanted.try_for_each(|(index, audio)| {
            streaming.run(&session, audio, &options, |event| results.take(index, &event))
        })
    } else {
        each_event(&mut session, args, recordings, &options, |index, event| results.take(index, &event))
    };
    let is_whole = results.finish();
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
        "this build has no microphone support: in the source folder, run `cargo install --path . --features microphone`; or on Linux, `arecord -q -t raw -f S16_LE -r 16000 | transcribe-cli --raw --stream-chunk-ms 80 -`"
    )
}

fn check_inputs(args: &RunArgs, inputs: &[Input]) -> Result<()> {
    let stdin_reads = args.repeat * inputs.iter().filter(|input| input.path == Path::new("-")).count();
    ensure!(stdin_reads <= 1, Misuse("stdin can be read only once".into()));
    ensure!(args.repeat == 1 || args.stream_chunk_ms == 0, Misuse("a stream cannot be repeated".into()));
    ensure!(args.dump_dir.is_none() || inputs.len() == 1, Misuse("--dump-dir takes one recording".into()));
    Ok(())
}

fn check_formats(
    args: &RunArgs,
    inputs: &[Input],
    printed: Option<Format>,
    destinations: &[Destination],
) -> Result<()> {
    ensure!(
        args.format.len() <= 1 || printed.is_none(),
        Misuse(
            "only one format can be printed; several need --output-dir, and each -o goes by its extension"
                .into()
        )
    );
    let layout = args.layout();
    let files = destinations.iter().filter(|destination| !destination.is_folder());
    for format in printed.into_iter().chain(files.map(|file| file.format)).filter(|_| inputs.len() > 1) {
        let is_timed =
            format.is_subtitles() || format == Format::Tsv || format == Format::Text && layout.times;
        ensure!(
            !is_timed,
            Misuse("subtitles, tables and timed text for several recordings need --output-dir".into())
        );
    }
    let formats =
        Vec::from_iter(printed.into_iter().chain(destinations.iter().map(|destination| destination.format)));
    let has_subtitles = formats.iter().any(|format| format.is_subtitles());
    Ok(layout
        .check(has_subtitles, formats.contains(&Format::Text))
        .map_err(|error| Misuse(error.to_string()))?)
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
