//! The output formats, and their file extensions.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// The words
    Text,
    /// An object on each line, with times
    Json,
    /// SubRip subtitles
    Srt,
    /// WebVTT subtitles
    Vtt,
    /// Who speaks when
    Rttm,
    /// transcribe.cpp's report
    Report,
    #[value(skip)]
    BatchJsonl,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" => Some(Self::Text),
            "json" | "jsonl" => Some(Self::Json),
            "srt" => Some(Self::Srt),
            "vtt" => Some(Self::Vtt),
            "rttm" => Some(Self::Rttm),
            _ => None,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Text | Self::Report => "txt",
            Self::Json | Self::BatchJsonl => "json",
            Self::Srt => "srt",
            Self::Vtt => "vtt",
            Self::Rttm => "rttm",
        }
    }
}
