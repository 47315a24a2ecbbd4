//! Choosing what a model runs on, as it is loaded. A device that was asked for and fails is an error;
//! one that was only found gives way to the CPU.

use std::sync::Arc;

use crate::error::{Error, Result, ensure};
use crate::ggml::{self, Backend, DType, Device};
use crate::gguf::Gguf;
use crate::graph::{DeviceWeights, Lowering, Vector};
use crate::kernels::Isa;

/// Which code computes a model on the CPU. A GPU always runs ggml's stock ops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    /// `Tuned` on a processor that it has vector code for, and otherwise `Ggml`.
    #[default]
    Auto,
    /// This crate's fused kernels. They rule out a GPU.
    Tuned,
    /// ggml's stock ops: slower, and the reference.
    Ggml,
}

/// Where and how a model is computed. A [`Kernels`] or a [`Backend`] converts into one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// The kind of device.
    pub backend: Backend,
    /// An index into [`devices`]; if not set, the first of that kind that works.
    pub device: Option<usize>,
    /// The code for the CPU.
    pub kernels: Kernels,
}

impl From<Kernels> for Placement {
    fn from(kernels: Kernels) -> Self {
        Self { kernels, ..Self::default() }
    }
}

impl From<Backend> for Placement {
    fn from(backend: Backend) -> Self {
        Self { backend, ..Self::default() }
    }
}

/// What models can run on: `cpu`, then each GPU, such as `cuda (NVIDIA H100)`.
pub fn devices() -> Result<Vec<String>> {
    Ok(std::iter::once(Backend::Cpu.name().to_owned())
        .chain(gpus()?.into_iter().map(Device::describe))
        .collect())
}

fn gpus() -> Result<Vec<Device>> {
    ggml::init()?;
    Ok([Backend::Cuda, Backend::Metal].into_iter().filter_map(Device::all_of).flatten().collect())
}

impl Placement {
    /// The devices to try, in order. None means the CPU.
    fn candidates(self) -> Result<Vec<Device>> {
        ggml::init()?;
        let name = self.backend.name();
        let is_any_backend = self.backend == Backend::Auto;
        let found = match (self.backend, self.device) {
            (Backend::Auto | Backend::Cpu, Some(0)) | (Backend::Cpu, None) => Vec::new(),
            (Backend::Auto, None) if self.kernels == Kernels::Tuned => Vec::new(),
            (Backend::Auto, None) => gpus()?,
            (backend, None) => {
                let all = Device::all_of(backend).ok_or_else(|| {
                    Error::Unsupported(format!(
                        "this build has no {name} backend; it needs the Cargo feature {name}"
                    ))
                })?;
                ensure!(
                    !all.is_empty(),
                    Runtime,
                    "no {name} device was found: there is no such GPU, or its driver is missing or too old"
                );
                all
            }
            (backend, Some(index)) => {
                let gpus = gpus()?;
                ensure!(index <= gpus.len(), Unsupported, "there is no device {index}");
                let gpu = index
                    .checked_sub(1)
                    .map(|i| gpus[i])
                    .filter(|gpu| is_any_backend || gpu.backend == backend);
                vec![gpu.ok_or_else(|| Error::Unsupported(format!("device {index} is no {name} device")))?]
            }
        };
        ensure!(
            found.is_empty() || self.kernels != Kernels::Tuned,
            Unsupported,
            "the tuned kernels run only on the CPU"
        );
        Ok(found)
    }

    /// Fails at once, before a model is downloaded or read, if there is no such device.
    pub fn check(self) -> Result<()> {
        self.candidates().map(drop)
    }

    pub(crate) fn lower(self, file: &Gguf, derived: &[Vector]) -> Result<Lowering> {
        let may_fall_back = self.backend == Backend::Auto && self.device.is_none();
        let mut failure = None;
        for device in self.candidates()? {
            match upload(device, file, derived) {
                Ok(lowering) => return Ok(lowering),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            if !may_fall_back {
                return Err(error);
            }
            tracing::warn!("running on the CPU, because {error}");
        }
        Ok(match self.kernels {
            Kernels::Ggml => Lowering::Stock,
            Kernels::Auto if Isa::best() == Isa::SCALAR => Lowering::Stock,
            _ => Lowering::Tuned(Isa::best()),
        })
    }
}

/// The lowering for a second file, which derives no weights, to run where `first` does.
pub(super) fn lower_beside(first: &Lowering, file: &Gguf) -> Result<Lowering> {
    first.device().map_or_else(|| Ok(first.clone()), |device| upload(device, file, &[]))
}

fn upload(device: Device, file: &Gguf, derived: &[Vector]) -> Result<Lowering> {
    let stored = file.tensors().iter();
    let stored =
        stored.map(|tensor| (&tensor.bytes, tensor.dtype, tensor.shape.last().copied().unwrap_or(1)));
    let derived = derived.iter().map(|vector| (&vector.0, DType::F32, vector.len()));
    let weights = DeviceWeights::upload(device, &Vec::from_iter(stored.chain(derived)))?;
    Ok(Lowering::Device(Arc::new(weights)))
}
