//! A stream is cut into short utterances, even within a sentence, and those are read worse than the
//! pieces of a recording. So each is read together with the speech before it, whose words are dropped.

use super::{Checker, words_of};
use crate::audio::{FRAME, Piece, samples};
use crate::error::Result;
use crate::models::Findings;
use crate::models::loops::spoken_words;

/// The most samples of an utterance and its lead-in together.
const LONGEST: usize = samples(26.0);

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
    /// The findings for `piece`, if it has a lead-in and is read soundly with that.
    pub(super) async fn read_led_in(&self, piece: &Piece) -> Result<Option<Findings>> {
        let options = self.context.options;
        let room = LONGEST.saturating_sub(piece.len());
        // A translation's words are not in the order of the speech, so they cannot be divided by time.
        let is_wanted = self.model.habits().takes_lead_in && !options.translate && !options.is_limited();
        let lead_in = self.context.live.borrow_mut().lead_in.take();
        let Some(lead_in) = lead_in.filter(|_| is_wanted && room >= samples(1.0)) else { return Ok(None) };
        // The partials' tokens do not start this text.
        self.context.live.borrow_mut().draft.clear();

        let mut both = lead_in.end(room);
        both.append(piece);
        let mut findings = self.read_all_sounds(&both, false).await?;
        let dropped = findings.take_words_before(self.context, piece.start());
        // Word times can be off, so the text has to confirm that no word is lost or doubled.
        let is_divided = words_of(&dropped).last() == Some(&lead_in.last_word);
        Ok((is_divided && findings.gaps.is_empty() && !findings.segments.is_empty()).then_some(findings))
    }
}
