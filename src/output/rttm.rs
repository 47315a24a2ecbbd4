//! RTTM, which tools that score speaker labels read.

use crate::transcript::{Segment, Transcript};

/// Who speaks when, as NIST's RTTM. `name` identifies the recording.
pub fn rttm(name: &str, transcript: &Transcript) -> String {
    let field = |text: &str| text.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    let name = field(name);
    let line = |segment @ Segment { start, end, .. }: &Segment| {
        let speaker = segment.speaker_label().map_or("<NA>".into(), |label| field(&label));
        format!("SPEAKER {name} 1 {start:.3} {:.3} <NA> <NA> {speaker} <NA> <NA>\n", end - start)
    };
    transcript.segments.iter().map(line).collect()
}
