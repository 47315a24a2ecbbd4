//! `bench`: warm timings, from samples in memory to text.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use transcribe::{
    Audio, Error, Options, SAMPLE_RATE, Session, StreamEvent, StreamOptions, Timings, Transcript, output,
    profile,
};

use super::args::BenchArgs;
use super::printer::milliseconds;

struct Run {
    time: Duration,
    transcript: Transcript,
    /// A stream's, each with how much audio had been fed, and when it would have come in real time.
    events: Vec<Value>,
}

fn stream(session: &mut Session, options: &Options, samples: &[f32], chunk_ms: usize) -> Result<Run> {
    let mut stream = session.stream(options, &StreamOptions::default())?;
    let rate = f64::from(SAMPLE_RATE);
    let mut run = Run { time: Duration::ZERO, transcript: Transcript::default(), events: Vec::new() };
    let mut clock = 0.0;
    for chunk in samples.chunks(chunk_ms * SAMPLE_RATE as usize / 1000).chain([&[][..]]) {
        let started = Instant::now();
        let events = if chunk.is_empty() { stream.finish() } else { stream.feed(chunk) }?;
        let spent = started.elapsed();
        run.time += spent;
        run.transcript.duration += chunk.len() as f64 / rate;
        clock = run.transcript.duration.max(clock) + spent.as_secs_f64();
        for event in events {
            run.events.push(
                json!({ "event": output::stream_json(&event), "fed": run.transcript.duration, "at": clock, "ms": milliseconds(spent) }),
            );
            if let StreamEvent::Final(segment) = event {
                run.transcript.push(segment);
            }
        }
    }
    run.transcript.timings = stream.timings();
    Ok(run)
}

/// Times each recording, and prints its line.
fn time_all(args: &BenchArgs, session: &mut Session, options: &Options) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for path in &args.audio {
        let samples = &read(path)?;
        let own =
            (0..args.repeat).map(|_| time(args, session, options, samples)).collect::<Result<Vec<_>>>()?;
        let Transcript { text, duration, gaps, .. } = &own[0].transcript;
        gaps.iter().for_each(|gap| tracing::error!("error: {}: incomplete {gap}", path.display()));
        if args.json {
            let row = json!({ "file": path.to_string_lossy(), "text": text, "seconds": duration, "ms": percentile(&own, 50), "events": own[0].events });
            writeln!(io::stdout(), "{row}")?;
        }
        runs.extend(own);
    }
    Ok(runs)
}

fn time(args: &BenchArgs, session: &mut Session, options: &Options, samples: &[f32]) -> Result<Run> {
    if args.stream_chunk_ms > 0 {
        return stream(session, options, samples, args.stream_chunk_ms);
    }
    let audio = Audio::from_samples(samples, SAMPLE_RATE)?;
    let started = Instant::now();
    let transcript = session.transcribe(audio, options).or_else(Error::into_partial)?;
    Ok(Run { time: started.elapsed(), transcript, events: Vec::new() })
}

fn read(path: &Path) -> Result<Vec<f32>> {
    Audio::open(path).and_then(Audio::into_samples).with_context(|| path.display().to_string())
}

pub fn bench(args: &BenchArgs) -> Result<bool> {
    let started = Instant::now();
    let options = args.decoding.options()?;
    let out = &mut io::stdout();
    let mut session = args.engine.session(&options)?;
    args.decoding.load_speaker_model(session.model(), &options)?;
    let load_time = started.elapsed();
    let mut warm_up = read(&args.audio[0])?;
    warm_up.truncate(2 * SAMPLE_RATE as usize);
    time(args, &mut session, &options, &warm_up)?;
    drop(warm_up);
    let work = |session: &mut Session| time_all(args, session, &options);
    let (runs, profile) = match args.profile {
        true => profile::measure(&mut session, work).map(|(runs, profile)| (runs, Some(profile)))?,
        false => (work(&mut session), None),
    };
    let runs = runs?;

    let mean = |of: &dyn Fn(&Run) -> Duration| {
        milliseconds(runs.iter().map(of).sum::<Duration>() / runs.len() as u32)
    };
    let stage = |of: fn(&Timings) -> Duration| mean(&|run| of(&run.transcript.timings));
    let spent: f64 = runs.iter().map(|run| run.time.as_secs_f64()).sum();
    let duration: f64 = runs.iter().map(|run| run.transcript.duration).sum();
    let summary = json!({
        "model": session.model().name(),
        "backend": session.model().backend().name(),
        "kernels": session.model().kernels(),
        "threads": session.threads(),
        "runs": runs.len(),
        "load_ms": milliseconds(load_time),
        "mean_ms": mean(&|run| run.time),
        "p50_ms": percentile(&runs, 50),
        "p95_ms": percentile(&runs, 95),
        "first_token_ms": stage(|timings| timings.first_token.unwrap_or_default()),
        "mel_ms": stage(|timings| timings.mel),
        "encode_ms": stage(|timings| timings.encode),
        "decode_ms": stage(|timings| timings.decode),
        "speakers_ms": stage(|timings| timings.speakers),
        "tokens": runs.iter().map(|run| run.transcript.timings.tokens).sum::<usize>() / runs.len(),
        "reused_tokens": runs.iter().map(|run| run.transcript.timings.reused_tokens).sum::<usize>() / runs.len(),
        "real_time_factor": (spent / duration * 1e5).round() / 1e5,
        "peak_memory_mb": peak_memory_mb(),
    });
    if args.json {
        writeln!(out, "{summary}")?;
    } else {
        for (name, value) in summary.as_object().into_iter().flatten() {
            writeln!(out, "{name:<17} {}", value.to_string().trim_matches('"'))?;
        }
    }
    profile.map_or(Ok(()), |profile| super::profile::print(&profile, out))?;
    Ok(runs.iter().all(|run| run.transcript.gaps.is_empty()))
}

/// By nearest rank, in milliseconds.
fn percentile(runs: &[Run], percent: usize) -> f64 {
    let mut times: Vec<_> = runs.iter().map(|run| run.time).collect();
    times.sort();
    milliseconds(times[(times.len() * percent).div_ceil(100) - 1])
}

/// Known on Linux only.
fn peak_memory_mb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024 / 1_000_000)
}
