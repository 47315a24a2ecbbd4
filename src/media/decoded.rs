//! What reading a track gives.

use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, Result};

/// What is missing within this many seconds after damage is part of it. ffmpeg complains so far ahead.
pub const DAMAGE_REACH: f64 = 3.0;

/// Interleaved samples.
#[derive(Default)]
pub struct Run {
    pub samples: Vec<f32>,
    pub channels: usize,
    pub rate: u32,
}

pub enum Decoded {
    Run(Run),
    /// So many seconds have no sound, for this reason if the file is to blame.
    Hole(f64, Option<String>),
    /// The file ends here, so many seconds early.
    Cut(f64, String),
}

pub type Runs = Box<dyn Iterator<Item = Decoded> + Send>;

impl Decoded {
    pub fn cut(missing: f64, cause: &str) -> Self {
        Self::Cut(missing, format!("the file is damaged or cut short ({cause})"))
    }

    pub fn damage(seconds: f64, cause: &str) -> Self {
        Self::Hole(seconds, Some(format!("the file is damaged ({cause})")))
    }

    /// How much of the timeline it takes.
    pub fn seconds(&self) -> f64 {
        match self {
            Self::Run(run) => (run.samples.len() / run.channels.max(1)) as f64 / f64::from(run.rate.max(1)),
            Self::Hole(seconds, _) => *seconds,
            Self::Cut(..) => 0.0,
        }
    }

    /// Takes off what comes after `at` seconds, if it lasts longer.
    pub fn split_off(&mut self, at: f64) -> Option<Self> {
        if self.seconds() <= at {
            return None;
        }
        match self {
            Self::Run(run) => {
                let kept = (at * f64::from(run.rate)) as usize * run.channels;
                Some(Self::Run(Run { samples: run.samples.split_off(kept.min(run.samples.len())), ..*run }))
            }
            Self::Hole(seconds, reason) => {
                let rest = *seconds - at;
                *seconds = at;
                Some(Self::Hole(rest, reason.clone()))
            }
            Self::Cut(..) => None,
        }
    }
}

/// A track that has turned out to have samples.
pub struct Sound {
    pub runs: Runs,
    /// In seconds, as the header says or suggests.
    pub duration: Option<f64>,
    /// Those of the first run, which alone tells them for sure.
    pub channels: usize,
    pub rate: u32,
}

impl Sound {
    /// Decodes up to the first samples.
    pub fn start(
        mut runs: impl Iterator<Item = Decoded> + Send + 'static,
        duration: Option<f64>,
    ) -> Result<Self> {
        /// After this many bad packets at the start, the codec is taken for one that cannot be decoded.
        const MOST_FAILURES: usize = 100;
        let mut opening = Vec::new();
        let mut failures = Vec::new();
        while failures.len() < MOST_FAILURES
            && let Some(decoded) = runs.next()
        {
            match &decoded {
                Decoded::Run(run) if run.samples.is_empty() => continue,
                &Decoded::Run(Run { channels, rate, .. }) => {
                    let runs = Box::new(opening.into_iter().chain([decoded]).chain(runs));
                    return Ok(Self { runs, duration, channels, rate });
                }
                Decoded::Hole(_, Some(reason)) | Decoded::Cut(_, reason) => failures.push(reason.clone()),
                Decoded::Hole(_, None) => {}
            }
            opening.push(decoded);
        }
        Err(Error::Audio(failures.into_iter().next().unwrap_or("the file holds no samples".into())))
    }

    /// Adds a last item that says why the file is not whole, if there is a `cause`.
    pub fn ending_with(self, cause: Option<&str>) -> Self {
        Self { runs: Box::new(self.runs.chain(cause.map(|cause| Decoded::cut(0.0, cause)))), ..self }
    }
}

/// Damage that was found on the way to a demuxer, which would pass over it in silence. Clones share it.
#[derive(Clone, Default)]
pub struct Damage(Arc<Mutex<Option<Finding>>>);

pub struct Finding {
    pub cause: String,
    /// If not, it is in the video, and counts only if the sound breaks off there too.
    pub is_in_sound: bool,
}

impl Damage {
    pub fn report(&self, cause: &str) {
        self.add(Finding { cause: cause.into(), is_in_sound: true });
    }

    pub fn add(&self, finding: Finding) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.as_ref().is_none_or(|kept| !kept.is_in_sound) {
            *kept = Some(finding);
        }
    }

    /// Since the last call: the first in the sound, or else the last.
    pub fn take(&self) -> Option<Finding> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
