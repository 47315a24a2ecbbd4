//! Transcripts as text, JSON, subtitles, TSV and RTTM, for the command line, the server and other programs.

// Subtitles go from `phrasing` through `dialogue` to `cues`, and `subtitles` writes those.
mod cues;
mod dialogue;
mod function_words;
mod json;
mod labels;
mod layout;
mod paragraphs;
mod phrasing;
mod render;
mod rttm;
mod subtitles;
mod tsv;
mod turns;

#[cfg(feature = "server")]
pub(crate) use json::{gap_json, thousandths};
pub use json::{json, segment_json, stream_json, without_nulls};
pub use labels::label;
pub use layout::Layout;
pub use paragraphs::ParagraphWriter;
pub use render::{render, render_with, text};
pub use rttm::rttm;
pub use subtitles::{srt, vtt};
pub use tsv::tsv;
pub use turns::TextWriter;

pub use crate::transcript::compression_ratio;
