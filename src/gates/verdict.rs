//! A gate, and how it fares against its reference.

/// A tensor that a model marks for checking.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// Such as `enc.block.0.out`.
    pub name: String,
    /// Slowest axis first, without axes of length 1.
    pub shape: Vec<usize>,
    /// Row after row.
    pub values: Vec<f32>,
}

/// The largest and the mean absolute difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Distance {
    pub max_abs: f64,
    pub mean_abs: f64,
}

/// How one gate fared.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The gate's name.
    pub name: String,
    /// Its distance from the reference, or why there is none.
    pub error: Result<Distance, String>,
    /// The most that is allowed.
    pub bound: Distance,
}

impl Verdict {
    /// Whether both distances are within their bounds.
    pub fn passed(&self) -> bool {
        self.error
            .as_ref()
            .is_ok_and(|error| error.max_abs <= self.bound.max_abs && error.mean_abs <= self.bound.mean_abs)
    }
}
