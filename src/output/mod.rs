//! Transcripts as text and JSON.

use serde_json::{Value, json};

use crate::transcript::{Segment, Transcript, separator};

/// Turns segments into running text as they arrive.
#[derive(Default)]
pub struct TextWriter {
    last: String,
}

impl TextWriter {
    /// What to print for the next segment. The parts join up to [`Transcript::text`].
    pub fn next(&mut self, segment: &Segment) -> String {
        let text = format!("{}{}", separator(&self.last, &segment.text), segment.text);
        self.last.clone_from(&segment.text);
        text
    }
}

fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

/// The object that `--format json` prints, without `file`.
pub fn json(transcript: &Transcript) -> Value {
    let segment = |segment: &Segment| json!({ "start": milliseconds(segment.start), "end": milliseconds(segment.end), "text": segment.text });
    let mut object = json!({
        "text": transcript.text,
        "language": transcript.language,
        "duration": milliseconds(transcript.duration),
        "segments": transcript.segments.iter().map(segment).collect::<Value>(),
    });
    if !transcript.gaps.is_empty() {
        let gaps = transcript.gaps.iter().map(|gap| json!({ "start": milliseconds(gap.start), "end": milliseconds(gap.end), "reason": gap.reason }));
        object["gaps"] = gaps.collect();
    }
    object
}
