//! A small F32 product on the calling thread, for a network that is too light to repay a graph.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::isa::{Isa, Vectorized};
use super::lanes::{LANES, Lanes};
use super::tile::{FloatTiles, Target};

/// One input's weights for sixteen outputs, on a cache line of their own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LANES]);

pub struct Dense {
    panels: Vec<Line>,
    inputs: usize,
    outputs: usize,
}

impl Dense {
    /// `weight` is given an output and an input. `outputs` is a multiple of [`LANES`].
    pub fn new(inputs: usize, outputs: usize, weight: impl Fn(usize, usize) -> f32) -> Self {
        assert!(inputs > 0 && outputs.is_multiple_of(LANES));
        let line = |first: usize, input: usize| Line(std::array::from_fn(|lane| weight(first + lane, input)));
        let panel = |first: usize| (0..inputs).map(move |input| line(first, input));
        Self { panels: (0..outputs).step_by(LANES).flat_map(panel).collect(), inputs, outputs }
    }

    /// Adds the product of each of `rows` to that row of `sums`.
    pub fn add_product(&self, isa: Isa, rows: &[f32], sums: &mut [f32]) {
        struct Work<'a>(&'a Dense, &'a [f32], &'a mut [f32]);
        impl Vectorized for Work<'_> {
            type Output = ();

            #[inline(always)]
            fn run<V: Lanes>(self) {
                let Self(Dense { panels, inputs, outputs }, rows, sums) = self;
                let mut target = Target::new(sums, *outputs, rows.len() / inputs, outputs / LANES);
                target.accumulate = true;
                target.fill::<V, _>(&FloatTiles::<f32> {
                    rows,
                    row_stride: *inputs,
                    panels: cast_slice(panels),
                    panel_stride: inputs * LANES,
                    step: LANES,
                    ahead: 8 * LANES,
                    depth: *inputs,
                });
            }
        }
        isa.vectorize(Work(self, rows, sums));
    }
}
