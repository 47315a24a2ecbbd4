//! Convolution over time and frequency. An image has a row for each frame, with the channels of each bin side
//! by side. So the bins under a kernel are consecutive values, and no patches have to be made.

use bytemuck::cast_slice;

use super::isa::Kernel;
use super::lanes::{LANES, Lanes};
use super::rows::{Rows, own_rows};
use super::scratch::Scratch;
use super::tile::{FloatTiles, Int16Tiles, Int16s, LONGEST_RUN, Target, to_int16};
use super::weights::{Format, Matrix, Vector};
use super::work::Work;
use crate::ggml::{Call, DType, Slot};

/// A square kernel that is centred on each frame, and on every `stride`th bin.
#[derive(Clone, PartialEq)]
pub struct Kernel2d {
    /// Its taps are frames, and its inputs are the channels of as many bins.
    pub weight: Matrix,
    pub bias: Vector,
    pub stride: usize,
}

impl Kernel2d {
    pub fn channels(&self) -> usize {
        self.weight.inputs / self.weight.taps
    }

    /// How many zeros go before and after a row.
    pub fn padding(&self) -> usize {
        self.weight.taps / 2 * self.channels()
    }

    pub fn output_bins(&self, width: usize) -> usize {
        (width / self.channels()).div_ceil(self.stride)
    }

    /// Whether it can be run on rows of this width.
    pub fn fits(&self, width: usize) -> bool {
        let Self { weight, bias, .. } = self;
        let is_square = weight.taps % 2 == 1 && weight.inputs.is_multiple_of(weight.taps);
        let is_tiled = weight.inputs <= LONGEST_RUN && weight.outputs.is_multiple_of(LANES);
        is_square && is_tiled && bias.len() == weight.outputs && width.is_multiple_of(self.channels())
    }
}

pub struct Conv2d {
    pub input: Rows,
    pub kernel: Kernel2d,
}

/// A padded row of the input. With int16 weights, it has int16 values too.
struct Frame<'a> {
    floats: &'a mut [f32],
    int16s: &'a mut [Int16s],
    unit: f32,
}

impl Kernel for Conv2d {
    fn sources(&self) -> Vec<Slot> {
        self.input.sources()
    }

    fn size(&self) -> [usize; 2] {
        [self.kernel.output_bins(self.input.width) * self.kernel.weight.outputs, self.input.count]
    }

    fn work(&self, _: &Call) -> Work {
        let [width, frames] = self.size();
        let weight = &self.kernel.weight;
        let operations = 2 * width * frames * weight.depth();
        Work { name: "conv2d", arithmetic: weight.arithmetic(), operations, bytes: 0 }
    }

    #[inline(always)]
    fn run<V: Lanes>(&self, call: &Call) {
        let Kernel2d { weight, bias, .. } = &self.kernel;
        let reach = weight.taps / 2;
        let len = (self.input.width + 2 * self.kernel.padding()).next_multiple_of(LANES);
        let mut scratch = Scratch::borrow();
        let (floats, int16s) = scratch.split(weight.taps * len, weight.taps * len / LANES);
        floats.fill(0.0);
        // A ring of the frames under the kernel, so that each is prepared once.
        let buffers = floats.chunks_exact_mut(len).zip(int16s.chunks_exact_mut(len / LANES));
        let mut ring = Vec::from_iter(buffers.map(|(floats, int16s)| Frame { floats, int16s, unit: 0.0 }));
        let mut unprepared = 0;
        // SAFETY: this is the only use of the output.
        for (centre, sums) in unsafe { own_rows(call, self.size()) } {
            let bins = sums.len() / weight.outputs;
            let mut target = Target::new(sums, weight.outputs, bins, weight.panels());
            target.bias = Some(bias);
            for row in centre.saturating_sub(reach)..self.input.count.min(centre + reach + 1) {
                let frame = &mut ring[row % weight.taps];
                if row >= unprepared {
                    self.prepare::<V>(call, row, frame);
                    unprepared = row + 1;
                }
                self.multiply::<V>(frame, row + reach - centre, &target);
                target.bias = None;
                target.accumulate = true;
            }
        }
    }
}

impl Conv2d {
    #[inline(always)]
    fn prepare<V: Lanes>(&self, call: &Call, row: usize, frame: &mut Frame) {
        self.input.read::<V>(call, row, 0, &mut frame.floats[self.kernel.padding()..][..self.input.width]);
        if self.kernel.weight.packed().format == Format::Int16 {
            // No part of the row is longer than the whole, so one unit keeps every sum from overflowing.
            frame.unit = to_int16::<V>(frame.floats, frame.int16s);
        }
    }

    /// A frame times one tap of the kernel, with a row of the target for each bin.
    #[inline(always)]
    fn multiply<V: Lanes>(&self, frame: &Frame, tap: usize, target: &Target) {
        let weight = &self.kernel.weight;
        let packed = weight.packed();
        let hop = self.kernel.stride * self.kernel.channels();
        match packed.format {
            Format::Int16 => target.fill::<V, _>(&Int16Tiles {
                rows: cast_slice(frame.int16s),
                row_stride: hop / 2,
                row_units: &[frame.unit],
                row_unit_stride: 0,
                panels: &cast_slice(&packed.values)[tap * weight.inputs / 2 * LANES..],
                panel_stride: weight.depth() / 2 * LANES,
                step: LANES,
                panel_units: &cast_slice(&packed.scales)[tap * LANES..],
                panel_unit_stride: weight.taps * LANES,
                ahead: 0,
                runs: 1,
                pairs: weight.inputs / 2,
            }),
            Format::Float(DType::F32) => target.fill::<V, _>(&FloatTiles::<f32> {
                rows: frame.floats,
                row_stride: hop,
                panels: &cast_slice(&packed.values)[tap * weight.inputs * LANES..],
                panel_stride: weight.depth() * LANES,
                step: LANES,
                ahead: 0,
                depth: weight.inputs,
            }),
            _ => unreachable!("`nn::Conv2d` has its weights packed as int16 or F32"),
        }
    }
}
