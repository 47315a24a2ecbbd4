//! Text with a line for each speaker's turn.

use super::labels::label;
use crate::transcript::{Segment, separator};

/// Turns segments into running text, without paragraphs, as they arrive.
#[derive(Default)]
pub struct TextWriter {
    last: Segment,
}

impl TextWriter {
    /// What to print for the next segment. Each speaker's turn is a line that starts with a label;
    /// without speakers, the parts join up to [`Transcript::text`](crate::Transcript::text).
    pub fn next(&mut self, segment: &Segment) -> String {
        let last = std::mem::replace(&mut self.last, segment.clone());
        match segment.speaker == last.speaker {
            true => format!("{}{}", separator(&last.text, &segment.text), segment.text),
            false => {
                format!("{}{}{}", if last.text.is_empty() { "" } else { "\n" }, label(segment), segment.text)
            }
        }
    }
}
