//! The command line's arguments. `options` says what they mean.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Arg, Args, Parser, Subcommand};
use transcribe::{CacheType, Kernels, Preset, RawFormat, Timestamps, TrackChoice};

use super::format::Format;

/// A mistake in the command line that clap cannot see. It exits with 2, like those that it can.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// Speech to text on your own machine.
#[derive(Parser)]
#[command(
    name = "transcribe-cli",
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true
)]
#[command(after_help = "Exit status: 0 if every input was transcribed whole, 1 if not, 2 for a usage error.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print only errors on stderr
    #[arg(short, long, global = true)]
    pub quiet: bool,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Time a model, warm, from samples in memory to text
    Bench(BenchArgs),
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
    /// Transcribe the microphone until Ctrl-C
    #[command(hide = !cfg!(feature = "microphone"), mut_args(hide_unless_live))]
    Listen(Box<RunArgs>),
    /// List, download and delete the published models
    Models {
        #[command(subcommand)]
        command: Option<ModelsCommand>,
    },
    /// Compare a model's tensors with a reference's
    Gates(GatesArgs),
    /// Describe a GGUF file
    Inspect {
        model: PathBuf,
        /// List every tensor too
        #[arg(long)]
        tensors: bool,
    },
    /// Answer OpenAI clients over HTTP, and serve a web page
    #[cfg(feature = "server")]
    Serve(ServeArgs),
    /// Rewrite a GGUF file with smaller weights
    Quantize {
        /// An F32, F16 or BF16 file
        input: PathBuf,
        /// The file to write
        output: PathBuf,
        /// F32, F16, Q8_0, Q6_K, Q5_K_M, Q5_1, Q5_0, Q4_K_M, Q4_1 or Q4_0
        #[arg(long, value_name = "PRESET", default_value = "Q8_0")]
        quant: Preset,
    },
}

#[derive(Subcommand)]
pub enum ModelsCommand {
    /// Show every name, and what is downloaded
    List,
    /// Download or convert models, such as moonshine-tiny or whisper-base:Q4_K_M, and print their paths
    Pull {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Delete downloaded models
    #[command(alias = "rm")]
    Remove {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Raw input")]
pub struct RawArgs {
    /// The input is PCM without a header: --raw, or --raw=f32le
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "s16le", value_parser = one_of(&[
        ("s16le", RawFormat::S16), ("s24le", RawFormat::S24), ("s32le", RawFormat::S32), ("f32le", RawFormat::F32),
        ("u8", RawFormat::U8), ("alaw", RawFormat::ALaw), ("mulaw", RawFormat::MuLaw),
    ]))]
    pub raw: Option<RawFormat>,
    /// Its samples per second
    #[arg(long, value_name = "HZ", default_value_t = 16_000, requires = "raw")]
    pub raw_rate: u32,
    /// Its channels
    #[arg(long, value_name = "N", default_value_t = 1, requires = "raw", value_parser = clap::value_parser!(u16).range(1..=18))]
    pub raw_channels: u16,
}

#[derive(Args)]
pub struct RunArgs {
    /// Recordings, or folders of them; - is stdin
    #[arg(conflicts_with = "batch")]
    pub audio: Vec<PathBuf>,
    /// A file that lists recordings, one on each line
    #[arg(long, value_name = "LIST")]
    pub batch: Option<PathBuf>,
    /// The audio track, by its number from 1 or its language [default: the file's own]
    #[arg(long, value_name = "N|CODE", conflicts_with = "raw")]
    pub track: Option<TrackChoice>,
    /// Print transcribe.cpp's JSON lines
    #[arg(long, conflicts_with = "format")]
    pub batch_jsonl: bool,
    /// What to print [default: text]; for --output-dir, any number of formats, separated by commas
    #[arg(long, value_delimiter = ',')]
    pub format: Vec<Format>,
    /// Also write the result there, in the format of its extension; give it again for more
    #[arg(short, long, value_name = "PATH")]
    pub output: Vec<PathBuf>,
    /// Write a file for each recording there, and print nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["output", "batch_jsonl"])]
    pub output_dir: Option<PathBuf>,
    /// Pass over recordings whose file in that folder is finished
    #[arg(long)]
    pub skip_existing: bool,
    /// Start each paragraph of text with its time
    #[arg(long)]
    pub times: bool,
    /// The most characters in a line of subtitles [default: 42; 16 in Chinese, 13 in Japanese]
    #[arg(long, value_name = "N")]
    pub line_length: Option<usize>,
    /// The most lines in a subtitle, up to 3 [default: 2]
    #[arg(long, value_name = "N")]
    pub line_count: Option<usize>,
    /// Transcribe this many times, and report the last
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = positive())]
    pub repeat: usize,
    /// Run the audio through the streaming API, this many milliseconds at a time; 0 is off
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "dump_dir", value_parser = RangedU64ValueParser::<usize>::new().range(..=600_000))]
    pub stream_chunk_ms: usize,
    /// Milliseconds of audio between two partials of a stream [default: 240]
    #[arg(long, value_name = "N")]
    pub partial_interval_ms: Option<u32>,
    /// Milliseconds of pause that end a live utterance, from 200 to 5000 [default: 700]
    #[arg(long, value_name = "N")]
    pub endpoint_ms: Option<u32>,
    /// Write every gate there; implies --plain
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// List the devices that models can run on
    #[arg(long)]
    pub list_devices: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten)]
    pub decoding: DecodingArgs,
    #[command(flatten)]
    pub raw: RawArgs,
}

#[derive(Args)]
pub struct BenchArgs {
    /// Recordings
    #[arg(required = true)]
    pub audio: Vec<PathBuf>,
    /// Timed runs of each recording
    #[arg(short, long, value_name = "N", default_value_t = 5, value_parser = positive())]
    pub repeat: usize,
    /// Time the streaming API, fed this many milliseconds at a time
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = RangedU64ValueParser::<usize>::new().range(..=600_000))]
    pub stream_chunk_ms: usize,
    /// Print a JSON line for each recording, then one that sums up
    #[arg(long)]
    pub json: bool,
    /// Also print each kernel's share of the time, and how near it comes to the machine's limit
    #[arg(long, conflicts_with = "json")]
    pub profile: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten)]
    pub decoding: DecodingArgs,
}

#[cfg(feature = "server")]
#[derive(Args)]
pub struct ServeArgs {
    /// A model, as the main command takes it; give it again for more. A request that names none
    /// gets the first that suits it
    #[arg(short, long)]
    pub model: Vec<PathBuf>,
    /// 0 picks a free one
    #[arg(long, default_value_t = 8080)]
    pub port: u16,
    /// The address to listen on; any but loopback needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    pub host: std::net::IpAddr,
    /// What clients must send as their bearer token
    #[arg(long, value_name = "KEY", env = "TRANSCRIBE_API_KEY", hide_env_values = true)]
    pub api_key: Option<String>,
    /// Without a key: a host name to answer to, besides localhost
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
    /// Another site whose pages may use the server, such as https://notes.example; with a key, * for any
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    pub allow_origin: Vec<String>,
    /// Speak Wyoming, Home Assistant's protocol, on this port too; usually 10300
    #[arg(long, value_name = "N")]
    pub wyoming_port: Option<u16>,
    /// The address for Wyoming, which has no key: anyone who reaches it can use it
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", requires = "wyoming_port")]
    pub wyoming_host: std::net::IpAddr,
    /// The largest upload
    #[arg(long, value_name = "MB", default_value_t = 8_000)]
    pub max_upload_mb: u32,
    /// The longest recording
    #[arg(long, value_name = "HOURS", default_value_t = 24.0)]
    pub max_hours: f64,
    /// Uploads that may be running or waiting
    #[arg(long, value_name = "N", default_value_t = 64)]
    pub max_requests: u16,
    /// Live sessions that may be open
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub max_live: u16,
    /// Load the speaker model, so that every model can answer with diarized_json
    #[arg(long)]
    pub diarize: bool,
    /// CAM++ as a GGUF file, or its checkpoint, in place of the download; implies --diarize
    #[arg(long, value_name = "PATH")]
    pub speaker_model: Option<PathBuf>,
    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Args)]
pub struct GatesArgs {
    /// The folder that holds dump_coverage.json
    pub dir: PathBuf,
    /// The clip, for goldens that name none
    #[arg(long, value_name = "PATH")]
    pub audio: Option<PathBuf>,
    /// Bounds in transcribe.cpp's format, for goldens that hold none
    #[arg(long, value_name = "PATH")]
    pub tolerances: Option<PathBuf>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model and machine")]
pub struct EngineArgs {
    /// A GGUF file, a name such as moonshine-tiny or turbo, or a checkpoint's hub id or folder
    /// [default: parakeet-tdt-0.6b-v3, or a Whisper for what that lacks]
    #[arg(short, long)]
    pub model: Option<PathBuf>,
    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model and machine")]
pub struct MachineArgs {
    /// Threads, at most one for each core; 0 is automatic
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub threads: usize,
    /// Recordings to work on at once; 0 is automatic
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = RangedU64ValueParser::<usize>::new().range(..=256))]
    pub batch_size: usize,
    /// Our fused kernels, or ggml's stock ops
    #[arg(long, default_value = "auto", value_parser = one_of(&[("auto", Kernels::Auto), ("tuned", Kernels::Tuned), ("ggml", Kernels::Ggml)]))]
    pub kernels: Kernels,
    /// The type of cached keys and values
    #[arg(long, default_value = "auto", value_parser = one_of(&[("auto", CacheType::Auto), ("f32", CacheType::F32), ("f16", CacheType::F16)]))]
    pub kv_type: CacheType,
    /// Where to compute; auto takes a GPU that works, and else the CPU
    #[arg(long, default_value = "auto", value_parser = ["auto", "cpu", "cpu_accel", "cuda", "metal", "emulated", "vulkan", "rocm"])]
    pub backend: String,
    /// A device's number in --list-devices
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Decoding")]
pub struct DecodingArgs {
    /// The language that is spoken, such as de, German or en-US; zh-Hans and zh-Hant choose a script
    #[arg(short, long, value_name = "LANG")]
    pub language: Option<String>,
    /// Translate into English
    #[arg(short, long)]
    pub translate: bool,
    /// The language to translate into
    #[arg(long, value_name = "CODE", requires = "translate", value_parser = ["en"])]
    pub target_language: Option<String>,
    /// How finely to time the text
    #[arg(long, default_value = "auto", value_parser = one_of(&[
        ("auto", Timestamps::Auto), ("none", Timestamps::None), ("segment", Timestamps::Segment), ("word", Timestamps::Word), ("token", Timestamps::Word),
    ]))]
    pub timestamps: Timestamps,
    /// The reference's greedy decode of the whole input: no cutting, retries or guards
    #[arg(long)]
    pub plain: bool,
    /// Whisper: encode all the padding after short audio, not a sample of it; slower
    #[arg(long)]
    pub whole_window: bool,
    /// Search with this many beams; by default, only unlikely text is searched for again with 6
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=16))]
    pub beam_size: Option<usize>,
    /// Sample at this temperature; for Whisper, the first that is tried
    #[arg(long, value_name = "F", default_value_t = 0.0)]
    pub temperature: f32,
    /// Whisper: text that the recording is taken to follow. MOSS: its instruction
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub initial_prompt: Option<String>,
    /// Whisper: which windows get the prompt
    #[arg(long, default_value = "first", value_parser = ["first", "all"])]
    pub prompt_condition: String,
    /// Whisper: give each window the text before it
    #[arg(long)]
    pub condition_on_prev_tokens: bool,
    /// Names and terms to expect: separated by commas, or a file with one on each line
    #[arg(long, value_name = "TERMS")]
    pub vocabulary: Vec<String>,
    /// Label who says what; the text then comes at the end of each recording
    #[arg(long, overrides_with = "no_diarize")]
    pub diarize: bool,
    /// How many people speak, if you know; implies --diarize
    #[arg(long, value_name = "N")]
    pub speakers: Option<usize>,
    /// Their names, separated by commas, in the order in which they first speak; implies --diarize
    #[arg(long, value_name = "NAMES")]
    pub speaker_names: Option<String>,
    /// CAM++ as a GGUF file, or its checkpoint, in place of the download; implies --diarize
    #[arg(long, value_name = "PATH", conflicts_with = "separate_channels")]
    pub speaker_model: Option<PathBuf>,
    /// Transcribe each channel alone, as a speaker
    #[arg(long)]
    pub separate_channels: bool,
    /// Leave speakers out
    #[arg(long)]
    pub no_diarize: bool,
    /// How readily sound is taken for speech, from 0 to 1 [default: 0.5]
    #[arg(long, value_name = "F")]
    pub vad_sensitivity: Option<f32>,
    /// MOSS: the longest single pass, in seconds [default: 1800]
    #[arg(long, value_name = "SECONDS")]
    pub window: Option<f64>,
    /// The most tokens for each chunk of a recording
    #[arg(long, value_name = "N", value_parser = positive())]
    pub max_tokens: Option<usize>,
    /// The most decoder positions; 0 is the model's own limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub n_ctx: usize,
    /// Leave markers such as <|en|> in the text
    #[arg(long)]
    pub raw_tokens: bool,
}

/// `listen` shares the main command's flags, and refuses or has no use for these.
fn hide_unless_live(flag: Arg) -> Arg {
    const FOR_RECORDINGS: &str = "audio batch track batch_jsonl output_dir skip_existing repeat dump_dir list_devices raw raw_rate \
        raw_channels batch_size diarize speakers speaker_names speaker_model separate_channels no_diarize window \
        condition_on_prev_tokens";
    let is_hidden = FOR_RECORDINGS.split(' ').any(|id| flag.get_id() == id);
    flag.hide(is_hidden)
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=u64::from(u32::MAX))
}

/// Parses a name into one of the library's enums, which know nothing of clap.
fn one_of<T: Copy + Default + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(choices.iter().map(|choice| choice.0));
    names
        .map(|name| choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).unwrap_or_default())
}
