//! Joining the results of a recording's chunks into events and one transcript.
//!
//! A job gives it each [`Update`] on the thread that polls the job. A chunk's error becomes a gap, and
//! the work goes on. Only a recording that ends without any text has that error for its result.

use std::collections::VecDeque;
use std::ops::Range;

use super::Model;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::models::{ChunkResult, Labeller};
use crate::options::Options;
use crate::transcript::{Gap, GapKind, Segment, Timings, Transcript};

/// News of one channel of a recording, in the order of its audio.
pub enum Update {
    /// The front end has read this far, and found these gaps in the audio.
    Read { until: f64, gaps: Vec<Gap> },
    /// The recognizer does not fork, so the chunks go one after the other.
    Sequential,
    /// A part of the current chunk's result.
    Early(ChunkResult),
    /// The rest of it. `span` is the chunk's, in seconds.
    ChunkFinished { span: Range<f64>, result: Result<ChunkResult>, timings: Timings },
    /// There are no more chunks.
    Ended,
    /// The front end has failed, or was cancelled.
    Stopped(Error),
}

pub struct Assembler {
    /// What the job has yet to hand out. The last is `Finished`.
    pub events: VecDeque<Event>,
    transcript: Transcript,
    channels: Vec<Channel>,
    /// Segments of separate channels, until every channel is past their start. With a labeller, all of them.
    waiting: Vec<(usize, Segment)>,
    labeller: Option<Labeller>,
    raw_texts: Vec<String>,
    first_error: Option<Error>,
    /// How many seconds every channel is done with.
    done_until: f64,
    /// The recording's length, if its header says.
    total: Option<f64>,
    is_sequential: bool,
    is_finished: bool,
    /// The language, unless the segments name one.
    known_language: Option<String>,
    separates_channels: bool,
    hides_speakers: bool,
    speaker_names: Vec<String>,
}

#[derive(Clone, Default)]
struct Channel {
    done_until: f64,
    has_ended: bool,
    /// See [`ChunkResult::continuation`].
    continuation: Option<String>,
}

impl Assembler {
    pub fn new(
        model: &Model,
        options: &Options,
        labeller: Option<Labeller>,
        channels: usize,
        total: Option<f64>,
    ) -> Self {
        Self {
            events: VecDeque::new(),
            transcript: Transcript::default(),
            channels: vec![Channel::default(); channels],
            waiting: Vec::new(),
            labeller,
            raw_texts: Vec::new(),
            first_error: None,
            done_until: 0.0,
            total,
            is_sequential: false,
            is_finished: false,
            known_language: model.known_language(options),
            separates_channels: options.separate_channels,
            hides_speakers: options.hide_speakers,
            speaker_names: options.speaker_names.clone(),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// How many seconds are still to be transcribed, if that is known and their chunks can run at once.
    pub fn parallel_seconds(&self) -> Option<f64> {
        self.total.filter(|_| !self.is_sequential).map(|total| (total - self.done_until).max(0.0))
    }

    pub fn update(&mut self, channel: usize, update: Update) {
        match update {
            Update::Read { until, gaps } => {
                self.transcript.duration = self.transcript.duration.max(until);
                self.transcript.gaps.extend(gaps);
            }
            Update::Sequential => self.is_sequential = true,
            Update::Early(result) => {
                let reached = result.segments.last().map_or(0.0, |segment| segment.start);
                self.append(channel, result, reached);
            }
            Update::ChunkFinished { span, result, timings } => {
                self.transcript.timings.add(timings);
                match result {
                    Ok(mut result) => {
                        if let Some(labeller) = &mut self.labeller {
                            labeller.add_chunk(std::mem::take(&mut result.windows));
                        }
                        self.append(channel, result, span.end);
                    }
                    Err(error) => self.fail_chunk(channel, span, error),
                }
            }
            Update::Ended => {
                self.channels[channel].has_ended = true;
                if self.channels.iter().all(|channel| channel.has_ended) {
                    self.finish();
                }
            }
            Update::Stopped(_) if self.channels[channel].has_ended => {}
            Update::Stopped(error) => self.stop(error),
        }
    }

    /// Ends the recording where it is.
    pub fn stop(&mut self, error: Error) {
        if let Error::Cancelled = error {
            self.first_error = None;
            self.transcript.gaps.push(Gap::cancelled(self.done_until, self.total));
        } else {
            self.note_failure(self.done_until..self.total.unwrap_or(self.transcript.duration), error);
        }
        self.finish();
    }

    fn fail_chunk(&mut self, channel: usize, span: Range<f64>, error: Error) {
        // A request or a model that is at fault from the start would fail every chunk.
        let will_recur = matches!(error, Error::Unsupported(_) | Error::Model(_)) && !self.has_text();
        if will_recur || matches!(error, Error::Cancelled) {
            return self.stop(error);
        }
        self.note_failure(span.start.max(self.channels[channel].done_until)..span.end, error);
        self.append(channel, ChunkResult::default(), span.end);
    }

    fn note_failure(&mut self, span: Range<f64>, error: Error) {
        self.transcript.gaps.push(Gap::new(GapKind::Failed, span, error.to_string()));
        self.first_error.get_or_insert(error);
    }

    fn has_text(&self) -> bool {
        !self.transcript.segments.is_empty() || !self.waiting.is_empty()
    }

    /// Takes a result, after which its channel is done until `reached`.
    fn append(&mut self, index: usize, mut result: ChunkResult, reached: f64) {
        let channel = &mut self.channels[index];
        result.continue_sentence(channel.continuation.take());
        channel.continuation = result.continuation;
        channel.done_until = channel.done_until.max(reached);
        self.transcript.gaps.extend(result.gaps);
        self.raw_texts.extend(result.raw_texts);
        self.waiting.extend(result.segments.into_iter().map(|segment| (index, segment)));

        let done = self.channels.iter().map(|channel| channel.done_until).fold(f64::INFINITY, f64::min);
        if self.labeller.is_none() {
            self.report_segments(if self.channels.len() > 1 { done } else { f64::INFINITY });
        }
        if done > self.done_until {
            self.done_until = done;
            self.events.push_back(Event::Progress { done, total: self.total });
        }
    }

    /// Reports the waiting segments that start before `time`.
    fn report_segments(&mut self, time: f64) {
        if self.channels.len() > 1 {
            self.waiting.sort_by(|(a_channel, a), (b_channel, b)| {
                a.start.total_cmp(&b.start).then(a_channel.cmp(b_channel))
            });
        }
        for (channel, mut segment) in self.waiting.extract_if(.., |(_, segment)| segment.start < time) {
            if self.hides_speakers {
                segment.speaker = None;
            } else if self.separates_channels {
                segment.speaker = Some(channel as u32 + 1);
            }
            let index = segment.speaker.and_then(|speaker| (speaker as usize).checked_sub(1));
            segment.speaker_name = index.and_then(|index| self.speaker_names.get(index).cloned());
            self.transcript.push(segment.clone());
            self.events.push_back(Event::Segment(segment));
        }
    }

    fn finish(&mut self) {
        if let Some(labeller) = self.labeller.take() {
            let unlabelled = self.waiting.drain(..).map(|(_, segment)| segment).collect();
            self.waiting.extend(labeller.label(unlabelled).into_iter().map(|segment| (0, segment)));
        }
        self.report_segments(f64::INFINITY);
        let mut transcript = std::mem::take(&mut self.transcript);
        let found = transcript.segments.iter().filter_map(|segment| segment.speaker).max().unwrap_or(0);
        if (1..self.speaker_names.len()).contains(&(found as usize)) {
            tracing::warn!(
                "no speaker is left to be named {}",
                self.speaker_names[found as usize..].join(", ")
            );
        }
        transcript.gaps.sort_by(|a, b| a.start.total_cmp(&b.start));
        transcript.language = transcript.most_spoken_language().or(self.known_language.take());
        transcript.raw_text =
            Some(self.raw_texts.join("\n")).filter(|raw| !raw.is_empty() && !self.separates_channels);
        let result = match self.first_error.take() {
            Some(error) if transcript.segments.is_empty() => Err(error),
            _ if transcript.gaps.is_empty() => Ok(transcript),
            _ => Err(Error::Incomplete(Box::new(transcript))),
        };
        self.events.push_back(Event::Finished(result));
        self.is_finished = true;
    }
}
