//! Taking each recording's events to the screen and to files.

use std::io::{self, Stdout};

use anyhow::Result;
use transcribe::{Error, Event};

use super::format::Format;
use super::printer::{Printer, RunInfo};
use super::progress::Progress;
use super::saving::Destination;
use super::text_printer::{TextPrinter, TextStyle};

pub struct Results<'a> {
    run: &'a RunInfo<'a>,
    screen: Option<Printer<'a, Stdout>>,
    saved: Vec<(Destination, Printer<'a, Vec<u8>>)>,
    progress: Progress,
    finished_inputs: usize,
    /// How many inputs were transcribed whole, and saved.
    whole_inputs: usize,
    any_transcript: bool,
}

impl<'a> Results<'a> {
    pub fn new(
        run: &'a RunInfo,
        printed: Option<Format>,
        destinations: Vec<Destination>,
        is_live: bool,
    ) -> Result<Self> {
        let progress = Progress::new(run.inputs.len(), is_live);
        let shared_style = if run.inputs.len() > 1 { TextStyle::Turns } else { TextStyle::Paragraphs };
        let screen_style = if is_live { TextStyle::Utterances } else { shared_style };
        let text = TextPrinter::new(screen_style, run.layout.times, progress.shares_screen());
        let screen = printed.map(|format| Printer::new(format, run, text, io::stdout())).transpose()?;
        let mut saved = Vec::new();
        for destination in destinations {
            let style = if destination.is_folder() { TextStyle::Paragraphs } else { shared_style };
            let text = TextPrinter::new(style, run.layout.times, false);
            let buffer = Printer::new(destination.format, run, text, Vec::new())?;
            saved.push((destination, buffer));
        }
        Ok(Self { run, screen, saved, progress, finished_inputs: 0, whole_inputs: 0, any_transcript: false })
    }

    pub fn take(&mut self, index: usize, event: &Event) -> Result<()> {
        if let Event::Progress { done, total } = *event {
            self.progress.advance(index, done, total);
            return Ok(());
        }
        for (_, buffer) in &mut self.saved {
            buffer.print(index, event)?;
        }
        self.any_transcript |= matches!(event, Event::Segment(_));
        if let Some(screen) = &mut self.screen {
            match self.progress.suspend(|| screen.print(index, event)) {
                // A reader that has left must not cost the file.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && !self.saved.is_empty() => {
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
        for (destination, buffer) in self.saved.iter_mut().filter(|(destination, _)| destination.is_folder())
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

    /// Whether every input was transcribed whole, and saved.
    pub fn finish(self) -> bool {
        let is_whole = self.whole_inputs == self.run.inputs.len();
        drop(self.progress);
        let left = self.run.inputs.len() - self.finished_inputs;
        if left > 0 && self.run.options.cancel.is_cancelled() {
            tracing::error!("error: cancelled before {left} of {} inputs", self.run.inputs.len());
        }
        let mut is_saved = true;
        // One file that cannot be written must not cost the others.
        for (destination, buffer) in self.saved.iter().filter(|(destination, _)| !destination.is_folder()) {
            if self.any_transcript
                && let Err(error) = destination.save(0, &buffer.out, is_whole)
            {
                tracing::error!("error: {error:#}");
                is_saved = false;
            }
        }
        is_whole && is_saved
    }
}
