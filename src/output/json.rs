//! Transcripts and the events of streams as JSON.

use serde_json::{Value, json};

use crate::event::StreamEvent;
use crate::transcript::{Gap, Segment, Transcript, Word};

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

/// A segment as [`json()`] has it.
pub fn segment_json(
    Segment { start, end, speaker, speaker_name, language, text, words, .. }: &Segment,
) -> Value {
    let word = |Word { word, start, end, confidence }: &Word| json!({ "word": word, "start": thousandths(*start), "end": thousandths(*end), "confidence": thousandths((*confidence).into()) });
    let words = (!words.is_empty()).then(|| Value::from_iter(words.iter().map(word)));
    without_nulls(
        json!({ "start": thousandths(*start), "end": thousandths(*end), "text": text, "speaker": speaker, "speaker_name": speaker_name, "language": language, "words": words }),
    )
}

pub(crate) fn gap_json(gap: &Gap) -> Value {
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
        StreamEvent::TurnEnded { time } => ("turn_ended", json!({ "time": thousandths(*time) })),
        StreamEvent::Gap(gap) => ("gap", gap_json(gap)),
    };
    object.as_object_mut().map(|fields| fields.shift_insert(0, "type".into(), kind.into()));
    object
}
