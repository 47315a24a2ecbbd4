//! `serve`: load the models, and hand them to the library's server.

use std::net::SocketAddr;

use anyhow::Result;
use transcribe::server::{self, Config};
use transcribe::{Model, Options};

use super::args::{Misuse, ServeArgs};
use super::resolving::{resolve, resolve_default, resolve_speaker_model};

pub fn serve(args: ServeArgs) -> Result<()> {
    let config = Config {
        address: SocketAddr::new(args.host, args.port),
        api_key: args.api_key,
        hosts: args.allow_host,
        origins: args.allow_origin,
        wyoming: args.wyoming_port.map(|port| SocketAddr::new(args.wyoming_host, port)),
        max_upload: u64::from(args.max_upload_mb) * 1_000_000,
        max_duration: args.max_hours * 3600.0,
        max_requests: args.max_requests.into(),
        max_live: args.max_live.into(),
        session: args.machine.options(),
    };
    let hint = if config.lacks_key() { "; set TRANSCRIBE_API_KEY or --api-key" } else { "" };
    config.check().map_err(|error| Misuse(format!("{error}{hint}")))?;
    crate::ggml::return_freed_memory();
    let placement = args.machine.placement()?;
    let files = match args.model.is_empty() {
        true => vec![resolve_default(&Options::default())?],
        false => args.model.iter().map(|model| resolve(model)).collect::<Result<_>>()?,
    };
    let models: Vec<_> =
        files.iter().map(|file| Model::load_with(file, placement)).collect::<Result<_, _>>()?;
    if args.diarize || args.speaker_model.is_some() {
        let file = resolve_speaker_model(args.speaker_model.as_deref())?;
        models.iter().try_for_each(|model| model.load_speaker_model(&file))?;
    }
    Ok(server::serve(models, config, |address| eprintln!("listening on http://{address}"))?)
}
