//! MOSS's prompt: a chat wrapper, the audio span with its time markers, and an instruction.

use crate::error::{Result, ensure};
use crate::gguf::{Keys, Tokenizer};
use crate::options::Options;
use crate::transcript::is_unspaced;

pub struct Prompt {
    prefix: Vec<u32>,
    /// The default instruction, within what closes the audio and what opens the answer.
    suffix: Vec<u32>,
    /// The lengths of those two, if the file says.
    around_instruction: Option<(usize, usize)>,
    digits: Vec<u32>,
    pub audio_token: u32,
    tokens_per_second: f64,
    /// Seconds between two markers; 0 for none.
    marker_interval: usize,
}

impl Prompt {
    pub fn read(keys: &Keys, vocab_size: usize) -> Result<Self> {
        let tokens = |name: &str| {
            let ids: Vec<u32> = keys.get(name)?;
            ids.iter()
                .all(|&id| (id as usize) < vocab_size)
                .then_some(ids)
                .ok_or_else(|| keys.invalid(name, "lies outside the vocabulary"))
        };
        let length = |name: &str| keys.optional::<Vec<u32>>(name).map(|ids| ids.map(|ids| ids.len()));
        let prompt = Self {
            prefix: tokens("prompt_prefix_tokens")?,
            suffix: tokens("prompt_suffix_tokens")?,
            around_instruction: length("prompt_instruction_head_tokens")?
                .zip(length("prompt_instruction_tail_tokens")?),
            digits: tokens("digit_tokens")?,
            audio_token: keys.token("audio_token_id", vocab_size)?,
            tokens_per_second: keys.get::<f32>("audio_tokens_per_second")?.into(),
            marker_interval: if keys.or("enable_time_marker", true)? {
                keys.get::<u32>("time_marker_every_seconds")? as usize
            } else {
                0
            },
        };
        let fits = prompt.around_instruction.is_none_or(|(head, tail)| head + tail <= prompt.suffix.len());
        ensure!(
            fits && prompt.digits.len() == 10 && prompt.tokens_per_second >= 1.0,
            Model,
            "the prompt's keys are inconsistent"
        );
        Ok(prompt)
    }

    /// The tokens of the default prompt besides its audio span.
    pub fn overhead(&self) -> usize {
        self.prefix.len() + self.suffix.len()
    }

    /// The prompt for `count` tokens of audio, up to its suffix.
    pub fn audio_span(&self, count: usize) -> Vec<u32> {
        // Rounding down makes the markers creep ahead of true time, as they did in training.
        let step = (self.tokens_per_second * self.marker_interval as f64) as usize;
        let markers =
            ((count as f64 / self.tokens_per_second) as usize).checked_div(self.marker_interval).unwrap_or(0);
        let mut tokens = self.prefix.clone();
        let pads = |count| std::iter::repeat_n(self.audio_token, count);
        for marker in 1..=markers {
            let seconds = (marker * self.marker_interval).to_string();
            tokens.extend(
                pads(step).chain(seconds.bytes().map(|digit| self.digits[usize::from(digit - b'0')])),
            );
        }
        tokens.extend(pads(count - markers * step));
        tokens
    }

    /// The rest of the prompt, with the caller's instruction and hotwords.
    pub fn suffix(&self, options: &Options, tokenizer: &Tokenizer, end_token: u32) -> Result<Vec<u32>> {
        let custom = options.initial_prompt.as_deref().map(str::trim).filter(|text| !text.is_empty());
        if custom.is_none() && options.vocabulary.is_empty() {
            return Ok(self.suffix.clone());
        }
        // In older files, the instruction is what lies between the first line break and the end of the turn.
        let (head, tail) = self.around_instruction.unwrap_or_else(|| {
            let head =
                self.suffix.iter().position(|&token| tokenizer.bytes(token) == b"\n").map_or(0, |i| i + 1);
            (head, self.suffix[head..].iter().skip_while(|&&token| token != end_token).count())
        });
        let (head, rest) = self.suffix.split_at(head);
        let (default, tail) = rest.split_at(rest.len() - tail);
        let mut instruction = custom.map_or_else(|| tokenizer.text(default), str::to_owned);
        if !options.vocabulary.is_empty() {
            instruction +=
                if instruction.chars().any(is_unspaced) { "热词提示：" } else { " Hotwords: " };
            instruction += &options.vocabulary.join(", ");
        }
        Ok([head, &tokenizer.encode(&instruction)?, tail].concat())
    }
}
