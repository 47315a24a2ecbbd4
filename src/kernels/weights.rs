//! Weights as graphs refer to them, and looking rows up in them.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytemuck::cast_slice;
use half::f16;

use super::isa::Kernel;
use super::lanes::{LANES, Lanes, Quads};
use super::limits::Arithmetic;
use super::pack::{BLOCK, Format, Packed, Scales};
use super::rows::own_rows;
use super::tile::LONGEST_RUN;
use crate::ggml::{Bytes, Call, DType, Slot};

/// A bias or a gain, in F32. Two are equal if they are the same memory.
#[derive(Clone)]
pub struct Vector(pub Bytes);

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

    /// How many inputs share a unit when they are words: a part of a row, in whole vectors.
    pub(super) fn run(&self) -> usize {
        (LANES..=LONGEST_RUN).step_by(LANES).filter(|&run| self.inputs.is_multiple_of(run)).max().unwrap_or(0)
    }

    pub fn panels(&self) -> usize {
        self.outputs.div_ceil(LANES)
    }

    pub(super) fn packed(&self) -> &Packed {
        self.packed.get().expect("matrices are packed when the model loads")
    }

    /// The type that its product takes activations in.
    pub fn arithmetic(&self) -> Arithmetic {
        match self.packed().format {
            Format::Float(_) => Arithmetic::F32,
            Format::Int16 => Arithmetic::Int16,
            Format::Int8 | Format::Int4 => Arithmetic::Int8,
        }
    }

    /// The weights of one output, from the panels if there are any: the file's pages stay released.
    fn read_row(&self, row: usize, out: &mut [f32]) {
        let Some(packed) = self.packed.get() else {
            let size = self.dtype.size_of(out.len());
            return self.dtype.decode(&self.bytes[row * size..][..size], out);
        };
        let (lane, (values, scales)) = (row % LANES, packed.format.panel_sizes(self));
        let values = &packed.values[row / LANES * values..];
        let scales: &[Scales] = cast_slice(&packed.scales[row / LANES * scales..][..scales]);
        let quad = |quads: usize, i: usize| values[quads * size_of::<Quads>() + 4 * lane + i % 4];
        for (i, out) in out.iter_mut().enumerate() {
            let (block, within) = (i / BLOCK, i % BLOCK);
            *out = match packed.format {
                Format::Float(DType::F16) => cast_slice::<_, f16>(values)[i * LANES + lane].to_f32(),
                Format::Float(DType::BF16) => cast_slice::<_, half::bf16>(values)[i * LANES + lane].to_f32(),
                Format::Float(_) => cast_slice::<_, f32>(values)[i * LANES + lane],
                Format::Int16 => unreachable!("only a decoder looks rows up in what it multiplies with"),
                Format::Int8 => (f32::from(quad(i / 4, i)) - 128.0) * scales[block][lane].to_f32(),
                Format::Int4 => {
                    let level = (quad(4 * block + within % 16 / 4, i) >> (within / 16 * 4)) & 15;
                    f32::from(level) * scales[2 * block][lane].to_f32() + scales[2 * block + 1][lane].to_f32()
                }
            };
        }
    }
}

/// Looks up `count` rows of a table.
pub struct Lookup {
    pub table: Matrix,
    pub indices: Slot,
    pub count: usize,
}

impl Kernel for Lookup {
    fn sources(&self) -> Vec<Slot> {
        vec![self.indices]
    }

    fn size(&self) -> [usize; 2] {
        [self.table.inputs, self.count]
    }

    fn run<V: Lanes>(&self, call: &Call) {
        for (i, values) in own_rows(call, self.size()) {
            self.table.read_row(call.indices(self.indices)[i] as usize, values);
        }
    }
}
