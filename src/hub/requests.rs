//! Asking the hub as its own client does: through the same proxy, with the same patience, and with the
//! token for the hub alone.

use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy, ProxyProtocol};

use super::Hub;

const CONNECTING: Duration = Duration::from_secs(30);
/// A request is made anew after this long, which is how a stalled one is noticed.
const LONGEST_REQUEST: Duration = Duration::from_secs(120);
const MOST_REDIRECTS: usize = 20;
/// The hosts that get the token, besides the endpoint.
const HUB_ORIGINS: [&str; 2] = ["https://huggingface.co", "https://hf.co"];

const RETRIES: u32 = 5;
const PASSING_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// In seconds. Waits double from one up to the first; a server may ask for up to the second.
const LONGEST_BACKOFF: u64 = 8;
const LONGEST_WAIT: u64 = 600;

/// Why a request brought nothing.
pub struct Failure {
    pub reason: String,
    /// Whether the server lacks the file, or keeps it from us.
    pub is_refusal: bool,
    /// Whether it may work later, and after how many seconds, if the server says.
    is_passing: bool,
    wait: Option<u64>,
}

impl Failure {
    pub fn lasting(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_refusal: false, is_passing: false, wait: None }
    }

    pub fn passing(reason: impl ToString) -> Self {
        Self { is_passing: true, ..Self::lasting(reason) }
    }

    fn of_status(response: &Response<Body>) -> Self {
        let status = response.status();
        // As in `RateLimit: "api";r=0;t=55`: no request remains for 55 s.
        let limit = header(response, "ratelimit").filter(|_| status == 429).unwrap_or_default();
        let figure =
            |name| limit.split(';').find_map(|part| part.trim().strip_prefix(name)?.parse::<u64>().ok());
        let reset = figure("t=").filter(|_| figure("r=") == Some(0));
        let hint =
            if status == 401 || status == 403 { " (if it is private, run `hf auth login`)" } else { "" };
        Self {
            reason: format!("the server says {status}{hint}"),
            // Without a token, the hub says 401 of a repository that does not exist.
            is_refusal: [401, 403, 404].contains(&status.as_u16()),
            is_passing: PASSING_STATUSES.contains(&status.as_u16()),
            wait: reset.or_else(|| header(response, "retry-after")?.trim().parse().ok()),
        }
    }

    /// Waits for the next try, after `earlier` failures in a row; or gives up.
    pub fn wait_out(self, earlier: u32) -> Result<(), Self> {
        if !self.is_passing || earlier >= RETRIES {
            return Err(self);
        }
        let seconds = match self.wait {
            Some(wait) if wait > LONGEST_WAIT => {
                return Err(Self::lasting(format!("{}, and to wait {wait} s", self.reason)));
            }
            // The server's figure is rounded down.
            Some(wait) => wait + 1,
            None => LONGEST_BACKOFF.min(1 << earlier),
        };
        tracing::warn!("{}; trying again in {seconds} s", self.reason);
        std::thread::sleep(Duration::from_secs(seconds));
        Ok(())
    }
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

impl Hub {
    /// The hub's answer, which for a large file is the one that sends us on to its storage.
    pub(super) fn head(&self, url: &str) -> Result<Response<Body>, Failure> {
        self.follow(url, None)
    }

    /// The file from byte `start` on, unless the server ignores that.
    pub(super) fn get(&self, url: &str, start: u64) -> Result<Response<Body>, Failure> {
        self.follow(url, Some(start))
    }

    fn follow(&self, url: &str, start: Option<u64>) -> Result<Response<Body>, Failure> {
        let mut url = url.to_owned();
        for _ in 0..MOST_REDIRECTS {
            let agent = agent(&url.parse().map_err(Failure::lasting)?)?;
            let mut request = match start {
                Some(start) => agent.get(&url).header("Range", format!("bytes={start}-")),
                None => agent.head(&url),
            };
            if let Some(token) = self.token.as_ref().filter(|_| self.is_hub(&url)) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(|error| match error {
                ureq::Error::Io(_) | ureq::Error::Timeout(_) | ureq::Error::Protocol(_) => {
                    Failure::passing(error)
                }
                _ => Failure::lasting(error),
            })?;
            if response.status().as_u16() >= 400 {
                return Err(Failure::of_status(&response));
            }
            let has = |name| header(&response, name).is_some();
            let is_described =
                start.is_none() && (has("x-linked-etag") || has("x-repo-commit") && has("etag"));
            match header(&response, "location")
                .filter(|_| response.status().is_redirection() && !is_described)
            {
                Some(location) => url = resolve(&url, location),
                None => return Ok(response),
            }
        }
        Err(Failure::lasting("it is redirected without end"))
    }

    fn is_hub(&self, url: &str) -> bool {
        let own = origin(url);
        own.is_some() && HUB_ORIGINS.into_iter().chain([self.endpoint.as_str()]).any(|hub| origin(hub) == own)
    }
}

fn origin(url: &str) -> Option<(String, String, u16)> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str()?;
    let port = uri.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some((scheme.to_owned(), uri.host()?.to_lowercase(), port))
}

/// Where a redirect from `url` leads.
fn resolve(url: &str, location: &str) -> String {
    let (scheme, rest) = url.split_once("//").unwrap_or_default();
    let path = url.split('?').next().unwrap_or_default();
    if location.starts_with("http://") || location.starts_with("https://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}{location}")
    } else if location.starts_with('/') {
        format!("{scheme}//{}{location}", rest.split('/').next().unwrap_or_default())
    } else {
        format!("{}/{location}", path.rsplit_once('/').unwrap_or_default().0)
    }
}

fn agent(uri: &Uri) -> Result<Agent, Failure> {
    // The default provider takes minutes to compile, for post-quantum secrecy that public files do not need.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider().into();
    let tls =
        TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(ring);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy(uri)?)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECTING))
        .timeout_global(Some(LONGEST_REQUEST))
        .user_agent(concat!("transcribe/", env!("CARGO_PKG_VERSION")));
    Ok(config.build().into())
}

/// The proxy for the address's own scheme comes before `all_proxy`, and lower case before upper. ureq's
/// order is the reverse.
fn proxy(uri: &Uri) -> Result<Option<Proxy>, Failure> {
    let names = [format!("{}_proxy", uri.scheme_str().unwrap_or_default()), "all_proxy".into()];
    let mut names = names.into_iter().flat_map(|name| [name.clone(), name.to_uppercase()]);
    let Some((address, name)) = names.find_map(|name| Some((super::variable(&name)?, name))) else {
        return Ok(None);
    };
    // Only ureq's own choice knows `no_proxy`.
    if Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let proxy =
        Proxy::new(&address).map_err(|error| Failure::lasting(format!("{name} is not valid: {error}")))?;
    match proxy.protocol() {
        ProxyProtocol::Http | ProxyProtocol::Https => Ok(Some(proxy)),
        _ => Err(Failure::lasting(format!(
            "{name} is a SOCKS proxy, which cannot be used; set https_proxy to an HTTP one"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_resolved_in_each_form() {
        for (location, target) in [
            ("https://b.test/x", "https://b.test/x"),
            ("//b.test/x", "http://b.test/x"),
            ("/x?u=http://c", "http://a.test:81/x?u=http://c"),
            ("x", "http://a.test:81/one/x"),
        ] {
            assert_eq!(resolve("http://a.test:81/one/two?q=/", location), target);
        }
    }
}
