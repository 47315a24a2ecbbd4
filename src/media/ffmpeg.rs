//! Having the `ffmpeg` on the PATH read what we cannot.
//!
//! It gets the input as its stdin, and may open only formats that name no other file. It writes PCM in
//! Matroska, so that its times go through the same [`Decoder`] as any file's.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use symphonia::core::io::MediaSource;

use super::decoded::{Damage, Sound};
use super::decoder::{Clock, Decoder};
use super::ffmpeg_log::{Listing, Watcher};
use super::format::{Format, stated_len};
use super::matroska::Files;
use super::mp4::Movie;
use super::source::Source;
use super::timeline::{SLACK, origin};
use super::tracks::Track;
use crate::SAMPLE_RATE;
use crate::error::{Error, Result, ensure};

/// No playlist, such as `hls`, `dash` or `concat`, may join these.
const DEMUXERS: &str = "aac,ac3,act,aiff,amr,ape,asf,au,avi,caf,dhav,dsf,dss,dts,dtshd,dv,eac3,flac,flv,g722,gsm,\
    ilbc,ircam,live_flv,loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,\
    truehd,tta,voc,w64,wav,wtv,wv,xwma";
/// ffmpeg's protocols and address for a file on stdin, in which it has to seek.
const FILE_ON_STDIN: [&str; 2] =
    if cfg!(unix) { ["file", "file:/dev/stdin"] } else { ["cache,pipe", "cache:pipe:0"] };
/// Some writers count the header's own bytes, or a byte of padding.
const LEN_SLACK: u64 = 16;
/// WMA has no pauses, but its times are off by up to this many seconds.
const ASF_SLACK: f64 = 0.25;

pub fn tracks(source: &Source, format: Format) -> Result<Vec<Track>> {
    Ok(probe(source, format)?.tracks)
}

/// `number` counts the audio tracks from 1.
pub fn decode(source: &Source, format: Format, number: usize) -> Result<Sound> {
    let listing = probe(source, format)?;
    let Some(track) = listing.tracks.get(number - 1) else {
        return Err(Error::Audio("ffmpeg finds no such sound in it".into()));
    };
    let flaw = flaw(source, format)?;
    let mut before = Vec::new();
    if matches!(track.codec.as_deref(), Some("ac3" | "eac3")) {
        before.extend(["-err_detect", "crccheck"]);
    }
    let mut after =
        format!("-map 0:a:{} -ar {SAMPLE_RATE} -c:a pcm_f32le -map_metadata -1 -map_chapters -1", number - 1);
    if matches!(format, Format::Matroska | Format::Mp4) && listing.start > 0.0 {
        // ffmpeg would count from the first packet.
        after += &format!(" -output_ts_offset {}", listing.start - origin(listing.start));
    }
    after += " -f matroska pipe:1";
    if listing.is_mpeg() {
        // Times count from the start of the tracks that are used, so the video has to be.
        after += " -map 0:v:0? -c copy -frames:v 1 -f null -";
    }

    let damage = Damage::default();
    let mut watcher = Watcher::new(&listing, track, source.is_seekable());
    let reporter = damage.clone();
    let mut process = Process::start(source, format, &before, &after)?;
    process
        .watch(move |line| watcher.complaint(line).into_iter().for_each(|cause| reporter.report(cause)))?;
    let files = Files::new(Output { process, damage: damage.clone() }, Vec::new(), damage.clone());
    let failure = |error: Error| {
        let cause = damage.take().unwrap_or_else(|| error.to_string());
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

/// Why the file is not whole, if its structure shows that.
fn flaw(source: &Source, format: Format) -> Result<Option<&'static str>> {
    if format == Format::Mp4 {
        return Ok(Movie::read(source).ok().and_then(|movie| movie.flaw));
    }
    let lens = stated_len(&source.start()?).zip(source.byte_len());
    Ok(lens.filter(|&(stated, len)| stated > len + LEN_SLACK).map(|_| "it ends before its header says"))
}

fn probe(source: &Source, format: Format) -> Result<Listing> {
    // A live stream is passed on as it comes. Any other may need seeking.
    if matches!(format, Format::Mp4 | Format::Caf | Format::Unknown) || stated_len(&source.start()?).is_some()
    {
        source.spool()?;
    }
    let mut process = Process::start(source, format, &[], "")?;
    let mut log = Vec::new();
    process
        .child
        .stderr
        .take()
        .map(|mut stderr| stderr.read_to_end(&mut log))
        .transpose()
        .map_err(cannot_run)?;
    process.child.wait().map_err(cannot_run)?;
    // The next reader must not lose any bytes to this one's thread.
    process.feeder.take().map(JoinHandle::join);
    let listing = Listing::parse(&String::from_utf8_lossy(&log));
    ensure!(!listing.demuxer.is_empty(), Audio, "ffmpeg cannot read it ({})", listing.failure);
    Ok(listing)
}

fn cannot_run(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::Audio("install ffmpeg, on the PATH, to have it read".into()),
        _ => Error::Runtime(format!("cannot run ffmpeg: {error}")),
    }
}

/// Dropping it kills ffmpeg. If this process is killed itself, ffmpeg ends at its next write.
struct Process {
    child: Child,
    feeder: Option<JoinHandle<()>>,
    watcher: Option<JoinHandle<()>>,
}

impl Process {
    /// `before` are the options of the input, and `after` all that follows it.
    fn start(source: &Source, format: Format, before: &[&str], after: &str) -> Result<Self> {
        let file = source.file()?;
        let [protocols, address] = if file.is_some() { FILE_ON_STDIN } else { ["pipe", "pipe:0"] };
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command.args(["-protocol_whitelist", protocols, "-format_whitelist", DEMUXERS]).args(before);
        if let Format::Headerless(name) = format {
            command.args(["-f", name]);
        }
        command.args(["-i", address]).args(after.split_whitespace());
        command.env_remove("FFREPORT").env("AV_LOG_FORCE_NOCOLOR", "1");
        command
            .stdin(file.map_or_else(Stdio::piped, Stdio::from))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Ctrl-C is ours to handle: to ffmpeg it would look like the end of the file.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = Self { child: command.spawn().map_err(cannot_run)?, feeder: None, watcher: None };
        if let Some(mut stdin) = process.child.stdin.take() {
            let mut source = source.clone();
            process.feeder = Some(spawn(move || drop(io::copy(&mut source, &mut stdin)))?);
        }
        Ok(process)
    }

    fn watch(&mut self, mut take_line: impl FnMut(&str) + Send + 'static) -> Result<()> {
        let lines =
            self.child.stderr.take().into_iter().flat_map(|stderr| BufReader::new(stderr).split(b'\n'));
        let lines = lines.map_while(io::Result::ok);
        self.watcher =
            Some(spawn(move || lines.for_each(|line| take_line(&String::from_utf8_lossy(&line))))?);
        Ok(())
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().spawn(work).map_err(cannot_run)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// ffmpeg's stdout. By its end, all damage has been reported.
struct Output {
    process: Process,
    damage: Damage,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Process { child, watcher, .. } = &mut self.process;
        let count = child.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))?;
        if count == 0
            && let Some(watcher) = watcher.take()
        {
            let _ = watcher.join();
            let status = child.wait()?;
            if !status.success() {
                self.damage.report(&format!("ffmpeg ended with {status}"));
            }
        }
        Ok(count)
    }
}
