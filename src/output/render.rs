//! Choosing a format by its name.

use super::json::json;
use super::layout::Layout;
use super::paragraphs::ParagraphWriter;
use super::rttm::rttm;
use super::subtitles::{srt_with, vtt_with};
use super::tsv::tsv;
use crate::error::{Error, Result};
use crate::transcript::Transcript;

/// The transcript in the format of that name: `text` or `txt`, `json`, `srt`, `vtt`, `tsv` or `rttm`.
pub fn render(transcript: &Transcript, format: &str) -> Result<String> {
    render_with(transcript, format, &Layout::default())
}

/// The same in a chosen layout. What the format has no use for is refused.
pub fn render_with(transcript: &Transcript, format: &str, layout: &Layout) -> Result<String> {
    layout.check(matches!(format, "srt" | "vtt"), matches!(format, "text" | "txt"))?;
    match format {
        "text" | "txt" => Ok(paragraphs(transcript, layout.times)),
        "json" => Ok(json(transcript).to_string()),
        "srt" => Ok(srt_with(transcript, layout)),
        "vtt" => Ok(vtt_with(transcript, layout)),
        "tsv" => Ok(tsv(transcript)),
        "rttm" => Ok(rttm("recording", transcript)),
        _ => Err(Error::Unsupported(format!(
            "the formats are text, json, srt, vtt, tsv and rttm, not {format:?}"
        ))),
    }
}

/// The transcript in paragraphs.
pub fn text(transcript: &Transcript) -> String {
    paragraphs(transcript, false)
}

fn paragraphs(transcript: &Transcript, shows_times: bool) -> String {
    let mut writer = ParagraphWriter::new(shows_times);
    transcript.segments.iter().map(|segment| writer.next(segment)).collect()
}
