//! Reading other formats through the `ffmpeg` on the PATH.
//!
//! It gets the input as its stdin, and may open only formats that name no other file. It writes PCM in
//! Matroska, so that its times go through the same [`Decoder`] as any file's.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use symphonia::core::io::MediaSource;
use tempfile::NamedTempFile;

use super::decoded::{Damage, Sound};
use super::decoder::{Clock, Decoder};
use super::ending::{self, MISSING};
use super::ffmpeg_log::{Listing, Watcher};
use super::format::Format;
use super::matroska::Files;
use super::mp4::Movie;
use super::ogg;
use super::source::{Source, read_failure};
use super::timeline::{LONGEST_HOLE, SLACK, origin};
use super::tracks::Track;
use crate::error::{Error, Result, ensure};
use crate::time::SAMPLE_RATE;

/// No playlist, such as `hls`, `dash` or `concat`, may join these.
const DEMUXERS: &str = "aac,ac3,act,aiff,amr,ape,asf,au,avi,caf,dhav,dsf,dss,dts,dtshd,dv,eac3,flac,flv,g722,gsm,\
    ilbc,ircam,live_flv,loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,\
    truehd,tta,voc,w64,wav,wtv,wv,xwma";
/// ffmpeg's protocols and address for a file on stdin, in which it has to seek.
const FILE_ON_STDIN: [&str; 2] =
    if cfg!(unix) { ["file", "file:/dev/stdin"] } else { ["cache,pipe", "cache:pipe:0"] };
/// A larger AVI file has several indexes, and ffmpeg would stop at one that is missing.
const PLAIN_AVI: u64 = 1 << 30;
/// WMA has no pauses, but its times are off by up to this many seconds.
const ASF_SLACK: f64 = 0.25;

/// `number` counts the audio tracks of the `listing` from 1.
pub fn decode(source: &Source, format: Format, listing: &Listing, number: usize) -> Result<Sound> {
    let Some(track) = listing.tracks.get(number - 1) else {
        return Err(Error::Audio("ffmpeg finds no such sound in it".into()));
    };
    let movie = (format == Format::Mp4).then(|| Movie::read(source).ok()).flatten();
    let is_ogg_cut = listing.demuxer == "ogg"
        && source.is_seekable()
        && !ogg::ends_whole(source.clone()).map_err(read_failure)?;
    let flaw = movie.as_ref().and_then(|movie| movie.flaw).or(is_ogg_cut.then_some(MISSING));
    // ffmpeg counts from the first packet, and players of these formats do not.
    let offset = match movie {
        Some(movie) if !movie.is_fragmented() => listing.start,
        _ if matches!(format, Format::Matroska | Format::Mp4) => listing.start - origin(listing.start),
        _ => 0.0,
    };
    let before = input_options(listing, track, source);
    let after = output_options(listing, track, offset);

    let damage = Damage::default();
    // In a file, the log can be read up to date without waiting, and so without a thread.
    let log = NamedTempFile::new().and_then(|log| Ok((log.reopen()?, log.into_file())));
    let (log_reader, log_writer) = log.map_err(Error::in_temporary_file)?;
    let output = Output {
        watcher: Watcher::new(listing, track, source.is_seekable()),
        process: Process::start(source, format, &before, &after, log_writer.into())?,
        source: source.clone(),
        log: BufReader::new(log_reader),
        line: Vec::new(),
        damage: damage.clone(),
    };
    let files = Files::new(output, Vec::new(), damage.clone());
    let failure = |error: Error| {
        let cause = damage.take().map_or_else(|| error.to_string(), |finding| finding.cause);
        Error::Audio(format!("ffmpeg cannot decode it ({cause})"))
    };
    let mut decoder = Decoder::of_files(files, &Track::new(0), damage.clone()).map_err(failure)?;
    decoder.duration = listing.duration;
    let decoder = match listing.demuxer.as_str() {
        "asf" if !listing.has_video => decoder.with_clock(Clock::FromZero, ASF_SLACK).without_pauses(),
        _ => decoder.with_clock(Clock::FromZero, SLACK),
    };
    Ok(decoder.start().map_err(failure)?.ending_with(flaw))
}

fn input_options(listing: &Listing, track: &Track, source: &Source) -> String {
    // In an MPEG stream, a longer jump of the times is no pause.
    let mut options = format!("-dts_delta_threshold {LONGEST_HOLE}");
    if matches!(track.codec.as_deref(), Some("ac3" | "eac3")) {
        options += " -err_detect crccheck";
    }
    if listing.demuxer == "avi" && source.len() < PLAIN_AVI {
        // By its index: otherwise ffmpeg passes over damage in silence.
        options += " -fflags +sortdts";
    }
    options
}

fn output_options(listing: &Listing, track: &Track, offset: f64) -> String {
    let mut options = format!(
        "-map 0:a:{} -ar {SAMPLE_RATE} -c:a pcm_f32le -map_metadata -1 -map_chapters -1 \
         -output_ts_offset {} -f matroska pipe:1",
        track.number - 1,
        offset.max(0.0)
    );
    if listing.has_video && (listing.is_mpeg() || ["flv", "mxf"].contains(&listing.demuxer.as_str())) {
        // ffmpeg counts times from the tracks that are used, and sees a cut only in those.
        options += " -map 0:v:0 -c copy -f null -";
    }
    options
}

/// Asks ffmpeg what the input holds.
pub fn probe(source: &Source, format: Format) -> Result<Listing> {
    if !format.can_stream() || ending::stated_len(&source.start()?).is_some() {
        source.spool()?;
    }
    let mut process = Process::start(source, format, "", "", Stdio::piped())?;
    let mut log = Vec::new();
    if let Some(stderr) = &mut process.child.stderr {
        stderr.read_to_end(&mut log).map_err(cannot_run)?;
    }
    process.child.wait().map_err(cannot_run)?;
    // The next reader must not lose any bytes to this one's thread.
    process.feeder.take().map(JoinHandle::join);
    let listing = Listing::parse(&String::from_utf8_lossy(&log));
    ensure!(!listing.demuxer.is_empty(), Audio, "ffmpeg cannot read it ({})", listing.failure);
    Ok(listing)
}

fn cannot_run(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => {
            Error::Audio("install ffmpeg on the PATH, which may be able to read it".into())
        }
        _ => Error::Runtime(format!("cannot run ffmpeg: {error}")),
    }
}

/// Dropping it kills ffmpeg. If this process is killed itself, ffmpeg ends at its next write.
struct Process {
    child: Child,
    feeder: Option<JoinHandle<()>>,
}

impl Process {
    /// `before` are the options of the input, and `after` all that follows it.
    fn start(source: &Source, format: Format, before: &str, after: &str, log: Stdio) -> Result<Self> {
        let file = source.file()?;
        let [protocols, address] = if file.is_some() { FILE_ON_STDIN } else { ["pipe", "pipe:0"] };
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command
            .args(["-protocol_whitelist", protocols, "-format_whitelist", DEMUXERS])
            .args(before.split_whitespace());
        if file.is_some() {
            // An MPEG stream has no list of tracks, and sound may start late in it.
            command.args(["-analyzeduration", "60M", "-probesize", "100M"]);
        }
        if let Format::Headerless(name) = format {
            command.args(["-f", name]);
        }
        command.args(["-i", address]).args(after.split_whitespace());
        command.env_remove("FFREPORT").env("AV_LOG_FORCE_NOCOLOR", "1");
        command.stdin(file.map_or_else(Stdio::piped, Stdio::from)).stdout(Stdio::piped()).stderr(log);
        // Ctrl-C is ours to handle: to ffmpeg it would look like the end of the file.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = Self { child: command.spawn().map_err(cannot_run)?, feeder: None };
        if let Some(mut stdin) = process.child.stdin.take() {
            let mut source = source.clone();
            let feeder = thread::Builder::new().spawn(move || drop(io::copy(&mut source, &mut stdin)));
            process.feeder = Some(feeder.map_err(cannot_run)?);
        }
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// ffmpeg's stdout. Damage is reported before the samples that follow it are given.
struct Output {
    process: Process,
    source: Source,
    log: BufReader<File>,
    /// What there is of the log's last line.
    line: Vec<u8>,
    watcher: Watcher,
    damage: Damage,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let child = &mut self.process.child;
        let count = child.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))?;
        let status = child.stdout.take_if(|_| count == 0).map(|_| child.wait()).transpose()?;
        while self.log.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            if let Some(finding) = self.watcher.complaint(&String::from_utf8_lossy(&self.line)) {
                self.damage.add(finding);
            }
            self.line.clear();
        }
        match status {
            Some(status) if !status.success() => self.damage.report(&format!("ffmpeg ended with {status}")),
            Some(_) if !self.watcher.has_seen_output() => {
                self.damage.report("or else ffmpeg's log was lost, as when the temporary folder is full");
            }
            Some(_) => ending::flaw(&self.source)
                .map_err(io::Error::other)?
                .into_iter()
                .for_each(|flaw| self.damage.report(flaw)),
            None => {}
        }
        Ok(count)
    }
}
