//! The store in which `huggingface_hub` keeps one copy of a file for all repositories. A repository's
//! blob is then a link to `blobs/XX/HASH`, and `HASH.refs` lists those links.

use std::fs::{self, File};
use std::io;
use std::path::Path;

const MARKER: &str = "blobs/.huggingface-shared-blobs";
const LAYOUT: &str = "1\n";

/// Deletes `file` if it is in the store of `cache` and no repository links to it. Both paths are
/// canonical. Where the store is not as expected, the file stays.
pub fn sweep(cache: &Path, file: &Path) -> io::Result<()> {
    let is_stored = file.parent().and_then(Path::parent) == Some(&cache.join("blobs"));
    if !is_stored || !fs::read_to_string(cache.join(MARKER)).is_ok_and(|layout| layout == LAYOUT) {
        return Ok(());
    }
    let lock = File::options().append(true).create(true).open(file.with_extension("lock"))?;
    lock.lock()?;
    let manifest = file.with_extension("refs");
    let Ok(links) = fs::read_to_string(&manifest) else { return Ok(()) };
    let may_use = |link: &str| match cache.join(link).canonicalize() {
        Ok(target) => target == file,
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    };
    if !links.lines().any(may_use) {
        fs::remove_file(file)?;
        fs::remove_file(manifest)?;
    }
    Ok(())
}
