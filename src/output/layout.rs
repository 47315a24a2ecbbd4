//! What a caller can choose about the look of text and subtitles.

use crate::error::{Result, ensure};

pub const MOST_LINES: usize = 3;

/// Start from the default: `Layout { line_count: Some(1), ..Layout::default() }`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// The most characters in a line of subtitles, from 8 to 120. If not set it is 42, or 16 in Chinese and 13 in
    /// Japanese.
    pub line_length: Option<usize>,
    /// The most lines in a cue, from 1 to 3; 2 if not set.
    pub line_count: Option<usize>,
    /// Start each paragraph of text with its time.
    pub times: bool,
}

impl Layout {
    /// Refuses what is out of range, or is for none of the formats that are wanted.
    pub fn check(&self, has_subtitles: bool, has_text: bool) -> Result<()> {
        let Self { line_length, line_count, times } = *self;
        ensure!(
            line_length.is_none_or(|length| (8..=120).contains(&length)),
            Unsupported,
            "a line's length must be from 8 to 120"
        );
        ensure!(
            line_count.is_none_or(|count| (1..=MOST_LINES).contains(&count)),
            Unsupported,
            "a cue can have from 1 to {MOST_LINES} lines"
        );
        ensure!(
            has_subtitles || line_length.or(line_count).is_none(),
            Unsupported,
            "a line length or count is only for srt and vtt"
        );
        ensure!(has_text || !times, Unsupported, "the times of paragraphs are only for text");
        Ok(())
    }
}
