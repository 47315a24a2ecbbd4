//! The inner loops of every matrix product: a few rows times a few panels, summed in registers.

mod flipped;
mod floats;
mod int16;
mod int8;
mod int8_runs;
mod runs;
mod target;

pub use flipped::FlippedTiles;
pub use floats::{Float, FloatTiles};
pub use int8::{BLOCK, Int8Tiles, Levels, Scales};
pub use int8_runs::Int8RunTiles;
pub use int16::{Int16Tiles, Int16s, LENGTH, LONGEST_RUN, in_units, to_int16};
pub use runs::{Operand, RUN, Run};
pub use target::{TILE_ROWS, Target, Tiles};
