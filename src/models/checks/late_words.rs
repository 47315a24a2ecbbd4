//! A sentence's last word that is timed after the pause that follows it.
//!
//! An alignment now and then gives that word the onset of the next sentence, which in a conversation is
//! someone else's. People hardly ever pause before a short last word and then go straight on.

use crate::punctuation::ends_sentence;
use crate::transcript::{Segment, Word};

/// In seconds.
const SHORTEST_PAUSE_BEFORE: f64 = 0.4;
const LONGEST_PAUSE_AFTER: f64 = 0.15;
const LONGEST_WORD: f64 = 0.65;

/// Moves each such word before the pause, into the time of the word that it follows.
pub fn move_back(segments: &mut [Segment]) {
    let mut words = Vec::from_iter(segments.iter_mut().flat_map(|segment| &mut segment.words));
    let mut has_moved = false;
    for i in 2..words.len() {
        if let [before, word, after] = &mut words[i - 2..=i]
            && is_late(before, word, after)
        {
            let share = word.word.len() as f64 / (before.word.len() + word.word.len()) as f64;
            after.start = word.start;
            word.end = before.end;
            word.start = before.end - share * (before.end - before.start);
            before.end = word.start;
            has_moved = true;
        }
    }
    if has_moved {
        segments.iter_mut().for_each(Segment::fit_to_words);
    }
}

fn is_late(before: &Word, word: &Word, after: &Word) -> bool {
    ends_sentence(&word.word)
        && before.word.ends_with(char::is_alphanumeric)
        && word.start - before.end >= SHORTEST_PAUSE_BEFORE
        && word.end - word.start <= LONGEST_WORD
        && after.start - word.end <= LONGEST_PAUSE_AFTER
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(words: [(&str, f64, f64); 3]) -> Vec<[f64; 2]> {
        let words = words.map(|(word, start, end)| Word { word: word.into(), start, end, confidence: 1.0 });
        let mut segments = [Segment { words: words.into(), ..Segment::default() }];
        move_back(&mut segments);
        segments[0].words.iter().map(|word| [word.start, word.end]).collect()
    }

    #[test]
    fn only_a_short_last_word_that_runs_into_the_next_sentence_is_moved() {
        let moved = times([("green", 1.0, 1.5), ("desk.", 3.0, 3.25), ("Thank", 3.25, 3.5)]);
        assert_eq!(moved, [[1.0, 1.25], [1.25, 1.5], [3.0, 3.5]]);
        for words in [
            [("green", 1.0, 1.5), ("desk.", 3.0, 3.25), ("Thank", 3.75, 4.0)],
            [("green", 1.0, 1.5), ("jackknife.", 3.0, 3.75), ("Thank", 3.75, 4.0)],
            [("green.", 1.0, 1.5), ("Right.", 3.0, 3.25), ("Thank", 3.25, 3.5)],
            [("green", 1.0, 1.5), ("Mr.", 3.0, 3.25), ("Brown", 3.25, 3.5)],
        ] {
            assert_eq!(times(words), words.map(|(_, start, end)| [start, end]));
        }
    }
}
