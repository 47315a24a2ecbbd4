//! Placing packets at the times that their container gives them.

/// Containers round their times by less than this many seconds.
pub const SLACK: f64 = 0.1;
/// Sound that is missing is replaced by at most this many seconds of silence.
pub const LONGEST_HOLE: f64 = 3600.0;
/// Times that go back by more than this many seconds have started anew.
const JUMP: f64 = 1.0;
/// A file whose tracks all start later than this was cut from a stream, and its times count from there.
const LATEST_START: f64 = 60.0;

/// The time that a player shows as zero, in a file whose first packet of any track is at `first`.
pub fn origin(first: f64) -> f64 {
    if first > LATEST_START { first } else { 0.0 }
}

/// All in seconds. Sound that comes too early is never dropped: it may hold speech.
pub struct Timeline {
    /// A shorter hole is left until later ones have added to it.
    slack: f64,
    /// How much has been given out, sound and silence.
    pub position: f64,
    /// What to add to a packet's time. If not set, the next packet follows at once.
    offset: Option<f64>,
    last_start: Option<f64>,
}

impl Timeline {
    pub fn new(slack: f64) -> Self {
        Self { slack, position: 0.0, offset: None, last_start: None }
    }

    /// Goes on with packets that have their own clock, on which the present is `origin`.
    pub fn restart(&mut self, origin: Option<f64>) {
        self.offset = origin.map(|origin| self.position - origin);
        self.last_start = None;
    }

    /// The silence before a packet that starts at `start`.
    pub fn hole_before(&mut self, start: f64) -> f64 {
        // The frames of a laced block all have the block's time.
        if self.last_start.replace(start) == Some(start) {
            return 0.0;
        }
        let hole = start + *self.offset.get_or_insert(self.position - start) - self.position;
        let filled = if hole > self.slack { hole.min(LONGEST_HOLE) } else { 0.0 };
        if !(-JUMP..=LONGEST_HOLE).contains(&hole) {
            self.offset = Some(self.position + filled - start);
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn packets_stay_near_their_times(blocks in prop::collection::vec((1..9usize, prop_oneof![Just(0.0), 0.0..0.05, 0.0..30.0], -0.01..0.01), 1..60)) {
            let mut timeline = Timeline::new(SLACK);
            timeline.restart(Some(0.0));
            let mut time = 0.0;
            for (frames, pause, jitter) in blocks {
                time += pause;
                for frame in 0..frames {
                    timeline.position += timeline.hole_before(time + jitter);
                    prop_assert!((timeline.position - time - frame as f64 * 0.12).abs() <= SLACK + 0.011);
                    timeline.position += 0.12;
                }
                time += frames as f64 * 0.12;
            }
        }
    }
}
