//! Where the time goes, and how near each kernel comes to what the machine can do.

use std::time::{Duration, Instant};

use crate::Session;
use crate::engine::Instruments;
use crate::error::{Error, Result};
use crate::graph::{Lowering, Meter};
pub use crate::kernels::Arithmetic;

/// One kernel's part in some work.
#[derive(Clone, Debug)]
pub struct KernelTime {
    /// Such as `product` or `attention`.
    pub name: &'static str,
    /// Whether it ran in decode steps, which memory limits, or in encoders and prompts.
    pub in_steps: bool,
    /// Up to the end of its slowest thread.
    pub time: Duration,
    /// What it multiplies.
    pub arithmetic: Arithmetic,
    /// Multiplications and additions in its products.
    pub operations: usize,
    /// The operations a second of a loop that does nothing else, on as many threads.
    pub peak: f64,
    /// Of weights and cached keys and values, counted once for each time that it ran.
    pub bytes: usize,
}

/// The outcome of [`measure`].
#[derive(Clone, Debug)]
pub struct Profile {
    /// Of all the work, within kernels or not.
    pub time: Duration,
    /// Encoders and prompts first.
    pub kernels: Vec<KernelTime>,
    /// Of all the decode steps, with choosing their tokens.
    pub step_time: Duration,
    /// What the mean decode step reads.
    pub step_bytes: usize,
    /// The bytes a second of a loop that reads as much over and over, on as many threads.
    pub bandwidth: f64,
}

/// Profiles `work` on the session that it is given, which has one worker. Then it measures
/// the machine's limits, which takes about a second.
pub fn measure<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> Result<(T, Profile)> {
    let &Lowering::Tuned(isa) = session.model().lowering() else {
        return Err(Error::Unsupported("only the tuned kernels can be profiled".into()));
    };
    let threads = session.threads();
    let meter = Meter::default();
    let mut metered =
        session.with_instruments(Instruments { meter: Some(meter.clone()), ..Instruments::default() })?;
    let started = Instant::now();
    let result = work(&mut metered);
    let time = started.elapsed();
    let measurements = meter.take();
    drop(metered);

    let peaks = [Arithmetic::Int8, Arithmetic::Int16, Arithmetic::F32].map(|kind| isa.peak(kind, threads));
    let kernels = measurements.totals.into_iter().map(|((in_steps, name, arithmetic), total)| KernelTime {
        name,
        in_steps,
        time: total.time,
        arithmetic,
        operations: total.operations,
        peak: peaks[arithmetic as usize],
        bytes: total.bytes,
    });
    let kernels: Vec<_> = kernels.collect();
    let read: usize = kernels.iter().filter(|kernel| kernel.in_steps).map(|kernel| kernel.bytes).sum();
    let step_bytes = read / measurements.steps.max(1);
    Ok((
        result,
        Profile {
            time,
            kernels,
            step_time: measurements.step_time,
            step_bytes,
            bandwidth: isa.bandwidth(step_bytes, threads)?,
        },
    ))
}
