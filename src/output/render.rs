//! Choosing a format by its name, for Python and C.

use super::{json, rttm, srt, text, vtt};
use crate::error::{Error, Result};
use crate::transcript::Transcript;

/// The transcript in the format of that name: `text` or `txt`, `json`, `srt`, `vtt` or `rttm`.
pub fn render(transcript: &Transcript, format: &str) -> Result<String> {
    match format {
        "text" | "txt" => Ok(text(transcript)),
        "json" => Ok(json(transcript).to_string()),
        "srt" => Ok(srt(transcript)),
        "vtt" => Ok(vtt(transcript)),
        "rttm" => Ok(rttm("recording", transcript)),
        _ => {
            Err(Error::Unsupported(format!("the formats are text, json, srt, vtt and rttm, not {format:?}")))
        }
    }
}
