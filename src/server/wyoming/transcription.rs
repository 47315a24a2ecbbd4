//! One request's audio, from `audio-start` to `audio-stop`, and the events that answer it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::wire::encode;
use crate::audio::MOST_CHANNELS;
use crate::server::app::Served;
use crate::server::hints::Hints;
use crate::server::pcm::{Encoding, PcmDecoder, PcmFormat};
use crate::server::{ApiError, App, admit, models};
use crate::transcript::separator;
use crate::{Error, Stream, StreamEvent, StreamOptions, Transcript};

/// The data of `transcribe`. Its `vad_sensitivity` is only for servers that end a request themselves, and its
/// `context` is what a server has sent before.
#[derive(Default, Deserialize)]
pub struct Request {
    name: Option<String>,
    language: Option<String>,
    transcript_names: Option<Vec<String>>,
    transcript_terms: Option<Vec<String>>,
}

/// The data of `audio-start` and `audio-chunk`.
#[derive(Deserialize)]
pub struct AudioFormat {
    rate: u32,
    width: usize,
    channels: usize,
}

impl AudioFormat {
    fn pcm(self) -> Result<PcmFormat, ApiError> {
        let Self { rate, width, channels } = self;
        if !(1..=4).contains(&width) || !(1..=MOST_CHANNELS).contains(&channels) {
            let reason = format!("audio has a width of 1 to 4 bytes, and 1 to {MOST_CHANNELS} channels");
            return Err(ApiError::invalid("data", reason));
        }
        Ok(PcmFormat { encoding: Encoding::Linear { width }, rate, channels })
    }
}

pub struct Transcription {
    app: Arc<App>,
    model: Served,
    stream: Stream,
    decoder: PcmDecoder,
    bytes: u64,
    /// What is final, and the open utterance's text.
    transcript: Transcript,
    open: String,
    /// The text of the last `transcript-chunk`.
    shown: String,
    _permit: OwnedSemaphorePermit,
}

impl Transcription {
    pub fn start(app: &Arc<App>, request: Request, format: AudioFormat) -> Result<Self, ApiError> {
        let permit = admit(&app.live)?;
        let format = format.pcm()?;
        let keywords = [request.transcript_names, request.transcript_terms].into_iter().flatten().flatten();
        let hints = Hints::new(request.language.as_deref(), &[], None, keywords.collect())?;
        let stream_options = StreamOptions { sample_rate: format.rate, ..StreamOptions::default() };
        let name = request.name.as_deref();
        let (model, options) = models::choose_live(app, name, &hints, &stream_options, |options| options)?;
        Ok(Self {
            app: app.clone(),
            stream: model.session.stream(&options, &stream_options)?,
            model,
            decoder: PcmDecoder::new(format),
            bytes: 0,
            transcript: Transcript::default(),
            open: String::new(),
            shown: String::new(),
            _permit: permit,
        })
    }

    pub fn opening(&self) -> String {
        encode("transcript-start", json!({ "language": self.stream.language() }))
    }

    /// Only the latest audio gets a partial, so a client that is ahead of the model waits for none.
    pub async fn feed(
        &mut self,
        format: AudioFormat,
        bytes: &[u8],
        has_more: bool,
    ) -> Result<Option<String>, ApiError> {
        let format = format.pcm()?;
        if format != self.decoder.format {
            return Err(ApiError::invalid("data", "the audio's format changes within a request"));
        }
        self.bytes += bytes.len() as u64;
        if self.bytes > self.app.config.max_upload {
            return Err(ApiError::upload_too_large(self.app.config.max_upload));
        }
        let samples = self.decoder.decode(bytes);
        let seconds = samples.len() as f64 / f64::from(format.rate);
        self.transcript.duration += seconds;
        self.app.check_duration(self.transcript.duration)?;
        self.app.count_audio(&self.model, seconds);

        self.stream.push_backlog(&samples)?;
        if !has_more {
            self.stream.push(&[])?;
        }
        self.catch_up().await?;
        Ok(if has_more { None } else { self.chunk() })
    }

    /// Text that lacks some speech is an error, since a command that lacks a word may mean something else.
    pub async fn finish(mut self) -> Result<Vec<String>, ApiError> {
        self.stream.push_end()?;
        self.catch_up().await?;
        if !self.transcript.gaps.is_empty() {
            return Err(Error::Incomplete(self.transcript.into()).into());
        }
        let whole =
            encode("transcript", json!({ "text": self.transcript.text, "language": self.stream.language() }));
        Ok(self.chunk().into_iter().chain([whole]).collect())
    }

    async fn catch_up(&mut self) -> Result<(), ApiError> {
        for event in self.stream.catch_up().await? {
            match event {
                StreamEvent::Partial { committed, tentative, .. } => self.open = committed + &tentative,
                StreamEvent::Final(segment) => {
                    self.transcript.push(segment);
                    self.open.clear();
                }
                StreamEvent::Dropped { .. } => self.open.clear(),
                StreamEvent::Gap(gap) => self.transcript.gaps.push(gap),
                StreamEvent::Started { .. } | StreamEvent::TurnEnded { .. } => {}
            }
        }
        Ok(())
    }

    /// All the text so far, if it has changed. Each chunk replaces the one before.
    fn chunk(&mut self) -> Option<String> {
        let settled = &self.transcript.text;
        let text = format!("{settled}{}{}", separator(settled, &self.open), self.open);
        if text == self.shown {
            return None;
        }
        self.shown = text;
        Some(encode("transcript-chunk", json!({ "text": self.shown })))
    }
}
