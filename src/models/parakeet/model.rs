//! Parakeet's weights, as a file's keys describe them.
//!
//! Reference: <https://github.com/huggingface/transformers/blob/main/src/transformers/models/parakeet/modeling_parakeet.py>

use std::sync::Arc;

use super::conformer::{Conformer, Shape};
use super::features::Features;
use super::subsampling::Subsampling;
use super::transducer::Transducer;
use crate::error::Result;
use crate::gguf::Gguf;
use crate::graph::Tensor;
use crate::nn::{Linear, Loader};

pub struct Parakeet {
    pub features: Features,
    pub subsampling: Subsampling,
    pub conformer: Conformer,
    pub head: Head,
    /// With the blank, which comes last.
    pub vocab_size: usize,
    pub knows_only_english: bool,
}

pub enum Head {
    /// TDT, or RNN-T if it has no durations.
    Transducer(Arc<Transducer>),
    Ctc(Linear),
}

impl Parakeet {
    pub fn load<'a>(file: &Gguf, loader: &'a Loader<'a>) -> Result<Self> {
        let keys = file.keys("stt.parakeet");
        let features = Features::load(&file.keys("stt.frontend"))?;
        let shape = Shape::read(&keys.at("encoder"))?;
        let pre_encode = loader.at("enc.pre_encode").allowing_int16();
        let subsampling = Subsampling::load(pre_encode, &keys.at("encoder"), features.bands(), shape.width)?;
        let conformer = Conformer::load(&loader.at("enc").allowing_int8(), shape)?;
        let (head, vocab_size) = match keys.or("head_kind", "tdt")? {
            "tdt" | "rnnt" => {
                let transducer = Transducer::load(loader.at("pred"), loader.at("joint"), &keys, shape.width)?;
                let vocab_size = transducer.vocab_size;
                (Head::Transducer(Arc::new(transducer)), vocab_size)
            }
            "ctc" => {
                let vocab_size = file.keys("tokenizer.ggml").get::<Vec<&str>>("tokens")?.len();
                let linear =
                    Linear::load_convolution(loader.at("head.ctc"), &[vocab_size, shape.width, 1], true)?;
                (Head::Ctc(linear), vocab_size)
            }
            other => {
                return Err(
                    keys.invalid("head_kind", &format!("is {other:?}; supported are tdt, rnnt and ctc"))
                );
            }
        };
        let knows_only_english = file.keys("general").or("languages", Vec::<&str>::new())? == ["en"];
        Ok(Self { features, subsampling, conformer, head, vocab_size, knows_only_english })
    }
}

impl Head {
    /// What it needs of each encoded frame: the joint's input, or CTC's logits.
    pub fn project<'g>(&self, encoded: Tensor<'g>) -> Tensor<'g> {
        match self {
            Self::Transducer(transducer) => transducer.joint_enc.forward(encoded),
            Self::Ctc(linear) => linear.forward(encoded).tap("dec.ctc.logprobs_raw"),
        }
    }
}
