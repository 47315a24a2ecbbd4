//! Choosing among a file's audio tracks.

use std::fmt;
use std::str::FromStr;

use isolang::Language;

use super::decoded::{Decoded, Sound};
use crate::error::{Error, Result, ensure};

/// A track is silent if no sample reaches this, which is -60 dBFS.
const AUDIBLE: f32 = 1e-3;

/// An audio track of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Track {
    /// Its place among the audio tracks, from 1.
    pub number: usize,
    /// Its language, as the file spells it.
    pub language: Option<String>,
    /// Whether the file marks it as the one to play.
    pub is_default: bool,
    /// The container's own number for it, and name for its codec.
    pub(crate) id: Option<u32>,
    pub(crate) codec: Option<String>,
}

impl Track {
    pub(super) fn new(index: usize) -> Self {
        Self { number: index + 1, language: None, is_default: false, id: None, codec: None }
    }

    /// Takes `tag` for its language, unless that says nothing or is no language tag.
    pub(super) fn in_language(self, tag: &str) -> Self {
        let is_tag =
            (2..=35).contains(&tag.len()) && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        Self { language: (is_tag && tag != "und").then(|| tag.to_owned()), ..self }
    }

    /// `de` is also `ger`, `deu` and `de-AT`; but `de-AT` is only itself.
    fn speaks(&self, wanted: &str) -> bool {
        self.language.as_ref().is_some_and(|tag| {
            let primary = tag.split('-').next().unwrap_or(tag);
            tag.eq_ignore_ascii_case(wanted) || shortest_code(primary) == shortest_code(wanted)
        })
    }
}

fn shortest_code(code: &str) -> String {
    let code = code.to_lowercase();
    // Matroska and MPEG-TS use ISO 639-2's bibliographic codes, such as `ger`.
    let language = Language::from_639_2b(&code).or_else(|| Language::from_639_3(&code));
    language.and_then(|language| language.to_639_1()).map_or(code, str::to_owned)
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.language.iter().try_for_each(|language| write!(f, " ({language})"))
    }
}

/// Which audio track to take. It parses from a number or a language.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TrackChoice {
    /// The default track; or, if that is silent or unreadable, the first that is neither.
    #[default]
    Auto,
    /// This one, counted from 1.
    Number(usize),
    /// As `Auto`, among the tracks in this language, such as `de` or `ger`.
    Language(String),
}

impl FromStr for TrackChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            Err(_) if text.starts_with(|c: char| c.is_ascii_alphabetic()) => Ok(Self::Language(text.into())),
            _ => Err(Error::Unsupported("a track is a number from 1, or a language such as de".into())),
        }
    }
}

impl TrackChoice {
    /// The tracks that fit, the default one first. There is at least one.
    pub(super) fn candidates<'a>(&self, tracks: &'a [Track]) -> Result<Vec<&'a Track>> {
        ensure!(!tracks.is_empty(), Audio, "the file has no audio track");
        let (mut candidates, wanted) = match self {
            Self::Auto => (Vec::from_iter(tracks), String::new()),
            Self::Number(number) => (Vec::from_iter(tracks.get(number.wrapping_sub(1))), number.to_string()),
            Self::Language(code) => (
                tracks.iter().filter(|track| track.speaks(code)).collect(),
                format!("in the language {code}"),
            ),
        };
        ensure!(!candidates.is_empty(), Audio, "the file has no audio track {wanted}, only {}", list(tracks));
        candidates.sort_by_key(|track| !track.is_default);
        Ok(candidates)
    }
}

pub fn list(tracks: &[Track]) -> String {
    Vec::from_iter(tracks.iter().map(Track::to_string)).join(", ")
}

/// The first of `candidates` that can be read and is not silent, with `notes` on those before it. If all
/// are silent, the first.
pub fn first_audible<'a>(
    candidates: &[&'a Track],
    decode: impl Fn(&Track) -> Result<Sound>,
    notes: &mut Vec<String>,
) -> Result<&'a Track> {
    let is_audible = |decoded: Decoded| matches!(decoded, Decoded::Run(run) if run.samples.iter().any(|sample| sample.abs() >= AUDIBLE));
    let mut failure = None;
    for &track in candidates {
        match decode(track).map(|mut sound| sound.runs.any(is_audible)) {
            Ok(true) => return Ok(track),
            Ok(false) => notes.push(format!("track {} is silent", track.number)),
            Err(Error::Audio(reason)) => {
                notes.push(format!("track {} cannot be read ({reason})", track.number));
                failure.get_or_insert(Error::Audio(reason));
            }
            Err(error) => return Err(error),
        }
    }
    // A silent track is no answer while another may hold the speech.
    failure.map_or(Ok(candidates[0]), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_is_found_by_any_of_its_codes() {
        let speaks = |tag: &str, wanted: &str| Track::new(0).in_language(tag).speaks(wanted);
        for (tag, wanted) in
            [("ger", "de"), ("deu", "GER"), ("de-AT", "deu"), ("pt-BR", "pt-br"), ("spa", "es")]
        {
            assert!(speaks(tag, wanted), "{tag}, {wanted}");
        }
        for (tag, wanted) in [("ger", "en"), ("und", "und"), ("pt-PT", "pt-BR"), ("ger", "ge")] {
            assert!(!speaks(tag, wanted), "{tag}, {wanted}");
        }
    }
}
