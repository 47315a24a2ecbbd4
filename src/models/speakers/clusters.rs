//! Agglomerative clustering of voices: the two that are hardest to tell apart are merged, again and again.
//!
//! It is done as the windows arrive, so its memory is fixed, and its time grows as the recording does.

use super::voice::Voice;

/// So many clusters are kept while more windows are to come. It is also the most speakers that are found.
pub const MOST_CLUSTERS: usize = 256;
/// Two voices are two people from this distance on, if both say enough.
pub const DISTANCE_OF_STRANGERS: f32 = 0.43;
/// A voice's distance counts for half if it has so many seconds of speech, and next to nothing if far fewer. So
/// a remark in a clearly other voice makes a speaker, and a scrap of a word does not.
const REMARK_SECONDS: f32 = 0.8;
/// The same for when there are more voices than the caller has said: the brief ones go first.
const SURPLUS_SECONDS: f32 = 4.0;

/// With more speech than this, each second counts for less. A person's odd moments recur, and over hours they would
/// add up to another speaker.
const FULL_WEIGHT_SECONDS: f32 = 400.0;

#[derive(Default)]
pub struct Clusters(Vec<Voice>);

impl Clusters {
    pub fn add(&mut self, voice: Voice) {
        self.0.push(voice);
        if self.0.len() == 2 * MOST_CLUSTERS {
            self.merge(MOST_CLUSTERS, f32::INFINITY, REMARK_SECONDS);
        }
    }

    /// The speakers' voices: `count` of them, if that is given and there are as many windows.
    pub fn finish(mut self, count: Option<usize>) -> Vec<Voice> {
        self.merge(count.unwrap_or(1), DISTANCE_OF_STRANGERS, REMARK_SECONDS);
        if let Some(count) = count {
            let mut unforced = Self(self.0.clone());
            unforced.merge(1, DISTANCE_OF_STRANGERS, REMARK_SECONDS);
            if (1..count).contains(&unforced.0.len()) {
                tracing::warn!(
                    "{count} speakers were asked for, but there seem to be only {}",
                    unforced.0.len()
                );
            }
        }
        self.merge(count.unwrap_or(MOST_CLUSTERS), f32::INFINITY, SURPLUS_SECONDS);
        self.0
    }

    /// Merges until `fewest` are left, or no two cost less than `limit`.
    fn merge(&mut self, fewest: usize, limit: f32, brief: f32) {
        let voices = &mut self.0;
        let weight = (FULL_WEIGHT_SECONDS / voices.iter().map(|voice| voice.seconds).sum::<f32>()).min(1.0);
        let cost = |a: &Voice, b: &Voice| {
            let evidence = a.evidence(weight).min(b.evidence(weight));
            a.distance(b, weight) / (1.0 + (brief / evidence).powi(2))
        };
        let nearest_to = |voices: &[Voice], i: usize| {
            let others = (0..voices.len()).filter(|&j| j != i).map(|j| (cost(&voices[i], &voices[j]), j));
            others.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f32::INFINITY, i))
        };
        // Each voice's cheapest partner, as of when it last looked. A merged voice looks again, so the cheapest
        // pair of all is always here.
        let mut nearest = Vec::from_iter((0..voices.len()).map(|i| nearest_to(voices, i)));
        while voices.len() > fewest.max(1)
            && let Some(i) = (0..voices.len()).min_by(|&a, &b| nearest[a].0.total_cmp(&nearest[b].0))
            && nearest[i].0 < limit
        {
            let kept = i.min(nearest[i].1);
            let gone = i.max(nearest[i].1);
            let other = voices.remove(gone);
            voices[kept].merge(&other);
            nearest.remove(gone);
            for (i, (lowest, partner)) in nearest.iter_mut().enumerate() {
                if i == kept || *partner == kept || *partner == gone {
                    (*lowest, *partner) = nearest_to(voices, i);
                } else if *partner > gone {
                    *partner -= 1;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::voice::{DIMENSIONS, Embedding};
    use super::*;
    use crate::testing::seeded;

    /// Each person has a dimension of their own, and every window has as much noise as CAM++'s have.
    fn window(person: usize, seconds: f32, rng: &mut fastrand::Rng) -> Voice {
        let spread = (12.0 / DIMENSIONS as f32 / seconds).sqrt();
        let mut values = [0.0; DIMENSIONS].map(|_: f32| spread * (rng.f32() - 0.5));
        values[person] += 1.0;
        Voice::new(Embedding::from_output(&values).unwrap(), seconds)
    }

    fn talk(people: usize, windows: usize, seed: u64) -> Clusters {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut clusters = Clusters::default();
        // The first makes one remark, and is not heard again. Another sound is too brief to be anyone.
        clusters.add(window(0, 1.8, &mut rng));
        clusters.add(window(DIMENSIONS - 1, 0.3, &mut rng));
        for i in 0..windows {
            clusters.add(window(1 + i % (people - 1), 0.5 + 1.5 * rng.f32(), &mut rng));
            assert!(clusters.0.len() < 2 * MOST_CLUSTERS);
        }
        clusters
    }

    #[test]
    fn an_odd_moment_that_recurs_for_hours_is_no_speaker() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut odd = [0.0; DIMENSIONS];
        odd[..2].copy_from_slice(&[0.5, 0.87]);
        let mut clusters = Clusters::default();
        for i in 0..3_000 {
            clusters.add(window(0, 1.8, &mut rng));
            if i % 150 == 0 {
                clusters.add(Voice::new(Embedding::from_output(&odd).unwrap(), 0.9));
            }
        }
        assert_eq!(clusters.finish(None).len(), 1);
    }

    proptest! {
        #![proptest_config(seeded(8))]

        #[test]
        fn each_person_is_found_once_however_long_the_talk(people in 2..20usize, windows in 100..2000usize, seed: u64) {
            let voices = talk(people, windows, seed).finish(None);
            prop_assert_eq!(voices.len(), people);
            for person in 0..people {
                let own = window(person, 1e3, &mut fastrand::Rng::with_seed(0));
                prop_assert_eq!(voices.iter().filter(|voice| voice.distance(&own, 1.0) < DISTANCE_OF_STRANGERS).count(), 1);
            }
        }

        #[test]
        fn a_given_count_is_met_and_the_briefest_voice_goes_first(count in 1..9usize, seed: u64) {
            let voices = talk(5, 100, seed).finish(Some(count));
            prop_assert_eq!(voices.len(), count);
            prop_assert_eq!(voices.iter().any(|voice| voice.seconds < 3.0), count >= 5);
        }
    }
}
