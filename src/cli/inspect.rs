//! `inspect`: what a GGUF file holds.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use transcribe::Gguf;

pub fn inspect(path: &Path, list_tensors: bool) -> anyhow::Result<()> {
    let file = Gguf::open(path)?;
    let out = &mut io::stdout().lock();
    let parameters: usize = file.tensors().iter().map(|tensor| tensor.count()).sum();
    writeln!(out, "file         {}", path.display())?;
    writeln!(out, "parameters   {:.1} M in {} tensors", parameters as f64 / 1e6, file.tensors().len())?;
    let mut types = BTreeMap::new();
    for tensor in file.tensors() {
        let (count, bytes) = types.entry(tensor.dtype.to_string()).or_insert((0, 0));
        *count += 1;
        *bytes += tensor.size();
    }
    for (dtype, (count, bytes)) in types {
        writeln!(out, "  {dtype:<10} {:.1} MB in {count} tensors", bytes as f64 / 1e6)?;
    }
    writeln!(out, "fingerprint  {}\n", file.fingerprint())?;
    for (key, value) in file.describe_keys() {
        writeln!(out, "{key} = {value}")?;
    }
    for tensor in file.tensors().iter().filter(|_| list_tensors) {
        writeln!(out, "{:<40} {:<5} {:?}", tensor.name, tensor.dtype, tensor.shape)?;
    }
    Ok(())
}
