//! Writing Chinese in the script that the caller asks for. Whisper chooses one for itself, chunk by chunk.

use std::sync::Arc;

use ferrous_opencc::OpenCC;
use ferrous_opencc::config::BuiltinConfig;
use futures_util::future::LocalBoxFuture;

use super::{ChunkResult, Input, Recognizer};
use crate::compute::Compute;
use crate::error::{Error, Result};
use crate::language::ChineseScript;

/// A family's recognizer, with OpenCC's conversion after it.
pub struct ScriptConverter {
    recognizer: Box<dyn Recognizer>,
    opencc: Arc<OpenCC>,
}

impl ScriptConverter {
    pub fn new(recognizer: Box<dyn Recognizer>, script: ChineseScript) -> Result<Self> {
        let opencc = OpenCC::from_config(match script {
            ChineseScript::Simplified => BuiltinConfig::T2s,
            ChineseScript::Traditional => BuiltinConfig::S2tw,
        });
        Ok(Self { recognizer, opencc: Arc::new(opencc.map_err(|error| Error::Internal(error.to_string()))?) })
    }
}

impl Recognizer for ScriptConverter {
    fn recognize<'a>(
        &'a mut self,
        input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        Box::pin(async move {
            let opencc = self.opencc.clone();
            let report_early = Box::new(move |result| (input.report_early)(convert(&opencc, result)));
            let result = self.recognizer.recognize(Input { report_early, ..input }, compute).await?;
            Ok(convert(&self.opencc, result))
        })
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        Some(Box::new(Self { recognizer: self.recognizer.fork()?, opencc: self.opencc.clone() }))
    }
}

fn convert(opencc: &OpenCC, mut result: ChunkResult) -> ChunkResult {
    for segment in &mut result.segments {
        let converted = opencc.convert(&segment.text);
        // A character's other form can depend on its neighbours, so the words take theirs from the whole text.
        let mut pairs = segment.text.chars().zip(converted.chars());
        for word in &mut segment.words {
            let other_form = |c: char| pairs.find(|pair| pair.0 == c).map_or(c, |pair| pair.1);
            word.word = word.word.chars().map(other_form).collect();
        }
        segment.text = converted;
    }
    result
}
