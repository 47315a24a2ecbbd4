//! What the processor can do at best, which a profile holds each kernel against.

use std::hint::black_box;
use std::time::Instant;

use bytemuck::cast_slice;

use super::isa::{Isa, Vectorized};
use super::lanes::{LANES, Lanes, Quads};
use super::work::Arithmetic;
use crate::error::Result;
use crate::ggml::Bytes;

/// The best of this many tries counts, since other programs can only slow one down.
const TRIES: usize = 7;
const ROUNDS: usize = 100_000;

impl Isa {
    /// Operations a second, when `threads` do nothing but multiply and add in registers.
    pub fn peak(self, arithmetic: Arithmetic, threads: usize) -> f64 {
        best_rate(threads, |_| self.vectorize(Multiply(arithmetic)))
    }

    /// Bytes a second, when `threads` read `len` bytes over and over.
    pub fn bandwidth(self, len: usize, threads: usize) -> Result<f64> {
        let share = (len / threads).max(1).next_multiple_of(4096);
        let memory = Bytes::build(share * threads, |bytes| bytes.fill(1))?;
        Ok(best_rate(threads, |thread| self.vectorize(Read(&memory[thread * share..][..share]))))
    }
}

/// `work` takes a thread's number, and returns how much it did.
fn best_rate(threads: usize, work: impl Fn(usize) -> usize + Sync) -> f64 {
    let rate = |_| {
        let started = Instant::now();
        let work = &work;
        let done: usize = std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads)
                .flat_map(|thread| std::thread::Builder::new().spawn_scoped(scope, move || work(thread)))
                .collect();
            work(0) + others.into_iter().flat_map(|other| other.join()).sum::<usize>()
        });
        done as f64 / started.elapsed().as_secs_f64()
    };
    (0..TRIES).map(rate).fold(0.0, f64::max)
}

struct Multiply(Arithmetic);

impl Vectorized for Multiply {
    type Output = usize;

    #[inline(always)]
    fn run<V: Lanes>(self) -> usize {
        // As many independent sums as hide the latency, and no more than fit in registers.
        if V::FLOAT_TILE >= 12 { self.chains::<V, 12>() } else { self.chains::<V, 6>() }
    }
}

impl Multiply {
    #[inline(always)]
    fn chains<V: Lanes, const N: usize>(self) -> usize {
        // Read anew for each product, so that the compiler cannot keep one for the next round.
        let (weights, inputs) = black_box(([0x3f; size_of::<Quads>()], [[1f32.to_bits() as i32; N]; 64]));
        let mut ints = [V::splat_int(0); N];
        let mut floats = [V::splat(0.0); N];
        macro_rules! repeat {
            ($sums:ident, |$sum:ident, $x:ident| $next:expr) => {
                for _ in 0..ROUNDS {
                    for inputs in black_box(&inputs) {
                        for (sum, &$x) in $sums.iter_mut().zip(inputs) {
                            let $sum = *sum;
                            *sum = $next;
                        }
                    }
                }
            };
        }
        let bytes = V::bytes(&weights);
        let factor = V::from_array(bytemuck::cast(weights));
        match self.0 {
            Arithmetic::Int8 => repeat!(ints, |sum, x| match V::CAN_SATURATE {
                true => V::dot_unsigned(sum, &weights, x),
                false => V::dot_bytes(sum, bytes, x),
            }),
            Arithmetic::Int16 => repeat!(ints, |sum, x| V::dot_int16(sum, &weights, x)),
            Arithmetic::F32 => {
                repeat!(floats, |sum, x| factor.mul_add(V::splat(f32::from_bits(x as u32)), sum))
            }
        }
        black_box((ints, floats));
        2 * size_of::<Quads>() / self.0.size() * N * inputs.len() * ROUNDS
    }
}

struct Read<'a>(&'a [u8]);

impl Vectorized for Read<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<V: Lanes>(self) -> usize {
        // Several streams at once keep more requests in flight than one does.
        const STREAMS: usize = 4;
        let lines: &[[f32; LANES]] = cast_slice(self.0);
        let passes = (512usize << 20).div_ceil(self.0.len());
        let len = lines.len() / STREAMS;
        let mut tops = [V::splat(0.0); STREAMS];
        for _ in 0..passes {
            let streams: [_; STREAMS] = std::array::from_fn(|i| &black_box(lines)[i * len..][..len]);
            for i in 0..len {
                for (top, stream) in tops.iter_mut().zip(streams) {
                    *top = top.max(V::from_array(stream[i]));
                }
            }
        }
        black_box(tops);
        passes * self.0.len()
    }
}
