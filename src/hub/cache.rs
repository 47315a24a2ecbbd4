//! The hub's cache: `models--OWNER--NAME/snapshots/COMMIT/FILE` links to `blobs/SHA256`, and
//! `refs/main` names the latest commit. Other tools share it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Remote, shared_blobs, variable};
use crate::error::{Error, Result, ensure};
use crate::files::write_atomically;

/// Where models come from and where they are kept.
#[derive(Clone)]
pub struct Hub {
    /// The hub's address, without a slash at its end.
    pub endpoint: String,
    /// The cache's folder.
    pub cache: PathBuf,
    /// For private repositories. It is sent to the endpoint and to huggingface.co, never to a storage host.
    pub token: Option<String>,
    /// Use only what is cached.
    pub offline: bool,
}

impl Hub {
    /// As the hub's own clients set it up: by `HF_ENDPOINT`, `HF_HUB_CACHE`, `HF_HOME`, `XDG_CACHE_HOME`,
    /// `HF_HUB_OFFLINE`, and `HF_TOKEN` or else the file that `hf auth login` writes.
    pub fn from_env() -> Self {
        let user = std::env::home_dir().unwrap_or_default();
        let path = |name| {
            let path = PathBuf::from(variable(name)?);
            Some(path.strip_prefix("~").map_or(path.clone(), |rest| user.join(rest)))
        };
        let is_set = |name| {
            variable(name)
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user.join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        let stored_token =
            || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored_token);
        let is_usable = |token: &String| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN");
        Self {
            endpoint: variable("HF_ENDPOINT")
                .unwrap_or("https://huggingface.co".into())
                .trim_end_matches('/')
                .into(),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: token.map(|token| token.trim().to_owned()).filter(is_usable),
            offline: is_set("HF_HUB_OFFLINE"),
        }
    }

    pub(super) fn folder(&self, remote: &Remote) -> PathBuf {
        self.cache.join(format!("models--{}", remote.repository.replace('/', "--")))
    }

    pub(super) fn locks(&self, remote: &Remote) -> PathBuf {
        self.cache.join(".locks").join(self.folder(remote).file_name().unwrap_or_default())
    }

    fn snapshots(&self, remote: &Remote) -> impl Iterator<Item = PathBuf> {
        entries(&self.folder(remote).join("snapshots"))
    }

    /// The file in every snapshot that has it.
    fn copies(&self, remote: &Remote) -> Vec<PathBuf> {
        self.snapshots(remote)
            .map(|snapshot| snapshot.join(&remote.file))
            .filter(|file| file.is_file())
            .collect()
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
        self.fetch_unless_refused(remote, progress)?
    }

    /// The inner error is the hub's word that it lacks the file, or keeps it from us.
    pub(super) fn fetch_unless_refused(
        &self,
        remote: &Remote,
        progress: impl FnMut(u64, u64),
    ) -> Result<Result<PathBuf>> {
        if let Some(file) = self.cached(remote) {
            return Ok(Ok(file));
        }
        ensure!(
            !self.offline,
            Model,
            "{} is not downloaded yet, and the hub is not to be asked (HF_HUB_OFFLINE, or an option)",
            remote.file
        );
        if let Some(terms) = remote.terms() {
            tracing::warn!("{} is {terms}, whatever the file itself says", remote.file);
        }
        let version = match self.look_up(remote)? {
            Ok(version) => version,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let folder = self.folder(remote);
        let blob = folder.join("blobs").join(&version.sha256);
        let snapshot = folder.join("snapshots").join(&version.commit);
        let locks = self.locks(remote);
        for needed in [&folder.join("blobs"), &folder.join("refs"), &snapshot, &locks] {
            fs::create_dir_all(needed).map_err(Error::in_file(needed))?;
        }
        let lock =
            File::create(locks.join(format!("{}.lock", version.sha256))).map_err(Error::in_file(&locks))?;
        lock.lock().map_err(Error::in_file(&locks))?;
        let file = snapshot.join(&remote.file);
        if !file.is_file() {
            if !blob.is_file() {
                tracing::warn!("downloading {} ({} MB)", remote.file, version.size / 1_000_000);
                self.download(remote, &version, &blob, progress)?;
            }
            link(&blob, &file).map_err(Error::in_file(&file))?;
        }
        write_atomically(&folder.join("refs/main"), |reference| {
            reference.write_all(version.commit.as_bytes())
        })?;
        Ok(Ok(file))
    }

    /// Deletes the file from the cache. False if it was not there.
    pub fn remove(&self, remote: &Remote) -> Result<bool> {
        let copies = self.copies(remote);
        let contents: HashSet<_> = copies.iter().filter_map(|file| file.canonicalize().ok()).collect();
        let leads_there =
            |path: &PathBuf| path.canonicalize().is_ok_and(|content| contents.contains(&content));
        // Another file of the repository may have the same content.
        let others = self.snapshots(remote).flat_map(|snapshot| entries(&snapshot));
        let is_in_use = others.filter(|file| !copies.contains(file)).any(|file| leads_there(&file));
        let blobs = Vec::from_iter(
            entries(&self.folder(remote).join("blobs")).filter(|blob| !is_in_use && leads_there(blob)),
        );
        for file in copies.iter().chain(&blobs) {
            fs::remove_file(file).map_err(Error::in_file(file))?;
        }
        for content in &contents {
            self.cache
                .canonicalize()
                .and_then(|cache| shared_blobs::sweep(&cache, content))
                .map_err(Error::in_file(content))?;
        }
        Ok(!copies.is_empty())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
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
