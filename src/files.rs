//! Writing files so that a reader never sees half of one.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{Error, Result};

/// Has `write` fill a temporary file, which then takes the place of `path`.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let is_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name));
        if is_descriptor || path.metadata().is_ok_and(|existing| !existing.is_file()) {
            // A pipe, a device or a file that the shell has opened is written to, never replaced.
            return write(&mut File::options().append(true).open(path)?);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::Builder::new()
            .prefix(".transcribe")
            .make_in(path.with_file_name(""), |name| File::create_new(name))?;
        if let Ok(existing) = path.metadata() {
            file.as_file().set_permissions(existing.permissions())?;
        }
        write(file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    };
    attempt().map_err(Error::in_file(path))
}
