//! Sessions, jobs, batches and streams.

use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use serde_json::{Map, Value, json};
use transcribe::{Error, Event, Model, Options, Placement, Segment, SessionOptions, StreamOptions, output};

use crate::audio::Audio;
use crate::errors::exception;
use crate::fork::{Busy, Handle, Threaded};
use crate::waiting::{interruptibly, wait};

#[pyclass(frozen)]
pub struct Session {
    session: Threaded<transcribe::Session>,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    languages: Vec<String>,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        threads: usize,
        batch_size: usize,
        backend: String,
        device: Option<usize>,
    ) -> PyResult<Self> {
        interruptibly(py, move || {
            let backend = serde_json::from_value(backend.into());
            let backend = backend.map_err(|error| Error::Unsupported(format!("backend: {error}")))?;
            let model = Model::load_with(path, Placement { backend, device, ..Placement::default() })?;
            let session =
                model.session_with(&SessionOptions { threads, batch_size, ..SessionOptions::default() })?;
            Ok(Self {
                session: Threaded::new(session),
                name: model.name().into(),
                languages: model.languages().into(),
            })
        })
    }

    fn check(&self, options: &str) -> PyResult<()> {
        let check = || self.session.get()?.model().check(&Options::from_json(options)?);
        check().map_err(exception)
    }

    fn lacks_speaker_model(&self, options: &str) -> PyResult<bool> {
        let ask = || self.session.get()?.model().lacks_speaker_model(&Options::from_json(options)?);
        ask().map_err(exception)
    }

    fn load_speaker_model(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let model = self.session.get().map_err(exception)?.model().clone();
        interruptibly(py, move || model.load_speaker_model(path))
    }

    fn submit(&self, py: Python<'_>, audio: &Audio, options: &str) -> PyResult<Job> {
        let start = || {
            let busy = Busy::new()?;
            let job = self.session.get()?.submit(audio.take()?, &Options::from_json(options)?)?;
            Ok(Job(Handle::new((job, busy))))
        };
        py.detach(start).map_err(exception)
    }

    fn batch(&self, options: &str) -> PyResult<Batch> {
        let start = || {
            let batch = self.session.get()?.batch(&Options::from_json(options)?)?;
            Ok(Batch(Handle::new((batch, Busy::new()?))))
        };
        start().map_err(exception)
    }

    fn stream(
        &self,
        options: &str,
        sample_rate: u32,
        partial_interval: Option<f64>,
        ends_at_pauses: bool,
        endpoint_pause: Option<f64>,
    ) -> PyResult<Stream> {
        let partial_interval = partial_interval.unwrap_or(StreamOptions::default().partial_interval);
        let endpoint_pause = endpoint_pause.unwrap_or(StreamOptions::default().endpoint_pause);
        let stream_options = StreamOptions {
            sample_rate,
            partial_interval,
            ends_at_pauses,
            endpoint_pause,
            ..StreamOptions::default()
        };
        let start = || self.session.get()?.stream(&Options::from_json(options)?, &stream_options);
        start().map(Handle::new).map(Stream).map_err(exception)
    }
}

#[pyclass(frozen)]
pub struct Job(Handle<(transcribe::Job, Busy)>);

#[pymethods]
impl Job {
    /// None may be asked for after the last.
    fn next_event(&self, py: Python<'_>) -> PyResult<Crossing> {
        wait(py, |timeout| Ok(self.0.with(|(job, _)| job.next_event(timeout))?.and_then(crossing)))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyclass(frozen)]
pub struct Batch(Handle<(transcribe::Batch, Busy)>);

#[pymethods]
impl Batch {
    fn push(&self, py: Python<'_>, audio: &Audio) -> PyResult<()> {
        py.detach(|| self.0.with(|(batch, _)| batch.push(audio.take()))).map_err(exception)
    }

    /// The next recording's last event. `None` once the batch has room, if the caller `has_more`.
    fn next_result(&self, py: Python<'_>, has_more: bool) -> PyResult<Option<Crossing>> {
        let poll = |batch: &mut transcribe::Batch, timeout| {
            let wants_more = |batch: &transcribe::Batch| has_more && batch.has_room();
            let timeout = if wants_more(batch) { Default::default() } else { timeout };
            match batch.next_event(timeout) {
                Some((_, finished @ Event::Finished(_))) => Some(crossing(finished)),
                Some(_) => None,
                None => wants_more(batch).then_some(None),
            }
        };
        wait(py, |timeout| self.0.with(|(batch, _)| poll(batch, timeout)))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// It is idle between calls.
#[pyclass(frozen)]
pub struct Stream(Handle<transcribe::Stream>);

#[pymethods]
impl Stream {
    /// With `None`, it makes all the audio so far final. The events come as JSON.
    fn feed(&self, py: Python<'_>, samples: Option<PyBuffer<f32>>) -> PyResult<Vec<String>> {
        let _busy = Busy::new().map_err(exception)?;
        let samples = samples.map(|samples| samples.to_vec(py)).transpose()?;
        let push = |stream: &mut transcribe::Stream| match &samples {
            Some(samples) => stream.push(samples),
            None => stream.push_end(),
        };
        py.detach(|| self.0.with(push)?).map_err(exception)?;
        let events = wait(py, |timeout| self.0.with(|stream| stream.catch_up_within(timeout))?.transpose())?;
        Ok(events.iter().map(|event| output::stream_json(event).to_string()).collect())
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// An event's kind, and its content.
type Crossing = (&'static str, Content);

#[derive(IntoPyObject)]
enum Content {
    Json(String),
    Seconds((f64, Option<f64>)),
    Exception(PyErr),
}

fn crossing(event: Event) -> Option<Crossing> {
    match event {
        Event::Segment(segment) => Some(("segment", Content::Json(segment_json(&segment).to_string()))),
        Event::Progress { done, total } => Some(("progress", Content::Seconds((done, total)))),
        Event::Finished(result) => Some(match result.or_else(Error::into_partial) {
            Ok(transcript) => {
                let mut object = output::json(&transcript);
                object["segments"] = transcript.segments.iter().map(segment_json).collect();
                ("finished", Content::Json(object.to_string()))
            }
            Err(error) => ("failed", Content::Exception(exception(error))),
        }),
        _ => None,
    }
}

fn segment_json(segment: &Segment) -> Value {
    let decoding = &segment.decoding;
    let language_probs =
        decoding.language_probs.iter().map(|(code, probability)| (code.clone(), json!(probability)));
    let mut object = output::segment_json(segment);
    object["decoding"] = json!({
        "tokens": decoding.tokens,
        "mean_log_prob": decoding.mean_log_prob,
        "no_speech": decoding.no_speech,
        "temperature": decoding.temperature,
        "language_probs": Map::from_iter(language_probs),
    });
    object
}
