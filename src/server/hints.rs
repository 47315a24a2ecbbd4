//! What a client says of its audio, in any of the protocols, and what that means for a model.

use std::collections::BTreeMap;

use super::ApiError;
use crate::models::PromptUse;
use crate::{Model, Options, language};

/// More than Whisper knows. Each is looked up in a table, so there has to be a limit.
const MAX_LANGUAGES: usize = 128;

#[derive(Default)]
pub struct Hints {
    /// With the languages and the vocabulary, which mean the same to every model.
    common: Options,
    /// Text that the speech follows.
    prompt: Option<String>,
}

impl Hints {
    /// `languages` are those that may be spoken.
    pub fn new(
        language: Option<&str>,
        languages: &[String],
        prompt: Option<&str>,
        keywords: Vec<String>,
    ) -> Result<Self, ApiError> {
        if languages.len() > MAX_LANGUAGES {
            return Err(ApiError::invalid("languages", format!("name at most {MAX_LANGUAGES} languages")));
        }
        let mut common = Options { vocabulary: keywords, ..Options::default() };
        common.set_language(language.unwrap_or_default());
        let named = BTreeMap::from_iter(
            languages.iter().rev().filter_map(|name| Some((language::code(name)?, name))),
        );
        // The model refuses a language beside others.
        if named.len() > 1 || named.keys().any(|code| common.language.as_ref().is_some_and(|own| own != code))
        {
            common.possible_languages.extend(named.into_keys());
        } else if let Some(name) = named.values().next() {
            common.set_language(name);
        }
        Ok(Self { common, prompt: prompt.filter(|text| !text.trim().is_empty()).map(str::to_owned) })
    }

    /// How badly a model suits them, where it does not refuse: speech in a language that it lacks would come out
    /// as nonsense, and a prompt may go unused.
    pub fn drawbacks(&self, model: &Model) -> impl Ord + use<> {
        let may_lack_language = self.common.language.is_none() && model.languages().len() == 1;
        let drops_prompt = self.prompt.is_some() && model.capabilities().prompt == PromptUse::None;
        (may_lack_language, drops_prompt)
    }

    pub fn options(&self, model: &Model) -> Options {
        let mut options = self.common.clone();
        match model.capabilities().prompt {
            PromptUse::PrecedingText => options.initial_prompt = self.prompt.clone(),
            // As terms, so that the model's own instruction stands.
            PromptUse::Instruction => {
                options.vocabulary.extend(self.prompt.iter().flat_map(|text| terms(text)))
            }
            PromptUse::None => {}
        }
        options
    }
}

fn terms(prompt: &str) -> impl Iterator<Item = String> {
    let phrases = prompt.split([',', '，', '。', ';', '\n']).map(str::trim);
    let terms =
        phrases.flat_map(
            |phrase| if phrase.len() > 100 { phrase.split_whitespace().collect() } else { vec![phrase] },
        );
    terms.filter(|term| !term.is_empty()).map(str::to_owned)
}

/// The library's sensitivity for the threshold of OpenAI's VAD.
pub fn vad_sensitivity(param: &str, threshold: f32) -> Result<f32, ApiError> {
    if !(0.0..=1.0).contains(&threshold) {
        return Err(ApiError::invalid(param, "the threshold must be from 0 to 1"));
    }
    Ok(1.0 - threshold)
}
