//! A loaded model, and what callers can ask about it.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::Placement;
use super::placement::lower_beside;
use crate::error::Result;
use crate::ggml::{Backend, DType};
use crate::gguf::{Gguf, Tokenizer};
use crate::graph::Lowering;
use crate::models::{self, Capabilities, Family, SpeakerModel};
use crate::nn::Loader;
use crate::options::Options;

/// A model's weights. Clones are cheap and share them, also between threads.
#[derive(Clone)]
pub struct Model(Arc<Loaded>);

#[derive(Clone)]
struct Loaded {
    family: Arc<dyn Family>,
    tokenizer: Arc<Tokenizer>,
    lowering: Lowering,
    dtype: DType,
    name: String,
    license: Option<String>,
    languages: Vec<String>,
    speaker_model: Arc<Mutex<Option<Arc<SpeakerModel>>>>,
}

impl Model {
    /// Loads a GGUF file, for a GPU if this build and this machine have one, and else for the processor's
    /// fastest kernels.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, Placement::default())
    }

    /// Loads a GGUF file for the given kernels or backend.
    pub fn load_with(path: impl AsRef<Path>, placement: impl Into<Placement>) -> Result<Self> {
        let file = Gguf::open(&path)?;
        Self::from_file(&file, placement.into()).map_err(|error| error.about(path.as_ref()))
    }

    fn from_file(file: &Gguf, placement: Placement) -> Result<Self> {
        let loader = Loader::new(file);
        let general = file.keys("general");
        let family = models::load(file, &loader)?;
        let tokenizer = Arc::new(Tokenizer::load(file, family.vocab_size())?);
        let lowering = placement.lower(file, &loader.derived())?;
        loader.finish(&lowering)?;
        let general_name = general.or("name", general.get::<&str>("architecture")?)?;
        let name = family.name(file.keys("stt").or("variant", general_name)?);
        let license = general.optional("license")?.map(str::to_owned);
        let languages = general.or("languages", Vec::new())?.into_iter().map(str::to_owned).collect();
        Ok(Self(Arc::new(Loaded {
            family,
            tokenizer,
            lowering,
            dtype: file.dtype(),
            name,
            license,
            languages,
            speaker_model: Arc::default(),
        })))
    }

    /// Loads the GGUF file of the model that tells voices apart for [`Options::diarize`]. It runs where this one
    /// does, and serves all its clones and sessions from their next recording on.
    pub fn load_speaker_model(&self, path: impl AsRef<Path>) -> Result<()> {
        let file = Gguf::open(&path)?;
        let loaded =
            lower_beside(self.lowering(), &file).and_then(|lowering| SpeakerModel::load(&file, lowering));
        let loaded = loaded.map_err(|error| error.about(path.as_ref()))?;
        *self.0.speaker_model.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(loaded));
        Ok(())
    }

    /// The speaker model, if there is one and `options` call for it.
    pub(super) fn speaker_model(&self, options: &Options) -> Option<Arc<SpeakerModel>> {
        let loaded = self.0.speaker_model.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.clone().filter(|_| options.diarizes_by_voice())
    }

    /// Its variant, such as `moonshine-tiny`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The licence of its weights, if the file names one.
    pub fn license(&self) -> Option<&str> {
        self.0.license.as_deref()
    }

    /// The codes of the languages that it knows; empty if the file does not say.
    pub fn languages(&self) -> &[String] {
        &self.0.languages
    }

    /// Whether it times segments itself. If not, a segment is the speech between two pauses.
    pub fn times_segments(&self) -> bool {
        self.capabilities().times_segments
    }

    /// Whether it can time each word.
    pub fn times_words(&self) -> bool {
        self.capabilities().times_words
    }

    /// Whether it tells speakers apart itself, without a speaker model.
    pub fn tells_speakers(&self) -> bool {
        self.capabilities().tells_speakers
    }

    /// The code that computes it: `ggml`, or the instruction set of the tuned kernels.
    pub fn kernels(&self) -> &'static str {
        match self.0.lowering {
            Lowering::Stock | Lowering::Device(_) => "ggml",
            Lowering::Tuned(isa) => isa.name(),
        }
    }

    /// What it runs on; never `Auto`.
    pub fn backend(&self) -> Backend {
        self.0.lowering.device().map_or(Backend::Cpu, |device| device.backend)
    }

    /// The language that needs no detecting: the one that was asked for, or the model's only one.
    pub(super) fn known_language(&self, options: &Options) -> Option<String> {
        let only = self.languages().first().filter(|_| self.languages().len() == 1);
        options.language.as_ref().or(only).cloned()
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.0.family.capabilities()
    }

    pub(crate) fn lowering(&self) -> &Lowering {
        &self.0.lowering
    }

    pub(super) fn family(&self) -> &Arc<dyn Family> {
        &self.0.family
    }

    pub(super) fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.0.tokenizer
    }

    /// The coarsest type among its matrices.
    pub(super) fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The same model, run by a test's own family.
    #[cfg(test)]
    pub(super) fn with_family(&self, family: Arc<dyn Family>) -> Self {
        Self(Arc::new(Loaded { family, ..Loaded::clone(&self.0) }))
    }
}
