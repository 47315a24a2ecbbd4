//! Running Moonshine on a chunk: one attempt is an encode and a decode, and the checks ask for more.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::model::{Moonshine, MoonshineEncoder};
use super::streaming::EncoderState;
use crate::audio::{Chunk, ChunkLengths, samples};
use crate::compute::Compute;
use crate::decode::{Decoder, Encoded};
use crate::error::Result;
use crate::graph::Runner;
use crate::models::alignment::Aligner;
use crate::models::attempt::{Attempt, Attempter, Languages, Padding, Purpose, Quirks};
use crate::models::generator::Generator;
use crate::models::loops::plausible_tokens;
use crate::models::{
    Capabilities, ChunkResult, Family, Input, InputKind, Recognizer, Settings, VocabularyUse, checks,
};
use crate::options::Options;

const PADDINGS: [Padding; 5] = [
    Padding { before: 0.5, after: 0.5 },
    Padding { before: 0.1, after: 0.5 },
    Padding { before: 0.5, after: 0.1 },
    Padding { before: 0.0, after: 0.0 },
    Padding { before: 1.0, after: 1.0 },
];

/// A recording of up to so many seconds is not cut.
const LONGEST_WHOLE: f64 = 30.0;

impl Family for Moonshine {
    fn capabilities(&self) -> Capabilities {
        let frames = samples(LONGEST_WHOLE) / self.encoder.samples_per_frame();
        Capabilities {
            longest_input: self.encoder.longest_input(),
            chunks_per_batch: 8,
            bytes_per_slot: self.shape().cache_bytes(frames + self.shape().positions),
            // Its graphs are so small that threads which share one mostly wait for each other.
            most_workers: usize::MAX,
            vocabulary: VocabularyUse::Bias,
            streams: true,
            times_words: true,
            ..Generator::capabilities()
        }
    }

    fn vocab_size(&self) -> usize {
        self.shape().vocab_size
    }

    /// Shorter chunks cost less for each second, and on LibriSpeech these lose no accuracy.
    fn chunk_lengths(&self, _: &Options) -> ChunkLengths {
        ChunkLengths {
            shortest: samples(6.0),
            longest: samples(14.0),
            whole: samples(LONGEST_WHOLE),
            overlap: 0,
        }
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        let generator = Generator::new(self.clone(), settings).biased_to_vocabulary();
        Ok(Box::new(MoonshineRecognizer { model: self, generator, encoder_state: None }))
    }
}

struct MoonshineRecognizer {
    model: Arc<Moonshine>,
    generator: Generator,
    /// How far the streaming encoder has come in a stream's open utterance.
    encoder_state: Option<EncoderState>,
}

impl Recognizer for MoonshineRecognizer {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            let settings = self.generator.settings.clone();
            let result = checks::recognize(self, &settings, compute, &input).await;
            if !matches!(input.kind, InputKind::Partial) {
                self.generator.forget_draft();
                self.encoder_state = None;
            }
            result
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        Some(Box::new(Self {
            model: self.model.clone(),
            generator: self.generator.clone(),
            encoder_state: None,
        }))
    }
}

impl Attempter for MoonshineRecognizer {
    fn quirks(&self) -> Quirks {
        Quirks {
            splices_regions: false,
            lead_in_below: match self.model.encoder {
                MoonshineEncoder::Waveform(_) => Some(Quirks::USUAL_LEAD_IN_BELOW),
                MoonshineEncoder::Streaming(_) => None,
            },
            sentence_pause: 0.9,
            languages: if self.model.knows_only_english { Languages::English } else { Languages::Most },
            paddings: &PADDINGS,
            least_lone_confidence: 0.0,
        }
    }

    fn attempt<'a>(
        &'a mut self,
        compute: &'a mut Compute,
        chunk: &'a Chunk,
        purpose: Purpose,
    ) -> LocalBoxFuture<'a, Result<Attempt>> {
        Box::pin(self.run_attempt(compute, chunk, purpose))
    }
}

impl MoonshineRecognizer {
    async fn run_attempt(
        &mut self,
        compute: &mut Compute,
        chunk: &Chunk,
        purpose: Purpose,
    ) -> Result<Attempt> {
        let Some(audio) = compute.run_encoder(|runner| self.encode(runner, chunk, purpose))? else {
            return Ok(Attempt::default());
        };
        let prompt = vec![self.model.start_token];
        let mut request =
            self.generator.request(audio.clone(), prompt.clone(), plausible_tokens(chunk.duration()));
        if purpose == Purpose::Forced {
            self.generator.require_tokens(&mut request, 1);
        }
        let is_streaming = matches!(self.model.encoder, MoonshineEncoder::Streaming(_));
        if is_streaming && self.generator.settings.options.max_tokens.is_none() {
            // Its makers' limit, without which it would go on for 4,096 tokens.
            request.max_tokens = request.max_tokens.min((6.5 * chunk.duration()) as usize + 24);
        }
        let (result, fault) = self.generator.decode_with_retry(compute, request, chunk, purpose).await?;

        let segment = self.generator.segment(&result, result.tokens.clone(), chunk.start(), chunk.end());
        let aligner = Aligner {
            decoder: self.model.clone(),
            tokenizer: self.generator.settings.tokenizer.clone(),
            audio,
            samples_per_frame: self.model.encoder.samples_per_frame(),
            prompt,
            heads: Vec::new(),
            tokens: vec![result.scored_tokens()],
        };
        Ok(Attempt {
            segments: if segment.text.is_empty() { Vec::new() } else { vec![segment] },
            fault,
            word_timer: Some(Box::new(aligner)),
            evidence: self.generator.evidence(&result),
            ..Attempt::default()
        })
    }

    /// `None` while a stream has not yet given the encoder enough for a frame.
    fn encode(&mut self, runner: &mut Runner, chunk: &Chunk, purpose: Purpose) -> Result<Option<Encoded>> {
        let decoder = &self.model.decoder;
        match &self.model.encoder {
            MoonshineEncoder::Waveform(encoder) => encoder.encode(runner, decoder, &chunk.samples).map(Some),
            MoonshineEncoder::Streaming(encoder) => {
                let will_grow = purpose == Purpose::Partial;
                let mut state = match self.encoder_state.take().filter(|state| state.leads_to(chunk)) {
                    Some(state) => state,
                    None => encoder.start(runner, decoder, chunk, will_grow)?,
                };
                let encoded = encoder.advance(runner, decoder, &mut state, &chunk.samples, !will_grow)?;
                self.encoder_state = will_grow.then_some(state);
                Ok(encoded)
            }
        }
    }
}
