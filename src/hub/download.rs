//! Fetching one file from the hub: resumed where it broke off, and checked against its hash.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, RequestBuilder};

use super::{Hub, Remote};
use crate::error::{Error, Result};

/// How many requests in a row may bring nothing.
const ATTEMPTS: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(30);
/// A request is made anew after this long, which is how a stalled one is noticed.
const LONGEST_REQUEST: Duration = Duration::from_secs(120);

pub struct Version {
    pub commit: String,
    pub sha256: String,
    size: u64,
}

fn agent(redirects: u32) -> Agent {
    // The default provider takes minutes to compile, for post-quantum secrecy that public files do not need.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(ring)
        .build();
    let config =
        Agent::config_builder().tls_config(tls).max_redirects(redirects).timeout_connect(Some(PATIENCE));
    config
        .timeout_global(Some(LONGEST_REQUEST))
        .user_agent(concat!("transcribe/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

impl Hub {
    fn failure(&self, remote: &Remote, reason: impl std::fmt::Display) -> Error {
        Error::Model(format!(
            "cannot download {} from {}/{}: {reason}",
            remote.file, self.endpoint, remote.repository
        ))
    }

    /// ureq drops the header when it follows a redirect.
    fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        self.token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")))
    }

    /// The hub says what a file is in the answer that sends us on to its storage.
    pub(super) fn look_up(&self, remote: &Remote) -> Result<Version> {
        let mut path = format!("/{}/resolve/main/{}", remote.repository, remote.file);
        for _ in 0..ATTEMPTS {
            let response = self
                .authorised(agent(0).head(format!("{}{path}", self.endpoint)))
                .call()
                .map_err(|error| self.failure(remote, error))?;
            let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
            // They become file names, so nothing else is let through.
            let hex = |name, len| {
                header(name)
                    .map(|text| text.trim_matches('"').to_lowercase())
                    .filter(|text| text.len() == len && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            };
            let sha256 = hex("x-linked-etag", 64).or(hex("etag", 64));
            let size =
                header("x-linked-size").or(header("content-length")).and_then(|size| size.parse().ok());
            match (hex("x-repo-commit", 40), sha256, size, header("location")) {
                (Some(commit), Some(sha256), Some(size), _) => return Ok(Version { commit, sha256, size }),
                // A repository that was renamed.
                (.., Some(location)) if location.starts_with('/') => path = location.to_owned(),
                _ => break,
            }
        }
        Err(self.failure(remote, "the hub gives no SHA-256 to check it against"))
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
        let (mut failures, mut furthest) = (0, size(&file));
        while size(&file) < version.size {
            let attempt = self.append(&url, &mut file, version.size, &mut progress);
            failures = if size(&file) > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(size(&file));
            if failures == ATTEMPTS {
                let reason =
                    attempt.err().map_or("the transfer keeps ending early".into(), |error| error.to_string());
                return Err(self.failure(remote, format!("{reason}; run again to go on from there")));
            }
            std::thread::sleep(Duration::from_millis(500) * failures);
        }
        let mut hash = Sha256::new();
        file.rewind()
            .and_then(|()| io::copy(&mut file, &mut hash))
            .and_then(|_| file.sync_all())
            .map_err(Error::in_file(&partial))?;
        drop(file);
        if format!("{:x}", hash.finalize()) != version.sha256 {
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
    ) -> Result<(), ureq::Error> {
        let mut have = file.metadata()?.len();
        let response =
            self.authorised(agent(10).get(url)).header("Range", format!("bytes={have}-")).call()?;
        // A server may ignore the range, and send it all.
        let repeated = if response.status() == 206 { 0 } else { have };
        let mut body = response.into_body().into_reader();
        io::copy(&mut body.by_ref().take(repeated), &mut io::sink())?;
        while let count @ 1.. = io::copy(&mut body.by_ref().take((total - have).min(1 << 18)), file)? {
            have += count;
            progress(have, total);
        }
        Ok(())
    }
}
