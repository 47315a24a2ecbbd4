//! Choosing the instruction set at start-up, by a quick comparison with the scalar twin.

use std::sync::OnceLock;

use bytemuck::cast_slice;
use fastrand::Rng;

use super::pack::Precision;
use super::*;
use crate::error::Result;
use crate::ggml::{Bytes, Call, DType, Slot};

impl Isa {
    /// The fastest one that agrees with the scalar twin, starting from `TRANSCRIBE_ISA` if set.
    pub fn best() -> Self {
        static BEST: OnceLock<Isa> = OnceLock::new();
        *BEST.get_or_init(|| {
            let all = Self::available();
            let wanted = std::env::var("TRANSCRIBE_ISA").ok();
            let first = wanted.map_or(0, |wanted| {
                all.iter().position(|isa| isa.name() == wanted).unwrap_or_else(|| {
                    tracing::warn!("TRANSCRIBE_ISA is ignored: this processor has no {wanted:?}");
                    0
                })
            });
            let trusted = |isa: &Self| {
                let agrees = agrees_with_scalar(*isa);
                if !agrees {
                    tracing::warn!("the {} kernels failed their self-check and are not used", isa.name());
                }
                agrees
            };
            all[first..].iter().copied().find(trusted).unwrap_or(Self::SCALAR)
        })
    }
}

pub fn agrees_with_scalar(isa: Isa) -> bool {
    isa == Isa::SCALAR || compare(isa).unwrap_or(false)
}

/// Runs a small transformer layer's kernels, which between them use every vector operation.
fn compare(isa: Isa) -> Result<bool> {
    const WIDTH: usize = 32;
    const ROWS: usize = 7;
    let rng = &mut Rng::with_seed(1);
    let rope = Rope { head_dim: 8, dims: 6, theta: 100.0, interleaved: true };
    let positions: Vec<u32> = (0..ROWS as u32).collect();
    let input = random(rng, ROWS * WIDTH);
    let table = rope.table(&positions);
    let length = [ROWS as u32];
    let sources = [&input[..], &table, cast_slice(&positions), cast_slice(&length)];
    let view = |slot, stride| View { slot: Slot(slot), offset: 0, stride };
    let rows = |ops| Rows { view: view(0, WIDTH), count: ROWS, width: WIDTH, ops };
    let agree = |run: &dyn Fn(Isa) -> Vec<f32>| {
        run(isa).iter().zip(run(Isa::SCALAR)).all(|(a, b)| (a - b).abs() <= 1e-3)
    };

    let gain = Vector(encode(DType::F32, &random(rng, WIDTH))?);
    let norm = RowOp::Norm(Norm { kind: NormKind::Layer, eps: 1e-5, gain, bias: None }, None);
    let activations = [Activation::GeluErf, Activation::Silu, Activation::Tanh].map(RowOp::Activate);
    let ops = [norm, RowOp::Rope(rope, view(1, 2 * rope.dims))].into_iter().chain(activations).collect();
    let gather = Gather { rows: rows(ops), indices: None, count: ROWS };
    let mut agrees = agree(&|isa| evaluate(isa, &gather, &sources, 1));

    let matrix = |(dtype, taps)| {
        Ok((
            Matrix::new(encode(dtype, &random(rng, LANES * WIDTH * taps))?, dtype, [LANES, WIDTH, taps]),
            if taps > 1 { Precision::Int16 } else { Precision::Stored },
        ))
    };
    let kinds = [(DType::Q8_0, 1), (DType::Q4_1, 1), (DType::BF16, 1), (DType::F32, 2)];
    let matrices: Vec<_> = kinds.into_iter().map(matrix).collect::<Result<_>>()?;
    Matrix::pack_all(&matrices, Isa::SCALAR)?;
    for (matrix, _) in matrices {
        let product = Product {
            input: rows(vec![]),
            conv: ConvConfig::LINEAR,
            parts: vec![(matrix, None)],
            addend: None,
        };
        agrees &= agree(&|isa| evaluate(isa, &product, &sources, 1));
    }

    let cache = Cache::new(CacheLayout {
        layers: 1,
        strips: 4,
        width: 8,
        capacity: LANES,
        is_whole: false,
        device: None,
        dtype: DType::F16,
    })?;
    let sequences = vec![(cache, ROWS)];
    let positions = Slot(2);
    let lengths = Slot(3);
    let store = Store {
        keys: rows(vec![]),
        values: Some(rows(vec![])),
        sequences: sequences.clone(),
        layer: 0,
        positions,
    };
    let attend = Attend {
        queries: rows(vec![]),
        sequences,
        layer: 0,
        reach: Reach::CAUSAL,
        positions,
        lengths,
        relative: None,
    };
    agrees &= agree(&|isa| {
        evaluate(isa, &store, &sources, 1);
        evaluate(isa, &attend, &sources, 1)
    });
    Ok(agrees)
}

/// Values from -1 to 1.
pub fn random(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

pub fn encode(dtype: DType, values: &[f32]) -> Result<Bytes> {
    Bytes::build(dtype.size_of(values.len()), |bytes| dtype.encode(values, bytes))
}

/// Runs a kernel outside any graph, as `threads` threads would. `Slot(i)` is `sources[i]`.
pub fn evaluate(isa: Isa, kernel: &impl Kernel, sources: &[&[f32]], threads: usize) -> Vec<f32> {
    let sources: Vec<_> = sources.iter().enumerate().map(|(i, &values)| (Slot(i), values)).collect();
    let mut output = vec![f32::NAN; kernel.size().iter().product()];
    let claimed = Default::default();
    for thread in 0..threads {
        // SAFETY: the self-check and the tests make caches that only their own thread has.
        let call = unsafe { Call::new(&sources, &mut output, &claimed, thread, threads) };
        isa.run(kernel, &call);
    }
    output
}
