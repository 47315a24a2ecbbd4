//! Loading a model.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use transcribe::hub::{Hub, SPEAKER_MODEL};
use transcribe::{Model, Session, SessionOptions};

use crate::boundary::{create, free, guard, required, text, tgguf_status};

/// A model with its threads. Any number of threads can use it at once.
pub struct tgguf_model(pub Session);

/// Loads what the command line's `-m` takes, downloading it if need be. With 0 `threads`, it picks for you.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_model_load(
    name: *const c_char,
    threads: usize,
    model: Option<&mut MaybeUninit<Option<Box<tgguf_model>>>>,
) -> tgguf_status {
    create(model, || {
        // SAFETY: the caller passes a string.
        let name = unsafe { text(name, "the name")? };
        let file = Hub::from_env().resolve(name.as_ref(), |_, _| {})?;
        let options = SessionOptions { threads, ..SessionOptions::default() };
        Model::load(file)?.session_with(&options).map(tgguf_model)
    })
}

/// Loads the speaker model that the option `diarize` needs: what `--speaker-model` takes, or for a null `name`
/// the usual one, which is downloaded if need be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tgguf_model_load_speakers(
    model: Option<&tgguf_model>,
    name: *const c_char,
) -> tgguf_status {
    guard(|| {
        let model = required(model, "the model")?.0.model();
        // SAFETY: the caller passes a string or null.
        let name = if name.is_null() { SPEAKER_MODEL } else { unsafe { text(name, "the name")? } };
        model.load_speaker_model(Hub::from_env().resolve(name.as_ref(), |_, _| {})?)?;
        Ok(tgguf_status::TGGUF_OK)
    })
}

/// Its jobs and streams go on.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_model_free(model: Option<Box<tgguf_model>>) {
    free(model);
}
