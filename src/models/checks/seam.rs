//! Punctuation at a cut. A model ends whatever it hears with a full stop, so the audio around a cut
//! in a short pause is read as well. Only punctuation and case are taken from that, never a word.

use super::Checker;
use crate::audio::{FRAME, Piece, samples};
use crate::error::Result;
use crate::models::Findings;
use crate::models::loops::spoken_words;
use crate::models::reading::Request;
use crate::transcript::{Segment, Word};

/// How much is read on each side of the cut. With less before it, models write commas for full stops.
const LOOKBACK: usize = 125 * FRAME;
pub const LOOKAHEAD: usize = 40 * FRAME;
const STOPS: [char; 7] = ['.', '?', '!', '…', '。', '？', '！'];
const COMMAS: [char; 5] = [',', ';', ':', '，', '、'];

impl Checker<'_> {
    /// Mends the end of what was found in `piece`, if its sentence goes on in `following`.
    pub(super) async fn mend_seam(
        &self,
        findings: &mut Findings,
        piece: &Piece,
        following: &Piece,
    ) -> Result<()> {
        let Some(last) = findings.segments.last_mut().filter(|last| last.text.ends_with(STOPS)) else {
            return Ok(());
        };
        let mut around = piece.part(piece.len().saturating_sub(LOOKBACK) / FRAME * FRAME..piece.len());
        let cut = around.len();
        around.append(&following.part(0..LOOKAHEAD.min(following.len())));
        let ends_sentence = |pause: &std::ops::Range<usize>| {
            (pause.start..=pause.end).contains(&cut)
                && pause.len() >= samples(self.model.habits().sentence_pause)
        };
        let has_speech_after = following.speech().spoken_seconds(0..LOOKAHEAD) > 0.0;
        if !has_speech_after
            || last.end < around.start()
            || around.speech().pauses().iter().any(ends_sentence)
        {
            return Ok(());
        }
        around.level();
        let reading = self.read_timed(&around, Request::Trial).await?;
        let words = Vec::from_iter(reading.segments.iter().flat_map(|segment| &segment.words));
        let Some(&[before, after]) = twin(last, &words).and_then(|i| words.get(i..i + 2)) else {
            return Ok(());
        };
        if before.word.trim_end_matches(['"', '\'', '”', '’']).ends_with(STOPS) {
            return Ok(());
        }
        let comma = &before.word[before.word.trim_end_matches(COMMAS).len()..];
        for text in last.words.last_mut().map(|word| &mut word.word).into_iter().chain([&mut last.text]) {
            if text.contains(char::is_alphanumeric) {
                *text = format!("{}{comma}", text.trim_end_matches(STOPS));
            }
        }
        findings.continuation = Some(after.word.clone());
        Ok(())
    }
}

/// Which of `words` is the last word of `segment`: the nearest that is spelt the same, or else the nearest.
fn twin(segment: &Segment, words: &[&Word]) -> Option<usize> {
    let last = segment.words.last()?;
    let distance = |&i: &usize| samples((words[i].start - last.start).abs());
    let is_same = |&i: &usize| spoken_words(&words[i].word) == spoken_words(&last.word);
    let same = (0..words.len()).filter(is_same).min_by_key(distance).filter(|i| distance(i) < samples(1.0));
    same.or((0..words.len()).min_by_key(distance))
}
