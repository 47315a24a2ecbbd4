//! A quick comparison of an instruction set with the scalar twin, made once at start-up.

use bytemuck::cast_slice;
use fastrand::Rng;

use super::*;
use crate::error::Result;
use crate::ggml::{Bytes, Call, DType, Slot};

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
    let (input, table, length) = (random(rng, ROWS * WIDTH), rope.table(&positions), [ROWS as u32]);
    let sources = [&input[..], &table, cast_slice(&positions), cast_slice(&length)];
    let view = |slot, stride| View { slot: Slot(slot), offset: 0, stride };
    let rows = |steps| Rows { view: view(0, WIDTH), count: ROWS, width: WIDTH, steps };
    let agree = |run: &dyn Fn(Isa) -> Vec<f32>| {
        run(isa).iter().zip(run(Isa::SCALAR)).all(|(a, b)| (a - b).abs() <= 1e-3)
    };

    let gain = Vector(encode(DType::F32, &random(rng, WIDTH))?);
    let norm = Step::Norm(Norm { kind: NormKind::Layer, eps: 1e-5, gain, bias: None }, None);
    let activations = [Activation::GeluErf, Activation::Silu, Activation::Tanh].map(Step::Activate);
    let steps = [norm, Step::Rope(rope, view(1, 2 * rope.dims))].into_iter().chain(activations).collect();
    let gather = Gather { rows: rows(steps), indices: None, count: ROWS };
    let mut agrees = agree(&|isa| evaluate(isa, &gather, &sources, 1));

    let matrix = |(dtype, taps)| {
        Ok((
            Matrix::new(encode(dtype, &random(rng, LANES * WIDTH * taps))?, dtype, [LANES, WIDTH, taps]),
            taps > 1,
        ))
    };
    let kinds = [(DType::Q8_0, 1), (DType::Q4_1, 1), (DType::BF16, 1), (DType::F32, 2)];
    let matrices: Vec<_> = kinds.into_iter().map(matrix).collect::<Result<_>>()?;
    Matrix::pack_all(&matrices, Isa::SCALAR)?;
    for (matrix, _) in matrices {
        let product = Product {
            input: rows(vec![]),
            window: Window::LINEAR,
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
    let (sequences, positions, lengths) = (vec![(cache, ROWS)], Slot(2), Slot(3));
    let store =
        Store { keys: rows(vec![]), values: rows(vec![]), sequences: sequences.clone(), layer: 0, positions };
    let attend =
        Attend { queries: rows(vec![]), sequences, layer: 0, reach: Reach::CAUSAL, positions, lengths };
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
        isa.run(kernel, &Call::new(&sources, &mut output, &claimed, thread, threads));
    }
    output
}
