//! An MP4 edit list: the parts of a track that are played, and the silence between them.

use std::collections::VecDeque;
use std::ops::Range;

use super::decoded::Decoded;

/// Both in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// The silence before it.
    pub delay: f64,
    /// The part of the track.
    pub part: Range<f64>,
}

pub struct Edited<I> {
    track: I,
    /// They are in the order of the track.
    edits: VecDeque<Edit>,
    /// The time in the track of what comes next.
    position: f64,
    rest: Option<Decoded>,
}

impl<I> Edited<I> {
    pub fn new(track: I, edits: Vec<Edit>) -> Self {
        Self { track, edits: edits.into(), position: 0.0, rest: None }
    }
}

impl<I: Iterator<Item = Decoded>> Iterator for Edited<I> {
    type Item = Decoded;

    fn next(&mut self) -> Option<Decoded> {
        loop {
            let edit = self.edits.front_mut()?;
            if edit.delay > 0.0 {
                return Some(Decoded::Hole(std::mem::take(&mut edit.delay), None));
            }
            let is_played = self.position >= edit.part.start;
            let until = if is_played { edit.part.end } else { edit.part.start };
            let mut decoded = self.rest.take().or_else(|| self.track.next())?;
            self.rest = decoded.split_off((until - self.position).max(0.0));
            if self.rest.is_none() {
                self.position += decoded.seconds();
            } else {
                self.position = self.position.max(until);
                if is_played {
                    self.edits.pop_front();
                }
            }
            if is_played || matches!(decoded, Decoded::Cut(..)) {
                return Some(decoded);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::media::Run;

    #[test]
    fn only_the_listed_parts_are_played() {
        let second = |i: u8| {
            Decoded::Run(Run { samples: (4 * i..4 * i + 4).map(f32::from).collect(), channels: 1, rate: 4 })
        };
        let edits = vec![Edit { delay: 0.5, part: 0.25..1.5 }, Edit { delay: 0.25, part: 3.0..3.5 }];
        let samples = |decoded| match decoded {
            Decoded::Run(run) => run.samples,
            hole => vec![-1.0; (4.0 * hole.seconds()) as usize],
        };
        let played = Vec::from_iter(Edited::new((0..5).map(second), edits).flat_map(samples));
        assert_eq!(played, [-1.0, -1.0, 1.0, 2.0, 3.0, 4.0, 5.0, -1.0, 12.0, 13.0]);
    }
}
