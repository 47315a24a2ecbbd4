//! Our CPU kernels. Each algorithm is written once, over the vector operations in `lanes`.
//!
//! The tuned lowering adds them to a graph with [`Isa::schedule`], and ggml's threads run them. A panic
//! in one fails that graph's run.
#![allow(unsafe_code)]

/// Evaluates `$body` in a function of its own, compiled for the instruction set of `$lanes`.
macro_rules! vectorized {
    ($lanes:ty, $body:expr) => {
        <$lanes>::enter(
            #[inline(always)]
            || $body,
        )
    };
}

/// Replaces each vector `$x` of a slice with `$value`. Further slices are read alongside.
macro_rules! update {
    ($lanes:ty, $values:expr, $x:ident $(, $name:ident in $slice:expr)* => $value:expr) => {{
        use $crate::kernels::LANES;
        let (whole, rest) = $values.as_chunks_mut::<LANES>();
        $(let $name = $slice[..whole.len() * LANES + rest.len()].as_chunks::<LANES>();)*
        for (_i, chunk) in whole.iter_mut().enumerate() {
            let $x = <$lanes>::from_array(*chunk);
            $(let $name = <$lanes>::from_array($name.0[_i]);)*
            *chunk = $value.to_array();
        }
        if !rest.is_empty() {
            let $x = <$lanes>::load_short(rest);
            $(let $name = <$lanes>::load_short($name.1);)*
            $value.store_short(rest);
        }
    }};
}

mod attention;
mod cache;
mod conv2d;
mod dense;
mod depthwise;
mod head;
mod isa;
mod lanes;
mod limits;
mod logits;
mod lstm;
mod math;
mod pack;
mod product;
mod relative;
mod rows;
mod scratch;
mod self_check;
#[cfg(test)]
mod tests;
mod tile;
mod weights;
mod work;

pub use attention::{Attend, Reach, Scores};
pub use cache::{Cache, CacheLayout, Store};
pub use conv2d::{Conv2d, Kernel2d};
pub use dense::Dense;
pub use depthwise::{Depthwise, Flatten};
pub use isa::{Isa, Kernel};
pub use lanes::LANES;
pub use math::Activation;
pub use pack::Precision;
pub use product::{ConvConfig, Product};
pub use relative::RelativePositions;
pub use rows::{Beside, Gather, Lookup, MeanRow, Moments, Norm, NormKind, Rope, RowOp, Rows, Stack, View};
pub use weights::{Matrix, Vector};
pub use work::{Arithmetic, Work};
