//! Token ids to text and back, from the file's token table.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::{Map, Value, json};

use super::Gguf;
use crate::error::{Error, Result, ensure};

/// Values of `tokenizer.ggml.token_type`.
const UNKNOWN: u32 = 2;
const CONTROL: u32 = 3;

/// How Qwen splits text before it merges; GPT-2's way is built into the library.
const QWEN_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub struct Tokenizer {
    /// The bytes of all tokens, one after the other.
    bytes: Vec<u8>,
    /// Where each token starts in `bytes`, and where the last one ends.
    starts: Vec<usize>,
    special: Vec<bool>,
    /// Only a vocabulary needs tokens by their bytes, so this is built when first needed.
    ids: OnceLock<HashMap<Box<[u8]>, u32>>,
    /// Only prompts need encoding, so this is built from the file when first needed.
    encoder: OnceLock<Result<tokenizers::Tokenizer>>,
    file: crate::ggml::Bytes,
}

impl Tokenizer {
    pub fn load(file: &Gguf, vocab_size: usize) -> Result<Self> {
        let keys = file.keys("tokenizer.ggml");
        let tokens: Vec<&str> = keys.get("tokens")?;
        let types: Vec<u32> = keys.or("token_type", Vec::new())?;
        ensure!(
            tokens.len() == vocab_size,
            Model,
            "the file has {} tokens for a vocabulary of {vocab_size}",
            tokens.len()
        );
        let push_bytes = match keys.get("model")? {
            "bpe" => push_sentencepiece,
            "gpt2" => push_byte_level,
            other => return Err(keys.invalid("model", &format!("is {other:?}, which is not supported"))),
        };
        let mut bytes = Vec::new();
        let mut starts = vec![0];
        let mut special = Vec::new();
        for (id, token) in tokens.iter().enumerate() {
            push_bytes(token, &mut bytes);
            starts.push(bytes.len());
            let is_marker = token.starts_with("<|") && token.ends_with("|>");
            special.push(is_marker || matches!(types.get(id), Some(&(UNKNOWN | CONTROL))));
        }
        Ok(Self {
            bytes,
            starts,
            special,
            ids: OnceLock::new(),
            encoder: OnceLock::new(),
            file: file.bytes.clone(),
        })
    }

    /// How many tokens there are.
    pub fn size(&self) -> usize {
        self.special.len()
    }

    /// The most bytes that a token has.
    pub fn longest_token(&self) -> usize {
        self.starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
    }

    /// The token of text that has exactly these bytes; of several, the last.
    pub fn token(&self, bytes: &[u8]) -> Option<u32> {
        let ids = self.ids.get_or_init(|| {
            let text_tokens = (0..self.size() as u32).filter(|&token| !self.is_special(token));
            text_tokens.map(|token| (self.bytes(token).into(), token)).collect()
        });
        ids.get(bytes).copied()
    }

    /// A token's bytes, which may be part of a character.
    pub fn bytes(&self, token: u32) -> &[u8] {
        &self.bytes[self.starts[token as usize]..self.starts[token as usize + 1]]
    }

    /// Whether it is a marker, such as `<|en|>`, and no text.
    pub fn is_special(&self, token: u32) -> bool {
        self.special[token as usize]
    }

    /// The text of the tokens that are not markers, trimmed.
    pub fn text(&self, tokens: &[u32]) -> String {
        self.raw_text(tokens.iter().filter(|&&token| !self.is_special(token)))
    }

    /// The text of all the tokens, trimmed. Bytes are joined first, as a character can span tokens.
    pub fn raw_text<'a>(&self, tokens: impl IntoIterator<Item = &'a u32>) -> String {
        let bytes: Vec<u8> = tokens.into_iter().flat_map(|&token| self.bytes(token)).copied().collect();
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }

    pub fn can_encode(&self) -> bool {
        self.encode("a").is_ok()
    }

    /// The tokens of a text, for a byte-level vocabulary. Markers in it stay text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoder = self.encoder.get_or_init(|| self.build_encoder()).as_ref().map_err(Error::clone)?;
        let encodings = encoder.encode(text, &Default::default()).wait().map_err(cannot_encode)?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    fn build_encoder(&self) -> Result<tokenizers::Tokenizer> {
        let file = Gguf::parse(self.file.clone())?;
        let keys = file.keys("tokenizer.ggml");
        let merges: Vec<&str> = keys
            .optional("merges")?
            .ok_or_else(|| cannot_encode("the model file has no tokenizer.ggml.merges"))?;
        let tokens =
            keys.get::<Vec<&str>>("tokens")?.into_iter().zip(0..).filter(|(_, id)| !self.is_special(*id));
        let vocab: Map<_, _> = tokens.map(|(token, id)| (token.to_owned(), Value::from(id))).collect();
        let byte_level = |use_regex| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex });
        let split = json!({ "type": "Split", "pattern": { "Regex": QWEN_SPLIT }, "behavior": "Isolated", "invert": false });
        let pre_tokenizer = match keys.or("pre", "qwen2")? {
            "qwen2" => json!({ "type": "Sequence", "pretokenizers": [split, byte_level(false)] }),
            _ => byte_level(true),
        };
        let model = json!({ "type": "BPE", "vocab": vocab, "merges": merges });
        let definition =
            json!({ "version": "1.0", "added_tokens": [], "pre_tokenizer": pre_tokenizer, "model": model });
        tokenizers::from_str(&definition.to_string()).map_err(cannot_encode)
    }
}

fn cannot_encode(reason: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!("cannot encode the prompt: {reason}"))
}

/// `▁` is a space, and `<0xNN>` that byte.
fn push_sentencepiece(token: &str, bytes: &mut Vec<u8>) {
    let hex = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    match hex.and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
        Some(byte) => bytes.push(byte),
        None => bytes.extend(token.replace('▁', " ").bytes()),
    }
}

/// Each character is a byte; those that would not print are moved up, in order, to U+0100 and on.
fn push_byte_level(token: &str, bytes: &mut Vec<u8>) {
    for c in token.chars() {
        match c as u32 {
            code @ 0..0x100 => bytes.push(code as u8),
            code @ 0x100..0x121 => bytes.push((code - 0x100) as u8),
            code @ 0x121..0x143 => bytes.push((code - 0x121 + 0x7f) as u8),
            0x143 => bytes.push(0xad),
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}
