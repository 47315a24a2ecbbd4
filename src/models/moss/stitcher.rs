//! Joining the passes over a recording into one transcript.
//!
//! A later pass starts within what is already transcribed, and is given those segments as the start
//! of its answer. So it cannot repeat their words, and the labels that it goes on to use mean the
//! same voices. Any other label is a speaker with a new number.

use std::fmt::Write;

use super::parser::Turn;
use crate::transcript::Segment;

/// A pass starts this many seconds before the first segment that it is given.
const MARGIN: f64 = 0.2;

#[derive(Default)]
pub struct PassStitcher {
    /// The segments that a later pass may be given, with any space that the model wrote before their text.
    recent: Vec<Segment>,
    /// Everything before this time is dealt with.
    pub reached: f64,
    /// The highest number that a speaker has.
    speakers: u32,
}

/// One run of the model over the audio from `start` to `end`.
pub struct Pass {
    pub start: f64,
    pub end: f64,
    /// How its answer starts.
    pub opening: String,
    /// The text of its turns since the last one that had an end.
    pub untimed: String,
    /// How many of its turns are the opening's.
    given: usize,
    /// Its own labels, with the transcript's numbers for them.
    labels: Vec<(u32, u32)>,
    /// The first pass keeps the model's numbers.
    renumbers: bool,
}

impl PassStitcher {
    /// A pass that is given nothing.
    pub fn fresh_pass(&self, start: f64, end: f64) -> Pass {
        Pass {
            start,
            end,
            opening: String::new(),
            untimed: String::new(),
            given: 0,
            labels: Vec::new(),
            renumbers: self.speakers > 0,
        }
    }

    /// A pass that is given the segments from `earliest` on, if there are any.
    pub fn continuing_pass(&mut self, earliest: f64, end: f64) -> Option<Pass> {
        self.recent.retain(|segment| segment.start >= earliest);
        let mut pass = self.fresh_pass((self.recent.first()?.start - MARGIN).max(earliest), end);
        for Segment { start, end, speaker, text, .. } in &self.recent {
            let _ = write!(pass.opening, "[{:.2}]", start - pass.start);
            if let Some(speaker) = *speaker {
                // The model numbers its speakers in the order in which they first talk.
                let known =
                    pass.labels.iter().find(|&&(_, number)| number == speaker).map(|&(label, _)| label);
                let label = known.unwrap_or(pass.labels.len() as u32 + 1);
                if known.is_none() {
                    pass.labels.push((label, speaker));
                }
                let _ = write!(pass.opening, "[S{label:02}]");
            }
            // Brackets in the text could be read as tags, and the turns miscounted.
            let _ = write!(pass.opening, "{}[{:.2}]", text.replace('[', "("), end - pass.start);
            pass.given += 1;
        }
        // The model closes the last tag itself, since `][` is a single token.
        pass.opening.pop();
        Some(pass)
    }

    /// Appends a turn of `pass`, at times that keep the transcript in order.
    pub fn append(&mut self, pass: &mut Pass, turn: Turn) -> Segment {
        let earliest = self.recent.last().map_or(pass.start, |last| last.start.max(pass.start));
        let start = turn.start.map_or(self.reached, |start| pass.start + start).min(pass.end).max(earliest);
        let end = turn.end.map_or(start, |end| pass.start + end).min(pass.end).max(start);
        let speaker = turn.speaker.map(|label| self.speaker_number(pass, label));
        self.reached = self.reached.max(end);
        match turn.end {
            Some(_) => pass.untimed.clear(),
            None => pass.untimed.extend([&turn.text, " "]),
        }
        let segment = Segment { start, end, speaker, text: turn.text, ..Segment::default() };
        let text = format!("{}{}", if turn.is_spaced { " " } else { "" }, segment.text);
        self.recent.push(Segment { text, ..segment.clone() });
        segment
    }

    /// The transcript's number for a label of `pass`.
    fn speaker_number(&mut self, pass: &mut Pass, label: u32) -> u32 {
        if let Some(&(_, number)) = pass.labels.iter().find(|&&(known, _)| known == label) {
            return number;
        }
        let number = if pass.renumbers { self.speakers.saturating_add(1) } else { label };
        pass.labels.push((label, number));
        self.speakers = self.speakers.max(number);
        number
    }
}

impl Pass {
    /// Drops the turns that only repeat the opening.
    pub fn new_turns(&mut self, mut turns: Vec<Turn>) -> Vec<Turn> {
        let repeated = self.given.min(turns.len());
        turns.drain(..repeated);
        self.given -= repeated;
        turns
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::super::parser::Parser;
    use super::*;
    use crate::testing::seeded;

    #[test]
    fn an_opening_is_spaced_as_the_model_wrote_it() {
        let written = "[0.20][S01] He left.[1.00][1.50][S02]好[2.00]";
        let mut parser = Parser::default();
        let mut stitcher = PassStitcher::default();
        let mut pass = stitcher.fresh_pass(0.0, 9.0);
        for turn in [parser.push(written.as_bytes()), parser.finish()].concat() {
            stitcher.append(&mut pass, turn);
        }
        assert_eq!(stitcher.continuing_pass(0.0, 9.0).unwrap().opening + "]", written);
    }

    proptest! {
            #![proptest_config(seeded(500))]

            /// An ideal model hears windows of a talk, and labels voices in the order in which it hears them.
            #[test]
            fn windows_join_with_every_word_once_and_no_number_shared(
                talk in prop::collection::vec((0..4u32, 1..9u32, 0..12u32), 1..60), window in 2..12usize, overlap in 0.0..30.0f64,
            ) {
                let mut clock = 1.0;
                let talk: Vec<_> = talk.iter().enumerate().map(|(i, &(voice, length, pause))| {
                    clock += f64::from(length + pause);
                    (clock - f64::from(length), clock, voice, format!("word{i} [noise]"))
                }).collect();
    let mut stitcher = PassStitcher::default();
    let mut joined = Vec::new();
                for new in talk.chunks(window) {
    let reached = stitcher.reached;
    let end = new[new.len() - 1].1;
                    let mut pass = stitcher.continuing_pass(reached - overlap, end).unwrap_or_else(|| stitcher.fresh_pass(reached, end));
    let mut voices = Vec::new();
    let mut answer = pass.opening.clone() + if pass.opening.is_empty() { "" } else { "]" };
                    for (start, end, voice, text) in talk.iter().filter(|turn| turn.0 >= pass.start && turn.1 <= pass.end) {
                        voices.extend((!voices.contains(voice)).then_some(*voice));
                        let label = voices.iter().position(|known| known == voice).unwrap() + 1;
                        if *start >= reached {
                            write!(answer, "[{:.2}][S{label:02}]{text}[{:.2}]", start - pass.start, end - pass.start).unwrap();
                        }
                    }
                    let mut parser = Parser::default();
                    let turns = [parser.push(answer.as_bytes()), parser.finish()].concat();
                    joined.extend(pass.new_turns(turns).into_iter().map(|turn| stitcher.append(&mut pass, turn)));
                }

                prop_assert!(joined.iter().map(|segment| &segment.text).eq(talk.iter().map(|turn| &turn.3)));
                let mut voices = HashMap::new();
                for (i, (segment, (start, end, voice, _))) in joined.iter().zip(&talk).enumerate() {
                    prop_assert!((segment.start - start).abs() < 0.011 && (segment.end - end).abs() < 0.011);
                    prop_assert_eq!(voices.entry(segment.speaker).or_insert(voice), &voice, "a number is shared");
                    // A voice that talks in the overlap keeps its number.
                    let overlap_start = (i / window * window).checked_sub(1).map_or(0.0, |last| talk[last].1 - overlap);
                    if let Some(earlier) = (0..i).rfind(|&j| talk[j].2 == *voice && talk[j].0 > overlap_start + 0.02) {
                        prop_assert_eq!(joined[earlier].speaker, segment.speaker);
                    }
                }
            }

            #[test]
            fn times_stay_ordered_whatever_the_model_writes(times in prop::collection::vec((prop::option::of(0.0..90.0f64), prop::option::of(0.0..90.0f64)), 0..30)) {
                let mut stitcher = PassStitcher::default();
                let mut pass = stitcher.fresh_pass(10.0, 70.0);
                let segments: Vec<_> = times.into_iter().map(|(start, end)| stitcher.append(&mut pass, Turn { start, end, ..Turn::default() })).collect();
                prop_assert!(segments.is_sorted_by_key(|segment| segment.start));
                prop_assert!(segments.iter().all(|segment| [10.0, segment.start, segment.end, 70.0].is_sorted()));
            }
        }
}
