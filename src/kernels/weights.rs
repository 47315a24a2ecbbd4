//! Weights as graphs refer to them, and looking rows up in them.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytemuck::cast_slice;
use half::f16;

use super::lanes::{LANES, Quads};
use super::tile::{BLOCK, LONGEST_RUN, RUN, Scales};
use super::work::Arithmetic;
use crate::error::Result;
use crate::ggml::{Bytes, DType};

/// A bias or a gain, in F32. Two are equal if they are the same memory.
#[derive(Clone)]
pub struct Vector(pub Bytes);

impl Vector {
    /// For values that are computed when a model loads.
    pub fn from_values(values: &[f32]) -> Result<Self> {
        Bytes::build(size_of_val(values), |bytes| bytes.copy_from_slice(cast_slice(values))).map(Self)
    }
}

impl Deref for Vector {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        cast_slice(&self.0)
    }
}

impl PartialEq for Vector {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq::<[f32]>(&**self, &**other)
    }
}

/// The weights of a linear layer, a convolution or a lookup table. Two are equal if one is a clone
/// of the other.
#[derive(Clone)]
pub struct Matrix(Arc<MatrixData>);

pub struct MatrixData {
    /// As the file has them: by output, then input, then tap.
    pub bytes: Bytes,
    pub dtype: DType,
    pub outputs: usize,
    pub inputs: usize,
    /// The length of a convolution's kernel, or 1.
    pub taps: usize,
    pub(super) packed: OnceLock<Packed>,
}

impl Deref for Matrix {
    type Target = MatrixData;

    fn deref(&self) -> &MatrixData {
        &self.0
    }
}

impl PartialEq for Matrix {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Matrix {
    pub fn new(bytes: Bytes, dtype: DType, [outputs, inputs, taps]: [usize; 3]) -> Self {
        assert_eq!(bytes.len(), dtype.size_of(outputs * inputs * taps));
        Self(Arc::new(MatrixData { bytes, dtype, outputs, inputs, taps, packed: OnceLock::new() }))
    }

    /// How many products make one output.
    pub fn depth(&self) -> usize {
        self.inputs * self.taps
    }

    /// How many inputs share a unit in int16: a part of a row, in whole vectors.
    pub(super) fn run(&self) -> usize {
        (LANES..=LONGEST_RUN).step_by(LANES).filter(|&run| self.inputs.is_multiple_of(run)).max().unwrap_or(0)
    }

    pub fn panels(&self) -> usize {
        self.outputs.div_ceil(LANES)
    }

    pub(super) fn packed(&self) -> &Packed {
        self.packed.get().expect("matrices are packed when the model loads")
    }

    /// Whether the two take their input in the same form, so that one product can serve both.
    pub fn shares_input_with(&self, other: &Self) -> bool {
        let form =
            |matrix: &Self| (matrix.arithmetic(), matrix.taps, matrix.packed().format == Format::Int8Runs);
        form(self) == form(other)
    }

    /// The type that its product takes activations in.
    pub fn arithmetic(&self) -> Arithmetic {
        match self.packed().format {
            Format::Float(_) => Arithmetic::F32,
            Format::Int16 => Arithmetic::Int16,
            Format::Int8 | Format::Int8Runs | Format::Int4 => Arithmetic::Int8,
        }
    }

    /// The weights of one output, from the panels if there are any: the file's pages stay released.
    pub(super) fn read_row(&self, row: usize, out: &mut [f32]) {
        let Some(packed) = self.packed.get() else {
            let size = self.dtype.size_of(out.len());
            return self.dtype.decode(&self.bytes[row * size..][..size], out);
        };
        let lane = row % LANES;
        let (values, scales) = packed.format.panel_sizes(self);
        let values = &packed.values[row / LANES * values..];
        let scales: &[Scales] = cast_slice(&packed.scales[row / LANES * scales..][..scales]);
        let quad = |quads: usize, i: usize| values[quads * size_of::<Quads>() + 4 * lane + i % 4];
        for (i, out) in out.iter_mut().enumerate() {
            let block = i / BLOCK;
            let within = i % BLOCK;
            *out = match packed.format {
                Format::Float(DType::F16) => cast_slice::<_, f16>(values)[i * LANES + lane].to_f32(),
                Format::Float(DType::BF16) => cast_slice::<_, half::bf16>(values)[i * LANES + lane].to_f32(),
                Format::Float(_) => cast_slice::<_, f32>(values)[i * LANES + lane],
                Format::Int16 | Format::Int8Runs => {
                    unreachable!("only a decoder looks rows up in what it multiplies with")
                }
                Format::Int8 => (f32::from(quad(i / 4, i)) - 128.0) * scales[block][lane].to_f32(),
                Format::Int4 => {
                    let level = (quad(4 * block + within % 16 / 4, i) >> (within / 16 * 4)) & 15;
                    f32::from(level) * scales[2 * block][lane].to_f32() + scales[2 * block + 1][lane].to_f32()
                }
            };
        }
    }
}

/// How a matrix is packed into panels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    /// For each input, sixteen values of this type. A convolution's are F32.
    Float(DType),
    /// For each pair of inputs, `Quads` of two int16 values; after all panels, an F32 unit for each run.
    Int16,
    /// For each block, eight `Quads` of bytes plus 128; after all panels, a scale for each block.
    Int8,
    /// The same for turned runs, with an F32 scale each. Only the instruction set that packed them can use them.
    Int8Runs,
    /// For each block, four `Quads` whose low nibbles are its first half; then a scale and a minimum.
    Int4,
}

impl Format {
    /// The bytes of values and of scales in each panel of `matrix`.
    pub fn panel_sizes(self, matrix: &Matrix) -> (usize, usize) {
        let depth = matrix.depth();
        let scales = depth / BLOCK * size_of::<Scales>();
        match self {
            Self::Float(dtype) => (dtype.size_of(depth * LANES), 0),
            Self::Int16 => (2 * depth * LANES, depth / matrix.run() * size_of::<[f32; LANES]>()),
            Self::Int8 => (depth * LANES, scales),
            Self::Int8Runs => (depth * LANES, depth / RUN * size_of::<[f32; LANES]>()),
            Self::Int4 => (depth * LANES / 2, 2 * scales),
        }
    }
}

pub(super) struct Packed {
    pub format: Format,
    pub values: Bytes,
    pub scales: Bytes,
}
