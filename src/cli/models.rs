//! `models`: the published models, and the cache that holds them.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use transcribe::hub::{Hub, Remote, published};

use crate::args::ModelsCommand;

pub fn models(command: Option<ModelsCommand>) -> Result<()> {
    let hub = Hub::from_env();
    let out = &mut io::stdout().lock();
    match command.unwrap_or(ModelsCommand::List) {
        ModelsCommand::List => {
            for model in published() {
                let size = |preset: &&str| {
                    Some(format!(
                        "{preset} ({} MB)",
                        hub.cached(&model.remote(preset))?.metadata().ok()?.len() / 1_000_000
                    ))
                };
                let cached = model.presets.iter().filter_map(size).collect::<Vec<_>>().join(", ");
                let downloaded = (!cached.is_empty()).then(|| format!("downloaded: {cached}"));
                let terms = model.remote("").terms().map(|_| "non-commercial".to_owned());
                let note = Vec::from_iter(terms.into_iter().chain(downloaded)).join("; ");
                writeln!(
                    out,
                    "{}",
                    format!("{:<28} {:<36} {note}", model.name, model.presets.join(" ")).trim_end()
                )?;
            }
        }
        ModelsCommand::Pull { names } => {
            for name in names {
                writeln!(
                    out,
                    "{}",
                    hub.fetch(&Remote::named(&name)?, crate::progress::download(name))?.display()
                )?;
            }
        }
        ModelsCommand::Remove { names } => {
            for name in names {
                ensure!(hub.remove(&Remote::named(&name)?)?, "{name} is not downloaded");
            }
        }
    }
    Ok(())
}
