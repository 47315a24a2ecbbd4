//! Transcripts as text and JSON.

use serde_json::{Value, json};

use crate::transcript::{Segment, Transcript, separator};

/// Turns segments into running text as they arrive.
#[derive(Default)]
pub struct TextWriter {
    last: Segment,
}

impl TextWriter {
    /// What to print for the next segment. Each speaker's turn is a line that starts with a label;
    /// without speakers, the parts join up to [`Transcript::text`].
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

/// `S1: ` for the first speaker; nothing if the speaker is not known.
pub fn label(segment: &Segment) -> String {
    segment.speaker.map(|speaker| format!("S{speaker}: ")).unwrap_or_default()
}

/// A JSON object without the fields that are not known.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

fn milliseconds(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

/// The object that `--format json` prints, without `file`.
pub fn json(transcript: &Transcript) -> Value {
    let segment = |segment: &Segment| json!({ "start": milliseconds(segment.start), "end": milliseconds(segment.end), "text": segment.text, "speaker": segment.speaker });
    let mut object = json!({
        "text": transcript.text,
        "language": transcript.language,
        "duration": milliseconds(transcript.duration),
        "segments": transcript.segments.iter().map(segment).map(without_nulls).collect::<Value>(),
    });
    if let Some(raw_text) = &transcript.raw_text {
        object["raw_text"] = raw_text.as_str().into();
    }
    if !transcript.gaps.is_empty() {
        let gaps = transcript.gaps.iter().map(|gap| json!({ "start": milliseconds(gap.start), "end": milliseconds(gap.end), "reason": gap.reason }));
        object["gaps"] = gaps.collect();
    }
    object
}
