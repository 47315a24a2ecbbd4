//! `transcribe-cli`: a thin layer over the library. Each subcommand has a file, and `run` is the
//! main command. Their errors end here, as one line on stderr and the exit status.

mod args;
mod bench;
mod format;
mod inputs;
mod inspect;
mod live;
#[cfg(feature = "microphone")]
mod microphone;
mod models;
mod output_folder;
mod packet_reader;
mod printer;
mod profile;
mod progress;
mod run;
mod saving;
#[cfg(feature = "server")]
mod serve;
mod text_files;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use transcribe::Gguf;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = if cli.quiet { Level::ERROR } else { Level::INFO };
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .without_time()
        .with_target(false)
        .with_level(false)
        // It would report a full or closed stderr on stderr, and panic.
        .log_internal_errors(false)
        .finish()
        // The libraries beneath us report through their errors.
        .with(Targets::new().with_target("transcribe", level))
        .init();
    match execute(cli) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            // A reader that has had enough, such as `head`, needs no message.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
            {
                tracing::error!("error: {error:#}");
            }
            ExitCode::from(if error.is::<args::Misuse>() { 2 } else { 1 })
        }
    }
}

/// Whether all went well. What did not has been reported.
fn execute(cli: Cli) -> anyhow::Result<bool> {
    match cli.command {
        None => return run::transcribe(&cli.run, None),
        Some(Command::Bench(args)) => return bench::bench(&args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "transcribe-cli", &mut script);
            io::stdout().write_all(&script)?;
        }
        Some(Command::Listen(args)) => return run::listen(&args),
        #[cfg(feature = "server")]
        Some(Command::Serve(args)) => serve::serve(args)?,
        Some(Command::Models { command }) => models::models(command)?,
        Some(Command::Gates(args)) => verify::gates(&args)?,
        Some(Command::Inspect { model, tensors }) => inspect::inspect(&args::resolve(&model)?, tensors)?,
        Some(Command::Quantize { input, output, quant }) => {
            transcribe::quantize(&Gguf::open(input)?, &output, quant)?
        }
    }
    Ok(true)
}
