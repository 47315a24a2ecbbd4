//! Whisper's special tokens, and the rules for what may follow what.
//!
//! Reference: `SuppressTokens` and `ApplyTimestampRules` in <https://github.com/openai/whisper/blob/main/whisper/decoding.py>

use std::sync::Arc;

use crate::decode::logits::{LogitsProcessor, Restriction, Rule};
use crate::error::{Result, ensure};
use crate::gguf::Gguf;

/// The first timestamp may be at most a second in.
const LATEST_FIRST_TIME: usize = 50;

pub struct Tokens {
    pub end: u32,
    pub start: u32,
    /// Marks the text that came before.
    pub previous: u32,
    pub no_speech: u32,
    pub no_timestamps: u32,
    /// `<|0.00|>`; each later token is a frame later.
    pub first_time: u32,
    pub transcribe: u32,
    pub translate: Option<u32>,
    /// Empty for an English-only model, whose prompt names neither language nor task.
    pub languages: Vec<(String, u32)>,
    /// The tokens that are never written, and those that never come first.
    never: Vec<u32>,
    never_first: Vec<u32>,
}

impl Tokens {
    pub fn read(file: &Gguf, vocab_size: usize) -> Result<Self> {
        let keys = file.keys("stt.whisper");
        let capabilities = file.keys("stt.capability");
        let start = keys.token("decoder_start_token_id", vocab_size)?;
        let no_timestamps = keys.token("no_timestamps_token_id", vocab_size)?;
        ensure!(
            start > 0 && start + 5 < no_timestamps,
            Model,
            "the special tokens are not in Whisper's order"
        );
        // Every Whisper vocabulary has these at the same distances.
        let token = |name: &str, usual: u32| {
            keys.optional::<u32>(name)?.map_or(Ok(usual), |_| keys.token(name, vocab_size))
        };
        let list = |name: &str| {
            keys.or(name, Vec::<u32>::new())
                .map(|ids| ids.into_iter().filter(|&id| (id as usize) < vocab_size).collect())
        };

        let multilingual = capabilities.or("lang_detect", true)?;
        let names = file.keys("tokenizer.ggml").get::<Vec<&str>>("tokens")?;
        let codes = (start + 1..no_timestamps - 5).filter_map(|id| {
            Some((names.get(id as usize)?.strip_prefix("<|")?.strip_suffix("|>")?.to_owned(), id))
        });
        let languages: Vec<_> = codes.filter(|_| multilingual).collect();
        ensure!(
            !multilingual || !languages.is_empty(),
            Model,
            "the model is multilingual, but has no language tokens"
        );
        Ok(Self {
            end: start - 1,
            start,
            previous: token("prev_sot_token_id", no_timestamps - 2)?,
            no_speech: no_timestamps - 1,
            no_timestamps,
            first_time: no_timestamps + 1,
            transcribe: token("transcribe_token_id", no_timestamps - 4)?,
            translate: (multilingual && capabilities.or("translate", true).unwrap_or(false))
                .then_some(token("translate_token_id", no_timestamps - 5)?),
            languages,
            never: list("suppress_tokens")?,
            never_first: list("begin_suppress_tokens")?,
        })
    }

    /// The rules for a transcript. If it is timed, `frames` is the latest frame that a timestamp can name.
    pub fn processors(&self, frames: Option<usize>) -> Vec<Arc<dyn LogitsProcessor>> {
        let mut rules: Vec<Arc<dyn LogitsProcessor>> =
            vec![Arc::new(Suppress { never: self.never.clone(), never_first: self.never_first.clone() })];
        if let Some(frames) = frames {
            rules.push(Arc::new(TimestampRules {
                end: self.end as usize,
                first_time: self.first_time as usize,
                frames,
            }));
        }
        rules
    }
}

struct Suppress {
    never: Vec<u32>,
    never_first: Vec<u32>,
}

impl Rule for Suppress {
    fn restrict(&self, generated: &[u32]) -> Restriction {
        let first = self.never_first.iter().filter(|_| generated.is_empty());
        Restriction { tokens: self.never.iter().chain(first).copied().collect(), ..Restriction::default() }
    }
}

/// Keeps the output to `start text end` triples, with times that never go back.
struct TimestampRules {
    end: usize,
    first_time: usize,
    frames: usize,
}

impl Rule for TimestampRules {
    fn restrict(&self, generated: &[u32]) -> Restriction {
        let first_time = self.first_time;
        let time = |token: &u32| (*token as usize).checked_sub(first_time);
        let latest = generated.iter().rev().find_map(time).unwrap_or(0);
        let (first_text, times) = match generated {
            [] => (first_time, 0..LATEST_FIRST_TIME + 1),
            // A segment has ended: the next starts, or all ends.
            [.., text, last] if time(text).is_none() && time(last).is_some() => {
                (self.end, latest..self.frames + 1)
            }
            // A segment has started.
            [.., last] if time(last).is_some() => (0, 0..0),
            _ => (0, latest + 1..self.frames + 1),
        };
        let no_timestamps = first_time - 1;
        Restriction {
            tokens: Vec::new(),
            ranges: vec![
                0..first_text,
                no_timestamps..first_time + times.start,
                first_time + times.end..usize::MAX,
            ],
            // Probability is spread over many times, so it is their sum that competes with the best word.
            summed_from: Some(first_time),
        }
    }
}
