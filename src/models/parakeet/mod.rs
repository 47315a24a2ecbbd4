//! Parakeet: a FastConformer encoder, with a transducer or a CTC head. [`recognizer`] runs it on a chunk;
//! start there.
//!
//! ```text
//! samples ─► features ─► subsampling ─► conformer ─► head ─► search ─► tokens with their frames
//!            10 ms       80 ms                       transducer or CTC
//! ```
//!
//! [`model`] loads those parts, [`encoder`] runs the subsampling and the conformer for a batch of chunks, [`scripts`] keeps
//! the search to one alphabet, [`masking`] is for speech that the model passes over, and [`endings`] for
//! words that it adds.

mod conformer;
mod encoder;
mod endings;
mod features;
mod masking;
mod model;
mod recognizer;
mod scripts;
mod search;
mod subsampling;
mod transducer;

pub use model::Parakeet;
