//! Reading a multipart form. Its file goes to disk, unnamed, so nothing can be left behind.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::extract::Request;
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use multer::{Constraints, Multipart, SizeLimit};

use super::ApiError;
use super::config::IDLE;
use crate::{Error, Media};

/// What a form may hold besides its file.
const MAX_FIELDS: usize = 11_000;
const MAX_TEXT: u64 = 1 << 20;
/// multer keeps all that comes before a boundary, or the end of a part's headers, in memory.
const MAX_UNPARSED: usize = 8 << 20;

pub struct Form {
    pub file: Media,
    pub fields: Fields,
}

/// Names, without any `[]`, and values.
#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// All but the empty ones.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.trim()))
            .filter(|(_, value)| !value.is_empty())
    }

    pub fn all(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.iter().filter(move |&(own_name, _)| own_name == name).map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next_back()
    }

    pub fn parse<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, ApiError> {
        let parsed = self.get(name).map(|text| text.to_lowercase().parse()).transpose();
        parsed.map_err(|_| ApiError::invalid(name, format!("{name} must be {expected}")))
    }

    pub fn flag(&self, name: &str) -> Result<bool, ApiError> {
        Ok(self.parse(name, "true or false")?.unwrap_or(false))
    }
}

pub async fn read(request: Request, max_file: u64) -> Result<Form, ApiError> {
    let too_large = || ApiError::upload_too_large(max_file);
    let too_much_text = || ApiError::too_large("the form has too much besides its file".into());
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if header(header::CONTENT_LENGTH).parse().is_ok_and(|length: u64| length > max_file + MAX_TEXT) {
        return Err(too_large());
    }
    let malformed = |error: multer::Error| match error {
        multer::Error::StreamSizeExceeded { .. } => too_large(),
        multer::Error::FieldSizeExceeded { field_name, .. } if field_name.as_deref() == Some("file") => {
            too_large()
        }
        multer::Error::FieldSizeExceeded { .. } => too_much_text(),
        error => ApiError::invalid("file", format!("the body is not a whole multipart form: {error}")),
    };
    let boundary = multer::parse_boundary(header(header::CONTENT_TYPE)).map_err(malformed)?;
    let unparsed = AtomicUsize::new(0);
    let body = body.into_data_stream().map(|chunk| match chunk {
        Ok(bytes) if unparsed.fetch_add(bytes.len(), Relaxed) > MAX_UNPARSED => {
            Err(axum::Error::new("no boundary in it"))
        }
        chunk => chunk,
    });
    let limits =
        SizeLimit::new().whole_stream(max_file + MAX_TEXT).per_field(MAX_TEXT).for_field("file", max_file);
    let mut parts = Multipart::with_constraints(body, boundary, Constraints::new().size_limit(limits));

    let mut file = None;
    let mut fields = Fields::default();
    let mut text_size = 0;
    while let Some(mut part) = patiently(parts.next_field()).await?.map_err(malformed)? {
        let name = part.name().unwrap_or_default().trim_end_matches("[]").to_owned();
        if name != "file" {
            let value = patiently(part.text()).await?.map_err(malformed)?;
            text_size += (name.len() + value.len()) as u64;
            fields.0.push((name, value));
            if fields.0.len() > MAX_FIELDS || text_size > MAX_TEXT {
                return Err(too_much_text());
            }
        } else if file.is_some() {
            return Err(ApiError::invalid("file", "send one file at a time"));
        } else {
            let mut spool = tempfile::tempfile().map_err(Error::in_temporary_file)?;
            while let Some(chunk) = patiently(part.chunk()).await?.map_err(malformed)? {
                unparsed.store(0, Relaxed);
                spool.write_all(&chunk).map_err(Error::in_temporary_file)?;
            }
            file = Some(Media::from_file(spool).named(Path::new(part.file_name().unwrap_or_default())));
        }
    }
    Ok(Form { file: file.ok_or_else(|| ApiError::invalid("file", "the form has no file"))?, fields })
}

async fn patiently<T>(reading: impl Future<Output = T>) -> Result<T, ApiError> {
    tokio::time::timeout(IDLE, reading)
        .await
        .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the upload has stalled"))
}
