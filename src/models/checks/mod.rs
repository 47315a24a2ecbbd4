//! Transcribing a chunk so that no speech is lost or invented.
//!
//! A recognizer calls [`recognize`], which calls back for as many attempts as it needs. It gives the
//! model the sure speech and the doubtful sounds apart, and never the silence. What no retry mends
//! becomes a gap in the result. An error ends the chunk.
//!
//! | File | Deals with |
//! |---|---|
//! | [`chunk`] | The whole chunk; start here |
//! | [`retries`] | Sure speech: it runs the checks below, and splits what fails |
//! | [`short`] | A word or two, which are put to a vote |
//! | [`shortcut`] | An approximate attempt that may have gone wrong |
//! | [`foreign`] | A language that the model lacks |
//! | [`echoes`], [`repeats`] | Words that the model may have miscounted |
//! | [`holes`] | Speech without text |
//! | [`doubtful`] | Sound that may not be speech |
//! | [`lead_in`] | A stream's utterance, tried again after the speech before it |
//! | [`seam`] | The punctuation at a cut |
//! | [`checker`], [`excerpt`] | What those share |

mod checker;
mod chunk;
mod doubtful;
mod echoes;
mod excerpt;
mod foreign;
mod holes;
mod late_words;
mod lead_in;
mod repeats;
mod retries;
mod seam;
mod short;
mod shortcut;

pub use chunk::recognize;
pub use doubtful::is_convincing;
