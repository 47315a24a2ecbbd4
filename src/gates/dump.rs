//! Writing gates in transcribe.cpp's dump format.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{Gate, Trace};
use crate::error::{Error, Result};

/// Writes `<name>.f32` and `<name>.json` for each gate, and `transcript.json`.
pub fn write_dump(folder: &Path, trace: &Trace) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::in_file(folder))?;
    let write = |name: String, bytes: &[u8]| {
        fs::write(folder.join(&name), bytes).map_err(Error::in_file(&folder.join(name)))
    };
    let source = json!({ "kind": "rust" });
    for Gate { name, shape, values } in &trace.gates {
        let sidecar = json!({
            "name": name,
            "stage": if name.starts_with("dec.") { "decoder" } else { "encoder" },
            "shape": shape,
            "dtype": "f32",
            "layout": "row-major",
            "min": values.iter().copied().fold(f32::INFINITY, f32::min),
            "max": values.iter().copied().fold(f32::NEG_INFINITY, f32::max),
            "mean": values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64,
            "source": source,
        });
        write(format!("{name}.f32"), bytemuck::cast_slice(values))?;
        write(format!("{name}.json"), format!("{sidecar:#}\n").as_bytes())?;
    }
    let text = trace
        .result
        .clone()
        .or_else(Error::into_partial)
        .map(|transcript| transcript.text)
        .unwrap_or_default();
    write("transcript.json".into(), format!("{:#}\n", json!({ "text": text, "source": source })).as_bytes())
}
