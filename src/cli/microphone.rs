//! The default microphone as a recording.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{Device, FromSample, SampleFormat, SizedSample, StreamConfig};
use transcribe::{Audio, Cancel, RawFormat};

use super::packet_reader::PacketReader;

/// Sound flows until `stop` is cancelled, or this is dropped.
pub struct Capture {
    _stream: cpal::Stream,
    pub stop: Cancel,
    has_lost: Arc<AtomicBool>,
}

impl Capture {
    /// False if the system has dropped any sound.
    pub fn is_whole(&self) -> bool {
        !self.has_lost.load(Relaxed)
    }
}

type Packets = mpsc::Sender<io::Result<Vec<u8>>>;

pub fn open() -> Result<(Audio, Capture)> {
    let device = cpal::default_host().default_input_device().context("there is no microphone")?;
    let supported = device.default_input_config().context("the microphone cannot be opened")?;
    // The queue has no bound, so a slow model delays sound and never drops it.
    let config = supported.config();
    let (sender, receiver) = mpsc::channel();
    let capture = match supported.sample_format() {
        SampleFormat::F32 => capture::<f32>(&device, config, sender),
        SampleFormat::I16 => capture::<i16>(&device, config, sender),
        SampleFormat::I32 => capture::<i32>(&device, config, sender),
        SampleFormat::U8 => capture::<u8>(&device, config, sender),
        other => bail!("the microphone gives {other} samples, which are not supported"),
    }?;
    let reader = PacketReader::new(receiver, capture.stop.clone());
    Ok((Audio::from_raw(reader, RawFormat::F32, supported.sample_rate(), supported.channels())?, capture))
}

fn capture<T: SizedSample>(device: &Device, config: StreamConfig, packets: Packets) -> Result<Capture>
where
    f32: FromSample<T>,
{
    let failures = packets.clone();
    let stop = Cancel::default();
    let has_lost = Arc::<AtomicBool>::default();
    let stopped = stop.clone();
    let lost = has_lost.clone();
    let on_sound = move |samples: &[T], _: &_| {
        if !stopped.is_cancelled() {
            let bytes = samples.iter().flat_map(|sample| sample.to_sample::<f32>().to_le_bytes());
            let _ = packets.send(Ok(bytes.collect()));
        }
    };
    let on_error = move |error: cpal::Error| match error.kind() {
        cpal::ErrorKind::Xrun => {
            lost.store(true, Relaxed);
            tracing::error!("error: the system dropped some of the microphone's sound");
        }
        _ => drop(failures.send(Err(io::Error::other(format!("the microphone failed: {error}"))))),
    };
    let stream = device
        .build_input_stream(config, on_sound, on_error, None)
        .context("the microphone cannot be opened")?;
    stream.play().context("the microphone cannot be started")?;
    Ok(Capture { _stream: stream, stop, has_lost })
}
