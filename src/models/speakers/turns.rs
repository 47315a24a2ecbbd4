//! Giving each word its speaker, by the Viterbi algorithm: one word says little of its voice, so a change of
//! speaker has a cost, which is lowest at a pause or the end of a sentence.

use super::voice::{Embedding, Voice};
use super::windows::{CLEAR_BREAK, break_between};
use crate::transcript::Word;

/// In the unit of the scores: a cosine times seconds.
const CHANGE_AT_BREAK: f64 = 0.03;
const CHANGE_WITHOUT_BREAK: f64 = 0.13;
/// A word counts for at least so many seconds.
const SHORTEST_WORD: f64 = 0.1;

/// For each of `words`, which are in order, the index of its voice. There must be a voice if there are words.
pub fn assign(words: &[(Word, Embedding)], voices: &[Voice]) -> Vec<usize> {
    let best_of =
        |scores: &[f64]| (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    let mut scores = vec![0.0; voices.len()];
    // For each word: the leader before it, and which voices do best to take over from that one.
    let mut steps: Vec<(usize, Vec<bool>)> = Vec::new();
    for (i, (word, embedding)) in words.iter().enumerate() {
        let leader = best_of(&scores);
        let after_change = scores[leader] - change_cost(&words[i.saturating_sub(1)].0, word);
        steps.push((leader, scores.iter().map(|&score| score < after_change).collect()));
        let seconds = (word.end - word.start).max(SHORTEST_WORD);
        for (score, voice) in scores.iter_mut().zip(voices) {
            *score = score.max(after_change) + seconds * f64::from(embedding.cosine(&voice.centroid));
        }
    }
    let mut path = vec![0; words.len()];
    let mut voice = best_of(&scores);
    for (own, (leader, takes_over)) in path.iter_mut().zip(steps).rev() {
        *own = voice;
        if takes_over[voice] {
            voice = leader;
        }
    }
    path
}

fn change_cost(before: &Word, after: &Word) -> f64 {
    let clarity = (break_between(before, after) / CLEAR_BREAK).min(1.0);
    CHANGE_WITHOUT_BREAK + clarity * (CHANGE_AT_BREAK - CHANGE_WITHOUT_BREAK)
}
