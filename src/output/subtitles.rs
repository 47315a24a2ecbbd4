//! SRT and WebVTT.

use std::fmt::Write;

use super::cues::{Line, cues};
use super::labels::label;
use super::layout::Layout;
use crate::transcript::{Segment, Transcript};

/// The transcript as SubRip. Time its words for the best cues.
pub fn srt(transcript: &Transcript) -> String {
    srt_with(transcript, &Layout::default())
}

/// The transcript as WebVTT. Time its words for the best cues.
pub fn vtt(transcript: &Transcript) -> String {
    vtt_with(transcript, &Layout::default())
}

pub(super) fn srt_with(transcript: &Transcript, layout: &Layout) -> String {
    // SubRip has no escapes of its own. Some players show these as they are, but all would take the originals for styling.
    let escape =
        |text: String| text.replace('<', "&lt;").replace('>', "&gt;").replace('{', "(").replace('}', ")");
    let mut file = String::new();
    for (cue, number) in cues(transcript, layout, true).into_iter().zip(1..) {
        let _ = writeln!(file, "{number}\n{} --> {}", clock(cue.start, ','), clock(cue.end, ','));
        for Line { speaker_of, text } in cue.lines {
            let _ = writeln!(file, "{}", escape(speaker_of.map(label).unwrap_or_default() + &text));
        }
        file.push('\n');
    }
    file
}

pub(super) fn vtt_with(transcript: &Transcript, layout: &Layout) -> String {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut file = String::from("WEBVTT\n\n");
    for cue in cues(transcript, layout, false) {
        let _ = write!(file, "{} --> {}", clock(cue.start, '.'), clock(cue.end, '.'));
        let turns = Vec::from_iter(cue.lines.chunk_by(|_, next| next.speaker_of.is_none()));
        for lines in &turns {
            let text = escape(&Vec::from_iter(lines.iter().map(|line| line.text.as_str())).join("\n"));
            // Only a voice that has the whole cue may go without an end tag.
            let end_tag = if turns.len() > 1 { "</v>" } else { "" };
            let _ = match lines[0].speaker_of.and_then(Segment::speaker_label) {
                Some(name) => write!(file, "\n<v {}>{text}{end_tag}", escape(&name)),
                None => write!(file, "\n{text}"),
            };
        }
        file += "\n\n";
    }
    file
}

fn clock(ms: u64, point: char) -> String {
    format!("{:02}:{:02}:{:02}{point}{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1_000 % 60, ms % 1_000)
}
