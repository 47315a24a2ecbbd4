//! Live speech: the public face of a [`Listener`].

use super::Session;
use super::listener::{Listener, StreamEvent, StreamOptions};
use crate::decode::{DecodeLoop, InOrder};
use crate::error::Result;
use crate::options::Options;
use crate::transcript::Timings;

/// Takes audio as it is spoken, and gives text as soon as it can. It has no limit on length, and its
/// memory does not grow.
///
/// ```
/// use transcribe::{Audio, Model, Options, StreamEvent, StreamOptions};
///
/// let mut session = Model::load("target/test-models/moonshine-tiny-Q8_0.gguf")?.session()?;
/// let mut stream = session.stream(&Options::default(), &StreamOptions::default())?;
/// let mut events = Vec::new();
/// for chunk in Audio::open("samples/harbour.wav")?.into_samples()?.chunks(1_280) {
///     events.extend(stream.feed(chunk)?);
/// }
/// events.extend(stream.finish()?);
/// assert!(matches!(events.last(), Some(StreamEvent::Final(last)) if last.text.ends_with("to eat.")));
/// # Ok::<(), transcribe::Error>(())
/// ```
pub struct Stream<'s> {
    session: &'s mut Session,
    options: Options,
    listener: Listener,
}

impl Session {
    /// Starts a stream.
    pub fn stream(&mut self, options: &Options, stream: &StreamOptions) -> Result<Stream<'_>> {
        Ok(Stream {
            listener: Listener::new(self.model(), options, stream)?,
            options: options.clone(),
            session: self,
        })
    }
}

impl Stream<'_> {
    /// Takes any number of mono samples. The events do not depend on how the audio is divided, unless
    /// the machine is slower than the speech; then partials are skipped, never audio.
    pub fn feed(&mut self, samples: &[f32]) -> Result<Vec<StreamEvent>> {
        self.drive(samples, false)
    }

    /// Makes all the audio so far final. More may follow.
    pub fn finish(&mut self) -> Result<Vec<StreamEvent>> {
        self.drive(&[], true)
    }

    /// Where the time has gone so far.
    pub fn timings(&self) -> Timings {
        self.listener.timings
    }

    /// The code of the language that is being spoken, once it is known.
    pub fn language(&self) -> Option<String> {
        self.session.model().language(self.listener.language.clone(), &self.options)
    }

    fn drive(&mut self, samples: &[f32], is_end: bool) -> Result<Vec<StreamEvent>> {
        let Self { session, options, listener } = self;
        let decoding = DecodeLoop::new(&*session.model().0.family, &session.runner);
        let mut task = InOrder::default();
        task.start(listener.feed(&decoding, options, samples, is_end));
        loop {
            if let Some(events) = task.take() {
                return events;
            }
            decoding.step();
            task.poll();
        }
    }
}
