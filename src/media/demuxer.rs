//! symphonia's readers of containers.

use std::io::{ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::{self, FormatReader};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource, SeekBuffered};
use symphonia::core::packet::Packet;
use symphonia::core::units::TimeBase;

use super::codec::Codec;
use super::source::{Source, read_failure};
use super::tracks::Track;
use crate::error::{Error, Result, ensure};

pub struct Demuxer(Box<dyn FormatReader>);

pub enum Next {
    Packet(Packet),
    /// Another Ogg file is joined to the end, with tracks of its own.
    NewTracks,
    /// With a cause, if it is not the proper end.
    End(Option<String>),
}

/// The readers and decoders are other people's, and have met few damaged files.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

pub fn seconds(base: Option<TimeBase>, ticks: f64) -> Option<f64> {
    base.map(|base| ticks * f64::from(base.numer.get()) / f64::from(base.denom.get()))
}

impl Demuxer {
    pub fn streaming(stream: impl Read + Send + Sync + 'static) -> Result<Self> {
        Self::probe(Box::new(ReadOnlySource::new(stream)))
    }

    pub fn seeking(source: Source) -> Result<Self> {
        Self::probe(Box::new(source))
    }

    fn probe(source: Box<dyn MediaSource>) -> Result<Self> {
        let stream = MediaSourceStream::new(source, Default::default());
        let probe = symphonia::default::get_probe();
        let format =
            guarded(|| probe.probe(&Default::default(), stream, Default::default(), Default::default()));
        match format.unwrap_or(Err(Failure::DecodeError("malformed header"))) {
            Ok(format) => Ok(Self(format)),
            Err(Failure::IoError(error)) => Err(read_failure(error)),
            Err(_) => Err(Error::Audio("not audio of a known kind, or its header is damaged".into())),
        }
    }

    pub fn name(&self) -> &'static str {
        self.0.format_info().short_name
    }

    fn sounds(&self) -> impl Iterator<Item = &formats::Track> {
        self.0
            .tracks()
            .iter()
            .filter(|track| track.codec_params.as_ref().is_some_and(|codec| codec.is_audio()))
    }

    pub fn audio_tracks(&self) -> Result<Vec<Track>> {
        let track = |(index, own): (usize, &formats::Track)| Track { id: Some(own.id), ..Track::new(index) };
        let tracks = Vec::from_iter(self.sounds().enumerate().map(track));
        ensure!(!tracks.is_empty(), Audio, "the file has no sound in a known codec");
        Ok(tracks)
    }

    /// The track with that ID, or without one the first; and a decoder for it.
    pub fn open(&self, track: &Track) -> Result<(formats::Track, Codec)> {
        let own = self.sounds().find(|own| track.id.is_none_or(|id| id == own.id));
        let Some((own, parameters)) = own.and_then(|own| Some((own, own.codec_params.as_ref()?.audio()?)))
        else {
            return Err(Error::Audio(format!(
                "the sound is {}",
                track.codec.as_deref().unwrap_or("in an unknown codec")
            )));
        };
        let codec = guarded(|| Codec::new(parameters, track.codec.as_deref()));
        Ok((own.clone(), codec.unwrap_or_else(|| Err(Error::Audio("the file's header is damaged".into())))?))
    }

    /// The length of the whole file, if its header says.
    pub fn duration(&self) -> Option<f64> {
        let media = self.0.media_info();
        seconds(media.time_base, media.duration?.get() as f64)
    }

    /// When a packet of any track starts.
    pub fn start_of(&self, packet: &Packet) -> f64 {
        let track = self.0.tracks().iter().find(|track| track.id == packet.track_id);
        track.and_then(|track| seconds(track.time_base, packet.pts.get() as f64)).unwrap_or(0.0)
    }

    pub fn next(&mut self) -> Next {
        // The other formats have no mark at their end.
        let may_end_anywhere = !matches!(self.name(), "ogg" | "aac");
        match guarded(|| self.0.next_packet()).unwrap_or(Err(Failure::DecodeError("malformed container"))) {
            Ok(Some(packet)) => Next::Packet(packet),
            Ok(None) => Next::End(None),
            Err(Failure::ResetRequired) => Next::NewTracks,
            Err(Failure::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof && may_end_anywhere => {
                Next::End(None)
            }
            Err(Failure::IoError(error)) if error.kind() != ErrorKind::UnexpectedEof => {
                Next::End(Some(error.to_string()))
            }
            Err(_) => Next::End(Some("the rest cannot be read".into())),
        }
    }

    /// The last bytes that it has read, some tens of thousands.
    pub fn into_tail(self) -> Vec<u8> {
        let mut stream = self.0.into_inner();
        // Going back by the whole ring would come round to the same place.
        let len = stream.read_buffer_len().saturating_sub(1);
        stream.seek_buffered_rev(len);
        let mut tail = vec![0; stream.unread_buffer_len()];
        stream.read_exact(&mut tail).map_or(Vec::new(), |()| tail)
    }
}
