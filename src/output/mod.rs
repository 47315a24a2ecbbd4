//! Transcripts as text, JSON, subtitles, TSV and RTTM, for the command line, the server and other
//! programs.

mod cues;
mod dialogue;
mod function_words;
mod labels;
mod layout;
mod paragraphs;
mod phrasing;
mod render;
mod subtitles;
mod tsv;

use serde_json::{Value, json};

pub use labels::label;
pub use layout::Layout;
pub use paragraphs::ParagraphWriter;
pub use render::{render, render_with, text};
pub use subtitles::{srt, vtt};
pub use tsv::tsv;

use crate::event::StreamEvent;
pub use crate::transcript::compression_ratio;
use crate::transcript::{Gap, Segment, Transcript, Word, separator};

/// Turns segments into running text, without paragraphs, as they arrive.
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

/// A JSON object without the fields that are not known.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

pub(crate) fn thousandths(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

/// The object that `--format json` prints, without `file`.
pub fn json(transcript: &Transcript) -> Value {
    let mut object = json!({
        "text": transcript.text,
        "language": transcript.language,
        "duration": thousandths(transcript.duration),
        "segments": transcript.segments.iter().map(segment_json).collect::<Value>(),
    });
    if let Some(raw_text) = &transcript.raw_text {
        object["raw_text"] = raw_text.as_str().into();
    }
    if !transcript.gaps.is_empty() {
        object["gaps"] = transcript.gaps.iter().map(gap_json).collect();
    }
    object
}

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

/// A segment as [`json`] has it.
pub fn segment_json(
    Segment { start, end, speaker, speaker_name, language, text, words, .. }: &Segment,
) -> Value {
    let word = |Word { word, start, end, confidence }: &Word| json!({ "word": word, "start": thousandths(*start), "end": thousandths(*end), "confidence": thousandths((*confidence).into()) });
    let words = (!words.is_empty()).then(|| Value::from_iter(words.iter().map(word)));
    without_nulls(
        json!({ "start": thousandths(*start), "end": thousandths(*end), "text": text, "speaker": speaker, "speaker_name": speaker_name, "language": language, "words": words }),
    )
}

fn gap_json(gap: &Gap) -> Value {
    json!({ "start": thousandths(gap.start), "end": thousandths(gap.end), "kind": gap.kind, "reason": gap.reason })
}

/// An event of a stream as an object with a `type`.
pub fn stream_json(event: &StreamEvent) -> Value {
    let (kind, mut object) = match event {
        StreamEvent::Started { time } => ("started", json!({ "time": thousandths(*time) })),
        StreamEvent::Partial { committed, tentative, time } => {
            ("partial", json!({ "committed": committed, "tentative": tentative, "time": thousandths(*time) }))
        }
        StreamEvent::Final(segment) => ("final", segment_json(segment)),
        StreamEvent::Dropped { time } => ("dropped", json!({ "time": thousandths(*time) })),
        StreamEvent::Gap(gap) => ("gap", gap_json(gap)),
    };
    object.as_object_mut().map(|fields| fields.shift_insert(0, "type".into(), kind.into()));
    object
}
