//! Loading a model.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use transcribe::hub::Hub;
use transcribe::{Model, Session, SessionOptions};

use crate::boundary::{create, free, text, tgguf_status};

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

/// Its jobs and streams go on.
#[unsafe(no_mangle)]
pub extern "C" fn tgguf_model_free(model: Option<Box<tgguf_model>>) {
    free(model);
}
