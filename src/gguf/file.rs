//! Opening a GGUF file and checking its structure.

use std::fs::File;
use std::io::{Cursor, ErrorKind};
use std::path::Path;

use gguf_rs_lib::GGUFError;
use gguf_rs_lib::prelude::{GGUFFileReader, Metadata, MetadataValue};
use sha2::{Digest, Sha256};

use super::Keys;
use crate::error::{Error, Result, ensure};
use crate::ggml::{self, Bytes, DType};

/// An open GGUF file, whose tensors are known to lie within it.
pub struct Gguf {
    reader: GGUFFileReader<Cursor<Mapped>>,
    pub(crate) bytes: Bytes,
    tensors: Vec<StoredTensor>,
}

struct Mapped(Bytes);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A tensor of a [`Gguf`].
pub struct StoredTensor {
    /// Its name, such as `enc.conv.0.weight`.
    pub name: String,
    /// Slowest axis first, as PyTorch has it.
    pub shape: Vec<usize>,
    /// How its values are stored.
    pub dtype: DType,
    pub(crate) bytes: Bytes,
}

impl StoredTensor {
    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// How many bytes it takes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

impl Gguf {
    /// Maps the file and checks its structure.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ggml::init()?;
        Self::read(path.as_ref()).map_err(|error| error.about(path.as_ref()))
    }

    fn read(path: &Path) -> Result<Self> {
        ensure!(
            !path.is_dir(),
            Model,
            "a folder, not a GGUF file; transcribe-convert makes one from a checkpoint"
        );
        let bytes =
            File::open(path).and_then(|file| Bytes::map(&file)).map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => {
                    ggml::out_of_memory(path.metadata().map_or(0, |file| file.len() as usize))
                }
                _ => Error::Model(error.to_string()),
            })?;
        Self::parse(bytes)
    }

    pub(super) fn parse(bytes: Bytes) -> Result<Self> {
        ensure!(bytes.starts_with(b"GGUF"), Model, "not a GGUF file");
        let reader =
            GGUFFileReader::new(Cursor::new(Mapped(bytes.clone()))).map_err(|error| match error {
                GGUFError::UnexpectedEof | GGUFError::Io(_) => {
                    Error::Model("the GGUF file is cut short".into())
                }
                error if error.to_string().contains("Unable to allocate") => {
                    Error::OutOfMemory("the machine is out of memory for the model's metadata".into())
                }
                error => Error::Model(format!("the GGUF file is damaged or cut short: {error}")),
            })?;
        let tensor = |info: &gguf_rs_lib::tensor::TensorInfo| {
            let name = info.name().to_owned();
            let stored = info.tensor_type();
            let dtype = DType::from_id(stored as u32)
                .ok_or_else(|| Error::Model(format!("tensor {name} has the unsupported type {stored}")))?;
            let shape: Vec<_> = info.shape().dims().iter().rev().map(|&len| len as usize).collect();
            let whole_blocks = shape.last().is_some_and(|len| len.is_multiple_of(dtype.block_len()));
            ensure!(
                whole_blocks && !shape.contains(&0),
                Model,
                "tensor {name} cannot be {dtype} with shape {shape:?}"
            );
            let start = reader.tensor_data_offset().saturating_add(info.data_offset()) as usize;
            let end = start.saturating_add(dtype.size_of(shape.iter().product()));
            ensure!(
                end <= bytes.len() && start.is_multiple_of(4),
                Model,
                "the GGUF file is cut short in tensor {name}"
            );
            Ok(StoredTensor { name, shape, dtype, bytes: bytes.slice(start..end) })
        };
        let tensors = reader.tensor_infos().iter().map(tensor).collect::<Result<_>>()?;
        Ok(Self { reader, bytes, tensors })
    }

    /// The tensors, in the file's order.
    pub fn tensors(&self) -> &[StoredTensor] {
        &self.tensors
    }

    /// Every key with its value as text, sorted. Long lists are given by their length.
    pub fn describe_keys(&self) -> Vec<(&str, String)> {
        fn text(value: &MetadataValue) -> String {
            match value {
                MetadataValue::String(text) => format!("{text:?}"),
                MetadataValue::Array(list) if list.len() > 16 => format!("[{} values]", list.len()),
                MetadataValue::Array(list) => {
                    format!("[{}]", list.iter().map(text).collect::<Vec<_>>().join(", "))
                }
                other => other.to_string_representation(),
            }
        }
        let mut keys: Vec<_> =
            self.metadata().iter().map(|(key, value)| (key.as_str(), text(value))).collect();
        keys.sort();
        keys
    }

    /// Identifies the checkpoint: a SHA-256 of the norms' gains, which no preset changes.
    pub fn fingerprint(&self) -> String {
        let is_gain =
            |tensor: &&StoredTensor| tensor.name.contains("norm") && tensor.name.ends_with(".weight");
        let mut gains: Vec<_> = self.tensors.iter().filter(is_gain).collect();
        gains.sort_by_key(|tensor| &tensor.name);
        hex::encode(gains.iter().fold(Sha256::new(), |hash, gain| hash.chain_update(&*gain.bytes)).finalize())
    }

    /// The coarsest type among the matrices, which sets the file's accuracy.
    pub fn dtype(&self) -> DType {
        let used = |dtype: &DType| self.tensors.iter().any(|tensor| tensor.dtype == *dtype);
        DType::ALL.into_iter().rfind(used).unwrap_or(DType::F32)
    }

    pub(crate) fn keys(&self, prefix: &str) -> Keys<'_> {
        Keys::new(self.metadata(), prefix)
    }

    pub(super) fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }
}
