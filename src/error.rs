//! The library's one error type.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use crate::transcript::Transcript;

/// Why something could not be done. Every message is one line.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model file is unreadable, damaged, or not one of ours.
    #[error("{0}")]
    Model(String),
    /// The audio is unreadable, damaged or out of range.
    #[error("{0}")]
    Audio(String),
    /// The request asks for something that this model cannot do.
    #[error("{0}")]
    Unsupported(String),
    /// The machine lacks a processor feature, a device, a thread or a folder, or a device failed.
    #[error("{0}")]
    Runtime(String),
    /// The machine or the device has too little memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// The stream was cancelled, and takes no more audio. A cancelled recording is `Incomplete`.
    #[error("the work was cancelled")]
    Cancelled,
    /// A bug, such as a panic. Other jobs are not affected.
    #[error("internal error: {0}")]
    Internal(String),
    /// Some of the speech is not in the transcript; its `gaps` say where and why.
    #[error("the transcript is incomplete: {}", .0.describe_gaps())]
    Incomplete(Box<Transcript>),
    /// Another file could not be read or written.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong with it.
        reason: String,
    },
}

/// A value or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The text that could be had, if this is [`Error::Incomplete`]; any other error stays one.
    /// Use it as `result.or_else(Error::into_partial)`.
    pub fn into_partial(self) -> Result<Transcript> {
        match self {
            Self::Incomplete(transcript) => Ok(*transcript),
            other => Err(other),
        }
    }

    /// Has an error of the audio name its file, which it otherwise leaves to the caller.
    pub fn about_audio(self, path: &Path) -> Self {
        match self {
            Self::Audio(reason) => Self::Audio(format!("{}: {reason}", path.display())),
            other => other,
        }
    }

    /// Names the model file that the message is about.
    pub(crate) fn about(self, path: &Path) -> Self {
        match self {
            Self::Model(reason) => Self::Model(format!("{}: {reason}", path.display())),
            other => other,
        }
    }

    /// For `map_err`: blames the temporary folder, which a caller cannot know is in use.
    pub(crate) fn in_temporary_file(error: std::io::Error) -> Self {
        let folder = std::env::temp_dir();
        Self::Runtime(format!(
            "cannot write to the temporary folder {}, which TMPDIR sets: {error}",
            folder.display()
        ))
    }

    /// For `map_err` after spawning a thread.
    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::Runtime(format!("cannot start a thread: {error}"))
    }

    /// For `map_err`: blames the file at `path`.
    pub(crate) fn in_file<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |reason| Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Runs `work`, and turns a panic into [`Error::Internal`].
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Internal(text.unwrap_or("a panic").replace('\n', " ")))
    })
}

/// Returns `Error::$kind` with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::$kind(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
