//! Rewriting a file with its matrices in another type, by transcribe.cpp's presets.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::str::FromStr;

use gguf_rs_lib::prelude::{GGUFFileWriter, GGUFHeader, GGUFTensorType, MetadataValue};
use gguf_rs_lib::tensor::{TensorData, TensorInfo, TensorShape};

use super::{Gguf, StoredTensor};
use crate::error::{Error, Result, ensure};
use crate::ggml::DType;

const ALIGNMENT: u64 = gguf_rs_lib::prelude::GGUF_DEFAULT_ALIGNMENT as u64;

/// A choice of type for each tensor. It parses from its name, such as `Q8_0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset {
    name: &'static str,
    file_type: u32,
    matrix: DType,
    attention_out: DType,
    embedding: DType,
}

impl Preset {
    const fn uniform(name: &'static str, file_type: u32, matrix: DType) -> Self {
        Self { name, file_type, matrix, attention_out: matrix, embedding: matrix }
    }

    const fn mixed(name: &'static str, file_type: u32, matrix: DType) -> Self {
        Self { name, file_type, matrix, attention_out: DType::Q8_0, embedding: DType::Q6_K }
    }

    const ALL: [Self; 10] = [
        Self::uniform("F32", 0, DType::F32),
        Self::uniform("F16", 1, DType::F16),
        Self::uniform("Q8_0", 7, DType::Q8_0),
        Self::uniform("Q6_K", 18, DType::Q6_K),
        Self::mixed("Q5_K_M", 17, DType::Q5_K),
        Self::uniform("Q5_1", 9, DType::Q5_1),
        Self::uniform("Q5_0", 8, DType::Q5_0),
        Self::mixed("Q4_K_M", 15, DType::Q4_K),
        Self::uniform("Q4_1", 3, DType::Q4_1),
        Self::uniform("Q4_0", 2, DType::Q4_0),
    ];

    fn dtype_for(self, tensor: &StoredTensor) -> DType {
        let name = tensor.name.strip_suffix(".weight").unwrap_or(&tensor.name);
        let fixed = name.starts_with("frontend.")
            || name.contains(".pos_bias_")
            || ["enc.pos_emb", "dec.pos_emb"].contains(&name);
        let is_large_convolution = name.starts_with("enc.embedder.") || name.contains(".pointwise");
        let is_attention_out =
            ["attn.out", "attn.o", "attn.linear_out"].iter().any(|end| name.ends_with(end));
        let wanted = match tensor.shape.len() {
            3 if is_large_convolution && self.matrix != DType::F32 => return DType::F16,
            2 if name == "dec.token_embd" => self.embedding,
            2 if is_attention_out => self.attention_out,
            2 if !fixed => self.matrix,
            _ => return DType::F32,
        };
        let fits = |dtype: &DType| tensor.shape[1].is_multiple_of(dtype.block_len());
        [wanted, DType::Q8_0].into_iter().find(fits).unwrap_or(DType::F16)
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::Unsupported(format!("the presets are {}", Self::ALL.map(|preset| preset.name).join(", ")))
        })
    }
}

/// Writes `source` to `target` in the types of `preset`. The target appears only once it is whole.
pub fn quantize(source: &Gguf, target: &Path, preset: Preset) -> Result<()> {
    let stored = source.dtype();
    ensure!(
        !stored.is_quantized(),
        Unsupported,
        "the file is already {stored}; quantize the F32, F16 or BF16 file instead"
    );
    crate::files::write_atomically(target, |file| {
        write(source, BufWriter::new(file), preset).map_err(std::io::Error::other)
    })
}

fn write(source: &Gguf, file: impl Write, preset: Preset) -> gguf_rs_lib::Result<()> {
    let mut metadata = source.metadata().clone();
    metadata.remove("general.alignment");
    metadata.insert("general.file_type".into(), MetadataValue::U32(preset.file_type));
    metadata.insert("general.quantization_version".into(), MetadataValue::U32(2));

    let mut infos = Vec::new();
    let mut offset = 0;
    for tensor in source.tensors() {
        let dtype = preset.dtype_for(tensor);
        let axes = tensor.shape.iter().rev().map(|&len| len as u64);
        let stored = GGUFTensorType::from_u32(dtype as u32)?;
        infos.push(TensorInfo::new(tensor.name.clone(), TensorShape::new(axes.collect())?, stored, offset));
        offset = (offset + dtype.size_of(tensor.count()) as u64).next_multiple_of(ALIGNMENT);
    }

    let mut writer = GGUFFileWriter::new(file);
    writer.write_header(&GGUFHeader::new(infos.len() as u64, metadata.len() as u64))?;
    writer.write_metadata(&metadata)?;
    writer.write_tensor_infos(&infos)?;
    writer.align_for_tensor_data()?;
    for (tensor, info) in source.tensors().iter().zip(&infos) {
        writer.write_tensor_data(info, &TensorData::new_owned(convert(tensor, preset.dtype_for(tensor))))?;
        tensor.bytes.release();
    }
    // ggml's reader expects the last tensor to be padded like the others.
    let padding = writer.position().next_multiple_of(ALIGNMENT) - writer.position();
    let mut file = writer.finalize()?;
    file.write_all(&vec![0; padding as usize])?;
    Ok(file.flush()?)
}

fn convert(tensor: &StoredTensor, dtype: DType) -> Vec<u8> {
    let mut row = vec![0.0; tensor.count() / tensor.shape[0]];
    let mut bytes = vec![0; dtype.size_of(tensor.count())];
    let sizes = [tensor.dtype, dtype].map(|dtype| dtype.size_of(row.len()));
    for (from, to) in tensor.bytes.chunks_exact(sizes[0]).zip(bytes.chunks_exact_mut(sizes[1])) {
        tensor.dtype.decode(from, &mut row);
        dtype.encode(&row, to);
    }
    bytes
}
