//! How a speaker is shown before their text.

use crate::transcript::Segment;

/// The speaker's name and a colon, or `S1: ` for the first speaker; nothing if the speaker is not known.
pub fn label(segment: &Segment) -> String {
    segment.speaker_label().map(|label| label + ": ").unwrap_or_default()
}
