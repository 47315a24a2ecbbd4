//! `serve`: load the models, and hand them to the library's server.

use std::net::SocketAddr;

use anyhow::Result;
use transcribe::Model;
use transcribe::server::{self, Config};

use crate::args::{Misuse, ServeArgs, resolve};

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
