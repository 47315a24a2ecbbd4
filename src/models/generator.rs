//! Generating a transcript with an attention decoder: the caller's search and limits, the guard
//! against loops, and the second search for an unlikely text.
//!
//! A family's recognizer calls it. An error ends the attempt.

use std::sync::Arc;

use super::attempt::{Evidence, Fault, Purpose};
use super::loops::{LoopDetector, plausible_characters, spoken_words};
use super::{Capabilities, Settings};
use crate::audio::Chunk;
use crate::compute::Compute;
use crate::decode::logits::MinLength;
use crate::decode::{
    DecodeRequest, DecodeResult, Decoder, Encoded, LogitsProcessor, Search, VocabularyBias, decode,
};
use crate::error::Result;
use crate::options::Options;
use crate::transcript::{Decoding, Segment};

/// A text whose mean log-probability is below this is searched for again, with so many beams.
const UNLIKELY: f32 = -0.15;
const RETRY_BEAMS: usize = 6;

#[derive(Clone)]
pub struct Generator {
    pub decoder: Arc<dyn Decoder>,
    pub settings: Arc<Settings>,
    /// Toward the caller's vocabulary.
    bias: Option<Arc<dyn LogitsProcessor>>,
    /// The tokens of the last partial, which the next decode of its utterance will mostly repeat.
    draft: Vec<u32>,
}

impl Generator {
    /// What any family can do that uses one.
    pub fn capabilities() -> Capabilities {
        Capabilities {
            takes_beams: true,
            takes_temperature: true,
            takes_context: true,
            ..Capabilities::default()
        }
    }

    pub fn new(decoder: Arc<dyn Decoder>, settings: Arc<Settings>) -> Self {
        Self { decoder, settings, bias: None, draft: Vec::new() }
    }

    /// Has its searches favour the caller's vocabulary, if there is one.
    pub fn biased_to_vocabulary(mut self) -> Self {
        let terms = &self.settings.options.vocabulary;
        if !terms.is_empty() {
            self.bias = Some(Arc::new(VocabularyBias::new(terms, self.settings.tokenizer.clone())));
        }
        self
    }

    /// A request for at most `plausible_tokens`, with the search and the limits that the caller chose.
    pub fn request(&self, audio: Encoded, prompt: Vec<u32>, plausible_tokens: usize) -> DecodeRequest {
        let Options { plain, max_tokens, context, temperature, beam_size, .. } = self.settings.options;
        let max_tokens = max_tokens.unwrap_or(if plain { usize::MAX } else { plausible_tokens });
        let room = context.map_or(usize::MAX, |positions| positions.saturating_sub(prompt.len()));
        let search = match beam_size {
            _ if temperature > 0.0 => Search::Sample(temperature),
            beams if self.bias.is_some() => Search::SummedBeam(VocabularyBias::beams(beams)),
            0 | 1 => Search::Greedy,
            beams => Search::Beam(beams),
        };
        let processors = Vec::from_iter(self.bias.clone());
        DecodeRequest { search, processors, ..DecodeRequest::greedy(audio, prompt, max_tokens.min(room)) }
    }

    /// Changes a request to sampling. Without beams to undo them, a vocabulary's false starts would stand.
    pub fn switch_to_sampling(&self, request: &mut DecodeRequest, temperature: f32) {
        if let Some(bias) = &self.bias {
            request.processors.retain(|processor| !Arc::ptr_eq(processor, bias));
        }
        request.search = Search::Sample(temperature);
    }

    /// Forbids the end token until there are `least` others.
    pub fn require_tokens(&self, request: &mut DecodeRequest, least: usize) {
        request.processors.push(Arc::new(MinLength { end_token: self.decoder.shape().end_token, least }));
    }

    /// One decode, with no guard. `on_token` stops it by returning false.
    pub async fn decode(
        &self,
        compute: &mut Compute,
        mut request: DecodeRequest,
        on_token: impl FnMut(u32) -> bool,
    ) -> Result<DecodeResult> {
        request.processors.extend(self.settings.steering.clone());
        decode(compute, &self.decoder, request, on_token).await
    }

    /// Decodes a transcript of `chunk`. Unless the caller has chosen the search, an unlikely text is
    /// searched for again with beams; on clear speech, they would cost time and change little.
    pub async fn decode_with_retry(
        &mut self,
        compute: &mut Compute,
        mut request: DecodeRequest,
        chunk: &Chunk,
        purpose: Purpose,
    ) -> Result<(DecodeResult, Option<Fault>)> {
        let options = &self.settings.options;
        let drafted = DecodeRequest { draft: std::mem::take(&mut self.draft), ..request.clone() };
        let (first, fault) = self.decode_guarded(compute, drafted, chunk).await?;
        if purpose == Purpose::Partial && !options.plain {
            self.draft.clone_from(&first.tokens);
        }

        let evidence = self.evidence(&first);
        let is_unlikely = fault.is_none() && evidence.tokens > 0 && evidence.mean_log_prob() < UNLIKELY;
        let is_default_search = request.search == Search::Greedy && options.beam_size == 0;
        if !(is_unlikely && is_default_search && options.is_guarded() && purpose == Purpose::Speech) {
            return Ok((first, fault));
        }
        // The search is for other words, not for far fewer or more.
        self.require_tokens(&mut request, first.tokens.len() / 2);
        request.max_tokens = request.max_tokens.min(first.tokens.len() * 5 / 4 + 8);
        request.search = Search::Beam(RETRY_BEAMS);
        let (second, fault) = self.decode_guarded(compute, request, chunk).await?;
        let [old, new] = [&first, &second].map(|result| self.settings.tokenizer.text(&result.tokens));
        let is_likelier = self.evidence(&second).log_prob > evidence.log_prob;
        let is_better = fault.is_none() && is_likelier && !is_only_shorter(&new, &old);
        Ok((if is_better { second } else { first }, None))
    }

    /// Stops a decode that runs away, unless the caller has turned the guards off.
    async fn decode_guarded(
        &self,
        compute: &mut Compute,
        request: DecodeRequest,
        chunk: &Chunk,
    ) -> Result<(DecodeResult, Option<Fault>)> {
        let mut detector =
            LoopDetector::new(&self.settings.tokenizer, plausible_characters(chunk.duration()));
        let mut is_looping = false;
        let on_token = |token| {
            is_looping = self.settings.options.is_guarded() && detector.runs_away(token);
            !is_looping
        };
        let result = self.decode(compute, request, on_token).await?;
        let fault =
            if is_looping { Some(Fault::Loop) } else { (!result.has_ended).then_some(Fault::TokenLimit) };
        Ok((result, fault))
    }

    /// For when a stream's utterance has ended.
    pub fn forget_draft(&mut self) {
        self.draft.clear();
    }

    pub fn evidence(&self, result: &DecodeResult) -> Evidence {
        let mut markers = result.scored_tokens();
        markers.retain(|&(token, _)| self.settings.tokenizer.is_special(token));
        let total = result.mean_log_prob * (result.tokens.len() + 1) as f32;
        Evidence {
            tokens: result.tokens.len() - markers.len(),
            log_prob: total - markers.iter().map(|&(_, log_prob)| log_prob).sum::<f32>(),
            no_speech: result.queried,
        }
    }

    /// The segment that some of a result's tokens make.
    pub fn segment(&self, result: &DecodeResult, tokens: Vec<u32>, start: f64, end: f64) -> Segment {
        let DecodeResult { mean_log_prob, queried, temperature, .. } = *result;
        let text = self.settings.text(&tokens);
        let decoding = Decoding {
            tokens,
            mean_log_prob,
            no_speech: queried.unwrap_or(0.0),
            temperature,
            ..Decoding::default()
        };
        Segment { start, end, text, decoding, ..Segment::default() }
    }
}

/// Whether a text is likelier than `old` just for leaving out its punctuation, or a word that the edge
/// of the audio cuts.
fn is_only_shorter(new: &str, old: &str) -> bool {
    let marks = |text: &str| text.matches(['.', ',', '?', '!']).count();
    let [new_words, old_words] = [new, old].map(spoken_words);
    old_words.starts_with(&new_words) || old_words.ends_with(&new_words) || 2 * (marks(new) + 1) < marks(old)
}
