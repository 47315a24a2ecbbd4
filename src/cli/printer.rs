//! Printing events in each format. Two of the formats are transcribe.cpp's.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use transcribe::output::{self, Layout, label, without_nulls};
use transcribe::{Error, Event, Model, Options, SAMPLE_RATE, Segment, Timestamps, Timings, Transcript};

use super::format::Format;
use super::inputs::Input;
use super::text_printer::TextPrinter;

/// What is being run.
pub struct RunInfo<'a> {
    pub model: &'a Model,
    pub model_path: &'a Path,
    pub inputs: &'a [Input],
    pub options: &'a Options,
    pub layout: Layout,
    pub load_time: Duration,
}

impl RunInfo<'_> {
    /// transcribe.cpp lists segments only when the model has timed them.
    fn is_timed(&self) -> bool {
        self.model.tells_speakers()
            || self.options.separate_channels
            || self.options.asks_for_speakers()
            || self.model.times_segments() && self.options.timestamps != Timestamps::None
    }
}

pub struct Printer<'a, W> {
    format: Format,
    run: &'a RunInfo<'a>,
    pub out: W,
    text: TextPrinter,
}

/// In milliseconds, to one decimal.
pub fn milliseconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e4).round() / 10.0
}

impl<'a, W: Write> Printer<'a, W> {
    pub fn new(format: Format, run: &'a RunInfo, text: TextPrinter, mut out: W) -> io::Result<Self> {
        if format == Format::BatchJsonl {
            writeln!(out, "{}", json!({ "type": "batch_header", "load_ms": milliseconds(run.load_time) }))?;
        }
        Ok(Self { format, run, out, text })
    }

    pub fn print(&mut self, index: usize, event: &Event) -> io::Result<()> {
        match event {
            Event::Segment(segment) if self.format == Format::Text => {
                write!(self.out, "{}", self.text.next(segment))?
            }
            Event::Finished(Ok(transcript)) => self.finish(index, Some(transcript), None)?,
            Event::Finished(Err(error @ Error::Incomplete(part))) => {
                self.finish(index, Some(part), Some(error))?
            }
            Event::Finished(Err(error)) => self.finish(index, None, Some(error))?,
            _ => {}
        }
        self.out.flush()
    }

    fn finish(
        &mut self,
        index: usize,
        transcript: Option<&Transcript>,
        error: Option<&Error>,
    ) -> io::Result<()> {
        let file = self.run.inputs[index].path.to_string_lossy();
        let count = self.run.inputs.len();
        match self.format {
            Format::Text => write!(self.out, "{}", self.text.finish(transcript.is_some())),
            Format::Srt | Format::Vtt => {
                let layout = Layout { times: false, ..self.run.layout };
                let render = |transcript| output::render_with(transcript, self.format.extension(), &layout);
                let subtitles = transcript.map(render).transpose().map_err(io::Error::other)?;
                write!(self.out, "{}", subtitles.unwrap_or_default())
            }
            Format::Tsv => write!(self.out, "{}", transcript.map(output::tsv).unwrap_or_default()),
            Format::Rttm => {
                let name = self.run.inputs[index].relative.file_stem().unwrap_or_default().to_string_lossy();
                write!(
                    self.out,
                    "{}",
                    transcript.map(|transcript| output::rttm(&name, transcript)).unwrap_or_default()
                )
            }
            Format::Json | Format::Jsonl => self.object(
                &file,
                output::json(transcript.unwrap_or(&Transcript::default())),
                error.map(Error::to_string),
            ),
            Format::BatchJsonl => self.object(
                &file,
                transcript.map_or(json!({ "text": "" }), |transcript| batch_row(transcript, self.run)),
                error.map(status),
            ),
            Format::Report if count == 1 => self.report(&file, transcript, error),
            Format::Report => {
                let note = match (transcript, error) {
                    (None, Some(error)) => format!("  ERROR: {}", status(error)),
                    (Some(_), Some(_)) => "  (truncated)".into(),
                    _ => String::new(),
                };
                writeln!(self.out, "[{}/{count}] {file}{note}", index + 1)?;
                transcript.map_or(Ok(()), |transcript| writeln!(self.out, "  text: {}", transcript.text))
            }
        }
    }

    fn object(&mut self, file: &str, mut fields: Value, error: Option<String>) -> io::Result<()> {
        if let Some(fields) = fields.as_object_mut() {
            fields.shift_insert(0, "file".into(), file.into());
            fields.extend(error.map(|error| ("error".into(), error.into())));
        }
        writeln!(self.out, "{fields}")
    }

    fn report(
        &mut self,
        file: &str,
        transcript: Option<&Transcript>,
        error: Option<&Error>,
    ) -> io::Result<()> {
        let out = &mut self.out;
        let RunInfo { model, model_path, options, .. } = self.run;
        writeln!(out, "audio: {file}")?;
        if let Some(Transcript { duration, .. }) = transcript {
            writeln!(out, "  samples:    {:.0}", duration * f64::from(SAMPLE_RATE))?;
            writeln!(out, "  duration:   {duration:.3} s\n  rate:       {SAMPLE_RATE} Hz")?;
        }
        writeln!(
            out,
            "model: {} -> ok\n  backend:    {} ({})",
            model_path.display(),
            model.backend().name(),
            model.kernels()
        )?;
        writeln!(
            out,
            "  name:       {}\n  license:    {}",
            model.name(),
            model.license().unwrap_or("not stated")
        )?;
        writeln!(out, "run: {}", error.map_or("ok".into(), status))?;
        let Some(transcript) = transcript else { return Ok(()) };
        writeln!(out, "text: {}", if transcript.text.is_empty() { "(empty)" } else { &transcript.text })?;
        for gap in &transcript.gaps {
            writeln!(out, "  note: {gap}")?;
        }
        if let Some(language) =
            transcript.language.as_ref().filter(|_| options.language.is_none() && model.languages().len() > 1)
        {
            writeln!(out, "detected-language: {language}")?;
        }
        if self.run.is_timed() {
            writeln!(out, "segments: {}", transcript.segments.len())?;
            for segment @ Segment { start, end, text, .. } in &transcript.segments {
                writeln!(out, "  [{start:7.2} -> {end:7.2}] {}{text}", label(segment))?;
            }
        }
        let Timings { mel, encode, decode, speakers, .. } = transcript.timings;
        let spent = milliseconds(mel + encode + decode + speakers);
        let duration = transcript.duration;
        writeln!(
            out,
            "  realtime:   {:.0}x ({spent:.1} ms for {duration:.1} s)",
            1e3 * duration / spent.max(0.1)
        )
    }
}

/// An error in the words that scripts written for transcribe.cpp look for.
fn status(error: &Error) -> String {
    match error {
        Error::Incomplete(transcript) => format!("output truncated: {}", transcript.describe_gaps()),
        Error::Audio(reason) => format!("wav: {reason}"),
        other => other.to_string(),
    }
}

fn batch_row(transcript: &Transcript, run: &RunInfo) -> Value {
    let mut row = json!({ "text": transcript.text });
    let time = |seconds: f64| (seconds * 1e3).round() as u64;
    if run.is_timed() {
        let segment = |segment: &Segment| json!({ "t0_ms": time(segment.start), "t1_ms": time(segment.end), "speaker_id": segment.speaker, "text": segment.text });
        row["segments"] = transcript.segments.iter().map(segment).map(without_nulls).collect();
    }
    let turn = |segment: &Segment| {
        Some(
            json!({ "t0_ms": time(segment.start), "t1_ms": time(segment.end), "speaker_id": segment.speaker? }),
        )
    };
    let turns: Vec<_> = transcript.segments.iter().filter_map(turn).collect();
    row["speakers"] = Some(turns).filter(|turns| !turns.is_empty()).into();
    row["raw_text"] = transcript.raw_text.clone().filter(|raw| *raw != transcript.text).into();
    let Timings { mel, encode, decode, .. } = transcript.timings;
    for (name, time) in [("mel_ms", mel), ("encode_ms", encode), ("decode_ms", decode)] {
        row[name] = milliseconds(time).into();
    }
    without_nulls(row)
}
