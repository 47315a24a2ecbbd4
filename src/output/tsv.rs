//! Segments as a table for a spreadsheet.

use crate::transcript::{Segment, Transcript};

/// A row for each segment, under a heading. Times are whole milliseconds, which no locale reads differently.
pub fn tsv(transcript: &Transcript) -> String {
    let row = |segment: &Segment| {
        let [start, end] = [segment.start, segment.end].map(|seconds| (seconds * 1e3).round() as u64);
        let speaker =
            segment.speaker_name.as_deref().map(cell).or(segment.speaker_label()).unwrap_or_default();
        format!("{start}\t{end}\t{speaker}\t{}\n", cell(&segment.text))
    };
    std::iter::once("start\tend\tspeaker\ttext\n".to_owned())
        .chain(transcript.segments.iter().map(row))
        .collect()
}

/// An apostrophe keeps a spreadsheet from taking text for a formula, a number or a date.
fn cell(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let text = text.trim();
    let is_formula = text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_short = text.split(' ').count() <= 3 && text.ends_with(char::is_alphanumeric);
    let is_value = is_short && text.contains(char::is_numeric)
        || ["true", "false"].contains(&text.to_lowercase().as_str());
    let mark = if is_formula || is_value || !text.contains(char::is_alphabetic) { "'" } else { "" };
    if text.contains('"') {
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{mark}{text}")
    }
}
