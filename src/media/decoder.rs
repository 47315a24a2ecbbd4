//! One track of a container, decoded and placed on the timeline.

use std::collections::VecDeque;

use symphonia::core::formats;
use symphonia::core::packet::Packet;

use super::codec::Codec;
use super::decoded::{DAMAGE_REACH, Damage, Decoded, Finding, Sound};
use super::demuxer::{Demuxer, Next, guarded, seconds};
use super::format::starts_with_frame;
use super::matroska::Files;
use super::mp4::Fragment;
use super::source::end_of;
use super::timeline::{SLACK, Timeline, origin};
use super::tracks::Track;
use crate::error::Result;

/// What MP4 puts for a duration that is not known.
const UNKNOWN_TICKS: [u64; 2] = [u32::MAX as u64, u64::MAX];

/// What the times of packets count from.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    /// They are only a count of the packets, and say nothing.
    None,
    FromZero,
    FromFirstPacket,
    /// From the [`origin`] of all tracks.
    FromAnyTrack,
}

pub struct Decoder {
    /// `None` after the end.
    demuxer: Option<Demuxer>,
    /// If more Matroska files may follow.
    files: Option<Files>,
    track: formats::Track,
    codec: Codec,
    damage: Damage,
    clock: Clock,
    is_clock_set: bool,
    timeline: Timeline,
    has_pauses: bool,
    /// The latest damage, and the position until which holes are part of it.
    recent_damage: Option<(String, f64)>,
    /// An MP4 file's fragments, and by how much the current one moves its packets.
    pub fragments: VecDeque<Fragment>,
    shift: f64,
    packets: u64,
    last_packet: Box<[u8]>,
    /// In the container's seconds: what the track seems to last, what its header promises, and what was read.
    pub duration: Option<f64>,
    pub promised: Option<f64>,
    reached: f64,
    ready: VecDeque<Decoded>,
}

impl Decoder {
    pub fn new(demuxer: Demuxer, track: &Track, damage: Damage) -> Result<Self> {
        let (track, codec) = demuxer.open(track)?;
        let rate = track.codec_params.as_ref().and_then(|parameters| parameters.audio()?.sample_rate);
        let counted = track.num_frames.zip(rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
        let stated = track.duration.and_then(|ticks| seconds(track.time_base, ticks.get() as f64));
        let is_known = track.duration.is_none_or(|ticks| !UNKNOWN_TICKS.contains(&ticks.get()));
        let promised = stated.or(counted).filter(|&seconds| seconds > 0.0 && is_known);
        Ok(Self {
            duration: promised.or(demuxer.duration()).filter(|&seconds| seconds > 0.0 && is_known),
            demuxer: Some(demuxer),
            files: None,
            track,
            codec,
            damage,
            clock: Clock::None,
            is_clock_set: false,
            timeline: Timeline::new(f64::INFINITY),
            has_pauses: true,
            recent_damage: None,
            fragments: VecDeque::new(),
            shift: 0.0,
            packets: 0,
            last_packet: Box::default(),
            promised,
            reached: 0.0,
            ready: VecDeque::new(),
        })
    }

    pub fn of_files(files: Files, track: &Track, damage: Damage) -> Result<Self> {
        let demuxer = Demuxer::streaming(files.reader())?;
        Ok(Self { files: Some(files), ..Self::new(demuxer, track, damage)? })
    }

    /// Fills holes of more than `slack` seconds between packets with silence.
    pub fn with_clock(self, clock: Clock, slack: f64) -> Self {
        Self { clock, timeline: Timeline::new(slack), ..self }
    }

    /// Counts every hole as damage.
    pub fn without_pauses(self) -> Self {
        Self { has_pauses: false, ..self }
    }

    pub fn format_name(&self) -> &'static str {
        self.demuxer.as_ref().map_or("", Demuxer::name)
    }

    pub fn start(self) -> Result<Sound> {
        let duration = self.duration;
        Sound::start(self, duration)
    }

    /// Reads one packet, or comes to the end of a file. `None` after the last.
    fn advance(&mut self) -> Option<()> {
        let demuxer = self.demuxer.as_mut()?;
        match demuxer.next() {
            Next::Packet(packet) => {
                let start = demuxer.start_of(&packet);
                self.set_clock(start);
                if packet.track_id == self.track.id {
                    self.place(start);
                    self.decode(packet, start);
                }
            }
            Next::NewTracks => self.go_on(None),
            Next::End(None) if self.files.as_ref().is_some_and(Files::advance) => {
                self.go_on(self.files.as_ref().map(|files| Demuxer::streaming(files.reader())));
            }
            Next::End(failure) => self.end(failure),
        }
        Some(())
    }

    /// `start` is that of a packet of any track. Only a file's first counts.
    fn set_clock(&mut self, start: f64) {
        if !self.is_clock_set {
            self.is_clock_set = true;
            self.timeline.restart(match self.clock {
                Clock::FromZero => Some(0.0),
                Clock::FromAnyTrack => Some(origin(start)),
                Clock::FromFirstPacket | Clock::None => None,
            });
        }
    }

    /// Gives the silence and the damage that come before a packet.
    fn place(&mut self, start: f64) {
        while let Some(fragment) = self.fragments.front().filter(|fragment| fragment.packet <= self.packets) {
            self.shift = fragment.start - start;
            self.fragments.pop_front();
        }
        let hole = self.timeline.hole_before(start + self.shift);
        match self.damage.take() {
            Some(Finding { cause, is_in_sound: true }) => return self.give_damage(hole, cause),
            Some(Finding { cause, .. }) => self.suspect(cause),
            None => {}
        }
        if hole > 0.0 {
            match self.suspicion().or((!self.has_pauses).then(|| "sound is missing".into())) {
                Some(cause) => self.give(Decoded::damage(hole, &cause)),
                None => self.give(Decoded::Hole(hole, None)),
            }
        }
    }

    /// Blames `cause` for a hole that follows soon, or for the end.
    fn suspect(&mut self, cause: String) {
        self.recent_damage = Some((cause, self.timeline.position + DAMAGE_REACH));
    }

    fn suspicion(&mut self) -> Option<String> {
        self.recent_damage.take().filter(|(_, until)| self.timeline.position < *until).map(|(cause, _)| cause)
    }

    fn decode(&mut self, packet: Packet, start: f64) {
        let decode = |codec: &mut Codec| guarded(|| codec.decode(&packet)).flatten();
        let run = decode(&mut self.codec).or_else(|| {
            // MP3 files of different rates can be joined end to end, and each needs its own decoder.
            let demuxer = self.demuxer.as_ref().filter(|demuxer| demuxer.name() == "mp3");
            let (_, mut fresh) = demuxer.and_then(|demuxer| demuxer.open(&Track::new(0)).ok())?;
            decode(&mut fresh).inspect(|_| self.codec = fresh)
        });
        let ticks = packet.dur.get().saturating_add(packet.trim_start.get());
        let stated = seconds(self.track.time_base, ticks as f64).unwrap_or(0.0);
        let before = self.timeline.position;
        match run {
            Some(run) => self.give(Decoded::Run(run)),
            None => self.give_damage(stated.min(1.0), "its sound cannot be decoded there".into()),
        }
        self.reached = start + stated.max(self.timeline.position - before);
        self.packets += 1;
        self.last_packet = packet.data;
    }

    fn give(&mut self, decoded: Decoded) {
        self.timeline.position += decoded.seconds();
        self.ready.push_back(decoded);
    }

    fn give_damage(&mut self, seconds: f64, cause: String) {
        self.give(Decoded::damage(seconds, &cause));
        self.suspect(cause);
    }

    /// Goes on with a file that is joined to the end, in the same track if it has one. Ogg keeps its demuxer.
    fn go_on(&mut self, next: Option<Result<Demuxer>>) {
        let same = Track { id: Some(self.track.id), ..Track::new(0) };
        let opened = next.transpose().and_then(|next| {
            self.demuxer = next.or(self.demuxer.take());
            let open = |demuxer: &Demuxer| demuxer.open(&same).or_else(|_| demuxer.open(&Track::new(0)));
            self.demuxer.as_ref().map(open).transpose()
        });
        self.is_clock_set = false;
        self.promised = None;
        self.duration = None;
        match opened {
            Ok(Some(opened)) => (self.track, self.codec) = opened,
            Ok(None) => {}
            Err(error) => self.end(Some(format!("a file that is joined to it cannot be read: {error}"))),
        }
    }

    fn end(&mut self, failure: Option<String>) {
        let missing = |length: Option<f64>| length.map_or(0.0, |length| (length - self.reached).max(0.0));
        let [broken, lost] = [self.promised, self.duration].map(missing);
        let failure = failure
            .or_else(|| self.damage.take().map(|finding| finding.cause))
            .or_else(|| self.suspicion())
            .or_else(|| (broken > 2.0 * SLACK).then(|| format!("{broken:.1} s less than its header says")))
            .or_else(|| self.unread_end().map(str::to_owned));
        self.demuxer = None;
        self.ready.extend(failure.map(|failure| Decoded::cut(lost, &failure)));
    }

    /// What a stream of frames holds after the last one that was read, which symphonia drops in silence.
    fn unread_end(&mut self) -> Option<&'static str> {
        let name = self.format_name();
        let tail = self.demuxer.take().filter(|_| ["flac", "mp3", "mp2"].contains(&name))?.into_tail();
        let last_bytes = &self.last_packet[self.last_packet.len().saturating_sub(1024)..];
        match end_of(last_bytes, &tail).map(|end| &tail[end..]) {
            Some(rest) if self.promised.is_none() && starts_with_frame(rest) => {
                Some("it ends within a frame")
            }
            rest if name == "flac" && rest.is_none_or(|rest| end_of(b"fLaC", rest).is_some()) => {
                Some("more follows that cannot be read")
            }
            _ => None,
        }
    }
}

impl Iterator for Decoder {
    type Item = Decoded;

    fn next(&mut self) -> Option<Decoded> {
        while self.ready.is_empty() {
            self.advance()?;
        }
        self.ready.pop_front()
    }
}
