//! Transcribing each channel of a recording as a speaker of its own.

use std::cell::RefCell;
use std::task::Poll;

use super::Event;
use super::recording::Workshop;
use crate::audio::Audio;
use crate::decode::InOrder;
use crate::error::Result;
use crate::transcript::{Segment, Transcript};

impl Workshop<'_> {
    pub async fn transcribe_channels(
        &self,
        audio: Audio,
        mut report: impl FnMut(Event),
    ) -> Result<Transcript> {
        let (total, channels) = (audio.duration(), audio.split_channels()?);
        let (waiting, reached) = (&RefCell::new(Vec::new()), &RefCell::new(vec![0.0; channels.len()]));
        let mut running = InOrder::default();
        for (channel, audio) in channels.into_iter().enumerate() {
            let speaker = Some(channel as u32 + 1).filter(|_| !self.options.hide_speakers);
            running.start(self.transcribe_mono(audio, move |event| match event {
                Event::Segment(segment) => waiting.borrow_mut().push(Segment { speaker, ..segment }),
                Event::Progress { done, .. } => reached.borrow_mut()[channel] = done,
                Event::Finished(_) => {}
            }));
        }

        let (mut merged, mut reported) = (Transcript::default(), 0.0);
        std::future::poll_fn(|_| {
            running.poll();
            while let Some(part) = running.take() {
                let part = part?;
                merged.gaps.extend(part.gaps);
                merged.timings.add(part.timings);
                (merged.duration, merged.language) =
                    (merged.duration.max(part.duration), merged.language.take().or(part.language));
            }
            // A segment has its place once every channel is past its start.
            let done = reached.borrow().iter().copied().fold(f64::INFINITY, f64::min);
            let waiting = &mut *waiting.borrow_mut();
            waiting.sort_by(|a, b| a.start.total_cmp(&b.start));
            for segment in waiting.extract_if(.., |segment| segment.start < done || running.len() == 0) {
                merged.push(segment.clone());
                report(Event::Segment(segment));
            }
            if done > std::mem::replace(&mut reported, done) {
                report(Event::Progress { done, total });
            }
            if running.len() == 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await?;
        merged.language = merged.most_spoken_language().or(merged.language);
        Ok(merged)
    }
}
