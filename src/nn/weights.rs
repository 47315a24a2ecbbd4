//! Tensors, taken by name prefix and checked against the shapes that the metadata implies.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;

use crate::error::{Error, Result, ensure};
use crate::ggml::DType;
use crate::gguf::{Gguf, StoredTensor};
use crate::graph::{Lowering, Matrix, Precision, Vector};

/// Keeps track of what a model takes from its file.
pub struct Loader<'a> {
    file: &'a Gguf,
    /// The coarsest type in the file.
    dtype: DType,
    untaken: RefCell<HashMap<&'a str, &'a StoredTensor>>,
    multiplied: RefCell<Vec<(Matrix, Precision)>>,
    derived: RefCell<Vec<Vector>>,
}

impl<'a> Loader<'a> {
    pub fn new(file: &'a Gguf) -> Self {
        let untaken = file.tensors().iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
        Self {
            file,
            dtype: file.dtype(),
            untaken: RefCell::new(untaken),
            multiplied: RefCell::default(),
            derived: RefCell::default(),
        }
    }

    pub fn at(&'a self, prefix: &str) -> Weights<'a> {
        Weights { loader: self, name: prefix.to_owned(), precision: Precision::Stored }
    }

    /// The weights that were computed while loading, which a device needs beside the file's.
    pub fn derived(&self) -> Vec<Vector> {
        self.derived.take()
    }

    /// Checks that the model took every tensor, and readies its matrices for the lowering.
    pub fn finish(&self, lowering: &Lowering) -> Result<()> {
        if let Some(name) = self.untaken.borrow().keys().min() {
            return Err(Error::Model(format!(
                "tensor {name} is no part of the model that the keys describe"
            )));
        }
        if let &Lowering::Tuned(isa) = lowering {
            Matrix::pack_all(&self.multiplied.borrow(), isa)?;
        }
        self.file.bytes.release();
        Ok(())
    }
}

/// The tensors whose names start alike.
#[derive(Clone)]
pub struct Weights<'a> {
    loader: &'a Loader<'a>,
    name: String,
    pub precision: Precision,
}

impl<'a> Weights<'a> {
    pub fn at(&self, part: impl Display) -> Self {
        Self { name: format!("{}.{part}", self.name), ..*self }
    }

    /// Lets float matrices be multiplied as int16, unless the file is F32. That halves an encoder's
    /// time and keeps within its gates. A decoder would gain nothing, and MOSS's would miss its gates.
    pub fn allowing_int16(self) -> Self {
        let is_exact = self.loader.dtype == DType::F32;
        Self { precision: if is_exact { Precision::Stored } else { Precision::Int16 }, ..self }
    }

    /// The same, but in a quantized file all matrices may be int8, with coarser scales than the file's.
    pub fn allowing_int8(self) -> Self {
        match self.loader.dtype.is_quantized() {
            true => Self { precision: Precision::Int8, ..self },
            false => self.allowing_int16(),
        }
    }

    pub fn with_precision(&self, precision: Precision) -> Self {
        Self { precision, ..self.clone() }
    }

    /// Loads `blocks.0`, `blocks.1` and so on.
    pub fn blocks<T>(&self, count: usize, load: impl Fn(Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|i| load(self.at("blocks").at(i))).collect()
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vector> {
        self.floats(name, &[len])
    }

    pub fn optional_floats(&self, name: &str, shape: &[usize]) -> Result<Option<Vector>> {
        let is_there = self.loader.untaken.borrow().contains_key(self.at(name).name.as_str());
        is_there.then(|| self.floats(name, shape)).transpose()
    }

    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vector> {
        let tensor = self.take(name, shape)?;
        ensure!(
            tensor.dtype == DType::F32,
            Model,
            "tensor {} is {}, but must be F32",
            tensor.name,
            tensor.dtype
        );
        let vector = Vector(tensor.bytes.clone());
        ensure!(
            vector.iter().all(|x| x.is_finite()),
            Model,
            "tensor {} holds values that are not numbers",
            tensor.name
        );
        Ok(vector)
    }

    /// The values of a small tensor of any type, which the layer rearranges.
    pub fn decoded(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.take(name, shape)?;
        let mut values = vec![0.0; tensor.count()];
        tensor.dtype.decode(&tensor.bytes, &mut values);
        Ok(values)
    }

    /// Weights that a layer has computed from the file's.
    pub fn derive(&self, values: &[f32]) -> Result<Vector> {
        let vector = Vector::from_values(values)?;
        self.loader.derived.borrow_mut().push(vector.clone());
        Ok(vector)
    }

    /// The weights of a linear layer, `[outputs, inputs]`, or of a convolution, `[outputs, inputs, taps...]`.
    pub fn matrix(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        Ok(self.multiplied(self.table(name, shape)?))
    }

    /// The `weight` of a convolution, as that of a linear layer over its patches.
    pub fn flattened_matrix(&self, shape: &[usize]) -> Result<Matrix> {
        let stored = self.table("weight", shape)?;
        Ok(self.multiplied(Matrix::new(
            stored.bytes.clone(),
            stored.dtype,
            [stored.outputs, stored.depth(), 1],
        )))
    }

    /// Weights that are only looked up in.
    pub fn table(&self, name: &str, shape: &[usize]) -> Result<Matrix> {
        let tensor = self.take(name, shape)?;
        let is_plain = shape.len() == 2 || !tensor.dtype.is_quantized();
        ensure!(is_plain, Model, "tensor {} is {}, but must hold floats", tensor.name, tensor.dtype);
        Ok(Matrix::new(tensor.bytes.clone(), tensor.dtype, [shape[0], shape[1], shape[2..].iter().product()]))
    }

    fn multiplied(&self, matrix: Matrix) -> Matrix {
        self.loader.multiplied.borrow_mut().push((matrix.clone(), self.precision));
        matrix
    }

    fn take(&self, name: &str, shape: &[usize]) -> Result<&'a StoredTensor> {
        let name = self.at(name).name;
        let tensor = self.loader.untaken.borrow_mut().remove(name.as_str());
        let tensor = tensor.ok_or_else(|| Error::Model(format!("tensor {name} is missing")))?;
        // ggml's own writer drops leading axes of length 1.
        let axes = |shape: &[usize]| shape.iter().copied().skip_while(|&len| len == 1).collect::<Vec<_>>();
        ensure!(
            axes(&tensor.shape) == axes(shape),
            Model,
            "tensor {name} has shape {:?}, but the keys imply {shape:?}",
            tensor.shape
        );
        Ok(tensor)
    }
}
