//! What jobs and streams report.

use crate::error::Result;
use crate::transcript::{Gap, Segment, Transcript};

/// News of one recording, from a [`Job`](crate::Job) or
/// [`Session::transcribe_all`](crate::Session::transcribe_all).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The next segment. It will not change.
    Segment(Segment),
    /// How far the work has come.
    Progress {
        /// Seconds of the recording.
        done: f64,
        /// Its length, if its header says.
        total: Option<f64>,
    },
    /// The last event of a recording: what [`Session::transcribe`](crate::Session::transcribe) would return.
    Finished(Result<Transcript>),
}

/// News from a [`Stream`](crate::Stream).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StreamEvent {
    /// Someone has started to speak.
    Started {
        /// When.
        time: f64,
    },
    /// The open utterance so far: `committed`, then `tentative`.
    Partial {
        /// It only grows, and the final text starts with it.
        committed: String,
        /// It may still change. It starts with a space if one is needed.
        tentative: String,
        /// How far into the stream it reaches.
        time: f64,
    },
    /// An utterance has ended. This will not change.
    Final(Segment),
    /// What seemed to be an utterance has ended without text. Its tentative words are void.
    Dropped {
        /// When.
        time: f64,
    },
    /// The speaker has paused for [`endpoint_pause`](crate::StreamOptions::endpoint_pause), and all before is final.
    /// A long turn has several utterances. It comes only with [`reports_turns`](crate::StreamOptions::reports_turns).
    TurnEnded {
        /// When the speech ended.
        time: f64,
    },
    /// Some speech could not be transcribed.
    Gap(Gap),
}
