//! Running MOSS on a recording. Its chunks overlap and go one after the other, so that speakers keep
//! their numbers.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::embeddings::Embeddings;
use super::model::Moss;
use super::passes::Passes;
use super::reporter::TurnReporter;
use super::stitcher::PassStitcher;
use crate::audio::{ChunkLengths, samples, seconds};
use crate::compute::Compute;
use crate::error::Result;
use crate::models::generator::Generator;
use crate::models::{
    Capabilities, ChunkResult, Family, Input, PromptUse, Recognizer, Settings, VocabularyUse,
};
use crate::options::Options;

/// The longest chunk, in seconds, unless the caller chooses another.
const LONGEST_CHUNK: f64 = 1800.0;
const LONGEST_OVERLAP: usize = samples(120.0);
const BATCH: usize = 8;
/// Positions that a second of audio takes with its markers, and with a dense transcript too.
const PROMPT_RATE: f64 = 13.5;
const TOTAL_RATE: f64 = 26.0;

impl Family for Moss {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            longest_input: self.samples_that_fit(PROMPT_RATE),
            chunks_per_batch: BATCH,
            bytes_per_slot: self.shape.cache_bytes((LONGEST_CHUNK * TOTAL_RATE) as usize / BATCH),
            samples_per_slot: Some(samples(LONGEST_CHUNK) / BATCH),
            // A step's time goes on reading the weights, which one batch does once.
            most_workers: 1,
            prompt: PromptUse::Instruction,
            vocabulary: VocabularyUse::Prompt,
            takes_chunk_length: true,
            pads_to_window: true,
            takes_any_language: true,
            times_segments: true,
            tells_speakers: true,
            ..Generator::capabilities()
        }
    }

    fn vocab_size(&self) -> usize {
        self.shape.vocab_size
    }

    fn chunk_lengths(&self, options: &Options) -> ChunkLengths {
        let longest = samples(options.window.unwrap_or(LONGEST_CHUNK)).min(self.samples_that_fit(TOTAL_RATE));
        let overlap = (longest / 3).min(LONGEST_OVERLAP);
        ChunkLengths { shortest: longest - longest / 10, longest, whole: longest, overlap }
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        Ok(Box::new(MossRecognizer {
            prompt_suffix: self.prompt.suffix(
                &settings.options,
                &settings.tokenizer,
                self.shape.end_token,
            )?,
            generator: Generator::new(self.clone(), settings),
            model: self,
            stitcher: PassStitcher::default(),
        }))
    }
}

struct MossRecognizer {
    model: Arc<Moss>,
    generator: Generator,
    prompt_suffix: Vec<u32>,
    stitcher: PassStitcher,
}

impl Recognizer for MossRecognizer {
    fn recognize<'a>(
        &'a mut self,
        mut input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            let options = &self.generator.settings.options;
            input.chunk.level();
            let passes = Passes {
                model: &self.model,
                generator: &self.generator,
                compute,
                chunk: &input.chunk,
                prompt_suffix: &self.prompt_suffix,
                overlap: seconds(self.model.chunk_lengths(options).overlap),
                embeddings: Embeddings::default(),
                reporter: TurnReporter::new(&input, &mut self.stitcher, options.plain),
            };
            passes.transcribe().await?;
            // All has been reported early.
            Ok(ChunkResult::default())
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        None
    }
}
