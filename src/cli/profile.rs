//! `bench --profile`: the table of kernels.

use std::io::{self, Write};
use std::time::Duration;

use transcribe::profile::{KernelTime, Profile};

pub fn print(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{:<28} {:>9} {:>6} {:>12}  limit", "kernel", "ms", "share", "rate")?;
    let mut line = |name: &str, time: Duration, limit: Option<(usize, f64, &str)>| {
        let ms = 1e3 * time.as_secs_f64();
        let share = 100.0 * time.div_duration_f64(profile.time);
        write!(out, "{name:<28} {ms:>9.1} {share:>5.1}%")?;
        if let Some((done, limit, unit)) = limit.filter(|limit| limit.0 > 0) {
            let rate = done as f64 / time.as_secs_f64();
            write!(
                out,
                " {:>6.0} {unit:<5}  {:.0}% of {:.0}",
                rate / 1e9,
                100.0 * rate / limit,
                limit / 1e9
            )?;
        }
        writeln!(out)
    };
    for KernelTime { name, in_steps, time, arithmetic, operations, peak, bytes } in &profile.kernels {
        let kind = if *operations > 0 { format!(", {arithmetic:?}").to_lowercase() } else { String::new() };
        match in_steps {
            true => line(&format!("step {name}{kind}"), *time, Some((*bytes, profile.bandwidth, "GB/s")))?,
            false => line(&format!("{name}{kind}"), *time, Some((*operations, *peak, "Gop/s")))?,
        }
    }
    let bytes = profile.kernels.iter().filter(|kernel| kernel.in_steps).map(|kernel| kernel.bytes).sum();
    let name = format!("whole steps, {} MB each", profile.step_bytes / 1_000_000);
    line(&name, profile.step_time, Some((bytes, profile.bandwidth, "GB/s")))?;
    let within: Duration = profile.kernels.iter().map(|kernel| kernel.time).sum();
    line("outside kernels", profile.time.saturating_sub(within), None)
}
