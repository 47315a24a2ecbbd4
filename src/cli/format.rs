//! The output formats, and their file extensions.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Paragraphs; also txt
    #[value(alias = "txt")]
    Text,
    /// SubRip subtitles
    Srt,
    /// WebVTT subtitles
    Vtt,
    /// A table for a spreadsheet
    Tsv,
    /// Segments with their times; when printed, an object on each line
    Json,
    /// An object on each line
    Jsonl,
    /// Who speaks when
    Rttm,
    /// transcribe.cpp's report
    Report,
    #[value(skip)]
    BatchJsonl,
}

impl Format {
    /// Those that a file's extension can stand for.
    pub const OF_FILES: [Self; 7] =
        [Self::Text, Self::Srt, Self::Vtt, Self::Tsv, Self::Json, Self::Jsonl, Self::Rttm];

    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::OF_FILES.into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Text | Self::Report => "txt",
            Self::Json | Self::BatchJsonl => "json",
            Self::Jsonl => "jsonl",
            Self::Srt => "srt",
            Self::Vtt => "vtt",
            Self::Tsv => "tsv",
            Self::Rttm => "rttm",
        }
    }

    pub fn is_subtitles(self) -> bool {
        matches!(self, Self::Srt | Self::Vtt)
    }
}
