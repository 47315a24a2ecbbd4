//! Which words of an open utterance are certain enough never to be revised.
//!
//! The endpointer calls `update` with each partial hypothesis, and `finish` with the final one.

use crate::transcript::{Segment, Transcript, Word, written_words};

/// A word is committed once every partial of this many seconds has had it, and words after it too.
const STABLE_SECONDS: f64 = 1.6;
const WORDS_AFTER: usize = 2;
/// A word that is less likely waits for the final attempt, which searches harder.
const SURE: f32 = 0.8;
/// Two spellings of the same speech differ by fewer letters.
const PHRASE_LETTERS: usize = 16;

#[derive(Default)]
pub struct Commits {
    /// Each word has the space before it, if there is one.
    committed: Vec<String>,
    tentative: Vec<Tentative>,
}

struct Tentative {
    word: String,
    /// Since when it, and all before it, have stood.
    since: f64,
}

/// Case and punctuation come and go as a sentence grows.
fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// The timed word for each of the `count` words of a text. Only scripts without spaces have other counts.
fn timed_words(hypothesis: &Transcript, count: usize) -> Vec<&Word> {
    let timed = Vec::from_iter(hypothesis.segments.iter().flat_map(|segment| &segment.words));
    (0..count).filter_map(|i| timed.get(i * timed.len() / count).copied()).collect()
}

impl Commits {
    /// Takes a new hypothesis at `time`. If anything changed, gives the committed and the tentative text.
    /// Nothing is committed while it has a gap, since a skipped phrase could not be put in later.
    pub fn update(&mut self, hypothesis: &Transcript, time: f64) -> Option<(String, String)> {
        let before = self.texts();
        let mut new = written_words(&hypothesis.text);
        let covered = self.covered(&new);
        let timed = timed_words(hypothesis, new.len());
        let is_sure = |i: &usize| timed.get(*i).is_none_or(|word| word.confidence >= SURE);
        let sure =
            if hypothesis.gaps.is_empty() { (covered..new.len()).take_while(is_sure).count() } else { 0 };
        new.drain(..covered);
        let agreed = new
            .iter()
            .zip(&self.tentative)
            .take_while(|(new, old)| letters(new).eq(letters(&old.word)))
            .count();
        self.tentative = new
            .into_iter()
            .enumerate()
            .map(|(i, word)| Tentative {
                word,
                since: if i < agreed { self.tentative[i].since } else { time },
            })
            .collect();
        let stable =
            self.tentative.iter().take_while(|tentative| time - tentative.since >= STABLE_SECONDS).count();
        let settled = stable.saturating_sub(WORDS_AFTER).min(sure);
        self.committed.extend(self.tentative.drain(..settled).map(|tentative| tentative.word));
        Some(self.texts()).filter(|texts| *texts != before)
    }

    fn texts(&self) -> (String, String) {
        let tentative: String = self.tentative.iter().map(|tentative| tentative.word.as_str()).collect();
        let tentative = if self.committed.is_empty() { tentative.trim_start().to_owned() } else { tentative };
        (self.committed.concat().trim_start().to_owned(), tentative)
    }

    /// Whether the final hypothesis has a phrase that the committed words passed over.
    pub fn lack_words_of(&self, text: &str) -> bool {
        let new = written_words(text);
        let count = |words: &[String]| words.iter().flat_map(|word| letters(word)).count();
        count(&new[..self.covered(&new)]) >= count(&self.committed) + PHRASE_LETTERS
    }

    /// The committed words, then what the final hypothesis has after them.
    pub fn finish(self, hypothesis: &Transcript, start: f64, end: f64) -> Option<Segment> {
        let new = written_words(&hypothesis.text);
        let covered = self.covered(&new);
        let count = self.committed.len();
        let all = [&self.committed[..], &new[covered..]].concat();
        let timed = timed_words(hypothesis, new.len());
        let time = |(i, word): (usize, &String)| {
            let place = if i < count { i * covered / count } else { i - count + covered };
            Some(Word {
                word: word.trim().to_owned(),
                ..(*timed.get(place.min(new.len().saturating_sub(1)))?).clone()
            })
        };
        let text = all.concat().trim_start().to_owned();
        let words = all.iter().enumerate().filter_map(time).collect();
        let language = hypothesis.most_spoken_language();
        (!text.is_empty()).then_some(Segment { start, end, language, text, words, ..Segment::default() })
    }

    /// How many words of a hypothesis say what is committed: the start that takes the fewest changes of
    /// letters. Letters before the first committed one count half, since partials can miss an opening
    /// phrase.
    fn covered(&self, words: &[String]) -> usize {
        const CHANGE: usize = 2;
        let committed: Vec<_> = self.committed.iter().flat_map(|word| letters(word)).collect();
        // The edit distances from each start of the committed letters to the hypothesis so far.
        let mut distances = Vec::from_iter((0..=committed.len()).map(|count| CHANGE * count));
        // The least distance, and the number of words that have it.
        let mut best = (CHANGE * committed.len(), 0);
        for (i, word) in words.iter().enumerate() {
            for letter in letters(word) {
                let mut diagonal = distances[0];
                distances[0] += 1;
                for j in 0..committed.len() {
                    let changed = diagonal + if committed[j] == letter { 0 } else { CHANGE };
                    diagonal = distances[j + 1];
                    distances[j + 1] = changed.min(diagonal + CHANGE).min(distances[j] + CHANGE);
                }
            }
            best = best.min((distances[committed.len()], i + 1));
        }
        best.1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hypothesis(text: &str) -> Transcript {
        Transcript { text: text.into(), ..Transcript::default() }
    }

    fn finish(commits: Commits, text: &str) -> String {
        commits.finish(&hypothesis(text), 0.0, 1.0).map(|segment| segment.text).unwrap_or_default()
    }

    #[test]
    fn a_skipped_opening_is_not_committed_or_else_is_noticed() {
        let skipping = hypothesis("we could see the boats in the harbour");
        let with_gap = Transcript { gaps: vec![crate::Gap::cancelled(0.0, None)], ..skipping.clone() };
        let whole = "By noon on the third day, we could see the boats in the harbour.";
        for (partial, is_noticed) in [(with_gap, true), (skipping, false)] {
            let mut commits = Commits::default();
            commits.update(&partial, 1.0);
            commits.update(&partial, 9.0);
            assert_eq!(commits.lack_words_of(whole), !is_noticed);
            assert_eq!(finish(commits, whole) == whole, is_noticed);
        }
    }

    #[test]
    fn a_final_that_respells_committed_words_neither_doubles_nor_loses_any() {
        let mut commits = Commits::default();
        commits.update(&hypothesis("We met any one there at noon"), 1.0);
        assert_eq!(
            commits.update(&hypothesis("We met any one there, at noon"), 9.0).unwrap(),
            ("We met any one there,".into(), " at noon".into())
        );
        assert_eq!(
            finish(commits, "He met anyone their at noon today."),
            "We met any one there, at noon today."
        );
    }

    proptest! {
            #![proptest_config(crate::testing::seeded(300))]

            #[test]
            fn committed_text_only_grows(hypotheses in prop::collection::vec("(a |b |cc, |你|好。){0,9}", 1..20), repeats in 1..9usize) {
    let mut commits = Commits::default();
    let mut committed = String::new();
                for (i, text) in hypotheses.iter().flat_map(|text| std::iter::repeat_n(text.trim(), repeats)).enumerate() {
                    if let Some((grown, _)) = commits.update(&hypothesis(text), i as f64 * 0.4) {
                        prop_assert!(grown.starts_with(&std::mem::replace(&mut committed, grown.clone())));
                    }
                }
                prop_assert!(finish(commits, hypotheses[0].trim()).starts_with(&committed));
            }
        }
}
