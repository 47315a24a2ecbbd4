//! Parsing the command line, with a short help of our own, and messages for habits from other programs.

use std::ffi::OsString;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use super::args::Cli;

/// It fits 24 lines of 80 columns.
const SHORT_HELP: &str = "\
Speech to text on your own machine.

  transcribe-cli talk.m4a                         text, with the default model
  transcribe-cli -m turbo film.mkv -o film.srt    subtitles
  transcribe-cli calls/ --output-dir out          a file for each recording
  transcribe-cli --diarize interview.m4a          who said what

  -m, --model MODEL      a name such as base or turbo, or a GGUF file
  -l, --language LANG    what is spoken, such as de, German or zh-Hant
  -t, --translate        into English
  -o, --output FILE      also write .txt, .srt, .vtt, .tsv or .json; repeatable
      --output-dir DIR   write a file for each recording there
      --format FORMAT    txt, srt, vtt, tsv or json
      --times            start each paragraph with its time
      --speakers N       how many people speak, if you know
      --vocabulary TERMS names to expect, separated by commas
  -q, --quiet            print no progress or notices

  transcribe-cli models    lists the models
  transcribe-cli serve     runs OpenAI's API and a web page
  transcribe-cli --help    lists every flag and command
";

/// It exits after printing the help or a usage error.
pub fn parse(args: Vec<OsString>) -> Cli {
    let mut command = Cli::command();
    if args.len() <= 1 || args.iter().any(|arg| arg == "-h") {
        command = command.override_help(SHORT_HELP);
    }
    if let Some(count) = thread_count_after_t(&args) {
        let message = format!("-t means --translate here; for threads, write --threads {count}");
        command.error(ErrorKind::InvalidValue, message).exit();
    }
    Cli::from_arg_matches(&command.get_matches_from(args)).unwrap_or_else(|error| error.exit())
}

/// whisper.cpp's `-t 4` or `-t4`, unless there is a recording of that name.
fn thread_count_after_t(args: &[OsString]) -> Option<u16> {
    let mut args = args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str());
    let attached = args.find_map(|arg| arg.strip_prefix("-t"))?;
    let value =
        if attached.is_empty() { args.next().filter(|next| !Path::new(next).exists())? } else { attached };
    value.parse().ok()
}
