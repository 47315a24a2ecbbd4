//! Errors in OpenAI's shape.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::{Error, output};

pub struct ApiError {
    pub status: StatusCode,
    /// The `error` object.
    pub body: Value,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        let kind = match status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        Self {
            status,
            body: json!({ "message": message.to_string(), "type": kind, "param": null, "code": code }),
        }
    }

    pub fn invalid(param: &str, message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_value", message).about(param)
    }

    pub fn too_large(message: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message).about("file")
    }

    pub fn upload_too_large(limit: u64) -> Self {
        Self::too_large(format!("the upload is larger than {} MB", limit / 1_000_000))
    }

    pub fn internal(message: impl ToString) -> Self {
        tracing::error!("error: {}", message.to_string());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", message)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// Adds the reason of another refusal of the same request.
    pub fn and(mut self, other: Self) -> Self {
        if !self.message().contains(other.message()) {
            self.body["message"] = format!("{}. {}", self.message(), other.message()).into();
        }
        self
    }

    /// Names the request's field that is at fault.
    pub fn about(mut self, param: &str) -> Self {
        self.body["param"] = param.into();
        self
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match &error {
            Error::Audio(_) => Self::invalid("file", error),
            Error::Unsupported(_) => Self::new(StatusCode::BAD_REQUEST, "unsupported_value", error),
            // Never a success; but the text that could be had comes along.
            Error::Incomplete(transcript) => {
                let mut failure =
                    Self::new(StatusCode::UNPROCESSABLE_ENTITY, "transcript_incomplete", &error)
                        .about("file");
                failure.body["partial"] = output::json(transcript);
                failure
            }
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let extra = match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "2")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        (self.status, extra, Json(json!({ "error": self.body }))).into_response()
    }
}
