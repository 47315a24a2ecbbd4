//! A stream is cut into short utterances, even within a sentence, and those are misheard more often
//! than the pieces of a recording. So an unlikely one is read again after the speech that leads up to it.
//!
//! That reading has to be divided by word times, which can be off by a word. So it may change words,
//! but hardly their number.

use super::{Checker, holes, words_of};
use crate::audio::{FRAME, Piece, samples};
use crate::error::Result;
use crate::models::Findings;
use crate::models::loops::spoken_words;

/// The most samples of an utterance and its lead-in together.
const LONGEST: usize = samples(26.0);
/// A text with this mean log-probability stands.
const LIKELY: f32 = -0.05;
/// For every so many words, the second reading may have one more or fewer.
const WORDS_PER_CHANGE: usize = 4;

/// The latest utterances of a stream, up to where the next one starts.
#[derive(Clone)]
pub struct LeadIn {
    audio: Piece,
    last_word: String,
}

impl LeadIn {
    /// For what follows an utterance with this final `text`. `earlier` was its own lead-in.
    pub fn after(earlier: Option<Self>, utterance: &Piece, text: &str) -> Option<Self> {
        let mut audio = earlier.map_or_else(|| utterance.part(0..0), |earlier| earlier.audio);
        audio.append(utterance);
        let start = audio.len().saturating_sub(LONGEST) / FRAME * FRAME;
        Some(Self { audio: audio.part(start..audio.len()), last_word: spoken_words(text).pop()? })
    }

    /// Its last `room` samples or somewhat fewer, from a pause on.
    fn end(&self, room: usize) -> Piece {
        let earliest = self.audio.len().checked_sub(room);
        let start = earliest.map_or(0, |earliest| self.audio.cut_within(earliest..earliest + room / 2));
        self.audio.part(start..self.audio.len())
    }
}

impl Checker<'_> {
    /// Better findings for `piece` than those of reading it `alone`, or else those.
    pub(super) async fn read_led_in(&self, piece: &Piece, alone: Findings) -> Result<Findings> {
        let options = self.context.options;
        let room = LONGEST.saturating_sub(piece.len());
        let is_likely = alone.segments.iter().all(|segment| segment.decoding.mean_log_prob >= LIKELY);
        // A translation's words are not in the order of the speech.
        let is_possible = self.model.habits().takes_lead_in && !options.translate && !options.is_limited();
        let lead_in = self.context.live.borrow_mut().lead_in.take();
        let Some(lead_in) = lead_in.filter(|_| is_possible && !is_likely && room >= samples(1.0)) else {
            return Ok(alone);
        };

        let mut both = lead_in.end(room);
        both.append(piece);
        let mut led_in = self.read_all_sounds(&both, false).await?;
        let earlier = words_of(&led_in.take_words_before(self.context, piece.start()));
        let [old, new] = [&alone, &led_in].map(|findings| words_of(&findings.segments));
        // Where the same word is on both sides of the cut, the text cannot show that the division is right.
        let is_divided = earlier.last() == Some(&lead_in.last_word)
            && [&old, &new].iter().all(|words| words.first() != earlier.last());
        let is_whole = old.len().abs_diff(new.len()) <= old.len() / WORDS_PER_CHANGE
            && led_in.gaps.is_empty()
            && holes::suspects(piece, &led_in.segments).len()
                <= holes::suspects(piece, &alone.segments).len();
        Ok(if is_divided && is_whole { led_in } else { alone })
    }
}
