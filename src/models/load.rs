//! Picking the family of a GGUF file. A new family is named here, and declared in `mod.rs`.

use std::sync::Arc;

use super::Family;
use super::moonshine::Moonshine;
use super::moss::Moss;
use super::parakeet::Parakeet;
use super::whisper::Whisper;
use crate::error::Result;
use crate::gguf::Gguf;
use crate::nn::Loader;

pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Arc<dyn Family>> {
    let general = file.keys("general");
    match general.get("architecture")? {
        "moonshine" => Ok(Arc::new(Moonshine::load(file, loader, false)?)),
        "moonshine_streaming" => Ok(Arc::new(Moonshine::load(file, loader, true)?)),
        "whisper" => Ok(Arc::new(Whisper::load(file, loader)?)),
        "moss" => Ok(Arc::new(Moss::load(file, loader)?)),
        "parakeet" => Ok(Arc::new(Parakeet::load(file, loader)?)),
        other => Err(general.invalid(
            "architecture",
            &format!(
                "is {other:?}; supported are moonshine, moonshine_streaming, whisper, moss and parakeet"
            ),
        )),
    }
}
