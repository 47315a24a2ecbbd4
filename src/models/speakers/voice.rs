//! Embeddings of speech, and how unlike two voices are.

use std::array::from_fn;

use crate::error::{Result, ensure};
use crate::transcript::Word;

pub const DIMENSIONS: usize = 192;
/// The embedding of so many seconds of speech is half noise.
const NOISY_SECONDS: f32 = 1.0;

/// Of length 1, unless it is zero.
#[derive(Clone)]
pub struct Embedding([f32; DIMENSIONS]);

impl Embedding {
    pub fn from_output(values: &[f32]) -> Result<Self> {
        ensure!(
            values.iter().all(|x| x.is_finite()),
            Runtime,
            "the speaker model gives values that are not numbers"
        );
        Ok(Self::normalised(from_fn(|i| values[i])))
    }

    fn normalised(values: [f32; DIMENSIONS]) -> Self {
        let length = dot(&values, &values).sqrt().max(f32::MIN_POSITIVE);
        Self(values.map(|x| x / length))
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.0, &other.0)
    }
}

fn dot(a: &[f32; DIMENSIONS], b: &[f32; DIMENSIONS]) -> f32 {
    // Separate sums let the compiler use vectors.
    let mut sums = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        sums = from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum()
}

/// Some speech that is taken for one person's.
#[derive(Clone)]
pub struct Voice {
    pub centroid: Embedding,
    /// How much speech there is. Doubtful words count for less.
    pub seconds: f32,
    /// Those of its longest window.
    longest_window: f32,
    /// Of its embeddings, each times its seconds.
    sum: [f32; DIMENSIONS],
}

impl Voice {
    pub fn new(embedding: Embedding, seconds: f32) -> Self {
        Self { sum: embedding.0.map(|x| x * seconds), centroid: embedding, seconds, longest_window: seconds }
    }

    pub fn merge(&mut self, other: &Self) {
        self.sum = from_fn(|i| self.sum[i] + other.sum[i]);
        self.centroid = Embedding::normalised(self.sum);
        self.seconds += other.seconds;
        self.longest_window = self.longest_window.max(other.longest_window);
    }

    /// How many seconds it counts for, if each second has this `weight`. One window always counts in full.
    pub fn evidence(&self, weight: f32) -> f32 {
        (self.seconds * weight).max(self.longest_window)
    }

    /// About 0 for one person, and 0.6 to 1 for two, however long they speak: the cosine is corrected for the
    /// noise in brief speech.
    pub fn distance(&self, other: &Self, weight: f32) -> f32 {
        let noise = |voice: &Self| 1.0 + NOISY_SECONDS / voice.evidence(weight);
        1.0 - self.centroid.cosine(&other.centroid) * (noise(self) * noise(other)).sqrt()
    }
}

/// What the speaker model makes of one window of speech.
#[derive(Clone)]
pub struct EmbeddedWindow {
    pub voice: Voice,
    /// The number that the family has given its speaker, if it gives any.
    pub speaker: Option<u32>,
    pub words: Vec<(Word, Embedding)>,
}
