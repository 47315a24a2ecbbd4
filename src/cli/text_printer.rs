//! The ways in which text is printed as its segments arrive.

use transcribe::Segment;
use transcribe::output::{ParagraphWriter, TextWriter};

#[derive(Clone, Copy, PartialEq)]
pub enum TextStyle {
    Paragraphs,
    /// For several recordings in one output: a line for each, or for each speaker's turn.
    Turns,
    /// For live speech: a line for each utterance.
    Utterances,
}

pub struct TextPrinter {
    style: TextStyle,
    shows_times: bool,
    /// A progress bar would wipe out an unfinished line.
    holds_lines: bool,
    paragraphs: ParagraphWriter,
    turns: TextWriter,
    held: String,
}

impl TextPrinter {
    pub fn new(style: TextStyle, shows_times: bool, holds_lines: bool) -> Self {
        let paragraphs = ParagraphWriter::new(shows_times);
        Self {
            style,
            shows_times,
            holds_lines,
            paragraphs,
            turns: TextWriter::default(),
            held: String::new(),
        }
    }

    /// What to print for the next segment.
    pub fn next(&mut self, segment: &Segment) -> String {
        self.held += &match self.style {
            TextStyle::Paragraphs => self.paragraphs.next(segment),
            TextStyle::Turns => self.turns.next(segment),
            TextStyle::Utterances => ParagraphWriter::new(self.shows_times).next(segment) + "\n",
        };
        let whole_lines = self.held.rfind('\n').map_or(0, |end| end + 1);
        let ready = if self.holds_lines { whole_lines } else { self.held.len() };
        self.held.drain(..ready).collect()
    }

    /// What to print at the end of a recording. Among several, even a failed one keeps its line.
    pub fn finish(&mut self, has_transcript: bool) -> String {
        let last = std::mem::replace(self, Self::new(self.style, self.shows_times, self.holds_lines));
        match self.style {
            TextStyle::Paragraphs if !has_transcript => last.held,
            TextStyle::Paragraphs | TextStyle::Turns => last.held + "\n",
            TextStyle::Utterances => last.held,
        }
    }
}
