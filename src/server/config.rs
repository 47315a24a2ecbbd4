//! A server's settings.

use std::net::SocketAddr;

use crate::SessionOptions;
use crate::error::{Result, ensure};

/// How a server listens, and what it lets in.
#[derive(Clone, Debug)]
pub struct Config {
    /// Any but a loopback address needs an `api_key`.
    pub address: SocketAddr,
    /// What clients must send as their bearer token.
    pub api_key: Option<String>,
    /// Host names that it answers to, besides `localhost` and its own addresses.
    pub hosts: Vec<String>,
    /// The largest upload, in bytes.
    pub max_upload: u64,
    /// The longest recording, in seconds.
    pub max_duration: f64,
    /// How many uploads may be in progress, running or waiting.
    pub max_requests: usize,
    /// How many live sessions may be open.
    pub max_live: usize,
    /// The threads and the batch size.
    pub session: SessionOptions,
}

impl Config {
    /// Refuses a set-up that would let anyone in.
    pub fn check(&self) -> Result<()> {
        let has_key = self.api_key.as_ref().is_some_and(|key| !key.trim().is_empty());
        ensure!(has_key || self.api_key.is_none(), Unsupported, "the API key is empty");
        ensure!(
            has_key || self.address.ip().is_loopback(),
            Unsupported,
            "listening on {} needs an API key",
            self.address.ip()
        );
        Ok(())
    }
}
