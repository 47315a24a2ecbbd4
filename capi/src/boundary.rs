//! What every call does at the boundary: reading its arguments, and turning errors and panics into a status.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use transcribe::{Error, Options, Result, catch_panic};

/// How a call went. `tgguf_last_error` has the reason of any status but the first two.
#[repr(C)]
pub enum tgguf_status {
    TGGUF_OK = 0,
    /// The time ran out before there was a result.
    TGGUF_PENDING = 1,
    /// There is a transcript, but it lacks some speech; see its gaps.
    TGGUF_INCOMPLETE = 2,
    /// The model is missing, damaged, or not one of ours.
    TGGUF_BAD_MODEL = 3,
    /// The audio is unreadable, damaged or out of range.
    TGGUF_BAD_AUDIO = 4,
    /// An argument is not valid, or the model cannot do what it asks.
    TGGUF_UNSUPPORTED = 5,
    TGGUF_OUT_OF_MEMORY = 6,
    /// Any other failure.
    TGGUF_FAILED = 7,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failing call failed. It is valid until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_last_error() -> *const c_char {
    LAST_ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn guard(work: impl FnOnce() -> Result<tgguf_status>) -> tgguf_status {
    catch_panic(work).unwrap_or_else(|error| {
        let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&error.to_string())));
        match error {
            Error::Incomplete(_) => tgguf_status::TGGUF_INCOMPLETE,
            Error::Model(_) => tgguf_status::TGGUF_BAD_MODEL,
            Error::Audio(_) => tgguf_status::TGGUF_BAD_AUDIO,
            Error::Unsupported(_) => tgguf_status::TGGUF_UNSUPPORTED,
            Error::OutOfMemory(_) => tgguf_status::TGGUF_OUT_OF_MEMORY,
            _ => tgguf_status::TGGUF_FAILED,
        }
    })
}

/// Has `place` hold null, so that it does after any failure.
pub fn cleared<T>(place: Option<&mut MaybeUninit<Option<Box<T>>>>) -> Result<&mut Option<Box<T>>> {
    Ok(required(place, "the place for the result")?.write(None))
}

/// Puts a new handle in `place`.
pub fn create<T>(
    place: Option<&mut MaybeUninit<Option<Box<T>>>>,
    make: impl FnOnce() -> Result<T>,
) -> tgguf_status {
    guard(|| {
        let place = cleared(place)?;
        *place = Some(Box::new(make()?));
        Ok(tgguf_status::TGGUF_OK)
    })
}

pub fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(tgguf_status::TGGUF_OK)
    });
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::Unsupported(format!("{name} is null")))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// # Safety
/// `text` is null, or a string that lasts as long as the result.
pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = required((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }), name)?;
    text.to_str().map_err(|_| Error::Unsupported(format!("{name} is not UTF-8")))
}

/// # Safety
/// `json` is null, or a string.
pub unsafe fn options(json: *const c_char) -> Result<Options> {
    // SAFETY: the caller's promise.
    Options::from_json(if json.is_null() { "{}" } else { unsafe { text(json, "the options")? } })
}

/// # Safety
/// `samples` is null, or `count` floats that last as long as the result.
pub unsafe fn samples<'a>(samples: *const f32, count: usize) -> Result<&'a [f32]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's promise.
    required(
        (!samples.is_null()).then(|| unsafe { std::slice::from_raw_parts(samples, count) }),
        "the samples",
    )
}
