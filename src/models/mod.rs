//! The model families. The engine knows them only through [`Family`] and [`Recognizer`].
//!
//! | File | Job |
//! |---|---|
//! | `family`, `settings`, `result`, `lead_in` | What passes between the engine and a family |
//! | `moonshine/`, `whisper/`, `moss/`, `parakeet/` | In each, `model` is the network and `recognizer` runs it on a chunk |
//! | `checks/`, `attempt` | Retrying a chunk until no speech is lost or invented |
//! | `coverage`, `loops` | Telling whether a text leaves speech out, or repeats itself |
//! | `speakers/` | CAM++, and telling by it who said what |
//! | `script` | Simplified or traditional Chinese |
//! | `words` | Words from tokens that have times |
//! | `generator`, `alignment` | Text and word times from an attention decoder, for the families that have one |

mod alignment;
mod attempt;
mod checks;
mod coverage;
mod family;
mod generator;
mod lead_in;
mod load;
mod loops;
mod moonshine;
mod moss;
mod parakeet;
mod result;
mod script;
mod settings;
mod speakers;
mod whisper;
mod words;

pub use family::{Capabilities, Family, Input, InputKind, LOOKAHEAD, PromptUse, Recognizer, VocabularyUse};
pub use lead_in::LeadIn;
pub use load::load;
pub use result::ChunkResult;
pub use script::ScriptConverter;
pub use settings::Settings;
pub use speakers::{Embedder, Labeller, SpeakerModel};
