//! [`Audio`]: a recording, read as 16 kHz mono samples. Damage reads as silence, and is noted as gaps.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Resampler;
use super::channels::Channel;
use super::mixer::Mixer;
use crate::error::{Error, Result, catch_panic, ensure};
use crate::media::{self, DAMAGE_REACH, Decoded, Media, RawFormat, Run, Runs, Sound, Track, TrackChoice};
use crate::time::{SAMPLE_RATE, samples, seconds};
use crate::transcript::{Gap, GapKind};

/// No recording has samples this large, even one that keeps 32-bit integers as floats.
const LARGEST_SAMPLE: f32 = 1e10;
pub const MOST_CHANNELS: usize = 18;

/// Where a recording's runs come from.
enum Origin {
    Whole(Runs),
    Channel(Channel),
}

/// A recording. It is decoded and resampled as it is transcribed, so memory does not grow with it.
pub struct Audio {
    origin: Origin,
    duration: Option<f64>,
    track: Option<Track>,
    /// Whether a read can wait for ever, as on a pipe.
    pub(crate) can_stall: bool,
    channels: usize,
    mixer: Mixer,
    resampler: Resampler,
    /// How many samples have been read, and how many of silence come next.
    position: usize,
    silence: usize,
    ended: bool,
    /// Where the file is damaged, so far.
    damage: Vec<Gap>,
}

impl Audio {
    /// Opens an audio file, or the sound of a video, in its default track. The format is found by content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_media(Media::open(path)?, &TrackChoice::Auto)
    }

    /// The same for a file that is open, and at its start.
    pub fn from_file(file: File) -> Result<Self> {
        Self::from_media(Media::from_file(file), &TrackChoice::Auto)
    }

    /// Reads the same formats from a stream that cannot seek, such as a pipe.
    pub fn from_reader(reader: impl Read + Send + Sync + 'static) -> Result<Self> {
        Self::from_media(Media::from_reader(reader), &TrackChoice::Auto)
    }

    /// Reads one track of a file. If it has several, a notice says which.
    pub fn from_media(media: Media, track: &TrackChoice) -> Result<Self> {
        let can_stall = media.is_pipe();
        let (Sound { runs, duration, channels, rate }, track) = media.sound(track)?;
        Ok(Self {
            track: Some(track),
            can_stall,
            ..Self::new(Origin::Whole(runs), duration, channels, Resampler::new(rate)?)
        })
    }

    /// Reads interleaved PCM that has no header.
    pub fn from_raw(
        reader: impl Read + Send + Sync + 'static,
        format: RawFormat,
        rate: u32,
        channels: u16,
    ) -> Result<Self> {
        Resampler::new(rate)?;
        Self::from_reader(media::from_raw(reader, format, rate, channels))
    }

    /// Mono samples from -1 to 1, at `rate` per second.
    pub fn from_samples(samples: impl Into<Vec<f32>>, rate: u32) -> Result<Self> {
        const RUN: usize = 1 << 14;
        let samples: Vec<f32> = samples.into();
        let len = samples.len();
        let blocks =
            (0..len).step_by(RUN).map(move |start| Ok(samples[start..len.min(start + RUN)].to_vec()));
        Self::from_blocks(blocks, len, rate, 1)
    }

    /// Interleaved samples from -1 to 1, `len` for each channel, which are asked for as they are needed. Each
    /// block has as many of every channel. One that fails ends the recording, with a gap.
    pub fn from_blocks(
        blocks: impl Iterator<Item = Result<Vec<f32>>> + Send + 'static,
        len: usize,
        rate: u32,
        channels: usize,
    ) -> Result<Self> {
        ensure!(
            (1..=MOST_CHANNELS).contains(&channels),
            Audio,
            "audio has 1 to {MOST_CHANNELS} channels, not {channels}"
        );
        let resampler = Resampler::new(rate)?;
        let duration = move |len: usize| len as f64 / f64::from(rate);
        let runs = blocks.scan(Some(len), move |remaining, block| {
            let left = remaining.take()?;
            Some(match block {
                Ok(samples) if samples.len().is_multiple_of(channels) => {
                    *remaining = Some(left.saturating_sub(samples.len() / channels));
                    Decoded::Run(Run { samples, channels, rate })
                }
                Ok(_) => Decoded::Cut(duration(left), "a block lacks samples of some channels".into()),
                Err(error) => Decoded::Cut(duration(left), error.to_string()),
            })
        });
        Ok(Self::new(Origin::Whole(Box::new(runs)), Some(duration(len)), channels, resampler))
    }

    fn new(origin: Origin, duration: Option<f64>, channels: usize, resampler: Resampler) -> Self {
        Self {
            origin,
            duration,
            track: None,
            can_stall: false,
            channels,
            mixer: Mixer::default(),
            resampler,
            position: 0,
            silence: 0,
            ended: false,
            damage: Vec::new(),
        }
    }

    /// How many seconds it lasts, if its header says.
    pub fn duration(&self) -> Option<f64> {
        self.duration
    }

    /// The track that was taken, if it comes from a file.
    pub fn track(&self) -> Option<&Track> {
        self.track.as_ref()
    }

    /// The whole recording at [`SAMPLE_RATE`]. Any damage is an error.
    pub fn into_samples(mut self) -> Result<Vec<f32>> {
        let mut samples = Vec::new();
        while self.read(&mut samples) {}
        self.damage.first().map_or(Ok(samples), |damage| Err(Error::Audio(damage.to_string())))
    }

    /// A recording for each channel. What one has read stays in memory until all have.
    pub fn split_channels(self) -> Result<Vec<Self>> {
        let Origin::Whole(source) = self.origin else { return Ok(vec![self]) };
        let own = |channel| {
            let resampler = Resampler::new(self.resampler.rate)?;
            Ok(Self {
                can_stall: self.can_stall,
                ..Self::new(Origin::Channel(channel), self.duration, 1, resampler)
            })
        };
        Channel::split(source, self.channels).into_iter().map(own).collect()
    }

    /// Takes out the gaps that further damage cannot extend.
    pub(crate) fn take_settled_damage(&mut self) -> Vec<Gap> {
        let position = seconds(self.position);
        let settled = self.damage.partition_point(|gap| self.ended || gap.end + DAMAGE_REACH < position);
        self.damage.drain(..settled).collect()
    }

    /// Where the file has turned out to be damaged, so far.
    pub fn damage(&self) -> &[Gap] {
        &self.damage
    }

    /// Appends more samples at [`SAMPLE_RATE`], or returns false at the end. What is damaged reads as silence.
    pub fn read(&mut self, output: &mut Vec<f32>) -> bool {
        let before = output.len();
        let more = !self.ended;
        if self.silence > 0 {
            output.resize(before + self.silence.min(SAMPLE_RATE as usize), 0.0);
            self.silence -= output.len() - before;
        } else if more && let Err(error) = catch_panic(|| self.read_run(output)) {
            self.note_damage(0.0, error.to_string());
            self.ended = true;
        }
        self.position += output.len() - before;
        more
    }

    fn read_run(&mut self, output: &mut Vec<f32>) -> Result<()> {
        let next = match &mut self.origin {
            Origin::Whole(source) => source.next(),
            Origin::Channel(channel) => channel.next(),
        };
        match next {
            Some(Decoded::Run(mut run)) if !run.samples.is_empty() => {
                if run.rate != self.resampler.rate {
                    self.resampler.restart(run.rate, output)?;
                }
                if silence_invalid(&mut run.samples) {
                    let seconds = (run.samples.len() / run.channels) as f64 / f64::from(run.rate);
                    self.note_damage(seconds, "the audio holds values that are not numbers".into());
                }
                self.resampler.push(&self.mixer.mix(run), output)
            }
            Some(Decoded::Run(_)) => Ok(()),
            Some(Decoded::Hole(seconds, reason)) => {
                if let Some(reason) = reason {
                    self.note_damage(seconds, reason);
                }
                self.silence = samples(seconds);
                self.resampler.restart(self.resampler.rate, output)
            }
            Some(Decoded::Cut(missing, reason)) => {
                self.note_damage(missing, reason);
                Ok(())
            }
            None => {
                self.ended = true;
                self.resampler.restart(self.resampler.rate, output)
            }
        }
    }

    fn note_damage(&mut self, length: f64, reason: String) {
        let start = seconds(self.position);
        match self.damage.last_mut() {
            Some(last) if start <= last.end + DAMAGE_REACH => last.end = last.end.max(start + length),
            _ => self.damage.push(Gap::new(GapKind::Damaged, start..start + length, reason)),
        }
    }
}

/// Zeroes the samples that are NaN or out of all range, and says whether there were any.
pub fn silence_invalid(samples: &mut [f32]) -> bool {
    let mut any = false;
    for sample in samples {
        let is_valid = sample.abs() < LARGEST_SAMPLE;
        *sample = if is_valid { *sample } else { 0.0 };
        any |= !is_valid;
    }
    any
}
