//! Knowing a speaker who returns in a later chunk, where the family has given them a new number.

use std::collections::{BTreeMap, BTreeSet};

use super::clusters::DISTANCE_OF_STRANGERS;
use super::voice::Voice;

/// For each of the family's numbers, its voice and the chunks in which it speaks.
#[derive(Default)]
pub struct NumberedVoices(BTreeMap<u32, (Voice, BTreeSet<usize>)>);

impl NumberedVoices {
    pub fn add(&mut self, number: u32, chunk: usize, voice: Voice) {
        let known = self.0.entry(number).and_modify(|(known, _)| known.merge(&voice));
        known.or_insert((voice, BTreeSet::new())).1.insert(chunk);
    }

    /// For each number, the lowest that has its voice. Two that speak in one chunk stay apart, since the family
    /// has heard both.
    pub fn finish(mut self) -> BTreeMap<u32, u32> {
        let mut alike = Vec::new();
        for (&later, (voice, _)) in &self.0 {
            let pairs = self
                .0
                .range(..later)
                .map(|(&earlier, (other, _))| (voice.distance(other, 1.0), earlier, later));
            alike.extend(pairs.filter(|pair| pair.0 < DISTANCE_OF_STRANGERS));
        }
        alike.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut joined = BTreeMap::from_iter(self.0.keys().map(|&number| (number, number)));
        for (_, a, b) in alike {
            let kept = joined[&a].min(joined[&b]);
            let gone = joined[&a].max(joined[&b]);
            if self.0[&kept].1.is_disjoint(&self.0[&gone].1) {
                let chunks = self.0[&gone].1.clone();
                self.0.entry(kept).and_modify(|(_, own)| own.extend(chunks));
                joined.values_mut().filter(|number| **number == gone).for_each(|number| *number = kept);
            }
        }
        joined
    }
}

#[cfg(test)]
mod tests {
    use super::super::voice::{DIMENSIONS, Embedding};
    use super::*;

    #[test]
    fn a_voice_is_joined_across_chunks_but_never_within_one() {
        let mut voices = NumberedVoices::default();
        for (number, chunk, person, accent) in [
            (1, 0, 0, 0.0),
            (2, 0, 1, 0.0),
            (2, 1, 1, 0.0),
            (3, 1, 2, 0.0),
            (4, 2, 0, 0.5),
            (5, 2, 0, 0.0),
            (6, 3, 2, 0.0),
        ] {
            let mut values = [0.0; DIMENSIONS];
            values[person] = 1.0;
            values[9] = accent;
            voices.add(number, chunk, Voice::new(Embedding::from_output(&values).unwrap(), 10.0));
        }
        assert_eq!(Vec::from_iter(voices.finish().into_values()), [1, 2, 3, 4, 1, 3]);
    }
}
