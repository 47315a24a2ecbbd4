//! Giving each word its speaker, by the Viterbi algorithm: one word says little of its voice, so a change of
//! speaker has a cost, which is lowest at a pause or the end of a sentence.

use super::voice::{Embedding, Voice};
use super::windows::{CLEAR_BREAK, break_between};
use crate::transcript::Word;

/// The cost of a change without any break, in the unit of the scores: a cosine times seconds. At a clear break it
/// is half of that, and it goes on falling.
const CHANGE_COST: f64 = 0.13;
/// A speaker who is found talks for so many seconds at least once.
const SHORTEST_REMARK: f64 = 0.7;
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
    CHANGE_COST / (1.0 + break_between(before, after) / CLEAR_BREAK)
}

/// The voices that get more than stray words. In a long recording, mistimed words are alike enough to form a cluster.
pub fn with_remarks(words: &[(Word, Embedding)], voices: Vec<Voice>) -> Vec<Voice> {
    let speakers = assign(words, &voices);
    let timed = Vec::from_iter(speakers.into_iter().zip(words.iter().map(|(word, _)| word)));
    let mut longest = vec![0.0; voices.len()];
    for turn in timed.chunk_by(|a, b| a.0 == b.0) {
        let seconds = turn.iter().map(|(_, word)| word.end - word.start).sum();
        longest[turn[0].0] = f64::max(longest[turn[0].0], seconds);
    }
    let least = longest.iter().copied().fold(0.0, f64::max).min(SHORTEST_REMARK);
    voices.into_iter().zip(longest).filter(|&(_, seconds)| seconds >= least).map(|(voice, _)| voice).collect()
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    fn embedding(weights: &[f32]) -> Embedding {
        Embedding::from_output(&from_fn::<_, 192, _>(|i| weights.get(i).copied().unwrap_or(0.0))).unwrap()
    }

    fn word(text: &str, start: f64, end: f64, weights: &[f32]) -> (Word, Embedding) {
        (Word { word: text.into(), start, end, confidence: 1.0 }, embedding(weights))
    }

    fn voices() -> Vec<Voice> {
        [&[1.0][..], &[0.0, 1.0], &[0.0, 0.0, 1.0]].map(|own| Voice::new(embedding(own), 9.0)).into()
    }

    #[test]
    fn an_unclear_word_goes_with_the_side_that_has_the_shorter_pause() {
        let words = [
            word("day.", 0.0, 1.0, &[1.0]),
            word("Hello,", 8.0, 8.3, &[1.0, 0.85]),
            word("this", 8.6, 9.6, &[0.0, 1.0]),
        ];
        assert_eq!(assign(&words, &voices()), [0, 1, 1]);
    }

    #[test]
    fn stray_words_make_no_speaker_however_many_they_are() {
        let pair = |i: i32| {
            let start = f64::from(i) * 4.0;
            [word("one.", start, start + 1.0, &[1.0]), word("Sir.", start + 2.0, start + 2.4, &[0.0, 1.0])]
        };
        let mut words = Vec::from_iter((0..9).flat_map(pair));
        words.push(word("Indeed.", 40.0, 41.0, &[0.0, 0.0, 1.0]));
        let kept = with_remarks(&words, voices());
        assert!(kept.len() == 2 && kept.iter().all(|voice| voice.distance(&voices()[1], 1.0) == 1.0));
    }
}
