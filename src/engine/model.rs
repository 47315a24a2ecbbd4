//! A loaded model.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::{Placement, Session, SessionOptions};
use crate::decode::{Rules, Vocabulary};
use crate::error::Result;
use crate::ggml::{Backend, DType};
use crate::gguf::{Gguf, Loader, Tokenizer};
use crate::graph::Lowering;
use crate::models::{self, Family};
use crate::options::Options;

/// A model's weights. Clones are cheap and share them, also between threads.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub family: Box<dyn Family>,
    pub tokenizer: Tokenizer,
    pub lowering: Lowering,
    pub dtype: DType,
    name: String,
    license: Option<String>,
    languages: Vec<String>,
}

impl Model {
    /// Loads a GGUF file, for a GPU if this build and this machine have one, and else for the processor's fastest kernels.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, Placement::default())
    }

    /// Loads a GGUF file for the given kernels or backend.
    pub fn load_with(path: impl AsRef<Path>, placement: impl Into<Placement>) -> Result<Self> {
        let file = Gguf::open(&path)?;
        Self::from_file(&file, placement.into()).map_err(|error| error.about(path.as_ref()))
    }

    fn from_file(file: &Gguf, placement: Placement) -> Result<Self> {
        let (loader, general) = (Loader::new(file), file.keys("general"));
        let family = models::load(file, &loader)?;
        let tokenizer = Tokenizer::load(file, family.shape().vocabulary)?;
        let lowering = placement.lower(file)?;
        loader.finish(&lowering)?;
        let name = file
            .keys("stt")
            .or("variant", general.or("name", general.get::<&str>("architecture")?)?)?
            .to_owned();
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
        })))
    }

    /// A session with the default options.
    pub fn session(&self) -> Result<Session> {
        self.session_with(&SessionOptions::default())
    }

    /// A session with its own threads.
    pub fn session_with(&self, options: &SessionOptions) -> Result<Session> {
        Session::new(self.clone(), options)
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

    /// Whether it times segments itself. If not, a segment is a piece between two pauses.
    pub fn times_segments(&self) -> bool {
        self.0.family.traits().times_segments
    }

    /// Whether it can time each word.
    pub fn times_words(&self) -> bool {
        !self.tells_speakers()
    }

    /// Whether it tells speakers apart.
    pub fn tells_speakers(&self) -> bool {
        self.0.family.traits().tells_speakers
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

    /// The language of a transcript: the one that was `detected`, or asked for, or the model's only one.
    pub(super) fn language(&self, detected: Option<String>, options: &Options) -> Option<String> {
        let only = self.languages().first().filter(|_| self.languages().len() == 1);
        detected.or_else(|| options.language.as_ref().or(only).cloned())
    }

    /// The rules that favour the caller's vocabulary. MOSS takes that in its prompt instead.
    pub(super) fn bias(&self, options: &Options) -> Option<Rc<dyn Rules>> {
        let is_biased = !options.vocabulary.is_empty() && !self.tells_speakers();
        is_biased.then(|| {
            Rc::new(Vocabulary::new(&options.vocabulary, &self.0.tokenizer, self.0.family.shape().vocabulary))
                as _
        })
    }

    /// Refuses options that this model cannot honour.
    pub fn check(&self, options: &Options) -> Result<()> {
        super::requests::check(self, options)
    }
}
