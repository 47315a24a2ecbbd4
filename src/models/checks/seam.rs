//! Punctuation at a cut. A model ends whatever it hears with a full stop, so the audio around a cut
//! in a short pause is transcribed as well. Only punctuation and case are taken from that, never a word.

use std::cmp::Reverse;

use super::checker::Checker;
use crate::audio::{Chunk, FRAME, samples};
use crate::error::Result;
use crate::models::attempt::Purpose;
use crate::models::loops::spoken_words;
use crate::models::{ChunkResult, LOOKAHEAD};
use crate::punctuation::STOPS;
use crate::transcript::written_words;

/// How much before the cut is transcribed. With less, models write commas for full stops.
const LOOKBACK: usize = 125 * FRAME;
const COMPARED_WORDS: usize = 3;
const COMMAS: [char; 5] = [',', ';', ':', '，', '、'];

impl Checker<'_> {
    /// Mends the end of the `result` of `chunk`, if its sentence goes on in `following`.
    pub async fn mend_seam(
        &mut self,
        result: &mut ChunkResult,
        chunk: &Chunk,
        following: &Chunk,
    ) -> Result<()> {
        let Some(last) = result.segments.last_mut().filter(|last| last.text.ends_with(STOPS)) else {
            return Ok(());
        };
        let mut around = chunk.part(chunk.len().saturating_sub(LOOKBACK) / FRAME * FRAME..chunk.len());
        let cut = around.len();
        let lookahead = LOOKAHEAD.min(following.len());
        around.append(&following.part(0..lookahead));
        let ends_sentence = |pause: &std::ops::Range<usize>| {
            (pause.start..=pause.end).contains(&cut)
                && pause.len() >= samples(self.attempter.quirks().sentence_pause)
        };
        let has_speech_after = following.speech().spoken_seconds(0..lookahead) > 0.0;
        if !has_speech_after
            || last.end < around.start()
            || around.speech().pauses().iter().any(ends_sentence)
        {
            return Ok(());
        }
        around.level();
        let attempt = self.attempt_words(&around, Purpose::Trial).await?;
        let words = Vec::from_iter(attempt.segments.iter().flat_map(|segment| written_words(&segment.text)));
        let share = around.speech().spoken_seconds(0..cut) / around.speech().spoken_seconds(0..around.len());
        let Some([before, after]) =
            find_last_word(&last.text, &words, share).and_then(|i| words.get(i..i + 2))
        else {
            return Ok(());
        };
        if before.trim_end_matches(['"', '\'', '”', '’']).ends_with(STOPS) {
            return Ok(());
        }
        let comma = &before[before.trim_end_matches(COMMAS).len()..];
        for text in last.words.last_mut().map(|word| &mut word.word).into_iter().chain([&mut last.text]) {
            if text.contains(char::is_alphanumeric) {
                *text = format!("{}{comma}", text.trim_end_matches(STOPS));
            }
        }
        result.continuation = Some(after.trim_start().to_owned());
        Ok(())
    }
}

/// Which of `words` is the last word of `text`: the one with which most of that text's last words recur.
/// Of equals, the one nearest to `share` of them.
fn find_last_word(text: &str, words: &[String], share: f64) -> Option<usize> {
    let ending = written_words(text);
    let recurring = |i: usize| {
        let pairs = words[..=i].iter().rev().zip(ending.iter().rev()).take(COMPARED_WORDS);
        pairs.filter(|(word, own)| spoken_words(word) == spoken_words(own)).count()
    };
    let expected = ((share * words.len() as f64).round() as usize).saturating_sub(1);
    (0..words.len()).max_by_key(|&i| (recurring(i), Reverse(i.abs_diff(expected))))
}
