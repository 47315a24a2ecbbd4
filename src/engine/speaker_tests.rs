//! The speaker model beside a family that numbers speakers itself. The miniature MOSS knows too few windows to
//! let anyone return in a later one.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use crate::audio::{ChunkLengths, samples};
use crate::compute::Compute;
use crate::models::{Capabilities, ChunkResult, Family, Input, Recognizer, Settings};
use crate::{Audio, Model, Options, Result, SAMPLE_RATE, Segment};

/// Each sentence of the miniature's clips starts this many seconds after the last.
const SLOT: f64 = 3.5;

/// Takes two sentences at a time, and gives each a new speaker.
struct Forgetful;

impl Family for Forgetful {
    fn capabilities(&self) -> Capabilities {
        Capabilities { tells_speakers: true, chunks_per_batch: 1, ..Capabilities::default() }
    }

    fn vocab_size(&self) -> usize {
        0
    }

    fn chunk_lengths(&self, _: &Options) -> ChunkLengths {
        let len = samples(2.0 * SLOT);
        ChunkLengths { shortest: len, longest: len, whole: len, overlap: 0 }
    }

    fn recognizer(self: Arc<Self>, _: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        Ok(Box::new(Self))
    }
}

impl Recognizer for Forgetful {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        _: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        for start in [input.chunk.start(), input.chunk.start() + SLOT] {
            let speaker = Some((start / SLOT).round() as u32 + 1);
            let segment = Segment {
                start: start + 0.2,
                end: start + 1.9,
                speaker,
                text: "Hm".into(),
                ..Segment::default()
            };
            (input.report_early)(ChunkResult { segments: vec![segment], ..ChunkResult::default() });
        }
        Box::pin(async { Ok(ChunkResult::default()) })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        None
    }
}

#[test]
fn a_speaker_who_returns_in_a_later_window_keeps_their_number() {
    let model =
        Model::load("target/test-models/moonshine-tiny-Q8_0.gguf").unwrap().with_family(Arc::new(Forgetful));
    model.load_speaker_model("target/test-models/campplus-F16.gguf").unwrap();
    let clip = |key| Audio::open(format!("tests/miniature-moss/{key}.flac")).unwrap().into_samples().unwrap();
    let pcm = Vec::from_iter("abedcb".chars().flat_map(clip));
    for (diarize, expected) in [(false, [1, 2, 3, 4, 5, 6]), (true, [1, 2, 3, 2, 1, 2])] {
        let audio = Audio::from_samples(pcm.clone(), SAMPLE_RATE).unwrap();
        let transcript =
            model.session().unwrap().transcribe(audio, &Options { diarize, ..Options::default() }).unwrap();
        assert_eq!(Vec::from_iter(transcript.segments.iter().flat_map(|segment| segment.speaker)), expected);
    }
}
