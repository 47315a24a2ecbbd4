//! Labelling a recording's segments with their speakers.
//!
//! The assembler gives it each chunk's windows, and all the segments at the end: only then is it known which
//! voices are one person's.

use std::collections::HashMap;
use std::sync::Arc;

use super::clusters::Clusters;
use super::returning::NumberedVoices;
use super::turns::{assign, with_remarks};
use super::voice::{EmbeddedWindow, Embedding};
use crate::models::Settings;
use crate::models::result::split_off;
use crate::options::Timestamps;
use crate::transcript::{Segment, Word};

pub struct Labeller {
    settings: Arc<Settings>,
    /// These two are of the speech that the family has not numbered.
    clusters: Clusters,
    words: Vec<(Word, Embedding)>,
    numbered: NumberedVoices,
    family_tells_speakers: bool,
    chunks: usize,
}

impl Labeller {
    pub fn new(settings: Arc<Settings>, family_tells_speakers: bool) -> Self {
        let clusters = Clusters::default();
        let numbered = NumberedVoices::default();
        Self { settings, clusters, words: Vec::new(), numbered, family_tells_speakers, chunks: 0 }
    }

    pub fn add_chunk(&mut self, windows: Vec<EmbeddedWindow>) {
        for EmbeddedWindow { voice, speaker, words } in windows {
            if let Some(number) = speaker {
                self.numbered.add(number, self.chunks, voice);
            } else if !self.family_tells_speakers {
                self.clusters.add(voice);
                self.words.extend(words);
            }
        }
        self.chunks += 1;
    }

    /// The segments, split where the speaker changes. Speakers are numbered as they first appear.
    pub fn label(mut self, mut segments: Vec<Segment>) -> Vec<Segment> {
        if self.family_tells_speakers {
            let joined = self.numbered.finish();
            for number in segments.iter_mut().flat_map(|segment| &mut segment.speaker) {
                *number = *joined.get(number).unwrap_or(number);
            }
        } else {
            let count = self.settings.options.speakers;
            let mut voices = self.clusters.finish(count);
            self.words.sort_by(|a, b| middle(&a.0).total_cmp(&middle(&b.0)));
            if count.is_none() {
                voices = with_remarks(&self.words, voices);
            }
            let speakers = assign(&self.words, &voices);
            let timeline = Timeline { words: &self.words, speakers };
            segments =
                segments.into_iter().flat_map(|segment| timeline.split(&self.settings, segment)).collect();
        }
        let mut numbers = HashMap::new();
        for segment in &mut segments {
            let next = numbers.len() as u32 + 1;
            segment.speaker = segment.speaker.map(|speaker| *numbers.entry(speaker).or_insert(next));
            if self.settings.options.timestamps != Timestamps::Word {
                segment.words = Vec::new();
            }
        }
        segments
    }
}

fn middle(word: &Word) -> f64 {
    word.start.midpoint(word.end)
}

/// The words that were embedded, in order, and the speaker of each.
struct Timeline<'a> {
    words: &'a [(Word, Embedding)],
    speakers: Vec<usize>,
}

impl Timeline<'_> {
    /// That of the first word whose middle lies from `start` to `end`. There is none if the embedding has failed.
    fn speaker_within(&self, start: f64, end: f64) -> Option<u32> {
        let next = self.words.partition_point(|(word, _)| middle(word) < start);
        self.words.get(next).filter(|(word, _)| middle(word) <= end).map(|_| self.speakers[next] as u32)
    }

    fn split(&self, settings: &Settings, mut segment: Segment) -> Vec<Segment> {
        let speakers =
            Vec::from_iter(segment.words.iter().map(|word| self.speaker_within(middle(word), middle(word))));
        let mut parts = Vec::new();
        for first in (1..speakers.len()).rev().filter(|&i| speakers[i] != speakers[i - 1]) {
            parts.push(Segment { speaker: speakers[first], ..split_off(settings, &mut segment, first) });
        }
        segment.speaker =
            speakers.first().copied().unwrap_or_else(|| self.speaker_within(segment.start, segment.end));
        parts.push(segment);
        parts.reverse();
        parts.iter_mut().for_each(Segment::fit_to_words);
        parts
    }
}
