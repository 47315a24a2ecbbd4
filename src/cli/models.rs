//! `models`: the published models, and the cache that holds them.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use transcribe::hub::{Hub, Published, SPEAKER_MODEL, published};

use super::args::ModelsCommand;
use super::resolving::resolve;

pub fn models(command: Option<ModelsCommand>) -> Result<()> {
    let hub = Hub::from_env();
    let out = &mut io::stdout().lock();
    match command.unwrap_or(ModelsCommand::List) {
        ModelsCommand::List => list(&hub, out)?,
        ModelsCommand::Pull { names } => {
            for name in names {
                writeln!(out, "{}", resolve(name.as_ref())?.display())?;
            }
        }
        ModelsCommand::Remove { names } => {
            for name in names {
                ensure!(hub.forget(name.as_ref())?, "{name} is not downloaded");
            }
        }
    }
    Ok(())
}

fn list(hub: &Hub, out: &mut impl Write) -> io::Result<()> {
    let mut row = |name: &str, size: &str, languages: &str, license: &str, note: &str| {
        writeln!(out, "{name:<27} {size:>5}  {languages:<17} {license:<18} {note}")
    };
    row("Name", "MB", "Languages", "Licence", "Good for")?;
    for model in published() {
        let downloaded = downloaded(hub, &model);
        let note = match downloaded.is_empty() {
            true => model.good_for.to_owned(),
            false => format!("{}; downloaded: {}", model.good_for, downloaded.join(", ")),
        };
        row(&model.name, &model.megabytes.to_string(), model.languages, model.license, &note)?;
    }
    let is_downloaded = hub.resolve_cached(SPEAKER_MODEL.as_ref()).is_ok_and(|file| file.is_some());
    let note = if is_downloaded { "--diarize takes it; downloaded" } else { "--diarize takes it" };
    row(SPEAKER_MODEL, "15", "any", "Apache 2.0", note)
}

/// The model's presets that are in the cache, with their sizes.
fn downloaded(hub: &Hub, model: &Published) -> Vec<String> {
    let describe = |preset: &&str| {
        let file = hub.resolve_cached(format!("{}:{preset}", model.name).as_ref()).ok()??;
        Some(format!("{preset} ({} MB)", file.metadata().ok()?.len() / 1_000_000))
    };
    model.presets.iter().filter_map(describe).collect()
}
