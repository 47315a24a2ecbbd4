//! Channels to mono, without letting an inverted one cancel the others.

use crate::media::Run;

/// Over about this many seconds, channels are compared.
const MEMORY: f32 = 1.0;

#[derive(Default)]
pub struct Mixer(Vec<Channel>);

/// Running sums over a channel and the mix of those before it.
#[derive(Clone, Default)]
struct Channel {
    product: f32,
    own_power: f32,
    mix_power: f32,
    inverted: bool,
}

impl Run {
    pub fn channel(&self, channel: usize) -> Vec<f32> {
        self.samples
            .chunks_exact(self.channels)
            .map(|frame| frame.get(channel).copied().unwrap_or(0.0))
            .collect()
    }
}

impl Mixer {
    pub fn mix(&mut self, run: Run) -> Vec<f32> {
        if run.channels == 1 {
            return run.samples;
        }
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let mut mix = run.channel(0);
        let kept = (-(mix.len() as f32) / run.rate as f32 / MEMORY).exp();
        self.0.resize(run.channels - 1, Channel::default());
        for (i, channel) in self.0.iter_mut().enumerate() {
            let own = run.channel(i + 1);
            channel.product = kept * channel.product + dot(&own, &mix);
            channel.own_power = kept * channel.own_power + dot(&own, &own);
            channel.mix_power = kept * channel.mix_power + dot(&mix, &mix);
            // Two thresholds, so that unrelated channels do not flutter.
            let bar = if channel.inverted {
                0.0
            } else {
                -0.6 * channel.own_power.sqrt() * channel.mix_power.sqrt()
            };
            channel.inverted = channel.product < bar;
            let sign = if channel.inverted { -1.0 } else { 1.0 };
            mix.iter_mut().zip(own).for_each(|(mix, own)| *mix += sign * own);
        }
        mix.iter_mut().for_each(|sample| *sample /= run.channels as f32);
        mix
    }
}
