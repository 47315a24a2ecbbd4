//! Token ids to text, from the file's token table.

use super::Gguf;
use crate::error::{Result, ensure};

/// Values of `tokenizer.ggml.token_type`.
const UNKNOWN: u32 = 2;
const CONTROL: u32 = 3;

pub struct Tokenizer {
    /// The bytes of all tokens, one after the other.
    bytes: Vec<u8>,
    /// Where each token starts in `bytes`, and where the last one ends.
    starts: Vec<usize>,
    special: Vec<bool>,
}

impl Tokenizer {
    pub fn load(file: &Gguf, vocabulary: usize) -> Result<Self> {
        let keys = file.keys("tokenizer.ggml");
        let (tokens, types): (Vec<&str>, Vec<u32>) =
            (keys.get("tokens")?, keys.or("token_type", Vec::new())?);
        ensure!(
            tokens.len() == vocabulary,
            Model,
            "the file has {} tokens for a vocabulary of {vocabulary}",
            tokens.len()
        );
        let push_bytes = match keys.get("model")? {
            "bpe" => push_sentencepiece,
            other => return Err(keys.invalid("model", &format!("is {other:?}, which is not supported"))),
        };
        let mut tokenizer = Self { bytes: Vec::new(), starts: vec![0], special: Vec::new() };
        for (id, token) in tokens.iter().enumerate() {
            push_bytes(token, &mut tokenizer.bytes);
            tokenizer.starts.push(tokenizer.bytes.len());
            let is_marker = token.starts_with("<|") && token.ends_with("|>");
            tokenizer.special.push(is_marker || matches!(types.get(id), Some(&(UNKNOWN | CONTROL))));
        }
        Ok(tokenizer)
    }

    /// A token's bytes, which may be part of a character.
    pub fn bytes(&self, token: u32) -> &[u8] {
        &self.bytes[self.starts[token as usize]..self.starts[token as usize + 1]]
    }

    /// The text of the tokens that are not markers, trimmed.
    pub fn text(&self, tokens: &[u32]) -> String {
        self.raw_text(tokens.iter().filter(|&&token| !self.special[token as usize]))
    }

    /// The text of all the tokens, trimmed.
    pub fn raw_text<'a>(&self, tokens: impl IntoIterator<Item = &'a u32>) -> String {
        let bytes: Vec<u8> = tokens.into_iter().flat_map(|&token| self.bytes(token)).copied().collect();
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }
}

/// `▁` is a space, and `<0xNN>` that byte.
fn push_sentencepiece(token: &str, bytes: &mut Vec<u8>) {
    let hex = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    match hex.and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
        Some(byte) => bytes.push(byte),
        None => bytes.extend(token.replace('▁', " ").bytes()),
    }
}
