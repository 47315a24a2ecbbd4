//! The hub's cache: `models--OWNER--NAME/snapshots/COMMIT/FILE` links to `blobs/SHA256`, and
//! `refs/main` names the latest commit. Other tools share it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Remote;
use crate::error::{Error, Result, ensure};
use crate::files::write_atomically;

/// Where models come from and where they are kept.
#[derive(Clone)]
pub struct Hub {
    /// The hub's address, without a slash at its end.
    pub endpoint: String,
    /// The cache's folder.
    pub cache: PathBuf,
    /// For private repositories. It is sent to the endpoint only.
    pub token: Option<String>,
    /// Use only what is cached.
    pub offline: bool,
}

impl Hub {
    /// As the hub's own clients set it up: by `HF_ENDPOINT`, `HF_HUB_CACHE`, `HF_HOME`, `XDG_CACHE_HOME`,
    /// `HF_TOKEN` and `HF_HUB_OFFLINE`.
    pub fn from_env() -> Self {
        let text = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name| text(name).map(PathBuf::from);
        let caches =
            path("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        Self {
            endpoint: text("HF_ENDPOINT")
                .unwrap_or("https://huggingface.co".into())
                .trim_end_matches('/')
                .into(),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: text("HF_TOKEN"),
            offline: text("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str())),
        }
    }

    fn folder(&self, remote: &Remote) -> PathBuf {
        self.cache.join(format!("models--{}", remote.repository.replace('/', "--")))
    }

    /// The file in every snapshot that has it.
    fn copies(&self, remote: &Remote) -> Vec<PathBuf> {
        let snapshots = fs::read_dir(self.folder(remote).join("snapshots")).into_iter().flatten().flatten();
        snapshots.map(|snapshot| snapshot.path().join(&remote.file)).filter(|file| file.is_file()).collect()
    }

    /// Where the file is, if it has been downloaded.
    pub fn cached(&self, remote: &Remote) -> Option<PathBuf> {
        let latest = fs::read_to_string(self.folder(remote).join("refs/main")).unwrap_or_default();
        self.copies(remote)
            .into_iter()
            .max_by_key(|file| file.parent().is_some_and(|snapshot| snapshot.ends_with(latest.trim())))
    }

    /// The file, from the cache if it is there; only otherwise is the network used.
    pub fn fetch(&self, remote: &Remote, progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
        if let Some(file) = self.cached(remote) {
            return Ok(file);
        }
        ensure!(!self.offline, Model, "{} is not downloaded yet, and HF_HUB_OFFLINE is set", remote.file);
        let (version, folder) = (self.look_up(remote)?, self.folder(remote));
        let (blob, snapshot) =
            (folder.join("blobs").join(&version.sha256), folder.join("snapshots").join(&version.commit));
        let locks = self.cache.join(".locks").join(folder.file_name().unwrap_or_default());
        for needed in [&folder.join("blobs"), &folder.join("refs"), &snapshot, &locks] {
            fs::create_dir_all(needed).map_err(Error::in_file(needed))?;
        }
        let lock =
            File::create(locks.join(format!("{}.lock", version.sha256))).map_err(Error::in_file(&locks))?;
        lock.lock().map_err(Error::in_file(&locks))?;
        let file = snapshot.join(&remote.file);
        if !file.is_file() {
            if !blob.is_file() {
                self.download(remote, &version, &blob, progress)?;
            }
            link(&blob, &file).map_err(Error::in_file(&file))?;
        }
        write_atomically(&folder.join("refs/main"), |reference| {
            reference.write_all(version.commit.as_bytes())
        })?;
        Ok(file)
    }

    /// Deletes the file from the cache. False if it was not there.
    pub fn remove(&self, remote: &Remote) -> Result<bool> {
        let (copies, blobs) = (self.copies(remote), self.folder(remote).join("blobs").canonicalize());
        let targets: Vec<_> = copies.iter().filter_map(|file| file.canonicalize().ok()).collect();
        let owned =
            targets.iter().filter(|target| blobs.as_ref().is_ok_and(|blobs| target.starts_with(blobs)));
        for file in copies.iter().chain(owned).filter(|file| file.symlink_metadata().is_ok()) {
            fs::remove_file(file).map_err(Error::in_file(file))?;
        }
        Ok(!copies.is_empty())
    }
}

#[cfg(unix)]
fn link(blob: &Path, file: &Path) -> io::Result<()> {
    // A link whose blob was deleted may be in the way.
    let _ = fs::remove_file(file);
    std::os::unix::fs::symlink(Path::new("../../blobs").join(blob.file_name().unwrap_or_default()), file)
}

/// Links need special rights here, so the hub's own clients move the file too.
#[cfg(not(unix))]
fn link(blob: &Path, file: &Path) -> io::Result<()> {
    fs::rename(blob, file)
}
