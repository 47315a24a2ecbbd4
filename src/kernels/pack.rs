//! Repacking weights into panels: sixteen outputs side by side, one in each lane.

use std::sync::Mutex;

use bytemuck::{Zeroable, cast, cast_slice, cast_slice_mut, pod_read_unaligned};
use half::f16;

use super::isa::{Isa, Vectorized};
use super::lanes::{LANES, Lanes};
use super::tile::{BLOCK, LONGEST_RUN, Levels, Operand, RUN, Run, Scales, to_int16};
use super::weights::{Format, Matrix, Packed};
use crate::error::Result;
use crate::ggml::{Bytes, DType};

/// How coarsely a matrix may be multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// As the file has it.
    Stored,
    /// Floats may become int16.
    Int16,
    /// Floats, and all quantized types but Q4, become int16.
    Widened,
    /// Floats may become int8, and int8 may be turned and get a scale for a longer run.
    Int8,
}

impl Matrix {
    fn format(&self, precision: Precision) -> Format {
        let may_be_int8 = precision == Precision::Int8 && self.taps == 1 && self.inputs.is_multiple_of(RUN);
        match self.dtype {
            DType::Q4_0 | DType::Q4_1 | DType::Q4_K => Format::Int4,
            _ if may_be_int8 => Format::Int8Runs,
            dtype if dtype.is_quantized() && precision != Precision::Widened => Format::Int8,
            _ if precision != Precision::Stored && self.run() > 0 => Format::Int16,
            dtype => Format::Float(if self.taps == 1 { dtype } else { DType::F32 }),
        }
    }

    /// Repacks the matrices on all cores, and releases the file's pages.
    pub fn pack_all(matrices: &[(Self, Precision)], isa: Isa) -> Result<()> {
        let plans = matrices.iter().map(|(matrix, precision)| {
            let format = matrix.format(*precision);
            let (values, scales) = format.panel_sizes(matrix);
            (matrix, format, [values, scales].map(|size| (size * matrix.panels()).next_multiple_of(64)))
        });
        let plans: Vec<_> = plans.collect();
        let total = plans.iter().flat_map(|plan| plan.2).sum();
        let all = Bytes::build(total, |mut rest| {
            let mut tasks = Vec::new();
            for &(matrix, format, sizes) in &plans {
                let [values, scales] = sizes.map(|size| rest.split_off_mut(..size).unwrap_or_default());
                tasks.extend(Task::split(matrix, format, values, scales));
            }
            run_on_all_cores(tasks, isa);
        })?;
        let mut start = 0;
        for (matrix, format, sizes) in plans {
            let [values, scales] = sizes.map(|size| {
                start += size;
                all.slice(start - size..start)
            });
            matrix.packed.get_or_init(|| Packed { format, values, scales });
        }
        Ok(())
    }
}

/// Some panels of a matrix, to be filled.
struct Task<'a> {
    matrix: &'a Matrix,
    format: Format,
    rows: std::ops::Range<usize>,
    values: &'a mut [u8],
    scales: &'a mut [u8],
}

fn run_on_all_cores(tasks: Vec<Task>, isa: Isa) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(tasks.len()).min(16);
    let queue = Mutex::new(tasks.into_iter());
    let work = || {
        while let Some(task) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            isa.vectorize(task);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..cores {
            // If no thread can be had, this one does it all.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

impl<'a> Task<'a> {
    /// Cuts the work into tasks of about a huge page, so that few of the file's pages are held.
    fn split(
        matrix: &'a Matrix,
        format: Format,
        mut values: &'a mut [u8],
        mut scales: &'a mut [u8],
    ) -> Vec<Self> {
        let sizes = format.panel_sizes(matrix);
        let step = (2usize << 20).div_ceil(sizes.0) * LANES;
        let task = |start: usize| {
            let rows = start..matrix.outputs.min(start + step);
            let panels = rows.len().div_ceil(LANES);
            let values = values.split_off_mut(..panels * sizes.0).unwrap_or_default();
            let scales = scales.split_off_mut(..panels * sizes.1).unwrap_or_default();
            Self { matrix, format, rows, values, scales }
        };
        (0..matrix.outputs).step_by(step).map(task).collect()
    }
}

impl Vectorized for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Lanes>(self) {
        let Self { matrix, format, .. } = self;
        let size = matrix.dtype.size_of(matrix.depth());
        let sizes = format.panel_sizes(matrix);
        let source = matrix.bytes.slice(self.rows.start * size..self.rows.end * size);
        let mut buffer = vec![0.0; 2 * matrix.depth()];
        let mut levels = vec![Levels::zeroed(); matrix.depth() / BLOCK];
        let mut runs = vec![Run::zeroed(); matrix.depth() / RUN];
        for (row, stored) in source.chunks_exact(size).enumerate() {
            let values = &mut self.values[row / LANES * sizes.0..][..sizes.0];
            let lane = row % LANES;
            let scales = &mut self.scales[row / LANES * sizes.1..][..sizes.1];
            match format {
                Format::Float(DType::F16 | DType::BF16) => spread::<2>(stored, values, lane),
                Format::Float(_) => {
                    spread::<4>(cast_slice(floats::<V>(matrix, stored, &mut buffer)), values, lane)
                }
                Format::Int16 => pack_int16::<V>(
                    floats::<V>(matrix, stored, &mut buffer),
                    values,
                    cast_slice_mut(scales),
                    lane,
                ),
                Format::Int8 if matrix.dtype == DType::Q8_0 => {
                    let block = |[low, high, levels @ ..]: &[u8; 34]| {
                        (f16::from_le_bytes([*low, *high]), cast::<_, [i32; BLOCK / 4]>(*levels))
                    };
                    pack_int8(stored.as_chunks().0.iter().map(block), values, cast_slice_mut(scales), lane);
                }
                Format::Int8 => {
                    Levels::quantize::<V>(floats::<V>(matrix, stored, &mut buffer), &mut levels);
                    let blocks = levels.iter().map(|block| (f16::from_f32(block.scale), block.quads));
                    pack_int8(blocks, values, cast_slice_mut(scales), lane);
                }
                Format::Int8Runs => {
                    Run::quantize::<V>(floats::<V>(matrix, stored, &mut buffer), &mut runs, Operand::Weights);
                    pack_int8(
                        runs.iter().map(|run| (run.scale, run.quads)),
                        values,
                        cast_slice_mut(scales),
                        lane,
                    );
                }
                Format::Int4 => pack_int4(matrix.dtype, stored, values, cast_slice_mut(scales), lane),
            }
        }
        source.release();
    }
}

/// A row as F32, with a convolution's taps outermost: then the input that it meets is simply a run of
/// consecutive frames. `buffer` has room for two rows.
#[inline(always)]
fn floats<'a, V: Lanes>(matrix: &Matrix, row: &[u8], buffer: &'a mut [f32]) -> &'a [f32] {
    let (stored, by_tap) = buffer.split_at_mut(matrix.depth());
    match matrix.dtype {
        // ggml widens these one value at a time.
        DType::F16 if stored.len().is_multiple_of(LANES) => {
            for (floats, halves) in
                stored.as_chunks_mut().0.iter_mut().zip(row.as_chunks::<{ 2 * LANES }>().0)
            {
                *floats = V::from_f16(cast(*halves)).to_array();
            }
        }
        DType::Q8_0 => {
            for (floats, [low, high, levels @ ..]) in
                stored.as_chunks_mut::<BLOCK>().0.iter_mut().zip(row.as_chunks::<34>().0)
            {
                let scale = V::from_f16([f16::from_le_bytes([*low, *high]); LANES]);
                for (floats, levels) in floats.as_chunks_mut().0.iter_mut().zip(levels.as_chunks::<LANES>().0)
                {
                    *floats = (V::from_array(levels.map(|level| f32::from(level as i8))) * scale).to_array();
                }
            }
        }
        dtype => dtype.decode(row, stored),
    }
    if matrix.taps == 1 {
        return stored;
    }
    for (tap, by_tap) in by_tap.chunks_exact_mut(matrix.inputs).enumerate() {
        by_tap.iter_mut().zip(stored.chunks_exact(matrix.taps)).for_each(|(value, taps)| *value = taps[tap]);
    }
    by_tap
}

/// Puts consecutive `N`-byte items into one lane of consecutive vectors.
#[inline]
fn spread<const N: usize>(items: &[u8], vectors: &mut [u8], lane: usize) {
    let vectors = vectors.as_chunks_mut::<N>().0.as_chunks_mut::<LANES>().0;
    for (item, vector) in items.as_chunks::<N>().0.iter().zip(vectors) {
        vector[lane] = *item;
    }
}

#[inline(always)]
fn pack_int16<V: Lanes>(row: &[f32], values: &mut [u8], scales: &mut [[f32; LANES]], lane: usize) {
    let len = row.len() / scales.len();
    let mut int16s = [[0; LANES]; LONGEST_RUN / LANES];
    for ((run, values), scales) in
        row.chunks_exact(len).zip(values.chunks_exact_mut(2 * len * LANES)).zip(scales)
    {
        scales[lane] = to_int16::<V>(run, &mut int16s);
        spread::<4>(cast_slice(&int16s), values, lane);
    }
}

#[inline(always)]
fn pack_int8<Scale, const QUADS: usize>(
    blocks: impl Iterator<Item = (Scale, [i32; QUADS])>,
    values: &mut [u8],
    scales: &mut [[Scale; LANES]],
    lane: usize,
) {
    let targets = cast_slice_mut::<_, [i32; LANES]>(values).as_chunks_mut::<QUADS>().0.iter_mut().zip(scales);
    for ((scale, quads), (vectors, scales)) in blocks.zip(targets) {
        scales[lane] = scale;
        vectors
            .iter_mut()
            .zip(quads)
            .for_each(|(vector, quad)| vector[lane] = quad ^ i32::from_ne_bytes([0x80; 4]));
    }
}

/// All three 4-bit types say `scale * level + minimum` for each block of 32.
#[inline(always)]
fn pack_int4(dtype: DType, row: &[u8], values: &mut [u8], scales: &mut [Scales], lane: usize) {
    let half = |bytes: &[u8]| pod_read_unaligned::<f16>(&bytes[..2]).to_f32();
    let blocks = values.as_chunks_mut::<{ BLOCK * LANES / 2 }>().0;
    let mut targets = blocks.iter_mut().zip(scales.as_chunks_mut::<2>().0);
    let mut put = |scale: f32, minimum: f32, levels: &[u8]| {
        if let Some((values, scales)) = targets.next() {
            scales[0][lane] = f16::from_f32(scale);
            scales[1][lane] = f16::from_f32(minimum);
            spread::<4>(levels, values, lane);
        }
    };
    for block in row.chunks_exact(dtype.size_of(dtype.block_len())) {
        match dtype {
            DType::Q4_0 => put(half(block), -8.0 * half(block), &block[2..]),
            DType::Q4_1 => put(half(block), half(&block[2..]), &block[4..]),
            _ => {
                // Q4_K: eight blocks, whose 6-bit factors share twelve bytes; two blocks share 32 bytes.
                let (factors, levels) = block[4..].split_at(12);
                for i in 0..8 {
                    let [scale, minimum] = [0, 1].map(|k| match i {
                        0..4 => factors[i + 4 * k] & 63,
                        _ => (factors[i + 4] >> (4 * k)) & 15 | (factors[i - 4 + 4 * k] >> 6) << 4,
                    });
                    let level = |j: usize| (levels[i / 2 * BLOCK + j] >> (i % 2 * 4)) & 15;
                    let levels: [u8; 16] = std::array::from_fn(|j| level(j) | level(j + 16) << 4);
                    put(half(block) * f32::from(scale), -half(&block[2..]) * f32::from(minimum), &levels);
                }
            }
        }
    }
}
