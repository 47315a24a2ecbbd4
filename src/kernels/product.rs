//! Linear layers and convolutions, with what comes before and after them fused in.

use std::ops::Range;

use bytemuck::cast_slice;
use half::{bf16, f16};

use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::rows::{Rows, View};
use super::scratch::Scratch;
use super::tile::{
    BLOCK, FlippedTiles, Float, FloatTiles, Int8RunTiles, Int8Tiles, Int16Tiles, Levels, Operand, RUN, Run,
    TILE_ROWS, Target, to_int16,
};
use super::weights::{Format, Matrix, Vector};
use super::work::{Arithmetic, Work};
use crate::ggml::{Call, DType, Slot};

/// The rows that a thread prepares at once stay in its second-level cache with this many bytes.
const ROW_BLOCK_BYTES: usize = 128 << 10;
/// With fewer rows than this for each, threads share the weights instead, so each is read once.
const MIN_ROWS_PER_THREAD: usize = 36;
/// Fewer rows do not repay laying the weights out for `FlippedTiles`.
const MIN_FLIPPED_ROWS: usize = 24;

/// How a convolution moves over its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvConfig {
    pub stride: usize,
    /// Rows of zeros before and after the input.
    pub padding: usize,
}

impl ConvConfig {
    /// A linear layer is a convolution with one tap.
    pub const LINEAR: Self = Self { stride: 1, padding: 0 };

    pub fn output_rows(self, rows: usize, taps: usize) -> usize {
        (rows + 2 * self.padding).checked_sub(taps).map_or(0, |spare| spare / self.stride + 1)
    }
}

/// One input times one or more matrices, which all take it in the same type. Their outputs lie side by
/// side, each padded to whole panels.
pub struct Product {
    pub input: Rows,
    pub conv: ConvConfig,
    pub parts: Vec<(Matrix, Option<Vector>)>,
    /// A residual to add. It goes with a single part.
    pub addend: Option<View>,
}

/// Consecutive input rows in the type that the matrices take; the other slices are empty.
#[derive(Default)]
struct Prepared<'a> {
    floats: &'a [f32],
    levels: &'a [Levels],
    runs: &'a [Run],
    int16s: &'a [i32],
    int16_units: &'a [f32],
}

impl Kernel for Product {
    fn sources(&self) -> Vec<Slot> {
        self.input.sources().into_iter().chain(self.addend.map(|view| view.slot)).collect()
    }

    fn size(&self) -> [usize; 2] {
        let panels: usize = self.parts.iter().map(|(matrix, _)| matrix.panels()).sum();
        [panels * LANES, self.conv.output_rows(self.input.count, self.first().taps)]
    }

    fn work(&self, _: &Call) -> Work {
        let matrices = self.parts.iter().map(|part| &part.0);
        let weights: usize = matrices.clone().map(|matrix| matrix.outputs * matrix.depth()).sum();
        Work {
            name: "product",
            arithmetic: self.first().arithmetic(),
            operations: 2 * weights * self.size()[1],
            bytes: matrices.map(|matrix| matrix.packed().values.len() + matrix.packed().scales.len()).sum(),
        }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let (count, task) = self.tasks(call.threads);
        let mut scratch = Scratch::borrow();
        for (rows, panels) in call.claim(count).map(task) {
            if !rows.is_empty() && !panels.is_empty() {
                let prepared = self.prepare::<V>(call, &rows, &mut scratch);
                self.multiply::<V>(call, &prepared, &rows, &panels);
            }
        }
    }
}

impl Product {
    fn first(&self) -> &Matrix {
        &self.parts[0].0
    }

    /// How many tasks there are, as many for each thread; and the rows and panels of each.
    pub(super) fn tasks(&self, threads: usize) -> (usize, impl Fn(usize) -> (Range<usize>, Range<usize>)) {
        let [width, rows] = self.size();
        let size = self.first().arithmetic().size();
        let height = (ROW_BLOCK_BYTES / (self.input.width * self.conv.stride * size)).clamp(48, 96);
        let most = (rows / MIN_ROWS_PER_THREAD).clamp(1, threads);
        let bands = (1..=most).rfind(|&bands| threads.is_multiple_of(bands)).unwrap_or(1);
        let blocks = rows.div_ceil(height).next_multiple_of(bands);
        let strips = threads / bands;
        let row = move |block: usize| (rows * block / blocks).next_multiple_of(TILE_ROWS).min(rows);
        let panel = move |strip: usize| width / LANES * strip / strips;
        (blocks * strips, move |i| {
            (row(i / strips)..row(i / strips + 1), panel(i % strips)..panel(i % strips + 1))
        })
    }

    /// The input rows that the output rows of `block` need.
    #[inline(always)]
    fn prepare<'a, V: Lanes>(
        &self,
        call: &Call<'a>,
        block: &Range<usize>,
        scratch: &'a mut Scratch,
    ) -> Prepared<'a> {
        let Self { input, conv, .. } = self;
        let width = self.input.width;
        let rows = block.start * conv.stride..(block.end - 1) * conv.stride + self.first().taps;
        match self.first().arithmetic() {
            Arithmetic::Int8 if self.first().packed().format == Format::Int8Runs => {
                let (values, runs) = scratch.split(width, rows.len() * width / RUN);
                for (row, runs) in rows.zip(runs.chunks_exact_mut(width / RUN)) {
                    Run::quantize::<V>(self.read::<V>(call, row, values), runs, Operand::Activations);
                }
                Prepared { runs, ..Prepared::default() }
            }
            Arithmetic::Int8 => {
                let (values, levels) = scratch.split(width, rows.len() * width / BLOCK);
                for (row, levels) in rows.zip(levels.chunks_exact_mut(width / BLOCK)) {
                    Levels::quantize::<V>(self.read::<V>(call, row, values), levels);
                }
                Prepared { levels, ..Prepared::default() }
            }
            Arithmetic::Int16 => {
                let run = self.first().run();
                let (floats, int16s) =
                    scratch.split(width + rows.len() * width / run, rows.len() * width / LANES);
                let (values, int16_units) = floats.split_at_mut(width);
                let mut targets = int16s.chunks_exact_mut(run / LANES).zip(&mut *int16_units);
                for row in rows {
                    for (values, (int16s, unit)) in
                        self.read::<V>(call, row, values).chunks_exact(run).zip(&mut targets)
                    {
                        *unit = to_int16::<V>(values, int16s);
                    }
                }
                Prepared { int16s: cast_slice(int16s), int16_units, ..Prepared::default() }
            }
            _ if input.ops.is_empty() && input.view.stride == width && conv.padding == 0 => {
                Prepared { floats: input.view.at(call, rows.start, 0), ..Prepared::default() }
            }
            _ => {
                let (floats, _) = scratch.split::<f32, u8>(rows.len() * width, 0);
                for (row, values) in rows.zip(floats.chunks_exact_mut(width)) {
                    self.read::<V>(call, row, values);
                }
                Prepared { floats, ..Prepared::default() }
            }
        }
    }

    /// A row of the padded input.
    #[inline(always)]
    fn read<'a, V: Lanes>(&self, call: &Call, row: usize, values: &'a mut [f32]) -> &'a [f32] {
        match row.checked_sub(self.conv.padding).filter(|&row| row < self.input.count) {
            Some(row) => self.input.read::<V>(call, row, 0, values),
            None => values.fill(0.0),
        }
        values
    }

    #[inline(always)]
    fn multiply<V: Lanes>(&self, call: &Call, input: &Prepared, rows: &Range<usize>, own: &Range<usize>) {
        let stride = self.size()[0];
        let hop = self.conv.stride;
        let output = call.output_ptr(rows.start * stride..rows.end * stride);
        let mut first_panel = 0;
        for (matrix, bias) in &self.parts {
            let within = |panel: usize| panel.saturating_sub(first_panel).min(matrix.panels());
            let start = output.wrapping_add(first_panel * LANES);
            let panels = within(own.start)..within(own.end);
            // SAFETY: `claim` gives these rows and panels to this thread alone.
            let mut target = unsafe { Target::shared(start, stride, rows.len(), panels) };
            target.bias = bias.as_deref();
            target.addend = self.addend.map(|view| (view.at(call, rows.start, 0), view.stride));
            match matrix.packed().format {
                Format::Float(DType::F16) => target.fill::<V, _>(&input.float_tiles::<f16>(matrix, hop)),
                Format::Float(DType::BF16) => target.fill::<V, _>(&input.float_tiles::<bf16>(matrix, hop)),
                Format::Float(_) => target.fill::<V, _>(&input.float_tiles::<f32>(matrix, hop)),

                Format::Int8 if V::CAN_SATURATE && rows.len() >= MIN_FLIPPED_ROWS => {
                    vectorized!(
                        V,
                        target.fill::<V, _>(&FlippedTiles::new(input.int8_tiles(matrix, hop), rows.len()))
                    )
                }
                Format::Int8 => target.fill::<V, _>(&input.int8_tiles::<false>(matrix, hop)),
                Format::Int8Runs => target.fill::<V, _>(&input.int8_run_tiles(matrix)),
                Format::Int4 => target.fill::<V, _>(&input.int8_tiles::<true>(matrix, hop)),
                Format::Int16 => target.fill::<V, _>(&input.int16_tiles(matrix, hop)),
            }
            first_panel += matrix.panels();
        }
    }
}

/// The input against `matrix`, moving on by `hop` rows for each row of output.
impl<'a> Prepared<'a> {
    fn float_tiles<E: Float>(&self, matrix: &'a Matrix, hop: usize) -> FloatTiles<'a, E> {
        let panels = cast_slice(&matrix.packed().values);
        let depth = matrix.depth();
        FloatTiles {
            rows: self.floats,
            row_stride: hop * matrix.inputs,
            panels,
            panel_stride: depth * LANES,
            step: LANES,
            ahead: 4096 / size_of::<E>(),
            depth,
        }
    }

    fn int8_tiles<const NIBBLES: bool>(&self, matrix: &'a Matrix, hop: usize) -> Int8Tiles<'a, NIBBLES> {
        let values = cast_slice(&matrix.packed().values);
        let scales = cast_slice(&matrix.packed().scales);
        Int8Tiles {
            rows: self.levels,
            row_stride: hop * matrix.inputs / BLOCK,
            values,
            scales,
            blocks: matrix.depth() / BLOCK,
            is_streaming: self.levels.len() < MIN_ROWS_PER_THREAD * matrix.inputs / BLOCK,
        }
    }

    /// Only for a linear layer.
    fn int8_run_tiles(&self, matrix: &'a Matrix) -> Int8RunTiles<'a> {
        Int8RunTiles {
            rows: self.runs,
            values: cast_slice(&matrix.packed().values),
            scales: cast_slice(&matrix.packed().scales),
            runs: matrix.depth() / RUN,
        }
    }

    fn int16_tiles(&self, matrix: &'a Matrix, hop: usize) -> Int16Tiles<'a> {
        let run = matrix.run();
        let panel_stride = matrix.depth() / 2 * LANES;
        let runs = matrix.depth() / run;
        Int16Tiles {
            rows: self.int16s,
            row_stride: hop * matrix.inputs / 2,
            row_units: self.int16_units,
            row_unit_stride: hop * matrix.inputs / run,
            panels: cast_slice(&matrix.packed().values),
            panel_stride,
            step: LANES,
            panel_units: cast_slice(&matrix.packed().scales),
            panel_unit_stride: runs * LANES,
            ahead: 4 * panel_stride,
            runs,
            pairs: run / 2,
        }
    }
}
