//! Picking the family of a GGUF file. A new family is named here, and declared in `mod.rs`.

use std::sync::Arc;

use super::moonshine::Moonshine;
use super::moss::Moss;
use super::parakeet::Parakeet;
use super::whisper::Whisper;
use super::{Family, SpeakerModel};
use crate::error::{Error, Result};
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
        SpeakerModel::ARCHITECTURE => Err(Error::Model("it is a speaker model, which gives no text".into())),
        other => Err(general.invalid(
            "architecture",
            &format!(
                "is {other:?}; supported are moonshine, moonshine_streaming, whisper, moss and parakeet"
            ),
        )),
    }
}
