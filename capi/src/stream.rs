//! Live speech.

use std::collections::VecDeque;
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use transcribe::{Result, Stream, StreamEvent, StreamOptions, output};

use crate::boundary::{self, c_string, create, free, guard, required, tgguf_status};
use crate::model::tgguf_model;

/// Takes audio as it is spoken. One thread uses it at a time.
pub struct tgguf_stream {
    stream: Stream,
    events: VecDeque<CString>,
    /// The event that the caller may be reading.
    current: Option<CString>,
}

/// `options` is a JSON object, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_stream_open(
    model: Option<&tgguf_model>,
    sample_rate: u32,
    options: *const c_char,
    stream: Option<&mut MaybeUninit<Option<Box<tgguf_stream>>>>,
) -> tgguf_status {
    create(stream, || {
        // SAFETY: the caller passes a string.
        let options = unsafe { boundary::options(options)? };
        let stream_options = StreamOptions { sample_rate, ..StreamOptions::default() };
        let stream = required(model, "the model")?.0.stream(&options, &stream_options)?;
        Ok(tgguf_stream { stream, events: VecDeque::new(), current: None })
    })
}

fn advance(
    stream: Option<&mut tgguf_stream>,
    step: impl FnOnce(&mut Stream) -> Result<Vec<StreamEvent>>,
) -> tgguf_status {
    guard(|| {
        let tgguf_stream { stream, events, .. } = required(stream, "the stream")?;
        events.extend(step(stream)?.iter().map(|event| c_string(&output::stream_json(event).to_string())));
        Ok(tgguf_status::TGGUF_OK)
    })
}

/// Takes `count` mono samples from -1 to 1, and returns once their events are ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_stream_feed(
    stream: Option<&mut tgguf_stream>,
    samples: *const f32,
    count: usize,
) -> tgguf_status {
    // SAFETY: the caller passes so many samples.
    advance(stream, |stream| stream.feed(unsafe { boundary::samples(samples, count)? }))
}

/// Makes all the audio so far final. More may follow.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_stream_finish(stream: Option<&mut tgguf_stream>) -> tgguf_status {
    advance(stream, Stream::finish)
}

/// The next event that is ready, as a JSON object; or null. It is valid until this is called again.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_stream_next_event(stream: Option<&mut tgguf_stream>) -> *const c_char {
    let Some(stream) = stream else { return std::ptr::null() };
    stream.current = stream.events.pop_front();
    stream.current.as_ref().map_or(std::ptr::null(), |event| event.as_ptr())
}

/// It cancels any work that remains.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_stream_free(stream: Option<Box<tgguf_stream>>) {
    free(stream);
}
