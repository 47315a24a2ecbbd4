//! Seeded property tests: each kernel, on every instruction set that this processor has, against
//! the textbook formula in F64.

use bytemuck::cast_slice;
use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::select;

use super::self_check::{agrees_with_scalar, encode, evaluate, random};
use super::*;
use crate::ggml::{DType, Slot};

fn dense(slot: usize, count: usize, width: usize) -> Rows {
    Rows { view: View { slot: Slot(slot), offset: 0, stride: width }, count, width, ops: vec![] }
}

fn vector(values: &[f32]) -> Vector {
    Vector(encode(DType::F32, values).unwrap())
}

/// A packed matrix, and the values that its type really holds.
fn matrix(rng: &mut Rng, dtype: DType, shape: [usize; 3], precision: Precision) -> (Matrix, Vec<f32>) {
    let mut values = random(rng, shape.iter().product());
    let bytes = encode(dtype, &values).unwrap();
    dtype.decode(&bytes, &mut values);
    let matrix = Matrix::new(bytes, dtype, shape);
    Matrix::pack_all(&[(matrix.clone(), precision)], rng.choice(Isa::available()).unwrap()).unwrap();
    (matrix, values)
}

fn dot<'a>(a: impl IntoIterator<Item = &'a f32>, b: impl IntoIterator<Item = &'a f32>) -> f64 {
    a.into_iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[track_caller]
fn assert_close(isa: Isa, found: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(found) - expected).abs() <= tolerance,
            "{isa:?}, value {i}: {found}, not {expected}"
        );
    }
}

/// Checks a kernel everywhere, and that the number of threads changes no bit.
#[track_caller]
fn check(kernel: &impl Kernel, sources: &[&[f32]], threads: usize, expected: &[f64], tolerance: f64) {
    let [stride, rows] = kernel.size();
    for isa in Isa::available() {
        let [alone, shared] = [1, threads].map(|threads| -> Vec<f32> {
            let output = evaluate(isa, kernel, sources, threads);
            output.chunks(stride).flat_map(|row| &row[..expected.len() / rows]).copied().collect()
        });
        assert_close(isa, &alone, expected, tolerance);
        assert_eq!(alone, shared, "{isa:?}");
    }
}

#[test]
fn every_instruction_set_passes_the_start_up_check() {
    Isa::available().into_iter().for_each(|isa| assert!(agrees_with_scalar(isa), "{isa:?}"));
}

#[test]
fn bytes_at_the_ends_of_their_range_do_not_saturate() {
    let bytes = encode(DType::Q8_0, &[[1.0; 64], [-1.0; 64]].concat()).unwrap();
    let weight = Matrix::new(bytes, DType::Q8_0, [2, 64, 1]);
    Matrix::pack_all(&[(weight.clone(), Precision::Stored)], Isa::SCALAR).unwrap();
    // Few rows and many take different loops.
    for pairs in [1, 30] {
        let input = dense(0, 2 * pairs, 64);
        let parts = vec![(weight.clone(), None)];
        let x = [[1.0; 64], [-1.0; 64]].concat().repeat(pairs);
        let expected = [64.0, -64.0, -64.0, 64.0].repeat(pairs);
        check(&Product { input, conv: ConvConfig::LINEAR, parts, addend: None }, &[&x], 2, &expected, 0.01);
    }
}

#[test]
fn the_products_of_the_smallest_models_keep_many_cores_busy() {
    let (weight, _) = matrix(&mut Rng::with_seed(0), DType::Q8_0, [1152, 288, 1], Precision::Stored);
    for (rows, threads) in
        [1, 8, 100, 431, 1500].into_iter().flat_map(|rows| [16, 17, 24, 32].map(|n| (rows, n)))
    {
        let input = dense(0, rows, 288);
        let parts = vec![(weight.clone(), None)];
        let product = Product { input, conv: ConvConfig::LINEAR, parts, addend: None };
        let (count, task) = product.tasks(threads);
        let mut loads = vec![0; threads];
        for (rows, panels) in (0..count).map(task) {
            *loads.iter_mut().min().unwrap() += rows.len() * panels.len();
        }
        let efficiency = (rows * weight.panels()) as f64 / (threads * loads.iter().max().unwrap()) as f64;
        assert!(efficiency >= 0.75, "{rows} rows on {threads} threads: {efficiency}");
    }
}

#[test]
fn activations_are_accurate_over_their_whole_range() {
    let xs: Vec<f32> =
        (-4000..=4000).map(|i| i as f32 / 250.0).chain([-1e4, -100.0, 1e-6, 100.0, 1e4]).collect();
    // Simpson's rule over the normal density.
    let normal_cdf = |x: f64| {
        let step = x.clamp(-9.0, 9.0) / 600.0;
        let term = |i: i32| {
            f64::from(if i % 600 == 0 { 1 } else { 2 + i % 2 * 2 })
                * (-(step * f64::from(i)).powi(2) / 2.0).exp()
        };
        0.5 + (0..=600).map(term).sum::<f64>() * step / 3.0 / std::f64::consts::TAU.sqrt()
    };
    let exact: [(_, &dyn Fn(f64) -> f64); 5] = [
        (Activation::Relu, &|x| x.max(0.0)),
        (Activation::Sigmoid, &|x| 1.0 / (1.0 + (-x).exp())),
        (Activation::Tanh, &f64::tanh),
        (Activation::Silu, &|x| x / (1.0 + (-x).exp())),
        (Activation::GeluErf, &|x| x * normal_cdf(x)),
    ];
    for (activation, exact) in exact {
        let gather = Gather {
            rows: Rows { ops: vec![RowOp::Activate(activation)], ..dense(0, 1, xs.len()) },
            indices: None,
            count: 1,
        };
        check(&gather, &[&xs], 2, &xs.iter().map(|&x| exact(x.into())).collect::<Vec<_>>(), 2e-6);
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(96))]

    #[test]
    fn linear_layers_of_every_type(
        seed: u64, dtype in select(&DType::ALL[..]), rows in 1..90usize, outputs in 1..90usize, size in 1..80usize, threads in 2..7usize,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let inputs = (3 * size).next_multiple_of(dtype.block_len());
        let (weight, values) = matrix(rng, dtype, [outputs, inputs, 1], Precision::Stored);
        let bias = random(rng, outputs);
        let residual = random(rng, rows * outputs);
        // These survive quantizing unchanged, so what error is left is the kernel's.
        let x: Vec<_> = (0..rows * inputs).map(|i| f32::from(if i % 32 == 5 { 127 } else { rng.i8(-127..) }) / 127.0).collect();
        let expected: Vec<_> = (0..rows * outputs).map(|i| {
            dot(&x[i / outputs * inputs..][..inputs], &values[i % outputs * inputs..]) + f64::from(bias[i % outputs] + residual[i])
        }).collect();
        let per_input = match dtype {
            // Rounded again, to eight bits.
            DType::Q5_0 | DType::Q5_1 | DType::Q5_K | DType::Q6_K => 8e-3,
            // Their scales are rounded to F16.
            DType::Q4_K => 2e-3,
            _ => 2e-6,
        };
        let parts = vec![(weight.clone(), Some(vector(&bias)))];
        let addend = Some(dense(1, rows, outputs).view);
        let product = Product { input: dense(0, rows, inputs), conv: ConvConfig::LINEAR, parts, addend };
        check(&product, &[&x, &residual], threads, &expected, per_input * (inputs as f64).sqrt());

        let row = rng.usize(..outputs);
        let expected: Vec<_> = values[row * inputs..][..inputs].iter().map(|&value| value.into()).collect();
        check(&Lookup { table: weight, indices: Slot(0), count: 1 }, &[cast_slice(&[row as u32])], 2, &expected, per_input);
    }

    #[test]
    fn quantized_activations_lose_at_most_half_a_level(seed: u64, rows in 1..9usize, scale in select(&[0.0, 1e-12, 1.0, 3600.0][..])) {
        let rng = &mut Rng::with_seed(seed);
        let (weight, values) = matrix(rng, DType::Q8_0, [16, 64, 1], Precision::Stored);
        let x = random(rng, rows * 64);
        let x: Vec<_> = x.iter().map(|x| x * scale as f32).collect();
        let expected: Vec<_> = (0..rows * 16).map(|i| dot(&x[i / 16 * 64..][..64], &values[i % 16 * 64..])).collect();
        let product = Product { input: dense(0, rows, 64), conv: ConvConfig::LINEAR, parts: vec![(weight, None)], addend: None };
        check(&product, &[&x], 2, &expected, scale * 16.0 * 0.5 / 127.0);
    }

    #[test]
    fn convolutions_in_floats_and_in_words(
        seed: u64, quantized: bool, dtype in select(&[DType::F32, DType::F16][..]), inputs in select(&[1, 7, 16, 48, 288][..]), taps in 1..8usize, stride in 1..4usize, padding in 0..3usize,
        frames in 8..250usize, outputs in 1..70usize, threads in 2..5usize,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let conv = ConvConfig { stride, padding };
        let (weight, values) = matrix(rng, dtype, [outputs, inputs, taps], if quantized { Precision::Int16 } else { Precision::Stored });
        let x = random(rng, frames * inputs);
        let bias = random(rng, outputs);
        let padded = [vec![0.0; padding * inputs], x.clone(), vec![0.0; padding * inputs]].concat();
        let expected: Vec<_> = (0..conv.output_rows(frames, taps) * outputs).map(|i| {
            let row = i / outputs;
            let output = i % outputs;
            let tap = |tap: usize| dot(&padded[(row * stride + tap) * inputs..][..inputs], values[output * inputs * taps + tap..].iter().step_by(taps));
            (0..taps).map(tap).sum::<f64>() + f64::from(bias[output])
        }).collect();
        let product = Product { input: dense(0, frames, inputs), conv, parts: vec![(weight, Some(vector(&bias)))], addend: None };
        check(&product, &[&x], threads, &expected, if quantized { 3e-3 } else { 3e-5 } * (inputs as f64 / 48.0).max(1.0));
    }

    #[test]
    fn convolutions_over_time_and_frequency(
        seed: u64, quantized: bool, channels in select(&[1, 5, 16, 32][..]), size in select(&[1, 3, 5][..]), stride in 1..3usize,
        frames in 1..12usize, bins in 1..24usize, panels in 1..4usize, threads in 2..5usize,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let outputs = panels * LANES;
        let precision = if quantized { Precision::Int16 } else { Precision::Stored };
        let (weight, values) = matrix(rng, DType::F32, [outputs, size * channels, size], precision);
        let x = random(rng, frames * bins * channels);
        let bias = random(rng, outputs);
        let mut expected = Vec::new();
        for (frame, bin) in (0..frames).flat_map(|frame| (0..bins).step_by(stride).map(move |bin| (frame, bin))) {
            for (weights, &bias) in values.chunks(size * channels * size).zip(&bias) {
                let term = |i: usize| {
                    let frame = (frame + i % size).checked_sub(size / 2).filter(|&frame| frame < frames)?;
                    let bin = (bin + i / size / channels).checked_sub(size / 2).filter(|&bin| bin < bins)?;
                    Some(f64::from(weights[i]) * f64::from(x[(frame * bins + bin) * channels + i / size % channels]))
                };
                expected.push((0..weights.len()).filter_map(term).sum::<f64>() + f64::from(bias));
            }
        }
        let kernel = Kernel2d { weight, bias: vector(&bias), stride };
        let conv = Conv2d { input: dense(0, frames, bins * channels), kernel };
        check(&conv, &[&x], threads, &expected, if quantized { 2e-2 } else { 1e-4 });
    }

    #[test]
    fn rows_side_by_side_and_their_mean(seed: u64, rows in 1..40usize, left in 1..70usize, right in 1..70usize) {
        let rng = &mut Rng::with_seed(seed);
        let [a, b] = [left, right].map(|width| random(rng, rows * width));
        let joined = a.chunks(left).zip(b.chunks(right)).flat_map(|(a, b)| [a, b].concat());
        let beside = Beside([dense(0, rows, left), dense(1, rows, right)]);
        check(&beside, &[&a, &b], 3, &Vec::from_iter(joined.map(f64::from)), 0.0);
        let mean = |column: usize| a[column..].iter().step_by(left).map(|&x| f64::from(x)).sum::<f64>() / rows as f64;
        check(&MeanRow(dense(0, rows, left)), &[&a], 3, &Vec::from_iter((0..left).map(mean)), 1e-6);
    }

    #[test]
    fn norms_over_rows_and_over_heads(seed: u64, centred: bool, run in 2..70usize, runs in 1..4usize, rows in 1..5usize) {
        let rng = &mut Rng::with_seed(seed);
        let x = random(rng, rows * runs * run);
        let gain = random(rng, run);
        let bias = random(rng, run);
        let expected: Vec<_> = x.chunks(run).flat_map(|x| {
            let mean = if centred { dot(x, &vec![1.0; run]) / run as f64 } else { 0.0 };
            let deviation = (dot(x, x) / run as f64 - mean * mean + 1e-3).sqrt();
            (0..run).map(|i| (f64::from(x[i]) - mean) / deviation * f64::from(gain[i]) + f64::from(bias[i])).collect::<Vec<_>>()
        }).collect();
        let kind = if centred { NormKind::Layer } else { NormKind::Rms };
        let ops = vec![RowOp::Norm(Norm { kind, eps: 1e-3, gain: vector(&gain), bias: Some(vector(&bias)) }, None)];
        check(&Gather { rows: Rows { ops, ..dense(0, rows, runs * run) }, indices: None, count: rows }, &[&x], 3, &expected, 1e-5);
    }

    #[test]
    fn rope_in_both_pairings(seed: u64, interleaved: bool, pairs in 1..40usize, unturned in 0..9usize, position in 0..300u32) {
        let rope = Rope { head_dim: 2 * pairs + unturned, dims: 2 * pairs, theta: 1e4, interleaved };
        let x = random(&mut Rng::with_seed(seed), 3 * rope.head_dim);
        let mut expected: Vec<f64> = x.iter().map(|&x| x.into()).collect();
        for head in expected.chunks_mut(rope.head_dim) {
            for i in 0..pairs {
                let (sin, cos) = (f64::from(position) / 1e4f64.powf(i as f64 / pairs as f64)).sin_cos();
                let (a, b) = if interleaved { (2 * i, 2 * i + 1) } else { (i, i + pairs) };
                (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
            }
        }
        let rows = Rows { ops: vec![RowOp::Rope(rope, dense(1, 1, 4 * pairs).view)], ..dense(0, 1, x.len()) };
        check(&Gather { rows, indices: None, count: 1 }, &[&x, &rope.table(&[position])], 2, &expected, 1e-4);
    }

    #[test]
    fn attention_at_any_head_size(
        seed: u64, dim in 1..70usize, heads in 1..3usize, sharing in 1..3usize, halved: bool, biased: bool, threads in 2..5usize,
        reach in select(&[Reach::ALL, Reach::CAUSAL, Reach { back: 15, ahead: 3 }][..]),
        sequences in prop::collection::vec((1..600usize, 1..15usize), 1..3),
    ) {
        let rng = &mut Rng::with_seed(seed);
        let width = heads * dim;
        let (dtype, tolerance) = if halved { (DType::F16, 4e-3) } else { (DType::F32, 1e-5) };
        for isa in Isa::available() {
            let mut queries = vec![];
            let mut positions = vec![];
            let mut expected = vec![];
            let mut caches = vec![];
            for &(keys, rows) in &sequences {
                let k = random(rng, keys * width);
                let v = random(rng, keys * width);
                let all = Vec::from_iter(0..keys as u32);
                let mut cache = Cache::new(CacheLayout { layers: 2, strips: heads, width: dim, capacity: keys.next_multiple_of(LANES), is_whole: true, device: None, dtype }).unwrap();
                let bias = Vec::from_iter((0..keys).map(|_| if biased { 3.0 * rng.f32() } else { 0.0 }));
                cache.key_bias = biased.then(|| bias.clone().into());
                // As another sequence may have left it.
                // SAFETY: the buffer is that long, and nothing else uses it.
                unsafe { cache.buffer.as_ptr().write_bytes(0xff, cache.extent().len()) };
                let sequences = vec![(cache.clone(), keys)];
                let rows = rows.min(keys);
                let store = Store { keys: dense(0, keys, width), values: Some(dense(1, keys, width)), sequences, layer: 1, positions: Slot(2) };
                evaluate(isa, &store, &[&k, &v, cast_slice(&all)], threads);
                caches.push((cache, rows));
                for position in keys - rows..keys {
                    positions.push(position as u32);
                    for head in 0..heads * sharing {
                        let q: Vec<_> = random(rng, dim).iter().map(|q| 8.0 * q).collect();
                        let seen = (0..keys).filter(|&key| position.saturating_sub(key) <= reach.back && key.saturating_sub(position) <= reach.ahead);
                        let at = seen.map(|key| key * width + head / sharing * dim);
                        let weights: Vec<_> = at.map(|at| (at, (dot(&q, &k[at..]) / (dim as f64).sqrt() + f64::from(bias[at / width])).exp())).collect();
                        let total: f64 = weights.iter().map(|weight| weight.1).sum();
                        expected.extend((0..dim).map(|i| weights.iter().map(|(at, weight)| weight * f64::from(v[at + i])).sum::<f64>() / total));
                        queries.extend(q);
                    }
                }
            }
            let lengths: Vec<_> = sequences.iter().map(|sequence| sequence.0 as u32).collect();
            let rows = dense(0, positions.len(), width * sharing);
            let attend = Attend { queries: rows, sequences: caches, layer: 1, reach, positions: Slot(1), lengths: Slot(2), relative: None };
            assert_close(isa, &evaluate(isa, &attend, &[&queries, cast_slice(&positions), cast_slice(&lengths)], threads), &expected, tolerance);
        }
    }

    #[test]
    fn int8_with_a_scale_for_each_run(
        seed: u64, dtype in select(&[DType::F16, DType::Q8_0][..]), rows in 1..110usize, outputs in 1..90usize, runs in 1..4usize, threads in 2..5usize,
    ) {
        let rng = &mut Rng::with_seed(seed);
        let inputs = runs * tile::RUN;
        // Even values, outliers, and a spike that the transform makes constant, which strains AVX2's sums most.
        let mut draw = |rows: usize| Vec::from_iter((0..rows * inputs).map(|i| {
            let size = 1.0 / (1 << (i / tile::RUN % 5)) as f32;
            size * match i / inputs % 4 {
                0 => rng.f32() * 2.0 - 1.0,
                1 => if i % 97 == 0 { 1.0 } else { 0.02 * rng.f32() },
                2 => f32::from(i % tile::RUN < 16),
                _ => -f32::from(i % tile::RUN < 2),
            }
        }));
        let x = draw(rows);
        let values = draw(outputs);
        for isa in Isa::available() {
            let weight = Matrix::new(encode(dtype, &values).unwrap(), dtype, [outputs, inputs, 1]);
            Matrix::pack_all(&[(weight.clone(), Precision::Int8)], isa).unwrap();
            assert_eq!(weight.packed().format, weights::Format::Int8Runs);
            let product = Product { input: dense(0, rows, inputs), conv: ConvConfig::LINEAR, parts: vec![(weight, None)], addend: None };
            let output = evaluate(isa, &product, &[&x], 1);
            assert_eq!(output, evaluate(isa, &product, &[&x], threads));
            for (x, output) in x.chunks(inputs).zip(output.chunks(product.size()[0])) {
                for (weights, &sum) in values.chunks(inputs).zip(output) {
                    // One overflow would be off by a tenth of this or more.
                    let lengths = (dot(x, x) * dot(weights, weights)).sqrt();
                    assert!((f64::from(sum) - dot(x, weights)).abs() <= 0.025 * lengths, "{}", isa.name());
                }
            }
        }
    }

    #[test]
    fn depthwise_convolutions_and_flattening(seed: u64, frames in 1..9usize, bins in 1..5usize, width in 1..70usize, taps in 1..10usize, count in 1..30usize) {
        let rng = &mut Rng::with_seed(seed);
        let rows = frames * bins;
        let [x, weights, bias] = [rows * width, taps * width, width].map(|len| random(rng, len));
        let patches = Vec::from_iter((0..count * taps).map(|_| rng.u32(..=rows as u32)));
        let input = Rows { ops: vec![RowOp::Activate(Activation::Relu)], ..dense(0, rows, width) };
        let value = |row: usize, column: usize| f64::from(x.get(row * width + column).map_or(0.0, |x| x.max(0.0)));
        let expected = Vec::from_iter((0..count * width).map(|i| {
            let term = |tap: usize| value(patches[i / width * taps + tap] as usize, i % width) * f64::from(weights[tap * width + i % width]);
            (0..taps).map(term).sum::<f64>() + f64::from(bias[i % width])
        }));
        let depthwise = Depthwise { input: input.clone(), patches: Slot(1), taps: vector(&weights), bias: vector(&bias), count };
        check(&depthwise, &[&x, cast_slice(&patches)], 3, &expected, 2e-6);

        let expected = Vec::from_iter((0..rows * width).map(|i| value(i / (bins * width) * bins + i % bins, i / bins % width)));
        check(&Flatten { input, bins }, &[&x], 3, &expected, 0.0);
    }

    #[test]
    fn attention_with_relative_positions(
        seed: u64, dim in 1..20usize, len in 1..300usize, spare in 0..40usize, halved: bool, threads in 1..4usize,
        reach in select(&[Reach::ALL, Reach { back: 20, ahead: 7 }][..]),
    ) {
        let rng = &mut Rng::with_seed(seed);
        let width = 2 * dim;
        let (dtype, tolerance) = if halved { (DType::F16, 4e-3) } else { (DType::F32, 1e-5) };
        let furthest = (len + spare).next_multiple_of(LANES);
        let [q, k, v, table, content_bias, position_bias] = [len, len, len, 2 * furthest, 1, 1].map(|rows| random(rng, rows * width));
        let mut expected = Vec::new();
        for (i, column) in (0..len).flat_map(|i| [(i, 0), (i, dim)]) {
            let biased = |bias: &[f32]| Vec::from_iter((column..column + dim).map(|c| q[i * width + c] + bias[c]));
            let [for_content, for_positions] = [biased(&content_bias), biased(&position_bias)];
            let score = |j: usize| dot(&for_content, &k[j * width + column..]) + dot(&for_positions, &table[(furthest - 1 - i + j) * width + column..]);
            let weights = Vec::from_iter(reach.visible(i, len).map(|j| (j, (score(j) / (dim as f64).sqrt()).exp())));
            let total: f64 = weights.iter().map(|weight| weight.1).sum();
            expected.extend((column..column + dim).map(|c| weights.iter().map(|(j, weight)| weight * f64::from(v[j * width + c])).sum::<f64>() / total));
        }
        let positions = Vec::from_iter(0..2 * furthest as u32);
        for isa in Isa::available() {
            let cached = |keys: &[f32], values: Option<Rows>| {
                let rows = keys.len() / width;
                let cache = Cache::new(CacheLayout { layers: 2, strips: 2, width: dim, capacity: rows.next_multiple_of(LANES), is_whole: true, device: None, dtype }).unwrap();
                let store = Store { keys: dense(0, rows, width), values, sequences: vec![(cache.clone(), rows)], layer: 1, positions: Slot(2) };
                evaluate(isa, &store, &[keys, &v, cast_slice(&positions)], threads);
                cache
            };
            let relative = Some(RelativePositions { table: cached(&table, None), layer: 1, content_bias: vector(&content_bias), position_bias: vector(&position_bias) });
            let sequences = vec![(cached(&k, Some(dense(1, len, width))), len)];
            let attend = Attend { queries: dense(0, len, width), sequences, layer: 1, reach, positions: Slot(1), lengths: Slot(2), relative };
            assert_close(isa, &evaluate(isa, &attend, &[&q, cast_slice(&positions), cast_slice(&[len as u32])], threads), &expected, tolerance);
        }
    }

    #[test]
    fn dense_products_and_lstm_cells(seed: u64, rows in 0..15usize, inputs in 1..140usize, panels in 1..9usize) {
        let rng = &mut Rng::with_seed(seed);
        let outputs = panels * LANES;
        let [weights, x, addend] = [outputs * inputs, rows * inputs, rows * outputs].map(|len| random(rng, len));
        let layer = Dense::new(inputs, outputs, |output, input| weights[output * inputs + input]);
        let products = x.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(move |weights| dot(row, weights)));
        let expected = Vec::from_iter(products.zip(&addend).map(|(product, &addend)| product + f64::from(addend)));

        let gates = Vec::from_iter(random(rng, 4 * inputs).iter().map(|gate| 12.0 * gate));
        let cell = random(rng, inputs);
        let gate = |index: usize, i: usize| f64::from(gates[index * inputs + i]);
        let sigmoid = |index: usize, i: usize| 1.0 / (1.0 + (-gate(index, i)).exp());
        let next_cell = Vec::from_iter((0..inputs).map(|i| sigmoid(1, i) * f64::from(cell[i]) + sigmoid(0, i) * gate(2, i).tanh()));
        let next_hidden = Vec::from_iter((0..inputs).map(|i| sigmoid(3, i) * next_cell[i].tanh()));
        for isa in Isa::available() {
            let mut sums = addend.clone();
            layer.add_product(isa, &x, &mut sums);
            assert_close(isa, &sums, &expected, 2e-5);
            let mut cell = cell.clone();
            let mut hidden = vec![f32::NAN; inputs];
            isa.lstm_cell(&gates, &mut cell, &mut hidden);
            assert_close(isa, &cell, &next_cell, 2e-6);
            assert_close(isa, &hidden, &next_hidden, 2e-6);
        }
    }

    #[test]
    fn argmax_and_log_sum_exp(seed: u64, len in 1..900usize) {
        let rng = &mut Rng::with_seed(seed);
        let logits: Vec<_> = (0..len).map(|i| if i > 0 && rng.bool() { f32::NEG_INFINITY } else { f32::from(rng.i8(..)) }).collect();
        let top = logits.iter().copied().fold(f32::MIN, f32::max);
        for isa in Isa::available() {
            assert_eq!(isa.argmax(&logits), logits.iter().position(|&logit| logit == top));
            assert_close(isa, &[isa.log_sum_exp(&logits)], &[logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln()], 2e-5);
        }
    }
}
