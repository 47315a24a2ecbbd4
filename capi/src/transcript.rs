//! Reading a transcript.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use transcribe::{Segment, Transcript, output};

use crate::boundary::{c_string, free, guard, required, text, tgguf_status};

/// What was said in a recording. The strings and arrays that it gives last until it is freed.
pub struct tgguf_transcript {
    transcript: Transcript,
    text: *const c_char,
    language: *const c_char,
    segments: Vec<tgguf_span>,
    words: Vec<tgguf_span>,
    gaps: Vec<tgguf_span>,
    /// What all those point to.
    strings: Vec<CString>,
}

/// A segment, a word or a gap. Times are seconds from the start of the recording.
#[repr(C)]
pub struct tgguf_span {
    pub start: f64,
    pub end: f64,
    /// For a gap, why it is missing.
    pub text: *const c_char,
    /// Counted from 1; 0 if it is not known.
    pub speaker: u32,
}

impl tgguf_transcript {
    pub fn new(transcript: Transcript) -> Self {
        let mut strings = Vec::new();
        let text = keep(&mut strings, &transcript.text);
        let language = keep(&mut strings, transcript.language.as_deref().unwrap_or_default());
        let mut span = |start, end, text: &str, speaker: Option<u32>| tgguf_span {
            start,
            end,
            text: keep(&mut strings, text),
            speaker: speaker.unwrap_or(0),
        };
        let mut segments = Vec::new();
        let mut words = Vec::new();
        for Segment { start, end, text, speaker, words: own_words, .. } in &transcript.segments {
            segments.push(span(*start, *end, text, *speaker));
            words.extend(own_words.iter().map(|word| span(word.start, word.end, &word.word, *speaker)));
        }
        let gaps = transcript.gaps.iter().map(|gap| span(gap.start, gap.end, &gap.reason, None)).collect();
        Self { transcript, text, language, segments, words, gaps, strings }
    }
}

fn keep(strings: &mut Vec<CString>, text: &str) -> *const c_char {
    strings.push_mut(c_string(text)).as_ptr()
}

fn array(spans: Option<&[tgguf_span]>, count: Option<&mut MaybeUninit<usize>>) -> *const tgguf_span {
    let spans = spans.unwrap_or_default();
    if let Some(count) = count {
        count.write(spans.len());
    }
    if spans.is_empty() { std::ptr::null() } else { spans.as_ptr() }
}

/// The text of all the segments.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_text(transcript: Option<&tgguf_transcript>) -> *const c_char {
    transcript.map_or(c"".as_ptr(), |transcript| transcript.text)
}

/// The code of the language that is spoken most. It is empty if that is not known.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_language(transcript: Option<&tgguf_transcript>) -> *const c_char {
    transcript.map_or(c"".as_ptr(), |transcript| transcript.language)
}

/// In order of their starts.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_segments(
    transcript: Option<&tgguf_transcript>,
    count: Option<&mut MaybeUninit<usize>>,
) -> *const tgguf_span {
    array(transcript.map(|transcript| &transcript.segments[..]), count)
}

/// There are none unless the options had `"timestamps": "word"`.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_words(
    transcript: Option<&tgguf_transcript>,
    count: Option<&mut MaybeUninit<usize>>,
) -> *const tgguf_span {
    array(transcript.map(|transcript| &transcript.words[..]), count)
}

/// Where speech may be missing. There are none unless the status was `TGGUF_INCOMPLETE`.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_gaps(
    transcript: Option<&tgguf_transcript>,
    count: Option<&mut MaybeUninit<usize>>,
) -> *const tgguf_span {
    array(transcript.map(|transcript| &transcript.gaps[..]), count)
}

/// Writes the transcript as `text`, `json`, `srt`, `vtt`, `tsv` or `rttm`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_transcript_render(
    transcript: Option<&mut tgguf_transcript>,
    format: *const c_char,
    rendered: Option<&mut MaybeUninit<*const c_char>>,
) -> tgguf_status {
    guard(|| {
        let place = required(rendered, "the place for the result")?.write(std::ptr::null());
        let tgguf_transcript { transcript, strings, .. } = required(transcript, "the transcript")?;
        // SAFETY: the caller passes a string.
        let format = unsafe { text(format, "the format")? };
        *place = keep(strings, &output::render(transcript, format)?);
        Ok(tgguf_status::TGGUF_OK)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn tgguf_transcript_free(transcript: Option<Box<tgguf_transcript>>) {
    free(transcript);
}
