//! Which rows a convolution's kernel covers, in images that have a row for each pixel.

use super::record::{Id, Op};
use super::{Graph, Tensor, Vector};

/// The size of an image, or of a kernel. A sequence is an image with one bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub frames: usize,
    pub bins: usize,
}

impl Extent {
    pub fn area(self) -> usize {
        self.frames * self.bins
    }

    /// What a centred kernel with this stride makes of it.
    pub fn strided(self, stride: usize) -> Self {
        Self { frames: self.frames.div_ceil(stride), bins: self.bins.div_ceil(stride) }
    }
}

/// For each pixel of the output, the input's pixel under each tap.
pub struct Patches {
    /// `pixels` stands for the zeros around an image.
    indices: Vec<u32>,
    pixels: usize,
    taps: usize,
}

impl Patches {
    /// For a centred kernel over `images`, which lie one after the other, each frame by frame.
    pub fn new(images: &[Extent], kernel: Extent, stride: usize) -> Self {
        let pixels = images.iter().map(|image| image.area()).sum();
        let mut indices = Vec::new();
        let mut first = 0;
        for image in images {
            let covered = |centre: usize, taps: usize, len: usize| {
                (0..taps).map(move |tap| (centre * stride + tap).checked_sub(taps / 2).filter(|&i| i < len))
            };
            let output = image.strided(stride);
            for pixel in 0..output.area() {
                for frame in covered(pixel / output.bins, kernel.frames, image.frames) {
                    for bin in covered(pixel % output.bins, kernel.bins, image.bins) {
                        let index =
                            frame.zip(bin).map_or(pixels, |(frame, bin)| first + frame * image.bins + bin);
                        indices.push(index as u32);
                    }
                }
            }
            first += image.area();
        }
        Self { indices, pixels, taps: kernel.area() }
    }

    /// The patches of an image with one channel, a row for each; a convolution is then a linear layer.
    pub fn unfold<'g>(&self, graph: &'g Graph, pixels: &[f32]) -> Tensor<'g> {
        let value = |&index: &u32| pixels.get(index as usize).copied().unwrap_or(0.0);
        graph.input(self.indices.iter().map(value).collect(), self.taps)
    }
}

/// [`Patches`] as an input of a graph, which any number of convolutions can use.
#[derive(Clone, Copy)]
pub struct PatchInput {
    id: Id,
    pixels: usize,
    taps: usize,
    count: usize,
}

impl Graph {
    pub fn patches(&self, patches: &Patches) -> PatchInput {
        let Patches { ref indices, pixels, taps } = *patches;
        PatchInput { id: self.indices(indices, pixels + 1), pixels, taps, count: indices.len() / taps }
    }
}

impl Tensor<'_> {
    /// Convolves each column alone. `taps` has a row for each tap.
    pub fn depthwise(self, patches: PatchInput, taps: &Vector, bias: &Vector) -> Self {
        let fits = self.rows == patches.pixels && taps.len() == patches.taps * self.width;
        self.graph.check(fits && bias.len() == self.width, "a depthwise kernel does not fit its input");
        let op = Op::Depthwise(taps.clone(), bias.clone());
        self.graph.push(op, [Some(self.id), Some(patches.id)], patches.count, self.width)
    }

    /// An image with a row for each frame: all the `bins` of one channel, then of the next.
    pub fn flatten(self, bins: usize) -> Self {
        self.graph.check(self.rows.is_multiple_of(bins), "an image is not a whole number of frames");
        self.then(Op::Flatten(bins), self.rows / bins.max(1), self.width * bins)
    }
}
