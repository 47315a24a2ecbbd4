//! Running a model on a reference's clip, and judging each gate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::coverage::{Coverage, Reference};
use super::trace::{trace_speaker_model, trace_steered};
use super::{Distance, Gate, Trace, Verdict};
use crate::decode::LogitsProcessor;
use crate::error::{Error, Result, ensure};
use crate::graph::Lowering;
use crate::models::SpeakerModel;
use crate::{
    Audio, Backend, DType, Gguf, Kernels, Model, Options, Placement, Session, SessionOptions, Timestamps,
};

/// Holds the decode to the reference's tokens, so that later steps stay comparable.
struct Follow(Vec<u32>);

impl LogitsProcessor for Follow {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        if let Some(&token) = self.0.get(generated.len()).filter(|&&token| (token as usize) < logits.len()) {
            logits.fill(f32::NEG_INFINITY);
            logits[token as usize] = 0.0;
        }
    }
}

/// The outcome of [`Goldens::check`].
pub struct Report {
    /// In the order in which the tensors are computed.
    pub verdicts: Vec<Verdict>,
    /// Our transcript and the reference's, if they differ although the weights are F32.
    pub other_words: Option<[String; 2]>,
}

impl Report {
    /// The name of the first thing that failed.
    pub fn first_drift(&self) -> Option<&str> {
        let tensor =
            self.verdicts.iter().find(|verdict| !verdict.passed()).map(|verdict| verdict.name.as_str());
        tensor.or(self.other_words.as_ref().map(|_| "the transcript"))
    }
}

/// A model's run on the clip, judged by the bounds for F32 weights.
struct Run {
    verdicts: Vec<Verdict>,
    lowering: Lowering,
    /// A speaker model has none.
    session: Option<Session>,
}

/// A reference's tensors for one clip: whole, or as samples and row sums.
pub struct Goldens {
    coverage: Coverage,
    references: Vec<Reference>,
    audio: PathBuf,
}

impl Goldens {
    /// Reads `folder/dump_coverage.json`. `audio` and `tolerances` replace what it names.
    pub fn open(folder: &Path, audio: Option<&Path>, tolerances: Option<&Path>) -> Result<Self> {
        let coverage = Coverage::read(folder)?;
        let audio = audio.map(Path::to_owned).or_else(|| Some(folder.join(coverage.audio.as_ref()?)));
        let audio = audio.ok_or_else(|| Error::Audio("these goldens do not name their clip".into()))?;
        Ok(Self { references: coverage.references(folder, &audio, tolerances)?, coverage, audio })
    }

    /// Runs the model on the clip and compares every gate.
    pub fn check(
        &self,
        model: &Path,
        placement: impl Into<Placement>,
        options: &SessionOptions,
    ) -> Result<Report> {
        let file = Gguf::open(model)?;
        ensure!(
            self.coverage.fingerprint.as_ref().is_none_or(|known| *known == file.fingerprint()),
            Model,
            "these goldens are for another checkpoint; make yours with: python goldens/dump.py CHECKPOINT DIR --audio {}",
            self.audio.display()
        );
        let Run { mut verdicts, lowering, session } = self.run(model, &file, placement.into(), options)?;
        let on_stock = Placement { backend: Backend::Cpu, device: None, kernels: Kernels::Ggml };
        let stock = || self.run(model, &file, on_stock, options).map(|run| run.verdicts);
        match (lowering, file.dtype()) {
            (Lowering::Device(_), _) => self.widen(&mut verdicts, band(DType::F16), 3.0, &stock()?),
            (_, DType::F32) => {}
            (Lowering::Stock, dtype) => self.widen(&mut verdicts, 5.0 * band(dtype), 0.0, &[]),
            (Lowering::Tuned(_), dtype) => self.widen(&mut verdicts, band(dtype), 2.0, &stock()?),
        }
        let mut other_words = None;
        if let (DType::F32, Some(session), Some(theirs)) = (file.dtype(), session, &self.coverage.text) {
            let ours = session.transcribe(self.clip()?, &self.options()).or_else(Error::into_partial)?;
            let ours = ours.raw_text.unwrap_or(ours.text);
            other_words = (ours != *theirs).then(|| [ours, theirs.clone()]);
        }
        Ok(Report { verdicts, other_words })
    }

    fn run(&self, path: &Path, file: &Gguf, placement: Placement, options: &SessionOptions) -> Result<Run> {
        if file.keys("general").get::<&str>("architecture")? == SpeakerModel::ARCHITECTURE {
            let lowering = placement.lower(file, &[])?;
            let gates = trace_speaker_model(file, lowering.clone(), &self.clip()?.into_samples()?)?;
            return Ok(Run { verdicts: self.compare(&gates), lowering, session: None });
        }
        let mut session = Model::load_with(path, placement)?.session_with(options)?;
        let verdicts = self.compare(&self.record(&mut session)?.gates);
        Ok(Run { verdicts, lowering: session.model().lowering().clone(), session: Some(session) })
    }

    /// Runs the session on the clip, along the reference's tokens.
    pub fn record(&self, session: &mut Session) -> Result<Trace> {
        let trace = trace_steered(
            session,
            self.clip()?,
            &self.options(),
            Some(Arc::new(Follow(self.coverage.tokens.clone()))),
        );
        trace.result.clone().or_else(Error::into_partial)?;
        Ok(trace)
    }

    /// Compares tensors with the reference's, within the bounds for F32 weights.
    pub fn compare(&self, gates: &[Gate]) -> Vec<Verdict> {
        let place = |name: &str| gates.iter().position(|gate| gate.name == name);
        let mut verdicts: Vec<_> = self
            .references
            .iter()
            .filter_map(|reference| reference.judge(place(&reference.name).map(|i| &gates[i])))
            .collect();
        verdicts.sort_by_key(|verdict| place(&verdict.name).unwrap_or(usize::MAX));
        verdicts
    }

    /// Sets each bound to the larger of `band`, relative to the tensor, and so many `times` the baseline's
    /// error.
    fn widen(&self, verdicts: &mut [Verdict], band: f64, times: f64, baseline: &[Verdict]) {
        for verdict in verdicts {
            let size = self
                .references
                .iter()
                .find(|reference| reference.name == verdict.name)
                .map(|reference| reference.size)
                .unwrap_or_default();
            let stock = baseline
                .iter()
                .find(|stock| stock.name == verdict.name)
                .and_then(|stock| stock.error.clone().ok())
                .unwrap_or_default();
            verdict.bound = Distance {
                max_abs: (band * size.max_abs).max(times * stock.max_abs),
                mean_abs: (band * size.mean_abs).max(times * stock.mean_abs),
            };
        }
    }

    fn clip(&self) -> Result<Audio> {
        let once =
            Audio::open(&self.audio).and_then(Audio::into_samples).map_err(Error::in_file(&self.audio))?;
        let len = self.coverage.samples.map_or(once.len(), |len| len as usize);
        Audio::from_samples(Vec::from_iter(once.into_iter().cycle().take(len)), crate::SAMPLE_RATE)
    }

    fn options(&self) -> Options {
        let max_tokens = Some(self.coverage.tokens.len()).filter(|&limit| limit > 0);
        Options {
            plain: true,
            timestamps: Timestamps::None,
            language: self.coverage.language.clone(),
            max_tokens,
            ..Options::default()
        }
    }
}

/// The relative error that transcribe.cpp allows for each type. BF16 has three bits fewer than F16.
fn band(dtype: DType) -> f64 {
    match dtype {
        DType::F32 | DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::Q8_0 => 0.02,
        DType::Q6_K => 0.05,
        DType::Q5_K | DType::Q5_0 | DType::Q5_1 => 0.1,
        DType::Q4_K | DType::Q4_0 | DType::Q4_1 => 0.2,
    }
}
