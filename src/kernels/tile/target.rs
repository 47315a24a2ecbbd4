//! Walking over a product's output a tile at a time, and storing the sums.

use std::marker::PhantomData;
use std::ops::Range;

use crate::kernels::lanes::{LANES, Lanes};

/// The most rows in a tile. Work is best divided in multiples of it.
pub const TILE_ROWS: usize = 6;

/// A product, computed a tile at a time.
pub trait Tiles {
    /// Enough to hide the latency of a sum, and no more: memory is quickest when read in order.
    const PANELS_FOR_ONE_ROW: usize = 4;

    /// How many sums fit in registers.
    fn capacity<V: Lanes>() -> usize;
    /// Comes before the tiles of so many panels from `panel` on.
    #[inline(always)]
    fn begin<V: Lanes>(&self, _panel: usize, _count: usize) {}
    /// The sums for `R` rows from `row` on, and `C` panels from `panel` on.
    fn sums<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) -> [[V; C]; R];
}

/// Where sums go, and what is added to them on the way.
pub struct Target<'a> {
    values: *mut f32,
    stride: usize,
    pub bias: Option<&'a [f32]>,
    /// A matrix and its stride.
    pub addend: Option<(&'a [f32], usize)>,
    /// Whether to add what is there already.
    pub accumulate: bool,
    /// Whether it lies outside the core's caches.
    is_cold: bool,
    rows: usize,
    panels: Range<usize>,
    borrow: PhantomData<&'a mut [f32]>,
}

impl<'a> Target<'a> {
    /// The first `rows` rows and `panels` panels of `values`.
    #[inline(always)]
    pub fn new(values: &'a mut [f32], stride: usize, rows: usize, panels: usize) -> Self {
        assert!(panels * LANES <= stride && rows * stride <= values.len());
        // SAFETY: the slice is borrowed, and covers that much.
        Self { is_cold: false, ..unsafe { Self::shared(values.as_mut_ptr(), stride, rows, 0..panels) } }
    }

    /// # Safety
    /// These panels of these rows must exist, and nothing else may use them meanwhile.
    #[inline(always)]
    pub unsafe fn shared(values: *mut f32, stride: usize, rows: usize, panels: Range<usize>) -> Self {
        Self {
            values,
            stride,
            bias: None,
            addend: None,
            accumulate: false,
            is_cold: true,
            rows,
            panels,
            borrow: PhantomData,
        }
    }

    /// Computes the whole target. A sum does not depend on how the work is tiled or shared.
    #[inline(always)]
    pub fn fill<V: Lanes, T: Tiles>(&self, tiles: &T) {
        let height = self.rows.min(TILE_ROWS).min(T::capacity::<V>()).max(1);
        let width = (T::capacity::<V>() / height).min(if self.rows == 1 { T::PANELS_FOR_ONE_ROW } else { 4 });
        for panel in self.panels.clone().step_by(width) {
            tiles.begin::<V>(panel, width.min(self.panels.end - panel));
            for row in (0..self.rows).step_by(height) {
                macro_rules! sizes {
                    ($(($r:literal, $c:literal))*) => {
                        match (height.min(self.rows - row), width.min(self.panels.end - panel)) {
                            $(($r, $c) if $r * $c <= T::capacity::<V>() => {
                                vectorized!(V, {
                                    self.fetch::<V, $r, $c>(row, panel);
                                    self.put(row, panel, tiles.sums::<V, $r, $c>(row, panel))
                                })
                            })*
                            _ => unreachable!("a tile fits the registers"),
                        }
                    };
                }
                sizes! {
                    (1, 1) (2, 1) (3, 1) (4, 1) (5, 1) (6, 1)
                    (1, 2) (2, 2) (3, 2) (4, 2) (5, 2) (6, 2)
                    (1, 3) (2, 3) (3, 3) (4, 3) (5, 3) (6, 3)
                    (1, 4) (2, 4) (3, 4) (4, 4) (5, 4) (6, 4)
                }
            }
        }
    }

    /// Asks for the lines that `put` will need.
    #[inline(always)]
    fn fetch<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize) {
        let fetch = |values: *const f32, stride: usize| {
            for i in 0..R * C {
                V::prefetch(values.wrapping_add((row + i / C) * stride + (panel + i % C) * LANES).cast());
            }
        };
        if self.is_cold {
            fetch(self.values, self.stride);
        }
        if let Some((addend, stride)) = self.addend {
            fetch(addend.as_ptr(), stride);
        }
    }

    #[inline(always)]
    fn put<V: Lanes, const R: usize, const C: usize>(&self, row: usize, panel: usize, mut sums: [[V; C]; R]) {
        let column = panel * LANES;
        let stride = self.stride;
        // A bias is a matrix whose rows all lie in one place.
        for (terms, stride) in [self.bias.map(|bias| (bias, 0)), self.addend].into_iter().flatten() {
            for (r, sums) in sums.iter_mut().enumerate() {
                let terms = &terms[(row + r) * stride + column..];
                let (whole, last) = terms.split_at((C - 1) * LANES);
                for (sum, terms) in sums.iter_mut().zip(whole.as_chunks().0) {
                    *sum = *sum + V::from_array(*terms);
                }
                sums[C - 1] = sums[C - 1] + V::load(last);
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            let places = self.values.wrapping_add((row + r) * stride + column).cast::<[[f32; LANES]; C]>();
            // SAFETY: `fill` stays within the rows and panels that the target was made for.
            for (place, &sum) in unsafe { &mut *places }.iter_mut().zip(sums) {
                *place = if self.accumulate { sum + V::from_array(*place) } else { sum }.to_array();
            }
        }
    }
}
