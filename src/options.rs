//! What a caller can ask of a transcription.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::language::{self, ChineseScript};
use crate::time::SAMPLE_RATE;

/// How to transcribe. Start from the default: `Options { plain: true, ..Options::default() }`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The language that is spoken, as a code such as `en`. [`set_language`](Self::set_language) takes names too.
    pub language: Option<String>,
    /// The codes of the languages that may be spoken, in place of `language`. The model must know them all, and
    /// Whisper detects no other.
    pub possible_languages: Vec<String>,
    /// Write Chinese in this script, whichever the model would choose. It needs `language`.
    pub chinese_script: Option<ChineseScript>,
    /// Translate into English.
    pub translate: bool,
    /// How finely the text is timed.
    pub timestamps: Timestamps,
    /// The reference's greedy decode of the whole input, with no cutting, retries or guards.
    pub plain: bool,
    /// Have Whisper encode all the padding after short audio, as its reference does, and not a sample of it.
    /// That takes up to five times as long. `plain` implies it.
    pub whole_window: bool,
    /// Search with this many beams, up to 16; 1 is greedy. So is 0, but an unlikely text is then
    /// searched for again with beams.
    pub beam_size: usize,
    /// Above 0, tokens are sampled. Whisper raises it for a chunk that fails.
    pub temperature: f32,
    /// For Whisper, text that the recording is taken to follow. For MOSS, its instruction.
    pub initial_prompt: Option<String>,
    /// Give the prompt to every chunk of the recording, and not only to the first.
    pub prompt_every_window: bool,
    /// Give Whisper the transcript so far. Chunks are then transcribed one after the other, which is slower.
    pub condition_on_previous: bool,
    /// Names and terms to expect.
    pub vocabulary: Vec<String>,
    /// Label the speakers. All but MOSS need a [speaker model](crate::Model::load_speaker_model) for that. With
    /// one, segments are reported only at the end of the recording.
    pub diarize: bool,
    /// How many people speak, up to 100, if that is known. It implies `diarize`.
    pub speakers: Option<usize>,
    /// The speakers' names, in the order in which they first speak. They imply `diarize`.
    pub speaker_names: Vec<String>,
    /// Leave speakers out of the transcript.
    pub hide_speakers: bool,
    /// For MOSS, the longest single pass in seconds; 1,800 if not set.
    pub window: Option<f64>,
    /// The most tokens for one chunk of a recording. Text that this cuts short is incomplete.
    pub max_tokens: Option<usize>,
    /// The most decoder positions, prompt included, if fewer than the model has.
    pub context: Option<usize>,
    /// Keep markers such as `<|en|>` in the text.
    pub raw_tokens: bool,
    /// Transcribe each channel alone, as a speaker.
    pub separate_channels: bool,
    /// How readily sound is taken for speech, from 0 to 1; 0.5 if not set.
    pub vad_sensitivity: Option<f32>,
    /// Stops the work from another thread. A [`Job`](crate::Job) or a [`Stream`](crate::Stream) can also be
    /// cancelled alone.
    #[serde(skip)]
    pub cancel: Cancel,
}

impl Options {
    /// From a JSON object with any of its fields but `cancel`, such as `{"timestamps": "word"}`. Its `language`
    /// goes through [`set_language`](Self::set_language).
    pub fn from_json(json: &str) -> Result<Self> {
        let invalid = |what: &str, error| Error::Unsupported(format!("{what}: {error}"));
        let fields: Map<String, Value> =
            serde_json::from_str(json).map_err(|error| invalid("the options", error))?;
        // One at a time first, since serde does not say which field has the wrong type.
        for (name, value) in &fields {
            Self::deserialize(json!({ name: value })).map_err(|error| invalid(name, error))?;
        }
        let mut options =
            Self::deserialize(Value::Object(fields)).map_err(|error| invalid("the options", error))?;
        if let Some(name) = options.language.take() {
            options.set_language(&name);
        }
        options.possible_languages =
            Vec::from_iter(options.possible_languages.iter().filter_map(|name| language::code(name)));
        Ok(options)
    }

    /// Sets `language` by a code, a tag or a name, such as `de`, `en-US` or `German`; `auto` unsets it. A tag such
    /// as `zh-Hant` sets `chinese_script` too.
    pub fn set_language(&mut self, name: &str) {
        self.language = language::code(name);
        self.chinese_script = language::chinese_script(name).or(self.chinese_script);
    }

    pub(crate) fn asks_for_speakers(&self) -> bool {
        self.diarize || self.speakers.is_some() || !self.speaker_names.is_empty()
    }

    /// Whether speakers are to be told apart by their voices, and not by their channels.
    pub(crate) fn diarizes_by_voice(&self) -> bool {
        self.asks_for_speakers() && !self.separate_channels
    }

    pub(crate) fn needs_words(&self) -> bool {
        self.timestamps == Timestamps::Word || self.diarizes_by_voice()
    }

    /// Whether the caller limits the tokens, so that running out is no reason to try again.
    pub(crate) fn is_limited(&self) -> bool {
        self.max_tokens.is_some() || self.context.is_some()
    }

    /// Whether a decode may be stopped for a loop, and tried again.
    pub(crate) fn is_guarded(&self) -> bool {
        !self.plain && !self.is_limited()
    }
}

/// How finely a transcript is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Timestamps {
    /// Segments, as finely as the model gives them.
    #[default]
    Auto,
    /// The model is not asked for times; a segment is a whole chunk of the recording.
    None,
    /// The same as `Auto`.
    Segment,
    /// Each word.
    Word,
}

/// How a [`Session`](crate::Session) uses the machine.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// How many compute at once: at most one for each core that the process may use; 0 picks for you.
    pub threads: usize,
    /// How many recordings `transcribe_all` works on at once; 0 picks for you. A large number also lets more
    /// chunks of submitted jobs run at once. On a GPU, it is the number of chunks.
    pub batch_size: usize,
    /// The type of cached keys and values.
    pub cache_type: CacheType,
}

/// The type of cached keys and values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheType {
    /// F16 on a GPU and on the tuned kernels, unless the weights are F32.
    #[default]
    Auto,
    /// Exact.
    F32,
    /// Half the memory. The tuned kernels keep 16-bit integers instead.
    F16,
}

/// How a [`Stream`](crate::Stream) is fed, and how eager it is.
#[derive(Clone, Debug)]
pub struct StreamOptions {
    /// Samples per second; 16,000 by default.
    pub sample_rate: u32,
    /// Seconds of audio between two partials; 0.24 by default, and infinite for none.
    pub partial_interval: f64,
    /// Whether a pause ends an utterance, as it does by default. If not, only `finish` and length do.
    pub ends_at_pauses: bool,
    /// How many seconds that pause lasts, from 0.2 to 5; 0.7 by default.
    pub endpoint_pause: f64,
    /// How many seconds before its speech an utterance is said to start, up to 1.5, as far as the one before
    /// leaves room. The model hears a margin even where this is 0.
    pub prefix_padding: Option<f64>,
    /// Report [`TurnEnded`](crate::StreamEvent::TurnEnded) too.
    pub reports_turns: bool,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            sample_rate: SAMPLE_RATE,
            partial_interval: 0.24,
            ends_at_pauses: true,
            endpoint_pause: 0.7,
            prefix_padding: None,
            reports_turns: false,
        }
    }
}
