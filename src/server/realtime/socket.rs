//! One live session: the client's events go to a [`Stream`], and the stream's events back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::items::Items;
use super::settings::Settings;
use crate::Stream;
use crate::server::app::new_id;
use crate::server::config::MAX_MESSAGE;
use crate::server::pcm::PcmDecoder;
use crate::server::{ApiError, App, Shared, admit};

/// How long a client may stay silent, or leave our events unread.
const IDLE: Duration = Duration::from_secs(300);

pub async fn connect(
    State(app): Shared,
    Query(query): Query<HashMap<String, String>>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, ApiError> {
    let upgrade = upgrade.map_err(|error| ApiError::invalid("Upgrade", error))?;
    let permit = admit(&app.live)?;
    let settings = Settings::new(&app, query.get("model").map(String::as_str))?;
    let stream = settings.open()?;
    Ok(upgrade.protocols(["realtime"]).max_message_size(MAX_MESSAGE).max_frame_size(MAX_MESSAGE).on_upgrade(
        move |socket| {
            app.running.clone().track_future(async move {
                let items = Items::new(settings.detects_turns());
                let decoder = PcmDecoder::new(settings.format);
                Live { id: new_id("sess"), app, socket, settings, stream, items, decoder, sent: 0 }
                    .run()
                    .await;
                drop(permit);
            })
        },
    ))
}

struct Live {
    id: String,
    app: Arc<App>,
    socket: WebSocket,
    settings: Settings,
    stream: Stream,
    items: Items,
    decoder: PcmDecoder,
    sent: u64,
}

impl Live {
    /// `None` once the client has gone.
    async fn run(&mut self) -> Option<()> {
        self.send(vec![json!({ "type": "session.created", "session": self.settings.session(&self.id) })])
            .await?;
        let stopping = self.app.stopping.clone();
        while let Some(Ok(message)) = stopping.run_until_cancelled(timeout(IDLE, self.socket.recv())).await {
            let event = match message?.ok()? {
                Message::Text(text) => serde_json::from_str(&text).unwrap_or(Value::Null),
                Message::Binary(_) => Value::Null,
                _ => continue,
            };
            let replies = self.handle(&event).await.unwrap_or_else(|ApiError { mut body, .. }| {
                body["event_id"] = event["event_id"].clone();
                vec![json!({ "type": "error", "error": body })]
            });
            self.send(replies).await?;
        }
        // We are the ones to end it, so what has been said is still transcribed.
        let last = self.feed(&[], true).await.ok()?;
        self.send(last).await?;
        self.socket.send(Message::Close(None)).await.ok()
    }

    async fn handle(&mut self, event: &Value) -> Result<Vec<Value>, ApiError> {
        match event["type"].as_str() {
            Some("input_audio_buffer.append") => {
                let audio = event["audio"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
                let bytes = audio.ok_or_else(|| ApiError::invalid("audio", "the audio must be Base64"))?;
                let samples = self.decoder.decode(&bytes);
                // A second at a time, so that the items and the metrics keep up within a long append.
                let mut events = Vec::new();
                for second in samples.chunks(self.settings.format.rate as usize) {
                    events.extend(self.feed(second, false).await?);
                }
                Ok(events)
            }
            Some("input_audio_buffer.commit") => {
                let events = self.feed(&[], true).await?;
                Ok(if events.is_empty() { self.items.complete() } else { events })
            }
            Some("input_audio_buffer.clear") => {
                self.stream = self.settings.open()?;
                self.decoder = PcmDecoder::new(self.settings.format);
                self.items.restart(self.settings.detects_turns());
                Ok(vec![json!({ "type": "input_audio_buffer.cleared" })])
            }
            Some("session.update") => {
                let settings = self.settings.updated(&self.app, &event["session"])?;
                // What has been said is finished under the settings that it was said under.
                let stream = settings.open()?;
                let mut events = self.feed(&[], true).await?;
                self.items.restart(settings.detects_turns());
                events.push(json!({ "type": "session.updated", "session": settings.session(&self.id) }));
                if settings.format != self.decoder.format {
                    self.decoder = PcmDecoder::new(settings.format);
                }
                self.settings = settings;
                self.stream = stream;
                Ok(events)
            }
            _ => Err(ApiError::invalid(
                "type",
                "the events are JSON: session.update, and input_audio_buffer.append, .commit and .clear",
            )),
        }
    }

    /// Waiting here slows a client that sends faster than the model can transcribe.
    async fn feed(&mut self, samples: &[f32], is_end: bool) -> Result<Vec<Value>, ApiError> {
        if is_end { self.stream.push_end() } else { self.stream.push(samples) }?;
        let events = self.stream.catch_up().await?;
        let seconds = samples.len() as f64 / f64::from(self.settings.format.rate);
        self.app.count_audio(&self.settings.model, seconds);
        self.items.language = self.stream.language();
        Ok(self.items.translate(events, seconds, is_end, self.settings.shows_tentative))
    }

    async fn send(&mut self, events: Vec<Value>) -> Option<()> {
        for mut event in events {
            self.sent += 1;
            event["event_id"] = format!("event_{}", self.sent).into();
            timeout(IDLE, self.socket.send(event.to_string().into())).await.ok()?.ok()?;
        }
        Some(())
    }
}
