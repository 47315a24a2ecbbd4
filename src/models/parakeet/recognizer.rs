//! Running Parakeet on a chunk: one attempt is an encode and a search, and the checks ask for more.

use std::ops::Range;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::encoder::Encoder;
use super::endings;
use super::features::HOP;
use super::masking::masked;
use super::model::{Head, Parakeet};
use super::scripts::ScriptFilter;
use super::search::{Hypothesis, Rules, Search, Topology};
use super::subsampling::FACTOR;
use super::transducer::{Prediction, Step};
use crate::audio::{Chunk, ChunkLengths, samples};
use crate::batch_queue::run_batched;
use crate::compute::Compute;
use crate::decode::VocabularyBias;
use crate::error::Result;
use crate::models::attempt::{Attempt, Attempter, Evidence, Fault, Languages, Padding, Purpose, Quirks};
use crate::models::result::split_sentences;
use crate::models::words::timed_words;
use crate::models::{Capabilities, ChunkResult, Family, Input, Recognizer, Settings, VocabularyUse, checks};
use crate::options::{Options, Timestamps};
use crate::transcript::{Decoding, Gap, GapKind, Segment};

const SAMPLES_PER_FRAME: usize = FACTOR * HOP;
/// A word has ended so many frames after its last token starts.
const LONGEST_TOKEN: usize = 4;
/// So many frames of noise go before and after speech that is [`masked`].
const MASK_MARGIN: usize = 4;

/// A text in the script of the caller's language is taken unless it is so many nats less likely than another.
const MOST_SCRIPT_LOSS: f32 = 15.0;
/// An unsure ending is read again with this after it.
const SILENCE_AFTER_ENDING: usize = samples(0.5);

const PADDINGS: [Padding; 3] = [
    Padding { before: 0.0, after: 0.3 },
    Padding { before: 0.2, after: 0.2 },
    Padding { before: 0.0, after: 0.0 },
];

impl Family for Parakeet {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // The table of distances, and attention's time, grow with the length.
            longest_input: samples(300.0),
            chunks_per_batch: 8,
            most_workers: 4,
            vocabulary: VocabularyUse::Bias,
            takes_beams: true,
            streams: true,
            times_segments: true,
            times_words: true,
            ..Capabilities::default()
        }
    }

    fn name(&self, variant: &str) -> String {
        if variant.contains("parakeet") { variant.to_owned() } else { format!("parakeet-{variant}") }
    }

    fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    fn chunk_lengths(&self, _: &Options) -> ChunkLengths {
        ChunkLengths { shortest: samples(15.0), longest: samples(30.0), whole: samples(35.0), overlap: 0 }
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        let rules = Arc::new(self.rules(&settings));
        let language = settings.options.language.as_ref();
        let script_filter =
            language.map(|language| Arc::new(ScriptFilter::new(language, &settings.tokenizer)));
        Ok(Box::new(ParakeetRecognizer { model: self, settings, rules, script_filter }))
    }
}

impl Parakeet {
    fn rules(&self, Settings { options, tokenizer, steering }: &Settings) -> Rules {
        let topology = match &self.head {
            Head::Transducer(head) => {
                Topology::Transducer { durations: head.durations.clone(), max_symbols: head.max_symbols }
            }
            Head::Ctc(_) => Topology::Ctc,
        };
        let mut rules = Rules {
            blank: self.vocab_size as u32 - 1,
            topology,
            beams: options.beam_size.max(1),
            max_tokens: options.max_tokens.unwrap_or(usize::MAX),
            script_filter: None,
            bias: None,
            steering: steering.clone(),
        };
        if !options.vocabulary.is_empty() {
            rules.bias = Some(Arc::new(VocabularyBias::new(&options.vocabulary, tokenizer.clone())));
            rules.beams = VocabularyBias::beams(options.beam_size);
        }
        rules
    }
}

/// Nothing carries over between chunks.
#[derive(Clone)]
struct ParakeetRecognizer {
    model: Arc<Parakeet>,
    settings: Arc<Settings>,
    rules: Arc<Rules>,
    script_filter: Option<Arc<ScriptFilter>>,
}

impl Recognizer for ParakeetRecognizer {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            let settings = self.settings.clone();
            let mut result = checks::recognize(self, &settings, compute, &input).await?;
            result.gaps.extend(result.segments.iter().filter_map(|segment| self.script_gap(segment)));
            result.gaps.sort_by(|a, b| a.start.total_cmp(&b.start));
            Ok(result)
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        Some(Box::new(self.clone()))
    }
}

impl Attempter for ParakeetRecognizer {
    fn quirks(&self) -> Quirks {
        Quirks {
            splices_regions: false,
            lead_in_below: Some(Quirks::USUAL_LEAD_IN_BELOW),
            sentence_pause: 0.5,
            languages: if self.model.knows_only_english { Languages::English } else { Languages::Few },
            paddings: &PADDINGS,
            least_lone_confidence: 0.8,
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

impl ParakeetRecognizer {
    async fn run_attempt(&self, compute: &mut Compute, chunk: &Chunk, purpose: Purpose) -> Result<Attempt> {
        let mut best = self.decode(compute, &chunk.samples).await?;
        let has_sure_speech = chunk.speech().extent().is_some();
        if best.tokens.is_empty() && has_sure_speech && !self.settings.options.plain {
            best = self.decode(compute, &masked(&chunk.samples, MASK_MARGIN * SAMPLES_PER_FRAME)).await?;
            for emission in &mut best.emissions {
                emission.frame = emission.frame.saturating_sub(MASK_MARGIN);
            }
        }
        if purpose == Purpose::Speech && !self.settings.options.plain {
            self.check_ending(compute, &chunk.samples, &mut best).await?;
        }
        compute.timings.tokens += best.tokens.len();
        let log_prob = best.emissions.iter().map(|emission| emission.log_prob).sum();
        let evidence = Evidence { tokens: best.tokens.len(), log_prob, no_speech: None };
        Ok(Attempt {
            segments: self.segments(chunk, &best, evidence),
            fault: best.is_cut_short.then_some(Fault::TokenLimit),
            evidence,
            ..Attempt::default()
        })
    }

    async fn decode(&self, compute: &mut Compute, samples: &[f32]) -> Result<Hypothesis> {
        let mel = compute.time_mel(|| self.model.features.compute(samples));
        let (encoded, elapsed) = run_batched(compute, || Encoder::new(self.model.clone()), [mel]).await?;
        compute.timings.encode += elapsed;

        let frames = Vec::from_iter(encoded[0].values.chunks_exact(encoded[0].width));
        let free = self.search(compute, &frames, &self.rules).await?;
        let Some(filter) = self.script_filter.clone().filter(|filter| !filter.allows(&free.tokens)) else {
            return Ok(free);
        };
        let rules = Rules { script_filter: Some(filter), ..Rules::clone(&self.rules) };
        let filtered = self.search(compute, &frames, &rules).await?;
        // A path of blanks is always likely.
        let is_plausible = free.log_prob - filtered.log_prob <= MOST_SCRIPT_LOSS
            && 2 * self.letters(&filtered) >= self.letters(&free);
        Ok(if is_plausible || self.settings.options.plain { filtered } else { free })
    }

    fn letters(&self, hypothesis: &Hypothesis) -> usize {
        self.settings.text(&hypothesis.tokens).matches(char::is_alphabetic).count()
    }

    async fn search(&self, compute: &mut Compute, frames: &[&[f32]], rules: &Rules) -> Result<Hypothesis> {
        let mut search = Search::new(rules, frames.len());
        loop {
            let waiting = search.waiting();
            if waiting.is_empty() {
                return Ok(search.finish());
            }
            let predictions = self.predict(compute, frames, &waiting).await?;
            compute.timings.first_token.get_or_insert(compute.started.elapsed());
            search.advance(predictions)?;
        }
    }

    async fn predict(
        &self,
        compute: &mut Compute,
        frames: &[&[f32]],
        waiting: &[&Hypothesis],
    ) -> Result<Vec<Prediction>> {
        let frame = |hypothesis: &Hypothesis| frames[hypothesis.frame].to_vec();
        let Head::Transducer(transducer) = &self.model.head else {
            let ctc = |hypothesis: &&Hypothesis| Prediction {
                logits: frame(hypothesis),
                state: Default::default(),
            };
            return Ok(waiting.iter().map(ctc).collect());
        };
        let steps = waiting.iter().map(|hypothesis| Step {
            frame: frame(hypothesis),
            token: hypothesis.tokens.last().copied().unwrap_or(self.rules.blank),
            state: hypothesis.state.clone(),
            emitted: hypothesis.tokens.len(),
        });
        let (predictions, elapsed) = run_batched(compute, || transducer.clone(), steps).await?;
        compute.timings.decode += elapsed;
        Ok(predictions)
    }

    /// Drops the last words of `best` if the predictor has made them up.
    async fn check_ending(
        &self,
        compute: &mut Compute,
        samples: &[f32],
        best: &mut Hypothesis,
    ) -> Result<()> {
        let tokenizer = &self.settings.tokenizer;
        endings::drop_crowded(best, tokenizer);
        if endings::is_unsure(best, tokenizer) {
            let second = self.decode(compute, &[samples, &[0.0; SILENCE_AFTER_ENDING]].concat()).await?;
            endings::drop_unconfirmed(best, &second, tokenizer);
        }
        Ok(())
    }

    /// Text that could not be kept to the script of the caller's language stands, but is reported.
    fn script_gap(&self, segment: &Segment) -> Option<Gap> {
        let language = self.settings.options.language.as_ref()?;
        let reason = format!("the speech is in another script than the given language, {language}");
        let is_foreign = self.script_filter.as_ref()?.is_foreign(&segment.text);
        is_foreign.then(|| Gap::new(GapKind::ForeignSpeech, segment.start..segment.end, reason))
    }

    /// A segment for each sentence, with its words.
    fn segments(&self, chunk: &Chunk, best: &Hypothesis, evidence: Evidence) -> Vec<Segment> {
        let Settings { tokenizer, options, .. } = &*self.settings;
        let text = self.settings.text(&best.tokens);
        if text.is_empty() {
            return Vec::new();
        }
        let written =
            best.tokens.iter().zip(&best.emissions).filter(|&(&token, _)| !tokenizer.is_special(token));
        let (scored, frames): (Vec<_>, Vec<_>) =
            written.map(|(&token, emission)| ((token, emission.log_prob), emission.frame)).unzip();
        let samples_of = |tokens: Range<usize>| {
            let latest_end = frames[tokens.end - 1] + LONGEST_TOKEN;
            let end = frames.get(tokens.end).map_or(latest_end, |&next| next.min(latest_end));
            // A token can come in the margin after the chunk.
            let start = (frames[tokens.start] * SAMPLES_PER_FRAME).min(chunk.len().saturating_sub(HOP));
            start..chunk.len().min(end * SAMPLES_PER_FRAME)
        };
        let mut segment = Segment {
            start: chunk.start(),
            end: chunk.end(),
            text,
            words: timed_words(tokenizer, chunk, &scored, samples_of),
            decoding: Decoding {
                tokens: best.tokens.clone(),
                mean_log_prob: evidence.mean_log_prob(),
                ..Decoding::default()
            },
            ..Segment::default()
        };
        segment.fit_to_words();
        if options.timestamps == Timestamps::None {
            vec![segment]
        } else {
            split_sentences(&self.settings, segment)
        }
    }
}
