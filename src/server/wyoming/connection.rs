//! One client's events, which may make any number of requests, one after the other.

use std::io;
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Instant;

use axum::http::StatusCode;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::transcription::{Request, Transcription};
use super::wire::{Event, encode};
use crate::server::app::Served;
use crate::server::config::IDLE;
use crate::server::{ApiError, App, monitoring};

const PROGRAM: &str = "transcribe";

pub async fn serve(app: Arc<App>, socket: TcpStream) {
    let mut connection = Connection {
        app,
        socket: BufReader::new(socket),
        replies: String::new(),
        request: Request::default(),
        state: State::Idle,
        started: Instant::now(),
    };
    // After bytes that are no event, the next one's start is not known. This also keeps out a web page's request.
    if let Err(error) = connection.run().await {
        connection.fail(ApiError::invalid("event", format!("no event could be read: {error}")));
        let _ = connection.flush().await;
    }
}

struct Connection {
    app: Arc<App>,
    socket: BufReader<TcpStream>,
    /// Events that have yet to be sent.
    replies: String,
    /// For the next audio.
    request: Request,
    state: State,
    /// When the current request began.
    started: Instant,
}

enum State {
    Idle,
    Transcribing(Box<Transcription>),
    /// The client has been sent an error, and the rest of its request is passed over.
    Failed,
}

impl Connection {
    async fn run(&mut self) -> io::Result<()> {
        while self.has_next_event().await? {
            let event = patiently(Event::read(&mut self.socket)).await?;
            self.take_event(&event).await.unwrap_or_else(|error| self.fail(error));
            // Only audio that has been let in takes memory.
            if event.kind == "audio-chunk" && self.is_transcribing() {
                let audio = patiently(event.read_payload(&mut self.socket)).await?;
                self.take_audio(&event, &audio).await.unwrap_or_else(|error| self.fail(error));
            } else {
                patiently(event.skip_payload(&mut self.socket)).await?;
            }
            self.flush().await?;
        }
        Ok(())
    }

    fn is_transcribing(&self) -> bool {
        matches!(self.state, State::Transcribing(_))
    }

    /// A shutdown waits for a request's audio to end: half a command must not pass for a whole one.
    async fn has_next_event(&mut self) -> io::Result<bool> {
        let is_transcribing = self.is_transcribing();
        let next = patiently(async { Ok(!self.socket.fill_buf().await?.is_empty()) });
        if is_transcribing {
            return next.await;
        }
        Ok(matches!(self.app.stopping.run_until_cancelled(next).await, Some(Ok(true))))
    }

    async fn take_event(&mut self, event: &Event) -> Result<(), ApiError> {
        match (event.kind.as_str(), &self.state) {
            ("describe", _) => self.replies += &encode("info", info(&self.app)),
            ("ping", _) => self.replies += &encode("pong", event.data()?),
            ("select-program", _) if event.data::<Value>()?["name"] != PROGRAM => {
                return Err(ApiError::invalid("name", format!("the only program is {PROGRAM}")));
            }
            ("transcribe" | "audio-start", State::Transcribing(_)) => {
                return Err(ApiError::invalid("type", "the audio before has had no audio-stop"));
            }
            ("transcribe", _) => {
                self.state = State::Idle;
                self.request = event.data()?;
            }
            ("audio-start" | "audio-chunk", State::Idle) => {
                self.started = Instant::now();
                let transcription = Transcription::start(&self.app, take(&mut self.request), event.data()?)?;
                self.replies += &transcription.opening();
                self.state = State::Transcribing(transcription.into());
            }
            ("audio-stop", _) => self.finish().await,
            // The protocol has a server drop the events that it does not know.
            _ => {}
        }
        Ok(())
    }

    async fn take_audio(&mut self, event: &Event, audio: &[u8]) -> Result<(), ApiError> {
        let State::Transcribing(transcription) = &mut self.state else { return Ok(()) };
        // Unconstrained, since a task that has used up its turn is told that nothing has come.
        let has_more = unconstrained(self.socket.fill_buf()).now_or_never().is_some();
        self.replies.extend(transcription.feed(event.data()?, audio, has_more).await?);
        Ok(())
    }

    async fn finish(&mut self) {
        match replace(&mut self.state, State::Idle) {
            State::Transcribing(transcription) => {
                let result = transcription.finish().await;
                self.conclude(result);
                self.replies += &encode("transcript-stop", json!({}));
            }
            State::Idle => self.replies += &encode("transcript", json!({ "text": "" })),
            State::Failed => {}
        }
    }

    fn fail(&mut self, error: ApiError) {
        self.conclude(Err(error));
        if self.is_transcribing() {
            self.replies += &encode("transcript-stop", json!({}));
        }
        self.state = State::Failed;
    }

    fn conclude(&mut self, result: Result<Vec<String>, ApiError>) {
        let status = result.as_ref().map_or_else(|error| error.status, |_| StatusCode::OK);
        monitoring::record(&self.app, "wyoming", status, self.started);
        match result {
            Ok(events) => self.replies.extend(events),
            Err(error) => {
                self.replies +=
                    &encode("error", json!({ "text": error.message(), "code": error.body["code"] }))
            }
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        patiently(self.socket.write_all(take(&mut self.replies).as_bytes())).await
    }
}

async fn patiently<T>(transfer: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(IDLE, transfer).await?
}

fn info(app: &App) -> Value {
    let artifact =
        |name: &str| json!({ "name": name, "attribution": { "name": name, "url": "" }, "installed": true });
    let model = |served: &Served| {
        let mut model = artifact(&served.id);
        model["languages"] = served.session.model().languages().into();
        model
    };
    let mut program = artifact(PROGRAM);
    program["version"] = env!("CARGO_PKG_VERSION").into();
    program["models"] =
        app.models.iter().filter(|served| served.session.model().capabilities().streams).map(model).collect();
    program["supports_transcript_streaming"] = true.into();
    json!({ "asr": [program] })
}
