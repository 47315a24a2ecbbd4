//! The result of a transcription. Times are seconds from the start of the recording.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// What was said in a recording.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Transcript {
    /// The text of all the segments.
    pub text: String,
    /// For MOSS, the decoder's own output with its tags, one line for each pass.
    pub raw_text: Option<String>,
    /// The code of the language that is spoken most, if it is known.
    pub language: Option<String>,
    /// The length of the recording.
    pub duration: f64,
    /// In order of their starts.
    pub segments: Vec<Segment>,
    /// Empty, except within [`Error::Incomplete`](crate::Error::Incomplete).
    pub gaps: Vec<Gap>,
    /// Where the time went.
    #[serde(skip)]
    pub timings: Timings,
}

/// A stretch of speech.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[non_exhaustive]
pub struct Segment {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// Who speaks, counted from 1, if that is known.
    pub speaker: Option<u32>,
    /// That speaker's name, if the caller gave one.
    pub speaker_name: Option<String>,
    /// The code of the language that is spoken, from a Whisper that knows several.
    pub language: Option<String>,
    /// Never empty, and trimmed.
    pub text: String,
    /// Empty unless word times were asked for.
    #[serde(default)]
    pub words: Vec<Word>,
    /// How the model came to it.
    #[serde(skip)]
    pub decoding: Decoding,
}

/// How a segment was decoded. It is all zero for MOSS, and for streams.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Decoding {
    /// The segment's tokens.
    pub tokens: Vec<u32>,
    /// Over the tokens of its whole chunk.
    pub mean_log_prob: f32,
    /// Whisper's probability that the chunk holds no speech.
    pub no_speech: f32,
    /// Zero unless the tokens were sampled.
    pub temperature: f32,
    /// If Whisper has detected the chunk's language, the code and the probability of each that it knows.
    pub language_probs: Arc<[(String, f32)]>,
}

/// A word, with its punctuation.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[non_exhaustive]
pub struct Word {
    /// Its text, without spaces.
    pub word: String,
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The probability that the model gave it, from 0 to 1.
    pub confidence: f32,
}

/// A stretch of the recording whose speech may be missing from the transcript.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// Why it is missing, for a program.
    pub kind: GapKind,
    /// The same in words, which may change between releases.
    pub reason: String,
}

/// Why there is a [`Gap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GapKind {
    /// The audio is damaged, cut short or unreadable there.
    Damaged,
    /// The work was cancelled.
    Cancelled,
    /// An error, such as a lack of memory, stopped the work on that part.
    Failed,
    /// The model gave no text for some speech.
    Skipped,
    /// The model repeated itself without end.
    Loop,
    /// A word is repeated, and the text may have it too often or too seldom.
    UncountedRepeats,
    /// The speech is in a language that the model lacks, or is not clear.
    ForeignSpeech,
    /// The model placed text where there is no speech.
    MisplacedText,
    /// The token limit cut the text short.
    TokenLimit,
    /// Plain decoding was given more audio than the model takes at once.
    TooLong,
}

/// The time spent on a recording. A step that serves several recordings is divided among them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Timings {
    /// Computing spectrograms.
    pub mel: Duration,
    /// In the encoder.
    pub encode: Duration,
    /// In the decoder.
    pub decode: Duration,
    /// In the speaker model.
    pub speakers: Duration,
    /// From the start of the work until the first token.
    pub first_token: Option<Duration>,
    /// How many tokens were decoded, retries included.
    pub tokens: usize,
    /// How many of those a stream took over from its previous hypothesis.
    pub reused_tokens: usize,
}

impl Timings {
    pub(crate) fn add(&mut self, other: Self) {
        self.mel += other.mel;
        self.encode += other.encode;
        self.decode += other.decode;
        self.speakers += other.speakers;
        self.first_token = self.first_token.into_iter().chain(other.first_token).min();
        self.tokens += other.tokens;
        self.reused_tokens += other.reused_tokens;
    }
}

impl Segment {
    /// The speaker's name, or else `S1` for the first speaker; `None` if the speaker is not known.
    pub fn speaker_label(&self) -> Option<String> {
        let on_one_line = |name: &String| name.replace(char::is_control, " ");
        self.speaker_name.as_ref().map(on_one_line).or_else(|| Some(format!("S{}", self.speaker?)))
    }

    /// Moves its times to those of its words, if it has any.
    pub(crate) fn fit_to_words(&mut self) {
        if let (Some(first), Some(last)) = (self.words.first(), self.words.last()) {
            self.start = first.start;
            self.end = last.end;
        }
    }
}

impl Transcript {
    /// The language whose segments last longest, if any segment names one.
    pub fn most_spoken_language(&self) -> Option<String> {
        let mut seconds = BTreeMap::new();
        for segment in &self.segments {
            if let Some(language) = &segment.language {
                *seconds.entry(language).or_insert(0.0) += segment.end - segment.start;
            }
        }
        seconds.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(language, _)| language.clone())
    }

    /// Appends a segment, and its text.
    pub fn push(&mut self, segment: Segment) {
        self.text += separator(&self.text, &segment.text);
        self.text += &segment.text;
        self.segments.push(segment);
    }

    /// The first gaps, on one line.
    pub fn describe_gaps(&self) -> String {
        const SHOWN: usize = 20;
        let more = (self.gaps.len() > SHOWN).then(|| format!("and {} more", self.gaps.len() - SHOWN));
        self.gaps.iter().take(SHOWN).map(Gap::to_string).chain(more).collect::<Vec<_>>().join("; ")
    }
}

/// What goes between two texts: a space, except within scripts that are written without.
pub(crate) fn separator(before: &str, after: &str) -> &'static str {
    match (before.chars().next_back(), after.chars().next()) {
        (Some(last), Some(first)) if !(is_unspaced(last) && is_unspaced(first)) => " ",
        _ => "",
    }
}

/// Splits before each space, and each character of a script without spaces. A word keeps the space
/// before it, and the first gets one.
pub(crate) fn written_words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for c in " ".chars().filter(|_| !text.is_empty() && !text.starts_with(is_unspaced)).chain(text.chars()) {
        match words
            .last_mut()
            .filter(|last| c != ' ' && (*last == " " || !(is_unspaced(c) && c.is_alphanumeric())))
        {
            Some(last) => last.push(c),
            None => words.push(c.into()),
        }
    }
    words
}

/// How well a text compresses, which tells how much it repeats itself.
pub fn compression_ratio(text: &str) -> f32 {
    text.len() as f32 / miniz_oxide::deflate::compress_to_vec_zlib(text.as_bytes(), 6).len() as f32
}

/// Chinese and Japanese characters, and their punctuation.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3000}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')
}

impl Gap {
    pub(crate) fn new(kind: GapKind, span: Range<f64>, reason: impl Into<String>) -> Self {
        Self { start: span.start, end: span.end, kind, reason: reason.into() }
    }

    /// What is left of a recording, `duration` long if that is known, when its work stops at `start`.
    pub fn cancelled(start: f64, duration: Option<f64>) -> Self {
        Self::new(GapKind::Cancelled, start..duration.unwrap_or(start), "the work was cancelled")
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.end > self.start {
            true => write!(f, "from {:.2} s to {:.2} s, {}", self.start, self.end, self.reason),
            false => write!(f, "at {:.2} s, {}", self.start, self.reason),
        }
    }
}
