//! `POST /v1/formats/{format}`: a transcript that a client already has, in one of the command line's formats.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use serde::Deserialize;

use super::ApiError;
use crate::{Gap, Segment, Transcript, output};

#[derive(Deserialize)]
pub struct Saved {
    name: String,
    duration: f64,
    language: Option<String>,
    segments: Vec<Segment>,
    #[serde(default)]
    gaps: Vec<Gap>,
}

pub async fn write(
    Path(format): Path<String>,
    saved: Result<Json<Saved>, JsonRejection>,
) -> Result<String, ApiError> {
    let Json(Saved { name, duration, language, segments, gaps }) =
        saved.map_err(|error| ApiError::invalid("segments", error))?;
    let times = segments.iter().flat_map(|segment| {
        [segment.start, segment.end]
            .into_iter()
            .chain(segment.words.iter().flat_map(|word| [word.start, word.end]))
    });
    if !times.chain([duration]).all(|time| (0.0..1e9).contains(&time)) {
        return Err(ApiError::invalid("segments", "a time is out of range"));
    }
    let mut transcript = Transcript { duration, language, gaps, ..Transcript::default() };
    segments.into_iter().for_each(|segment| transcript.push(segment));
    let write = move || match format.as_str() {
        "rttm" => Ok(output::rttm(&name, &transcript)),
        _ => {
            let file =
                output::render(&transcript, &format).map_err(|error| ApiError::invalid("format", error))?;
            Ok(if file.ends_with('\n') { file } else { file + "\n" })
        }
    };
    tokio::task::spawn_blocking(write).await.map_err(ApiError::internal)?
}
