//! Transcribing a recording.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use transcribe::{Audio, Cancel, Error, Event, Job, Options, Result};

use crate::boundary::{self, cleared, create, free, guard, required, text, tgguf_status};
use crate::model::tgguf_model;
use crate::transcript::tgguf_transcript;

/// A recording that is being transcribed. Jobs that run at the same time are decoded together.
pub struct tgguf_job {
    /// `None` once its result has been taken.
    job: Mutex<Option<Job>>,
    cancel: Cancel,
}

fn submit(model: Option<&tgguf_model>, audio: Audio, options: Options) -> Result<tgguf_job> {
    let job = required(model, "the model")?.0.submit(audio, &options)?;
    Ok(tgguf_job { job: Mutex::new(Some(job)), cancel: options.cancel })
}

/// Starts to transcribe an audio or video file. `options` is a JSON object, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_submit_file(
    model: Option<&tgguf_model>,
    path: *const c_char,
    options: *const c_char,
    job: Option<&mut MaybeUninit<Option<Box<tgguf_job>>>>,
) -> tgguf_status {
    create(job, || {
        // SAFETY: the caller passes strings.
        let (path, options) = unsafe { (text(path, "the path")?, boundary::options(options)?) };
        let audio = Audio::open(path).map_err(|error| error.about_audio(path.as_ref()))?;
        submit(model, audio, options)
    })
}

/// The same for `count` mono samples from -1 to 1, which are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_submit_samples(
    model: Option<&tgguf_model>,
    samples: *const f32,
    count: usize,
    sample_rate: u32,
    options: *const c_char,
    job: Option<&mut MaybeUninit<Option<Box<tgguf_job>>>>,
) -> tgguf_status {
    create(job, || {
        // SAFETY: the caller passes so many samples, and a string.
        let (samples, options) = unsafe { (boundary::samples(samples, count)?, boundary::options(options)?) };
        submit(model, Audio::from_samples(samples, sample_rate)?, options)
    })
}

/// Waits for the result; with a negative `timeout_ms`, for as long as that takes. There is a transcript after
/// `TGGUF_OK`, and after `TGGUF_INCOMPLETE` too.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_job_wait(
    job: Option<&tgguf_job>,
    timeout_ms: i32,
    transcript: Option<&mut MaybeUninit<Option<Box<tgguf_transcript>>>>,
) -> tgguf_status {
    guard(|| {
        let place = cleared(transcript)?;
        let mut job = required(job, "the job")?.job.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = || Error::Unsupported("the job's result has already been taken".into());
        let timeout = u64::try_from(timeout_ms).map_or(Duration::MAX, Duration::from_millis);
        let started = Instant::now();
        let result = loop {
            match job.as_mut().ok_or_else(taken)?.next_event(timeout.saturating_sub(started.elapsed())) {
                Some(Event::Finished(result)) => break result,
                Some(_) => {}
                None => return Ok(tgguf_status::TGGUF_PENDING),
            }
        };
        *job = None;
        *place = result.clone().or_else(Error::into_partial).ok().map(tgguf_transcript::new).map(Box::new);
        result.map(|_| tgguf_status::TGGUF_OK)
    })
}

/// Stops the job, even while another thread waits for it. Its result is incomplete, with the text that was done.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_job_cancel(job: Option<&tgguf_job>) {
    if let Some(job) = job {
        job.cancel.cancel();
    }
}

/// It cancels any work that remains.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_job_free(job: Option<Box<tgguf_job>>) {
    free(job);
}
