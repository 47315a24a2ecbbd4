//! `serve`: load the models, and hand them to the library's server.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use transcribe::Model;
use transcribe::server::{self, Config};

use crate::args::{MachineArgs, Misuse, resolve};

#[derive(clap::Args)]
pub struct ServeArgs {
    /// A GGUF file or a published name; give it again for more. The first is the default
    #[arg(short, long, required = true)]
    model: Vec<PathBuf>,
    /// 0 picks a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The address to listen on; any but loopback needs an API key
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// What clients must send as their bearer token
    #[arg(long, value_name = "KEY", env = "TRANSCRIBE_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// A host name to answer to, besides localhost and IP addresses
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// The largest upload
    #[arg(long, value_name = "MB", default_value_t = 8_000)]
    max_upload_mb: u32,
    /// The longest recording
    #[arg(long, value_name = "HOURS", default_value_t = 24.0)]
    max_hours: f64,
    /// Uploads that may be running or waiting
    #[arg(long, value_name = "N", default_value_t = 64)]
    max_requests: u16,
    /// Live sessions that may be open
    #[arg(long, value_name = "N", default_value_t = 16)]
    max_live: u16,
    #[command(flatten)]
    machine: MachineArgs,
}

pub fn serve(args: ServeArgs) -> Result<()> {
    let config = Config {
        address: SocketAddr::new(args.host, args.port),
        api_key: args.api_key,
        hosts: args.allow_host,
        max_upload: u64::from(args.max_upload_mb) * 1_000_000,
        max_duration: args.max_hours * 3600.0,
        max_requests: args.max_requests.into(),
        max_live: args.max_live.into(),
        session: args.machine.options(),
    };
    config.check().map_err(|error| Misuse(format!("{error}; set TRANSCRIBE_API_KEY or --api-key")))?;
    let placement = args.machine.placement()?;
    let models = args
        .model
        .iter()
        .map(|model| Ok(Model::load_with(resolve(model)?, placement)?))
        .collect::<Result<_>>()?;
    Ok(server::serve(models, config, |address| eprintln!("listening on http://{address}"))?)
}
