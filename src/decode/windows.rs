//! Encoding the 30 s windows of several tasks together, which a GPU needs to be busy.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;

use super::Encoded;
use crate::compute::{Batcher, Compute};
use crate::error::{Error, Result, catch_panic};
use crate::graph::{Array, Runner};

/// A window's spectrogram, and how many samples of it are not padding.
pub struct AudioWindow {
    pub mel: Array,
    pub samples: usize,
}

/// An encoder whose input always has one length.
pub trait WindowEncoder {
    fn encode(&self, runner: &mut Runner, windows: Vec<AudioWindow>) -> Result<Vec<Encoded>>;
}

/// Encodes `windows`: at once on the CPU, and on a device together with those of other tasks.
pub async fn encode_windows(
    compute: &mut Compute,
    encoder: Arc<dyn WindowEncoder>,
    windows: Vec<AudioWindow>,
) -> Result<Vec<Encoded>> {
    if windows.len() >= compute.with_runner(|runner| runner.windows_at_once()) {
        return compute.run_encoder(|runner| encoder.encode(runner, windows));
    }
    let batcher = compute.batcher(|| WindowBatcher { encoder, waiting: RefCell::default() });
    let mut replies = Vec::new();
    for window in windows {
        let (sender, reply) = oneshot::channel();
        batcher.waiting.borrow_mut().push_back((window, sender));
        replies.push(reply);
    }
    let mut all = Vec::new();
    for reply in replies {
        let (encoded, elapsed) =
            reply.await.map_err(|_| Error::Internal("a window was not encoded".into()))??;
        compute.timings.encode += elapsed;
        all.push(encoded);
    }
    Ok(all)
}

/// Takes an encoded window, with its share of the time.
type Reply = oneshot::Sender<Result<(Encoded, Duration)>>;

struct WindowBatcher {
    encoder: Arc<dyn WindowEncoder>,
    waiting: RefCell<VecDeque<(AudioWindow, Reply)>>,
}

impl Batcher for WindowBatcher {
    fn step(&self, runner: &mut Runner) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        waiting.retain(|(_, reply)| !reply.is_canceled());
        let count = waiting.len().min(runner.windows_at_once());
        if count == 0 {
            return false;
        }
        let (windows, replies): (Vec<_>, Vec<_>) = waiting.drain(..count).unzip();
        let started = Instant::now();
        let encoded = catch_panic(|| self.encoder.encode(runner, windows));
        let share = started.elapsed() / count as u32;
        for (i, reply) in replies.into_iter().enumerate() {
            let own = encoded.as_ref().map(|all| (all[i].clone(), share));
            let _ = reply.send(own.map_err(Error::clone));
        }
        true
    }
}
