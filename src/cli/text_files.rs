//! Text files that users supply: lists of recordings, and vocabularies.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;

/// Whether its start is text, but for a stray character.
pub fn is_text(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start)).is_ok();
    let text = UTF_8.decode(&start).0;
    let is_stray = |c: &char| *c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_whitespace();
    is_read && text.chars().filter(is_stray).count() <= start.len() / 20
}

/// UTF-8, or what a byte-order mark says.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, has_errors) = UTF_8.decode(bytes);
    ensure!(!has_errors && !text.contains('\0'), "the text is in an unknown encoding; save it as UTF-8");
    Ok(text)
}

/// The lines of a text file that are not blank, trimmed. A file without any is a mistake.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(path).with_context(|| path.display().to_string())?;
    let text = decode_text(&bytes).with_context(|| path.display().to_string())?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    ensure!(!lines.is_empty(), "{}: the list is empty", path.display());
    Ok(lines)
}
