//! `transcribe-cli`: a thin layer over the library. Each subcommand has a file, and `run` is the
//! main command. Their errors end here, as one line on stderr and the exit status.

mod args;
mod bench;
mod format;
mod help;
mod inputs;
mod inspect;
mod live;
#[cfg(feature = "microphone")]
mod microphone;
mod models;
mod options;
mod output_folder;
mod packet_reader;
mod printer;
mod profile;
mod progress;
mod resolving;
mod results;
mod run;
mod saving;
#[cfg(feature = "server")]
mod serve;
mod text_files;
mod text_printer;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};

use args::{Cli, Command};
use clap::CommandFactory;
pub use inputs::{may_be_recording, recordings_in};
pub use text_files::decode_text;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use transcribe::Gguf;

/// Runs a command line, and returns its exit status. It is for a process of its own: it prints, handles
/// signals, and may exit.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = help::parse(args.into_iter().collect());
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
    // Under Python, nothing else flushes it.
    match execute(cli).and_then(|is_whole| Ok(io::stdout().flush().map(|()| is_whole)?)) {
        Ok(true) => 0,
        Ok(false) => 1,
        Err(error) => {
            // A reader that has had enough, such as `head`, needs no message.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
            {
                tracing::error!("error: {error:#}");
            }
            if error.is::<args::Misuse>() { 2 } else { 1 }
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
        Some(Command::Inspect { model, tensors }) => inspect::inspect(&resolving::resolve(&model)?, tensors)?,
        Some(Command::Quantize { input, output, quant }) => {
            transcribe::quantize(&Gguf::open(input)?, &output, quant)?
        }
    }
    Ok(true)
}
