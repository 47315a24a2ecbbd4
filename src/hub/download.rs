//! Fetching one file from the hub: resumed where it broke off, and checked against its hash.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

use digest_io::IoWrapper;
use sha2::{Digest, Sha256};

use super::requests::{Failure, header};
use super::{Hub, Remote};
use crate::error::{Error, Result};

pub struct Version {
    pub commit: String,
    pub sha256: String,
    pub size: u64,
}

impl Hub {
    fn failure(&self, remote: &Remote, reason: impl std::fmt::Display) -> Error {
        Error::Model(format!(
            "cannot download {} from {}/{}: {reason}",
            remote.file, self.endpoint, remote.repository
        ))
    }

    /// The inner error is a refusal.
    pub(super) fn look_up(&self, remote: &Remote) -> Result<Result<Version>> {
        let url = format!("{}/{}/resolve/main/{}", self.endpoint, remote.repository, remote.file);
        let mut failures = 0;
        let response = loop {
            match self.head(&url) {
                Ok(response) => break response,
                Err(failure) if failure.is_refusal => return Ok(Err(self.failure(remote, failure.reason))),
                Err(failure) => {
                    failure.wait_out(failures).map_err(|failure| self.failure(remote, failure.reason))?
                }
            }
            failures += 1;
        };
        let header = |name| header(&response, name);
        // They become file names, so nothing else is let through.
        let hex = |name, len| {
            let text = header(name)?.trim_start_matches("W/").trim_matches('"').to_lowercase();
            (text.len() == len && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(text)
        };
        let sha256 = hex("x-linked-etag", 64).or(hex("etag", 64));
        let size = header("x-linked-size").or(header("content-length")).and_then(|size| size.parse().ok());
        match (hex("x-repo-commit", 40), sha256, size) {
            (Some(commit), Some(sha256), Some(size)) => Ok(Ok(Version { commit, sha256, size })),
            (None, ..) => Err(self.failure(remote, "the answer names no commit, so it is not a hub's")),
            _ => Err(self.failure(remote, "the hub gives no SHA-256 and size to check it against")),
        }
    }

    pub(super) fn download(
        &self,
        remote: &Remote,
        version: &Version,
        blob: &Path,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        let partial = blob.with_extension("incomplete");
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&partial)
            .map_err(Error::in_file(&partial))?;
        let size = |file: &File| file.metadata().map_or(0, |metadata| metadata.len());
        let url =
            format!("{}/{}/resolve/{}/{}", self.endpoint, remote.repository, version.commit, remote.file);
        let mut failures = 0;
        while size(&file) < version.size {
            let before = size(&file);
            let attempt = self.append(&url, &mut file, version.size, &mut progress);
            if size(&file) > before {
                failures = 0;
                continue;
            }
            let failure = attempt.err().unwrap_or_else(|| Failure::passing("the transfer ends early"));
            let given_up = |failure: Failure| format!("{}; run again to go on from there", failure.reason);
            failure.wait_out(failures).map_err(|failure| self.failure(remote, given_up(failure)))?;
            failures += 1;
        }
        let mut hash = IoWrapper(Sha256::new());
        file.rewind()
            .and_then(|()| io::copy(&mut file, &mut hash))
            .and_then(|_| file.sync_all())
            .map_err(Error::in_file(&partial))?;
        drop(file);
        if hex::encode(hash.0.finalize()) != version.sha256 {
            fs::remove_file(&partial).map_err(Error::in_file(&partial))?;
            return Err(
                self.failure(remote, "it does not have the hash that the hub gives, and was thrown away")
            );
        }
        fs::rename(&partial, blob).map_err(Error::in_file(blob))
    }

    fn append(
        &self,
        url: &str,
        file: &mut File,
        total: u64,
        progress: &mut impl FnMut(u64, u64),
    ) -> Result<(), Failure> {
        let failure = |error: io::Error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Failure::lasting(format!("cannot write to {}: {error}", self.cache.display()))
            }
            _ => Failure::passing(error),
        };
        let mut have = file.metadata().map_err(failure)?.len();
        let response = self.get(url, have)?;
        // A server may ignore the range, and send it all.
        let repeated = if response.status() == 206 { 0 } else { have };
        let mut body = response.into_body().into_reader();
        io::copy(&mut body.by_ref().take(repeated), &mut io::sink()).map_err(failure)?;
        while let count @ 1.. =
            io::copy(&mut body.by_ref().take((total - have).min(1 << 18)), file).map_err(failure)?
        {
            have += count;
            progress(have, total);
        }
        Ok(())
    }
}
