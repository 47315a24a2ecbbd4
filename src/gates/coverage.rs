//! Reading `dump_coverage.json` and the tensors that it lists. `docs/gates.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bytemuck::pod_collect_to_vec;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Distance, Gate, Verdict};
use crate::error::{Error, Result, ensure};

/// transcribe.cpp's bound for a tensor that has none of its own.
const UNLISTED: Distance = Distance { max_abs: 1e-3, mean_abs: 1e-4 };

#[derive(Deserialize)]
pub struct Coverage {
    pub audio: Option<PathBuf>,
    /// The clip is repeated, or cut, to this many samples.
    pub samples: Option<u32>,
    pub fingerprint: Option<String>,
    pub language: Option<String>,
    pub text: Option<String>,
    #[serde(default)]
    pub tokens: Vec<u32>,
    tensors: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    shape: Vec<usize>,
    case: String,
    stage_dir: String,
    rel_path: Option<PathBuf>,
    bound: Option<Distance>,
    sample: Option<Sample>,
}

/// A part of `samples.bin`: `count` u32 indices, as many f32 values, then each row's f32 sum.
#[derive(Deserialize)]
struct Sample {
    offset: usize,
    count: usize,
    /// The whole tensor's distance from zero.
    size: Distance,
}

pub struct Reference {
    pub name: String,
    pub size: Distance,
    /// Empty for a tensor that the tolerances list and the dump lacks.
    shape: Vec<usize>,
    bound: Option<Distance>,
    /// Where each of the `values` belongs, unless they are all there.
    indices: Option<Vec<u32>>,
    values: Vec<f32>,
    row_sums: Vec<f32>,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).map_err(Error::in_file(path))?).map_err(Error::in_file(path))
}

impl Coverage {
    pub fn read(folder: &Path) -> Result<Self> {
        read_json(&folder.join("dump_coverage.json"))
    }

    /// The tensors for `audio`: those of the only case, or of the case that has its name.
    pub fn references(
        &self,
        folder: &Path,
        audio: &Path,
        tolerances: Option<&Path>,
    ) -> Result<Vec<Reference>> {
        let cases: BTreeSet<_> = self.tensors.iter().map(|entry| entry.case.as_str()).collect();
        let is_wanted = |entry: &&Entry| cases.len() == 1 || audio.file_stem() == Some(entry.case.as_ref());
        let mut references = self
            .tensors
            .iter()
            .filter(is_wanted)
            .map(|entry| entry.load(folder))
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            !references.is_empty(),
            Unsupported,
            "the goldens hold no tensors for this clip; their cases are {cases:?}"
        );
        let Some(path) = tolerances else { return Ok(references) };
        for (name, bound) in read_json::<BTreeMap<String, serde_json::Value>>(path)?
            .into_iter()
            .filter(|(name, _)| !name.starts_with('_'))
        {
            let bound = Some(serde_json::from_value(bound).map_err(Error::in_file(path))?);
            match references.iter_mut().find(|reference| reference.name == name) {
                Some(reference) => reference.bound = bound,
                None => references.push(Reference {
                    name,
                    bound,
                    size: Distance::default(),
                    shape: vec![],
                    indices: None,
                    values: vec![],
                    row_sums: vec![],
                }),
            }
        }
        Ok(references)
    }
}

impl Entry {
    fn load(&self, folder: &Path) -> Result<Reference> {
        let sidecar =
            Path::new(&self.case).join(&self.stage_dir).join("ref").join(format!("{}.json", self.name));
        let whole = self.rel_path.as_ref().unwrap_or(&sidecar).with_extension("f32");
        let path = folder.join(if self.sample.is_some() { Path::new("samples.bin") } else { &whole });
        let bytes = fs::read(&path).map_err(Error::in_file(&path))?;
        let misfit = || {
            Error::in_file(&path)(format!("does not hold {} as the coverage file describes it", self.name))
        };
        let shape: Vec<_> = self.shape.iter().copied().filter(|&len| len != 1).collect();
        let count = shape
            .iter()
            .try_fold(1, |count: usize, &len| count.checked_mul(len))
            .filter(|&count| count > 0)
            .ok_or_else(misfit)?;
        let name = self.name.clone();
        let bound = self.bound;
        let Some(sample) = &self.sample else {
            let values: Vec<f32> = pod_collect_to_vec(&bytes);
            let size = distance(values.iter().map(|&value| value.into()));
            return (values.len() == count)
                .then_some(Reference { name, size, shape, bound, indices: None, values, row_sums: vec![] })
                .ok_or_else(misfit);
        };
        let mut rest = bytes.get(sample.offset..).ok_or_else(misfit)?;
        let mut take = |count: usize| rest.split_off(..count.saturating_mul(4)).ok_or_else(misfit);
        let indices: Vec<u32> = pod_collect_to_vec(take(sample.count)?);
        let values = pod_collect_to_vec(take(sample.count)?);
        let row_sums = pod_collect_to_vec(take(count / shape.last().unwrap_or(&1))?);
        let within = sample.count > 0 && indices.iter().all(|&index| (index as usize) < count);
        within
            .then_some(Reference {
                name,
                size: sample.size,
                shape,
                bound,
                indices: Some(indices),
                values,
                row_sums,
            })
            .ok_or_else(misfit)
    }
}

fn distance(differences: impl ExactSizeIterator<Item = f64>) -> Distance {
    let count = differences.len().max(1) as f64;
    let (max_abs, sum) = differences.fold((0.0, 0.0), |(max, sum), x| (x.abs().max(max), sum + x.abs()));
    Distance { max_abs, mean_abs: sum / count }
}

impl Reference {
    /// `None` for a tensor that neither side is required to have.
    pub fn judge(&self, gate: Option<&Gate>) -> Option<Verdict> {
        let error = match gate {
            None if self.bound.is_none() || self.values.is_empty() => return None,
            None => Err("was not computed".to_owned()),
            Some(_) if self.values.is_empty() => Err("is not in the reference".to_owned()),
            Some(gate) if gate.shape != self.shape => {
                Err(format!("has shape {:?}, not {:?}", gate.shape, self.shape))
            }
            Some(gate)
                if !gate.values.iter().chain(&self.values).chain(&self.row_sums).all(|x| x.is_finite()) =>
            {
                Err("is not finite".to_owned())
            }
            Some(gate) => Ok(self.distance_from(&gate.values)),
        };
        Some(Verdict { name: self.name.clone(), error, bound: self.bound.unwrap_or(UNLISTED) })
    }

    /// A row's mean is held to the same bounds as a value, which a tensor within them cannot miss.
    fn distance_from(&self, ours: &[f32]) -> Distance {
        let index = |i: usize| self.indices.as_ref().map_or(i, |indices| indices[i] as usize);
        let values = distance(
            self.values.iter().enumerate().map(|(i, &value)| f64::from(ours[index(i)]) - f64::from(value)),
        );
        let width = ours.len() / self.row_sums.len().max(1);
        let means = distance(ours.chunks(width).zip(&self.row_sums).map(|(row, &sum)| {
            // Rounded like the stored sum, so that equal rows differ by nothing.
            let own = row.iter().map(|&value| f64::from(value)).sum::<f64>() as f32;
            f64::from(own - sum) / width as f64
        }));
        Distance { max_abs: values.max_abs.max(means.max_abs), mean_abs: values.mean_abs.max(means.mean_abs) }
    }
}
