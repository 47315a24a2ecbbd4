//! What the command line's arguments mean: the library's options, and the session that they ask for.

use std::path::Path;

use anyhow::{Result, bail};
use transcribe::hub::default_model;
use transcribe::output::Layout;
use transcribe::{Backend, Model, Options, Placement, Session, SessionOptions, StreamOptions};

use super::args::{DecodingArgs, EngineArgs, MachineArgs, RunArgs};
use super::format::Format;
use super::resolving::{resolve, resolve_default, resolve_speaker_model};
use super::text_files::read_lines;

impl RunArgs {
    /// The first format that a flag asks for.
    pub fn named_format(&self) -> Option<Format> {
        self.format.first().copied().or(self.batch_jsonl.then_some(Format::BatchJsonl))
    }

    pub fn layout(&self) -> Layout {
        Layout { line_length: self.line_length, line_count: self.line_count, times: self.times }
    }

    pub fn stream_options(&self) -> StreamOptions {
        let usual = StreamOptions::default();
        let seconds = |ms: u32| f64::from(ms) / 1e3;
        StreamOptions {
            partial_interval: self.partial_interval_ms.map_or(usual.partial_interval, seconds),
            endpoint_pause: self.endpoint_ms.map_or(usual.endpoint_pause, seconds),
            ..usual
        }
    }

    /// Whether the inputs are of a kind that can be several, however many they are this time.
    pub fn names_many(&self) -> bool {
        self.batch.is_some() || self.audio.len() > 1 || self.audio.iter().any(|path| path.is_dir())
    }
}

impl EngineArgs {
    /// The model that was named, or else the default for `options`.
    pub fn model(&self, options: &Options) -> Result<&Path> {
        Ok(self.model.as_deref().map_or_else(|| default_model(options).map(Path::new), Ok)?)
    }

    pub fn session(&self, options: &Options) -> Result<Session> {
        let placement = self.machine.placement()?;
        let file = self.model.as_deref().map_or_else(|| resolve_default(options), resolve)?;
        Ok(Model::load_with(file, placement)?.session_with(&self.machine.options())?)
    }
}

impl MachineArgs {
    pub fn placement(&self) -> Result<Placement> {
        let backend = match self.backend.as_str() {
            "auto" => Backend::Auto,
            "cpu" | "cpu_accel" => Backend::Cpu,
            "cuda" => Backend::Cuda,
            "metal" => Backend::Metal,
            "emulated" => Backend::Emulated,
            other => bail!("this build has no {other} backend; see --list-devices"),
        };
        let placement = Placement { backend, device: self.device, kernels: self.kernels };
        match placement.check() {
            Ok(()) => Ok(placement),
            Err(error) if self.device.is_some() => bail!("{error}; see --list-devices"),
            Err(error) => Err(error.into()),
        }
    }

    pub fn options(&self) -> SessionOptions {
        SessionOptions { threads: self.threads, batch_size: self.batch_size, cache_type: self.kv_type }
    }
}

impl DecodingArgs {
    fn terms(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for value in &self.vocabulary {
            let is_file = Path::new(value).is_file() || value.ends_with(".txt");
            lines.extend(if is_file { read_lines(Path::new(value))? } else { vec![value.clone()] });
        }
        let terms = lines
            .iter()
            .flat_map(|line| line.split([',', '，', ';', '\t']))
            .map(|term| term.trim().trim_matches('"'));
        Ok(terms.filter(|term| !term.is_empty()).map(str::to_owned).collect())
    }

    /// Gives `model` the speaker model that was named, or else the usual one if `options` need it.
    pub fn load_speaker_model(&self, model: &Model, options: &Options) -> Result<()> {
        if model.lacks_speaker_model(options)? || self.speaker_model.is_some() {
            model.load_speaker_model(resolve_speaker_model(self.speaker_model.as_deref())?)?;
        }
        Ok(())
    }

    pub fn options(&self) -> Result<Options> {
        let names = self.speaker_names.iter().flat_map(|names| names.split([',', '，', '、']));
        let mut options = Options {
            possible_languages: Vec::new(),
            vocabulary: self.terms()?,
            diarize: self.diarize || self.speaker_model.is_some(),
            speakers: self.speakers,
            speaker_names: names.map(|name| name.trim().to_owned()).collect(),
            hide_speakers: self.no_diarize,
            window: self.window,
            separate_channels: self.separate_channels,
            cancel: Default::default(),
            language: None,
            chinese_script: None,
            vad_sensitivity: self.vad_sensitivity,
            translate: self.translate,
            timestamps: self.timestamps,
            plain: self.plain,
            whole_window: self.whole_window,
            beam_size: self.beam_size.unwrap_or(0),
            temperature: self.temperature,
            initial_prompt: self.initial_prompt.clone(),
            prompt_every_window: self.prompt_condition == "all",
            condition_on_previous: self.condition_on_prev_tokens,
            max_tokens: self.max_tokens,
            context: Some(self.n_ctx).filter(|&positions| positions > 0),
            raw_tokens: self.raw_tokens,
        };
        options.set_language(self.language.as_deref().unwrap_or_default());
        Ok(options)
    }
}
