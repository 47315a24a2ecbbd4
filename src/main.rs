//! The binary. The Python package has the same command line without it.

fn main() -> std::process::ExitCode {
    transcribe::cli::main(std::env::args_os()).into()
}
