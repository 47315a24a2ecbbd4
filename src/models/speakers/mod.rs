//! Who said what, for a family that does not tell speakers apart. `docs/speakers.md` has the method.
//!
//! | Thread | File | Does |
//! |---|---|---|
//! | A worker, after it has transcribed a chunk | `embedder` | Cuts the speech into `windows`, and runs `features` and `model` on each |
//! | The one that polls the job | `labeller` | Merges the windows' voices into `clusters`. At the end, `turns` gives each word its speaker |
//!
//! For a family that numbers speakers itself, `returning` only joins the numbers that share a voice.

mod clusters;
mod embedder;
mod features;
mod labeller;
mod model;
mod returning;
mod turns;
mod voice;
mod windows;

pub use embedder::Embedder;
pub use labeller::Labeller;
pub use model::SpeakerModel;
pub use voice::EmbeddedWindow;
