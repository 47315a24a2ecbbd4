//! A stream's events as the Realtime API's items. An item is a turn, which ends at a pause or at the
//! client's commit. Its deltas join up to its transcript.

use serde_json::{Value, json};

use crate::output::{gap_json, segment_json};
use crate::server::responses::{languages, usage};
use crate::transcript::separator;
use crate::{Gap, Segment, StreamEvent};

const TRANSCRIPTION: &str = "conversation.item.input_audio_transcription";

#[derive(Default)]
pub struct Items {
    detects_turns: bool,
    number: u64,
    /// The one that is being spoken, once it is known.
    pub language: Option<String>,
    /// Seconds of audio: in all, before the current stream, and before the open item.
    heard: f64,
    offset: f64,
    opened: f64,
    open: Item,
}

#[derive(Default)]
struct Item {
    has_speech: bool,
    /// All its deltas, and how many bytes of them are the open utterance's.
    text: String,
    sent: usize,
    segments: Vec<Segment>,
    gaps: Vec<Gap>,
}

/// An event with its times counted from the start of the session.
fn later(mut event: StreamEvent, offset: f64) -> StreamEvent {
    let times = match &mut event {
        StreamEvent::Started { time }
        | StreamEvent::Partial { time, .. }
        | StreamEvent::Dropped { time }
        | StreamEvent::TurnEnded { time } => {
            vec![time]
        }
        StreamEvent::Gap(Gap { start, end, .. }) => vec![start, end],
        StreamEvent::Final(Segment { start, end, words, .. }) => {
            words.iter_mut().flat_map(|word| [&mut word.start, &mut word.end]).chain([start, end]).collect()
        }
    };
    times.into_iter().for_each(|time| *time += offset);
    event
}

impl Items {
    pub fn new(detects_turns: bool) -> Self {
        Self { detects_turns, ..Self::default() }
    }

    /// For a new stream, whose times start at zero.
    pub fn restart(&mut self, detects_turns: bool) {
        let heard = self.heard;
        let number = self.number + u64::from(self.open.has_speech);
        *self = Self { number, heard, offset: heard, opened: heard, ..Self::new(detects_turns) };
    }

    /// The events that came of `seconds` more audio.
    pub fn translate(
        &mut self,
        events: Vec<StreamEvent>,
        seconds: f64,
        is_end: bool,
        with_tentative: bool,
    ) -> Vec<Value> {
        self.heard += seconds;
        let mut replies = Vec::new();
        for event in events {
            match later(event, self.offset) {
                StreamEvent::Started { time } => {
                    if self.detects_turns && !self.open.has_speech {
                        replies.push(self.timed("speech_started", "audio_start_ms", time));
                    }
                    self.open.has_speech = true;
                }
                StreamEvent::Partial { committed, tentative, .. } => {
                    replies.extend(self.delta(&committed));
                    if with_tentative {
                        replies.push(
                            self.event(&format!("{TRANSCRIPTION}.tentative"), json!({ "text": tentative })),
                        );
                    }
                }
                StreamEvent::Gap(gap) => self.open.gaps.push(gap),
                StreamEvent::Final(segment) => {
                    replies.extend(self.delta(&segment.text));
                    self.open.segments.push(segment);
                    self.open.sent = 0;
                }
                StreamEvent::Dropped { .. } => self.open.sent = 0,
                StreamEvent::TurnEnded { time } => {
                    replies.push(self.timed("speech_stopped", "audio_end_ms", time));
                    replies.extend(self.complete());
                }
            }
        }
        if is_end && self.open.has_speech {
            replies.extend(self.complete());
        }
        replies
    }

    /// Closes the open item. One that lacks some of its speech has failed.
    pub fn complete(&mut self) -> Vec<Value> {
        let previous = self.number.checked_sub(1).map(|number| format!("item_{number}"));
        let committed = self.event("input_audio_buffer.committed", json!({ "previous_item_id": previous }));
        let Item { text, segments, gaps, .. } = std::mem::take(&mut self.open);
        let (outcome, mut fields) = match gaps.first() {
            None => ("completed", json!({ "usage": usage(self.heard - self.opened) })),
            Some(gap) => {
                let error = json!({ "type": "transcription_error", "code": "transcript_incomplete", "message": gap.to_string() });
                ("failed", json!({ "error": error, "gaps": Value::from_iter(gaps.iter().map(gap_json)) }))
            }
        };
        let spoken = segments.iter().find_map(|segment| segment.language.as_deref());
        fields["languages"] = languages(spoken.or(self.language.as_deref()));
        fields["content_index"] = 0.into();
        fields["transcript"] = text.into();
        fields["segments"] = segments.iter().map(segment_json).collect();
        let result = self.event(&format!("{TRANSCRIPTION}.{outcome}"), fields);
        self.number += 1;
        self.opened = self.heard;
        vec![committed, result]
    }

    /// What is new in the open utterance's committed text.
    fn delta(&mut self, committed: &str) -> Option<Value> {
        let new = committed.get(self.open.sent..).filter(|new| !new.is_empty())?;
        let delta =
            format!("{}{new}", if self.open.sent == 0 { separator(&self.open.text, new) } else { "" });
        self.open.text += &delta;
        self.open.sent = committed.len();
        Some(self.event(&format!("{TRANSCRIPTION}.delta"), json!({ "content_index": 0, "delta": delta })))
    }

    fn timed(&self, kind: &str, field: &str, time: f64) -> Value {
        self.event(&format!("input_audio_buffer.{kind}"), json!({ field: (time * 1e3).round() as u64 }))
    }

    fn event(&self, kind: &str, mut fields: Value) -> Value {
        fields["type"] = kind.into();
        fields["item_id"] = format!("item_{}", self.number).into();
        fields
    }
}
