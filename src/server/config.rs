//! A server's settings.

use std::net::SocketAddr;
use std::time::Duration;

use axum::http::Uri;

use crate::SessionOptions;
use crate::error::{Error, Result, ensure};

/// How long a connection may wait for its next request, and an upload for its next bytes.
pub const IDLE: Duration = Duration::from_secs(60);
/// Of a live session. OpenAI takes 15 MiB of audio in one event, which is this much in Base64.
pub const MAX_MESSAGE: usize = 21 << 20;

/// How a server listens, and what it lets in.
#[derive(Clone, Debug)]
pub struct Config {
    /// Any but a loopback address needs an `api_key`.
    pub address: SocketAddr,
    /// What clients must send as their bearer token.
    pub api_key: Option<String>,
    /// Host names that it answers to without an `api_key`, besides `localhost` and its own addresses.
    pub hosts: Vec<String>,
    /// Other sites whose pages may use it, such as `https://notes.example`. `*` needs an `api_key`.
    pub origins: Vec<String>,
    /// Where it speaks Wyoming too. That protocol has no key.
    pub wyoming: Option<SocketAddr>,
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
        let has_key = self.has_key();
        ensure!(has_key || self.api_key.is_none(), Unsupported, "the API key is empty");
        ensure!(
            has_key || self.address.ip().is_loopback(),
            Unsupported,
            "listening on {} needs an API key",
            self.address.ip()
        );
        let fits_a_header = |key: &String| key.trim().bytes().all(|c| c == b' ' || c.is_ascii_graphic());
        ensure!(
            self.api_key.iter().all(fits_a_header),
            Unsupported,
            "clients can send only an API key in printable ASCII"
        );
        ensure!(
            has_key || !self.allows_any_origin(),
            Unsupported,
            "letting in every origin needs an API key"
        );
        for origin in self.origins.iter().filter(|&origin| origin != "*") {
            as_browsers_send(origin).ok_or_else(|| {
                Error::Unsupported(format!("{origin:?} is no origin, which is a scheme and a host, such as https://notes.example:8443"))
            })?;
        }
        Ok(())
    }

    /// Whether [`check`](Self::check) refuses it for want of an API key.
    pub fn lacks_key(&self) -> bool {
        !self.has_key()
            && (self.api_key.is_some() || !self.address.ip().is_loopback() || self.allows_any_origin())
    }

    fn has_key(&self) -> bool {
        self.api_key.as_ref().is_some_and(|key| !key.trim().is_empty())
    }

    fn allows_any_origin(&self) -> bool {
        self.origins.iter().any(|origin| origin == "*")
    }

    pub(super) fn allows_origin(&self, origin: &str) -> bool {
        let mut named = self.origins.iter().filter_map(|allowed| as_browsers_send(allowed));
        self.allows_any_origin() || named.any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }
}

/// Without a last slash, and without the scheme's own port.
fn as_browsers_send(origin: &str) -> Option<String> {
    let uri: Uri = origin.to_lowercase().parse().ok()?;
    let scheme = uri.scheme_str()?;
    let host = uri.host().filter(|host| !host.contains('*'))?;
    let port = uri.port_u16().filter(|&port| !matches!((scheme, port), ("http", 80) | ("https", 443)));
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    (uri.path() == "/" && uri.query().is_none()).then(|| format!("{scheme}://{host}{port}"))
}
