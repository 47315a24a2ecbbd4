//! `gates`: each tensor's error against its bound.

use std::io::{self, Write};

use anyhow::{Result, bail};
use transcribe::Error;
use transcribe::gates::{Goldens, Verdict};

use super::args::{GatesArgs, Misuse};
use super::resolving::resolve;

pub fn gates(args: &GatesArgs) -> Result<()> {
    let model = resolve(args.engine.model.as_deref().ok_or(Misuse("name the model with -m".into()))?)?;
    let goldens = match Goldens::open(&args.dir, args.audio.as_deref(), args.tolerances.as_deref()) {
        Err(Error::Audio(reason)) if args.audio.is_none() => bail!("{reason}; pass --audio"),
        opened => opened?,
    };
    let report = goldens.check(&model, args.engine.machine.placement()?, &args.engine.machine.options())?;
    let out = &mut io::stdout().lock();
    writeln!(out, "{:<26} {:>9} {:>9}  {:>10} {:>9}", "gate", "max error", "bound", "mean error", "bound")?;
    for verdict @ Verdict { name, error, bound } in &report.verdicts {
        let mark = if verdict.passed() { "ok" } else { "FAIL" };
        match error {
            Ok(error) => writeln!(
                out,
                "{name:<26} {:>9.1e} {:>9.1e}  {:>10.1e} {:>9.1e}  {mark}",
                error.max_abs, bound.max_abs, error.mean_abs, bound.mean_abs
            )?,
            Err(problem) => writeln!(out, "{name:<26} {problem:<41}  {mark}")?,
        }
    }
    if let Some([ours, theirs]) = &report.other_words {
        writeln!(out, "transcript: {ours}\nreference:  {theirs}")?;
    }
    match report.first_drift() {
        Some(name) => bail!("the first to drift is {name}"),
        None if report.verdicts.is_empty() => bail!("the goldens and the model have no gate in common"),
        None => Ok(writeln!(out, "all {} gates pass", report.verdicts.len())?),
    }
}
