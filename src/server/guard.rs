//! Who may talk to the server.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use sha2::{Digest, Sha256};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer, ExposeHeaders};

use super::{ApiError, Config, Shared};

/// Browsers cannot set headers on a WebSocket, so OpenAI's clients put the key into a protocol's name.
const KEY_PROTOCOL: &str = "openai-insecure-api-key.";
/// Such a name cannot hold `/` or `=`, so this one has the key in hexadecimal.
const HEX_KEY_PROTOCOL: &str = "transcribe-api-key.";
const POLICY: &str = "default-src 'self'; img-src 'self' data:; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Another site can point a name of its own at a local server, but that does not give it the key.
fn is_allowed_host(config: &Config, host: &str) -> bool {
    let is_ours = |authority: Authority| {
        let name = authority.host();
        let mut names = config.hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
            || names.any(|allowed| allowed.eq_ignore_ascii_case(name))
    };
    config.api_key.is_some() || host.parse().is_ok_and(is_ours)
}

/// Tells browsers that the pages of the allowed origins may read the responses.
pub fn cors(config: Config) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| {
            origin.to_str().is_ok_and(|origin| config.allows_origin(origin))
        }))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_private_network(true)
        .expose_headers(ExposeHeaders::any())
}

/// Keeps out other sites' pages, which a user's browser would otherwise let reach a local server.
pub async fn require_allowed_origin(
    State(app): Shared,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let host = text(&request, header::HOST).unwrap_or_default();
    if !is_allowed_host(&app.config, host) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "foreign_host",
            "this server does not go by that name; start it with an API key, or with --allow-host",
        ));
    }
    let is_own =
        |origin: &str| origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(host));
    if text(&request, header::ORIGIN)
        .is_some_and(|origin| !is_own(origin) && !app.config.allows_origin(origin))
    {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "foreign_origin",
            "pages of other sites may not use this server, unless --allow-origin names them",
        ));
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

pub async fn require_key(State(app): Shared, request: Request, next: Next) -> Result<Response, ApiError> {
    let bearer = text(&request, header::AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let protocols = text(&request, header::SEC_WEBSOCKET_PROTOCOL).unwrap_or_default();
    let after = |prefix: &str| protocols.split(',').find_map(|name| name.trim().strip_prefix(prefix));
    let plain = bearer.map(|(_, token)| token.trim()).or(after(KEY_PROTOCOL)).map(Vec::from);
    // Hashes are compared, so the time that it takes tells nothing about the key.
    let given = plain.or_else(|| hex::decode(after(HEX_KEY_PROTOCOL)?).ok()).map(Sha256::digest);
    if app.config.api_key.as_ref().is_some_and(|key| given != Some(Sha256::digest(key.trim()))) {
        return Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "the API key is missing or wrong",
        ));
    }
    Ok(next.run(request).await)
}
