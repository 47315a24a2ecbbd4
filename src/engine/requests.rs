//! Refusing, by name, what cannot be honoured. No option may be ignored in silence.
//!
//! A session calls this before it starts any work, and a refusal is `Error::Unsupported`.

use std::ops::RangeInclusive;

use super::Model;
use crate::audio::Resampler;
use crate::error::{Result, ensure};
use crate::models::{PromptUse, VocabularyUse};
use crate::options::{Options, StreamOptions, Timestamps};

/// Whisper knows at least so many.
const MANY_LANGUAGES: usize = 99;
const MAX_BEAMS: usize = 16;
const MAX_SPEAKERS: usize = 100;
const MAX_NAME_CHARS: usize = 60;
const MAX_TERMS: usize = 10_000;
const MAX_TERM_BYTES: usize = 200;

impl Model {
    /// Refuses options that this model cannot honour.
    pub fn check(&self, options: &Options) -> Result<()> {
        ensure!(
            !self.lacks_speaker_model(options)?,
            Unsupported,
            "{} cannot diarize, which is to tell speakers apart, until a speaker model is loaded",
            self.name()
        );
        Ok(())
    }

    /// Whether `options` need a [speaker model](Self::load_speaker_model), and none is loaded. If they cannot be
    /// honoured even with one, they are refused.
    pub fn lacks_speaker_model(&self, options: &Options) -> Result<bool> {
        for language in options.language.iter().chain(&options.possible_languages) {
            check_language(self, language)?;
        }
        check_capabilities(self, options)?;
        check_ranges(options)?;
        check_speakers(options)?;
        check_combinations(self, options)?;
        Ok(options.diarizes_by_voice() && !self.tells_speakers() && self.speaker_model(options).is_none())
    }
}

impl StreamOptions {
    pub(crate) const ENDPOINT_PAUSES: RangeInclusive<f64> = 0.2..=5.0;
    pub(crate) const PREFIX_PADDINGS: RangeInclusive<f64> = 0.0..=1.5;

    /// Refuses a stream that the model cannot run.
    pub fn check(&self, model: &Model, options: &Options) -> Result<()> {
        let needs_whole_recording = model.lacks_speaker_model(options)?
            || model.speaker_model(options).is_some()
            || !options.speaker_names.is_empty();
        ensure!(model.capabilities().streams, Unsupported, "{} cannot stream", model.name());
        ensure!(
            !needs_whole_recording,
            Unsupported,
            "a stream cannot be diarized: that takes the whole recording"
        );
        ensure!(!options.condition_on_previous, Unsupported, "a stream takes no prompt of previous tokens");
        ensure!(!options.separate_channels, Unsupported, "a stream takes one channel");
        ensure!(
            self.partial_interval >= 0.0,
            Unsupported,
            "the interval between partials cannot be negative"
        );
        ensure!(
            Self::ENDPOINT_PAUSES.contains(&self.endpoint_pause),
            Unsupported,
            "the pause that ends an utterance must be from 0.2 to 5 s"
        );
        ensure!(
            self.prefix_padding.is_none_or(|padding| Self::PREFIX_PADDINGS.contains(&padding)),
            Unsupported,
            "the padding before an utterance must be from 0 to 1.5 s"
        );
        Resampler::new(self.sample_rate).map(drop)
    }
}

fn check_language(model: &Model, language: &String) -> Result<()> {
    let languages = model.languages();
    let is_code = (2..=3).contains(&language.len()) && language.bytes().all(|c| c.is_ascii_lowercase());
    let takes_any = model.capabilities().takes_any_language;
    let hint =
        if is_code && languages.len() < MANY_LANGUAGES { "; a multilingual Whisper knows more" } else { "" };
    ensure!(
        languages.is_empty() || languages.contains(language) || takes_any && is_code,
        Unsupported,
        "{} does not know the language {language:?}, only {}{hint}",
        model.name(),
        languages.join(", ")
    );
    Ok(())
}

fn check_capabilities(model: &Model, options: &Options) -> Result<()> {
    let capabilities = model.capabilities();
    let is_prompted = options.initial_prompt.is_some() || options.prompt_every_window;
    let requests = [
        (options.translate, capabilities.translates, "cannot translate"),
        (is_prompted, capabilities.prompt != PromptUse::None, "takes no prompt"),
        (
            options.condition_on_previous,
            capabilities.prompt == PromptUse::PrecedingText,
            "takes no prompt of previous tokens",
        ),
        (options.timestamps == Timestamps::Word, model.times_words(), "gives no word times"),
        (options.speakers.is_some(), !capabilities.tells_speakers, "counts the speakers itself"),
        (
            !options.vocabulary.is_empty(),
            capabilities.vocabulary != VocabularyUse::None,
            "takes no vocabulary",
        ),
        (options.beam_size > 1, capabilities.takes_beams, "has no beam search"),
        (options.temperature > 0.0, capabilities.takes_temperature, "takes no temperature"),
        (options.context.is_some(), capabilities.takes_context, "has no decoder positions to limit"),
        (options.window.is_some(), capabilities.takes_chunk_length, "has no window that can be set"),
        (options.whole_window, capabilities.pads_to_window, "does not pad audio to a whole window"),
    ];
    for (is_asked, is_able, refusal) in requests {
        ensure!(!is_asked || is_able, Unsupported, "{} {refusal}", model.name());
    }
    Ok(())
}

fn check_ranges(options: &Options) -> Result<()> {
    let Options { window, vocabulary, beam_size, temperature, max_tokens, .. } = options;
    ensure!(window.is_none_or(|window| window >= 10.0), Unsupported, "a window must be at least 10 s long");
    ensure!(
        vocabulary.len() <= MAX_TERMS && vocabulary.iter().all(|term| term.len() <= MAX_TERM_BYTES),
        Unsupported,
        "a vocabulary has at most {MAX_TERMS} terms of at most {MAX_TERM_BYTES} bytes"
    );
    let sensitivity = options.vad_sensitivity.unwrap_or_default();
    ensure!((0.0..=1.0).contains(&sensitivity), Unsupported, "the VAD's sensitivity must be from 0 to 1");
    ensure!(*beam_size <= MAX_BEAMS, Unsupported, "the beam size must be at most {MAX_BEAMS}");
    ensure!((0.0..=2.0).contains(temperature), Unsupported, "the temperature must be from 0 to 2");
    ensure!(*max_tokens != Some(0), Unsupported, "the token limit must be at least 1");
    Ok(())
}

fn check_speakers(Options { speakers, speaker_names: names, .. }: &Options) -> Result<()> {
    let most = speakers.unwrap_or(MAX_SPEAKERS);
    ensure!(
        (1..=MAX_SPEAKERS).contains(&most),
        Unsupported,
        "the number of speakers must be from 1 to {MAX_SPEAKERS}"
    );
    ensure!(names.len() <= most, Unsupported, "there are {} names for at most {most} speakers", names.len());
    for name in names {
        let is_one_line = !name.trim().is_empty() && !name.contains(char::is_control);
        ensure!(
            is_one_line && name.chars().count() <= MAX_NAME_CHARS,
            Unsupported,
            "{name:?} cannot be a speaker's name, which is one line of 1 to {MAX_NAME_CHARS} characters"
        );
    }
    Ok(())
}

fn check_combinations(model: &Model, options: &Options) -> Result<()> {
    let is_biased = !options.vocabulary.is_empty() && model.capabilities().vocabulary == VocabularyUse::Bias;
    let is_sampled = options.temperature > 0.0;
    let writes_chinese = !options.translate && matches!(options.language.as_deref(), Some("zh" | "yue"));
    let conflicts = [
        (options.chinese_script.is_some() && !writes_chinese, "a Chinese script is only for text in Chinese"),
        (
            options.language.is_some() && !options.possible_languages.is_empty(),
            "name either the language or the possible languages",
        ),
        (options.plain && options.vad_sensitivity.is_some(), "plain decoding has no VAD"),
        (is_biased && is_sampled, "a vocabulary needs a temperature of 0"),
        (is_biased && options.beam_size == 1, "a vocabulary needs a beam size of at least 2"),
        (options.beam_size > 1 && is_sampled, "a beam size above 1 needs a temperature of 0"),
        (options.plain && options.window.is_some(), "plain decoding has no window that can be set"),
        (
            options.speakers.is_some() && options.separate_channels,
            "separate channels are a speaker each, and take no count",
        ),
        (
            options.asks_for_speakers() && options.hide_speakers,
            "speakers cannot be both asked for and left out",
        ),
    ];
    for (is_conflict, refusal) in conflicts {
        ensure!(!is_conflict, Unsupported, "{refusal}");
    }
    Ok(())
}
