//! The models that transcribe.cpp publishes, the checkpoints that they were made from, and the default.

use super::Remote;
use crate::error::{Error, Result, ensure};
use crate::options::Options;

const ALL_PRESETS: &[&str] = &["F32", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"];
const BF16_PRESETS: &[&str] = &["BF16", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"];
const MOONSHINE_LANGUAGES: [(&str, &str); 6] = [
    ("ar", "Arabic"),
    ("ja", "Japanese"),
    ("ko", "Korean"),
    ("uk", "Ukrainian"),
    ("vi", "Vietnamese"),
    ("zh", "Chinese"),
];
/// Those of parakeet-tdt-0.6b-v3.
const DEFAULT_LANGUAGES: &str = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk";

const WHISPER_LANGUAGES: &str = "af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo \
    fr gl gu ha haw he hi hr ht hu hy id is it ja jw ka kk km kn ko la lb ln lo \
    lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si \
    sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh";

/// The name of CAM++, for [`Model::load_speaker_model`](crate::Model::load_speaker_model).
pub const SPEAKER_MODEL: &str = "campplus";
/// The converter knows this id as one of ModelScope's.
pub const SPEAKER_CHECKPOINT: &str = "iic/speech_campplus_sv_zh_en_16k-common_advanced";
pub const SPEAKER_WEIGHTS: &str = "campplus_cn_en_common.pt";
pub const SPEAKER_PRESET: &str = "F16";

/// A model that can be had by name.
#[derive(Clone)]
pub struct Published {
    /// Such as `whisper-tiny.en`.
    pub name: String,
    /// The types that it comes in. A name alone means `Q8_0`.
    pub presets: &'static [&'static str],
    /// Its makers' account on the hub, where its checkpoint has the same name.
    pub makers: &'static str,
    /// About how many megabytes it takes at `Q8_0`.
    pub megabytes: u32,
    /// In words, such as `English`.
    pub languages: &'static str,
    /// That of its weights.
    pub license: &'static str,
    /// Why to choose it.
    pub good_for: &'static str,
}

impl Published {
    /// Its file for one of the presets.
    pub fn remote(&self, preset: &str) -> Remote {
        Remote {
            repository: format!("handy-computer/{}-gguf", self.name),
            file: format!("{}-{preset}.gguf", self.name),
        }
    }
}

/// Each row has a name, the megabytes, the languages, and what the model is good for.
type Row = (&'static str, u32, &'static str, &'static str);

const PARAKEETS: &[Row] = &[
    ("parakeet-tdt-0.6b-v3", 740, "25 European", "most uses; the default"),
    ("parakeet-tdt-0.6b-v2", 730, "English", "accuracy"),
    ("parakeet-tdt-1.1b", 1_300, "English", "accuracy, without punctuation"),
    ("parakeet-tdt_ctc-110m", 140, "English", "speed"),
    ("parakeet-tdt_ctc-1.1b", 1_300, "English", "accuracy"),
    ("parakeet-rnnt-0.6b", 730, "English", "text without punctuation"),
    ("parakeet-rnnt-1.1b", 1_300, "English", "text without punctuation"),
    ("parakeet-ctc-0.6b", 720, "English", "text without punctuation"),
    ("parakeet-ctc-1.1b", 1_300, "English", "text without punctuation"),
];
const UNIFIED_PARAKEET: Row = ("parakeet-unified-en-0.6b", 730, "English", "accuracy");
const WHISPERS: &[Row] = &[
    ("whisper-tiny", 46, "99", "drafts on slow machines"),
    ("whisper-tiny.en", 46, "English", "drafts on slow machines"),
    ("whisper-base", 85, "99", "speed in many languages"),
    ("whisper-base.en", 85, "English", "speed"),
    ("whisper-small", 270, "99", "live speech and translation"),
    ("whisper-small.en", 270, "English", "live speech"),
    ("whisper-medium", 830, "99", "translation; slow"),
    ("whisper-medium.en", 830, "English", "accuracy; slow"),
    ("whisper-large", 1_700, "99", "comparing with older results"),
    ("whisper-large-v2", 1_700, "99", "translation; slow"),
];
const WHISPERS_V3: &[Row] = &[
    ("whisper-large-v3", 1_700, "100", "rare languages and translation; slow"),
    ("whisper-large-v3-turbo", 890, "100", "languages that the default lacks"),
];
const MOONSHINES: &[Row] = &[
    ("moonshine-tiny", 35, "English", "the most speed, and live speech"),
    ("moonshine-base", 77, "English", "speed, and live speech"),
];
const STREAMING_MOONSHINES: &[Row] = &[
    ("moonshine-streaming-tiny", 50, "English", "live speech"),
    ("moonshine-streaming-small", 200, "English", "live speech"),
    ("moonshine-streaming-medium", 300, "English", "live speech"),
];
const MOSS: Row = ("MOSS-Transcribe-Diarize", 990, "many", "meetings, with speakers; slow");
const BREEZE: Row = ("Breeze-ASR-25", 1_700, "Chinese, English", "Taiwanese Mandarin");

/// Every published model.
pub fn published() -> Vec<Published> {
    let family = |rows: &[Row], makers, license, presets| {
        Vec::from_iter(rows.iter().map(|&(name, megabytes, languages, good_for)| Published {
            name: name.into(),
            presets,
            makers,
            megabytes,
            languages,
            license,
            good_for,
        }))
    };
    let moonshines = family(MOONSHINES, "UsefulSensors", "MIT", &ALL_PRESETS[..3]);
    let in_other_languages = moonshines.iter().flat_map(|english| {
        MOONSHINE_LANGUAGES.map(|(code, languages)| Published {
            name: format!("{}-{code}", english.name),
            languages,
            license: "non-commercial",
            ..english.clone()
        })
    });
    [
        family(PARAKEETS, "nvidia", "CC BY 4.0", ALL_PRESETS),
        family(&[UNIFIED_PARAKEET], "nvidia", "NVIDIA Open Model", ALL_PRESETS),
        family(WHISPERS, "openai", "MIT", ALL_PRESETS),
        family(WHISPERS_V3, "openai", "MIT", &ALL_PRESETS[1..]),
        moonshines.clone(),
        in_other_languages.collect(),
        family(STREAMING_MOONSHINES, "UsefulSensors", "MIT", &ALL_PRESETS[..3]),
        family(&[MOSS], "OpenMOSS-Team", "Apache 2.0", BF16_PRESETS),
        family(&[BREEZE], "MediaTek-Research", "Apache 2.0", BF16_PRESETS),
    ]
    .concat()
}

/// The name of the model to use for `options` when the user names none.
pub fn default_model(options: &Options) -> Result<&'static str> {
    let language = options.language.as_deref().unwrap_or("en");
    let is_among = |codes: &str| codes.split(' ').any(|code| code == language);
    if is_among(DEFAULT_LANGUAGES) && !options.translate {
        return Ok("parakeet-tdt-0.6b-v3");
    }
    ensure!(
        is_among(WHISPER_LANGUAGES),
        Unsupported,
        "no default model knows the language {language:?}; give a name or a code, such as German or de"
    );
    Ok(if options.translate { "whisper-small" } else { "whisper-large-v3-turbo" })
}

/// Moonshine AI's licence keeps the first generation's models for languages other than English from MIT.
pub fn terms(repository: &str) -> Option<&'static str> {
    let name = repository.split_once("/moonshine-")?.1.trim_end_matches("-gguf");
    let is_limited = MOONSHINE_LANGUAGES.iter().any(|(code, _)| name.split('-').skip(1).eq([*code]));
    is_limited.then_some("under its makers' non-commercial Moonshine Community License")
}

/// By its name, or by the short one that Whisper's makers use.
pub fn find(name: &str) -> Result<Published> {
    let all = published();
    let lower = name.to_lowercase();
    let in_full = match lower.as_str() {
        "turbo" | "whisper-turbo" => "whisper-large-v3-turbo".into(),
        "large" => "whisper-large-v3".into(),
        "large-v1" => "whisper-large".into(),
        short => format!("whisper-{short}"),
    };
    if let Some(model) = all.iter().find(|model| [&lower, &in_full].contains(&&model.name.to_lowercase())) {
        return Ok(model.clone());
    }
    let likeness = |model: &&Published| strsim::jaro_winkler(&model.name.to_lowercase(), &lower);
    let most_alike = all.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let first_of_family = all.iter().find(|model| model.name.starts_with(&format!("{lower}-")));
    let hint = match first_of_family.or(most_alike.filter(|model| likeness(model) > 0.7)) {
        Some(model) => format!("did you mean {}?", model.name),
        None => "`transcribe-cli models` lists them".into(),
    };
    Err(Error::Model(format!("no published model is named {name:?}; {hint}")))
}
