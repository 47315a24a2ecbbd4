//! Running the binary, and making inputs for it.

use std::ffi::OsStr;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gguf_rs_lib::prelude::{GGUFFileReader, GGUFFileWriter, Metadata};
use gguf_rs_lib::tensor::{TensorData, TensorInfo};
use serde_json::Value;
use transcribe::Audio;

pub const CLIP: &str = "samples/harbour.wav";
pub const WORDS: &str = "the morning train left the station at seven and followed the river down to the sea \
    by noon we could see the boats in the harbor and the children were asking for something to eat";

pub fn model(name: &str) -> String {
    let path = format!("target/test-models/{name}.gguf");
    assert!(Path::new(&path).exists(), "{path} is missing; scripts/test makes it");
    path
}

pub fn tiny() -> String {
    model("moonshine-tiny-Q8_0")
}

pub fn clip() -> Vec<f32> {
    samples(CLIP)
}

pub fn samples(path: &str) -> Vec<f32> {
    Audio::open(path).unwrap().into_samples().unwrap()
}

/// The segments of a JSON row lie one after the other, within the recording.
#[track_caller]
pub fn assert_ordered(row: &Value) {
    let times =
        row["segments"].as_array().unwrap().iter().flat_map(|segment| [&segment["start"], &segment["end"]]);
    assert!(times.chain([&row["duration"]]).map(|time| time.as_f64().unwrap()).is_sorted(), "{row}");
}

/// Lower case, without punctuation, and spelt one way.
pub fn words(text: &str) -> String {
    let text = text.to_lowercase().replace("harbour", "harbor").replace('7', "seven");
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_transcribe-cli"))
}

pub fn cli<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Run {
    run(command().args(args), Vec::new())
}

pub fn run(command: &mut Command, stdin: Vec<u8>) -> Run {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    std::thread::spawn(move || pipe.write_all(&stdin));
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code(), stdout, stderr }
}

impl Run {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Exit 1, with one line on stderr that names the cause.
    #[track_caller]
    pub fn failed_with(self, cause: &str) -> String {
        assert!(self.code == Some(1) && self.stderr.lines().count() == 1, "{self:?}");
        assert!(
            self.stderr.starts_with("error: ") && self.stderr.contains(cause),
            "no {cause:?} in {self:?}"
        );
        self.stdout
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The names in a folder, in order.
pub fn listing(folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A folder that is removed after the test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        PathBuf::from(self.0.path()).join(name).display().to_string()
    }

    pub fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn wav(&self, name: &str, samples: &[f32]) -> String {
        self.file(name, wav(samples, 16_000, 1))
    }

    /// A copy of a model, as `edit` changes its keys and tensors.
    pub fn edited_model(
        &self,
        source: &str,
        edit: impl FnOnce(&mut Metadata, &mut Vec<(TensorInfo, Vec<u8>)>),
    ) -> String {
        let mut reader = GGUFFileReader::new(Cursor::new(std::fs::read(source).unwrap())).unwrap();
        let mut keys = reader.metadata().clone();
        let infos = reader.tensor_infos().to_vec();
        let load = |info: TensorInfo| {
            let bytes = reader.load_tensor_data(info.name()).unwrap().unwrap().into_owned();
            (info, bytes)
        };
        let mut tensors = infos.into_iter().map(load).collect();
        edit(&mut keys, &mut tensors);
        let tensors: Vec<_> =
            tensors.into_iter().map(|(info, bytes)| (info, TensorData::new_owned(bytes))).collect();
        let mut bytes = Vec::new();
        GGUFFileWriter::new(&mut bytes).write_complete_file(&keys, &tensors).unwrap();
        self.file("edited.gguf", bytes)
    }
}

/// A float WAV file of interleaved samples.
pub fn wav(samples: &[f32], sample_rate: u32, channels: u16) -> Vec<u8> {
    let spec = hound::WavSpec {
        channels,
        sample_rate,
        bits_per_sample: 32,
        sample_format: hound::SampleFormat::Float,
    };
    let mut bytes = Cursor::new(Vec::new());
    let mut writer = hound::WavWriter::new(&mut bytes, spec).unwrap();
    samples.iter().for_each(|&sample| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
    bytes.into_inner()
}
