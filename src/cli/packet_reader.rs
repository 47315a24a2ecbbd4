//! A reader that Ctrl-C can end while it waits, for a pipe or a microphone.

use std::io::{self, Cursor, Read};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use transcribe::Cancel;

/// How soon a reader that waits notices the stop.
const POLL: Duration = Duration::from_millis(50);
/// As much as a pipe holds on Linux.
const PACKET_LEN: usize = 1 << 16;
const PACKETS_AHEAD: usize = 4;

/// It ends with its packets, or when none comes after `stop` was cancelled.
pub struct PacketReader {
    /// In a mutex only because readers must be `Sync`.
    packets: Mutex<Receiver<io::Result<Vec<u8>>>>,
    current: Cursor<Vec<u8>>,
    stop: Cancel,
}

impl PacketReader {
    pub fn new(packets: Receiver<io::Result<Vec<u8>>>, stop: Cancel) -> Self {
        Self { packets: Mutex::new(packets), current: Cursor::default(), stop }
    }

    /// Opens and reads a pipe on a thread of its own, since either can wait for ever.
    pub fn of_pipe<R: Read>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        stop: Cancel,
    ) -> io::Result<Self> {
        let (sender, packets) = mpsc::sync_channel(PACKETS_AHEAD);
        thread::Builder::new().spawn(move || {
            let forward = || {
                let mut pipe = open()?;
                let mut buffer = vec![0; PACKET_LEN];
                loop {
                    let len = pipe.read(&mut buffer)?;
                    if len == 0 || sender.send(Ok(buffer[..len].to_vec())).is_err() {
                        return Ok(());
                    }
                }
            };
            if let Err(error) = forward() {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self::new(packets, stop))
    }
}

impl Read for PacketReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            match self.packets.get_mut().map(|packets| packets.recv_timeout(POLL)) {
                Ok(Ok(packet)) => self.current = Cursor::new(packet?),
                Ok(Err(RecvTimeoutError::Timeout)) if !self.stop.is_cancelled() => {}
                _ => return Ok(0),
            }
        }
        self.current.read(buffer)
    }
}
