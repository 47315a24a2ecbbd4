//! Running audio through a stream, and showing its events.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;
use transcribe::{
    Audio, Cancel, Error, Event, Options, SAMPLE_RATE, Session, StreamEvent, StreamOptions, Transcript,
    output,
};

use super::format::Format;

/// What is shown of a stream beyond its final segments.
#[derive(Clone, Copy, PartialEq)]
pub enum Display {
    Nothing,
    /// The open utterance, updated in place.
    Line,
    /// Every event.
    JsonLines,
    /// transcribe.cpp's line for each partial.
    Report,
}

impl Display {
    pub fn for_format(format: Format) -> Self {
        match format {
            Format::Text if io::stdout().is_terminal() => Self::Line,
            Format::Json | Format::Jsonl => Self::JsonLines,
            Format::Report => Self::Report,
            _ => Self::Nothing,
        }
    }

    fn show(self, event: &StreamEvent, chunk: usize) -> io::Result<()> {
        let out = &mut io::stdout().lock();
        match (self, event) {
            (Self::JsonLines, event) => writeln!(out, "{}", output::stream_json(event))?,
            (Self::Report, StreamEvent::Partial { committed, tentative, time }) => {
                writeln!(
                    out,
                    "  feed[{chunk:2}]: input={:.0} ms buffered=0 ms  partial={}",
                    time * 1e3,
                    json!(format!("{committed}{tentative}"))
                )?;
            }
            (Self::Line, StreamEvent::Partial { committed, tentative, .. }) => {
                // Only the end is shown, since a line that wraps could not be wiped.
                let mut line = format!("{committed}\0{tentative}");
                let columns = usize::from(console::Term::stdout().size().1);
                while console::measure_text_width(&line) >= columns.max(2) {
                    line.remove(0);
                }
                let (committed, tentative) = line.split_once('\0').unwrap_or(("", &line));
                write!(out, "\r\x1b[K{committed}{}", console::style(tentative).dim())?;
            }
            (Self::Line, StreamEvent::Final(_) | StreamEvent::Dropped { .. }) => write!(out, "\r\x1b[K")?,
            _ => {}
        }
        out.flush()
    }
}

/// How recordings are streamed.
pub struct Streaming {
    pub chunk_ms: usize,
    pub options: StreamOptions,
    pub display: Display,
}

impl Streaming {
    /// Gives `handle` the same events as transcribing the recording whole would.
    pub fn run(
        &self,
        session: &Session,
        audio: transcribe::Result<Audio>,
        options: &Options,
        mut handle: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let mut audio = match audio {
            Ok(audio) => audio,
            Err(error) => return handle(Event::Finished(Err(error))),
        };
        // After Ctrl-C, what has been fed is still finished; so the stream is not what gets cancelled.
        let stream_options = Options { cancel: Cancel::default(), ..options.clone() };
        let mut stream = session.stream(&stream_options, &self.options)?;
        let len = self.chunk_ms * SAMPLE_RATE as usize / 1000;
        let mut transcript = Transcript::default();
        let mut samples = Vec::new();
        let mut chunk = 0;
        loop {
            while samples.len() < len && !options.cancel.is_cancelled() && audio.read(&mut samples) {}
            let fed: Vec<_> = samples.drain(..len.min(samples.len())).collect();
            transcript.duration += fed.len() as f64 / f64::from(SAMPLE_RATE);
            for event in if fed.is_empty() { stream.finish() } else { stream.feed(&fed) }? {
                // If the output has failed, `handle` finds that out, and knows what to save.
                let _ = self.display.show(&event, chunk);
                match event {
                    StreamEvent::Final(segment) => {
                        transcript.push(segment.clone());
                        handle(Event::Segment(segment))?;
                    }
                    StreamEvent::Gap(gap) => transcript.gaps.push(gap),
                    _ => {}
                }
            }
            if fed.is_empty() {
                break;
            }
            chunk += 1;
        }
        transcript.gaps.extend_from_slice(audio.damage());
        if options.cancel.is_cancelled() {
            transcript.gaps.push(transcribe::Gap::cancelled(transcript.duration, audio.duration()));
        }
        transcript.timings = stream.timings();
        transcript.language = transcript.most_spoken_language().or(stream.language());
        handle(Event::Finished(if transcript.gaps.is_empty() {
            Ok(transcript)
        } else {
            Err(Error::Incomplete(Box::new(transcript)))
        }))
    }
}
