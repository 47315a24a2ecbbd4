//! Reading ffmpeg's log, whose lines are `[CONTEXT @ ADDRESS] [LEVEL] TEXT`, with any number of contexts.

use super::decoded::Finding;
use super::tracks::Track;

/// A demuxer that says one of these has met damage. It says other things of healthy headers too.
const DAMAGE: [&str; 3] = ["File ended prematurely", "EBML", "Packet mismatch"];

struct Line<'a> {
    /// The innermost one, without its address.
    context: &'a str,
    level: &'a str,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn parse(mut text: &'a str) -> Option<Self> {
        let mut context = "";
        loop {
            let (tag, rest) = text.strip_prefix('[')?.split_once("] ")?;
            match tag.split_once(" @ ") {
                Some((name, _)) => context = name,
                None => return Some(Self { context, level: tag, text: rest.trim() }),
            }
            text = rest;
        }
    }

    fn is_error(&self) -> bool {
        matches!(self.level, "error" | "fatal" | "panic")
    }
}

/// What ffmpeg says of its input.
#[derive(Default)]
pub struct Listing {
    /// Empty if it cannot be read, and then `failure` says why.
    pub demuxer: String,
    pub failure: String,
    /// In seconds.
    pub start: f64,
    pub duration: Option<f64>,
    pub tracks: Vec<Track>,
    pub has_video: bool,
}

impl Listing {
    pub fn parse(log: &str) -> Self {
        let mut listing = Self::default();
        for line in log.lines().filter_map(Line::parse) {
            if line.text.starts_with("Format not on whitelist") {
                listing.failure = "it is a playlist, or holds no sound".into();
            } else if line.is_error() && listing.failure.is_empty() {
                listing.failure = "it is damaged, or is not a recording".into();
            } else if let Some(input) = line.text.strip_prefix("Input #0, ") {
                listing.demuxer = input.split(", from").next().unwrap_or_default().into();
            } else if let Some(times) = line.text.strip_prefix("Duration: ") {
                let mut parts = times.split(", ");
                let mut clock = parts.next().unwrap_or_default().split(':');
                listing.duration =
                    clock.try_fold(0.0, |sum, part| Some(60.0 * sum + part.parse::<f64>().ok()?));
                listing.start =
                    parts.find_map(|part| part.strip_prefix("start: ")?.parse().ok()).unwrap_or(0.0);
            } else if let Some(stream) = line.text.strip_prefix("Stream #0:") {
                listing.has_video |= stream.contains(": Video: ") && !stream.contains("(attached pic)");
                listing.tracks.extend(audio_track(stream));
            }
        }
        // A stream is listed under each programme that has it.
        listing.tracks.sort_by_key(|track| track.id);
        listing.tracks.dedup_by_key(|track| track.id);
        listing.tracks.iter_mut().zip(1..).for_each(|(track, number)| track.number = number);
        listing
    }

    /// Whether it is a transport or a program stream, which can start anywhere.
    pub fn is_mpeg(&self) -> bool {
        self.demuxer.starts_with("mpeg")
    }
}

/// From `1[0x101](ger): Audio: ac3, 48000 Hz, mono (default)`.
fn audio_track(stream: &str) -> Option<Track> {
    let (name, details) = stream.split_once(": Audio: ")?;
    let language = name.split(['(', ')']).nth(1).unwrap_or_default();
    Some(Track {
        id: Some(name.split(['[', '(']).next()?.parse().ok()?),
        is_default: details.contains("(default)"),
        codec: details.split([' ', ',']).next().map(str::to_owned),
        ..Track::new(0).in_language(language)
    })
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Probing,
    /// Until the first frame has been decoded.
    Starting,
    Decoding,
}

/// Picks the complaints about one track from the log of a decode.
pub struct Watcher {
    stage: Stage,
    /// The stages from which errors count, and corrupt packets.
    errors_from: Stage,
    packets_from: Stage,
    demuxer: String,
    decoder: String,
    stream: String,
}

impl Watcher {
    pub fn new(listing: &Listing, track: &Track, is_seekable: bool) -> Self {
        Self {
            stage: Stage::Probing,
            // A capture of a broadcast starts within a frame.
            errors_from: if listing.is_mpeg() { Stage::Decoding } else { Stage::Starting },
            // To find the length of such a file, ffmpeg reads its end first.
            packets_from: if listing.is_mpeg() && is_seekable { Stage::Starting } else { Stage::Probing },
            demuxer: listing.demuxer.clone(),
            decoder: track.codec.clone().unwrap_or_default(),
            stream: format!("(stream = {},", track.id.unwrap_or(0)),
        }
    }

    pub fn has_seen_output(&self) -> bool {
        self.stage == Stage::Decoding
    }

    pub fn complaint(&mut self, line: &str) -> Option<Finding> {
        let line = Line::parse(line)?;
        if line.text == "Stream mapping:" {
            self.stage = Stage::Starting;
        } else if line.text.starts_with("Output #0") {
            self.stage = Stage::Decoding;
        }
        if line.text.starts_with("Packet corrupt") {
            let is_in_sound = line.text.contains(&self.stream);
            // In a WAV file of unknown length, the last packet is just short.
            let counts = self.stage >= self.packets_from && !["wav", "w64"].contains(&self.demuxer.as_str());
            return counts.then(|| Finding { cause: "a part of it is corrupt".into(), is_in_sound });
        }
        // A decoder is named as its codec is, or like "mp3float". ffmpeg's own parts are like "aist#0:1".
        let is_demuxer = line.context == self.demuxer;
        let is_ours = is_demuxer
            || line.context.is_empty()
            || [&self.decoder, "aist#", "dec:", "in#"].iter().any(|name| line.context.starts_with(name));
        let is_known = is_demuxer && DAMAGE.iter().any(|words| line.text.contains(words));
        let counts = line.is_error() && is_ours && (is_known || self.stage >= self.errors_from);
        counts.then(|| Finding { cause: "ffmpeg finds errors in it".into(), is_in_sound: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_complaints_about_the_sound_count() {
        let listing = Listing::parse(
            "[info] Input #0, mpegts, from 'pipe:0':\n\
             [info]   Duration: 01:00:17.50, start: 1.480000, bitrate: 127 kb/s\n\
             [info]   Stream #0:0[0x100]: Video: h264 (High), yuv420p\n\
             [info]   Stream #0:1[0x101](ger): Audio: ac3 (AC-3 / 0x332D4341), 48000 Hz (default)\n",
        );
        let track = &listing.tracks[0];
        assert_eq!(
            (listing.duration, track.to_string(), track.is_default),
            (Some(3617.5), "1 (ger)".into(), true)
        );
        let mut watcher = Watcher::new(&listing, track, true);
        let lines = [
            ("[mpegts @ 0x1] [warning] Packet corrupt (stream = 1, dts = 5).", false),
            ("[info] Stream mapping:", false),
            ("[ac3 @ 0x1] [error] frame sync error", false),
            ("[info] Output #0, matroska, to 'pipe:1':", false),
            ("[h264 @ 0x1] [error] non-existing PPS 0 referenced", false),
            ("[mpegts @ 0x1] [warning] Packet corrupt (stream = 0, dts = 5).", false),
            ("[mpegts @ 0x1] [warning] Packet corrupt (stream = 1, dts = 5).", true),
            ("[ac3 @ 0x1] [error] frame CRC mismatch", true),
            ("[aist#0:1/ac3 @ 0x1] [dec:ac3 @ 0x2] [error] Error submitting packet to decoder", true),
        ];
        for (line, counts) in lines {
            assert_eq!(watcher.complaint(line).is_some_and(|finding| finding.is_in_sound), counts, "{line}");
        }
    }
}
