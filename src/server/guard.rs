//! Who may talk to the server.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use sha2::{Digest, Sha256};

use super::{ApiError, Shared};

/// Browsers cannot set headers on a WebSocket, so OpenAI's clients put the key into a protocol's name.
const KEY_PROTOCOL: &str = "openai-insecure-api-key.";
const POLICY: &str = "default-src 'self'; img-src 'self' data:; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Keeps out other sites' pages, which a user's browser would otherwise let reach a local server:
/// directly, or by pointing a name of their own at it.
pub async fn require_own_origin(
    State(app): Shared,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let host = text(&request, header::HOST).unwrap_or_default();
    let is_ours = host.parse::<Authority>().is_ok_and(|authority| {
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || !app.config.address.ip().is_loopback() => true,
            _ => app
                .config
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|name| name.eq_ignore_ascii_case(authority.host())),
        }
    });
    if !is_ours {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "foreign_host",
            "this server does not go by that name, as it is not among its allowed hosts",
        ));
    }
    if text(&request, header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, site)| !site.eq_ignore_ascii_case(host))
    }) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "foreign_origin",
            "pages of other sites may not use this server",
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
    let protocol = text(&request, header::SEC_WEBSOCKET_PROTOCOL)
        .and_then(|names| names.split(',').find_map(|name| name.trim().strip_prefix(KEY_PROTOCOL)));
    // Hashes are compared, so the time that it takes tells nothing about the key.
    let given = bearer.map(|(_, token)| token.trim()).or(protocol).map(Sha256::digest);
    if app.config.api_key.as_ref().is_some_and(|key| given != Some(Sha256::digest(key.trim()))) {
        return Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "the API key is missing or wrong",
        ));
    }
    Ok(next.run(request).await)
}
