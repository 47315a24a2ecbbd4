//! The default microphone as a recording.

use std::io::{self, Cursor, Read};
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result, bail};
use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{Device, FromSample, SampleFormat, SizedSample, StreamConfig};
use transcribe::{Audio, RawFormat};

type Packets = mpsc::Sender<io::Result<Vec<u8>>>;

/// The sound, which flows for as long as the stream is kept.
pub fn open() -> Result<(Audio, cpal::Stream)> {
    let device = cpal::default_host().default_input_device().context("there is no microphone")?;
    let supported = device.default_input_config().context("the microphone cannot be opened")?;
    // The queue has no bound, so a slow model delays sound and never drops it.
    let (config, (sender, receiver)) = (supported.config(), mpsc::channel());
    let stream = match supported.sample_format() {
        SampleFormat::F32 => capture::<f32>(&device, config, sender),
        SampleFormat::I16 => capture::<i16>(&device, config, sender),
        SampleFormat::I32 => capture::<i32>(&device, config, sender),
        SampleFormat::U8 => capture::<u8>(&device, config, sender),
        other => bail!("the microphone gives {other} samples, which are not supported"),
    }?;
    stream.play().context("the microphone cannot be started")?;
    let reader = Reader { packets: Mutex::new(receiver), current: Cursor::default() };
    Ok((Audio::from_raw(reader, RawFormat::F32, supported.sample_rate(), supported.channels())?, stream))
}

fn capture<T: SizedSample>(device: &Device, config: StreamConfig, packets: Packets) -> Result<cpal::Stream>
where
    f32: FromSample<T>,
{
    let failures = packets.clone();
    let on_sound =
        move |samples: &[T], _: &_| {
            drop(packets.send(Ok(
                samples.iter().flat_map(|sample| sample.to_sample::<f32>().to_le_bytes()).collect(),
            )))
        };
    let on_error = move |error: cpal::Error| match error.kind() {
        cpal::ErrorKind::Xrun => tracing::warn!("the system dropped some of the microphone's sound"),
        _ => drop(failures.send(Err(io::Error::other(format!("the microphone failed: {error}"))))),
    };
    device.build_input_stream(config, on_sound, on_error, None).context("the microphone cannot be opened")
}

struct Reader {
    /// In a mutex only because readers must be `Sync`.
    packets: Mutex<mpsc::Receiver<io::Result<Vec<u8>>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(packet) = self.packets.get_mut().ok().and_then(|packets| packets.recv().ok()) else {
                return Ok(0);
            };
            self.current = Cursor::new(packet?);
        }
        self.current.read(buffer)
    }
}
