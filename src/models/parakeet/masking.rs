//! Hiding that speech was cut out of more.
//!
//! The encoder passes over what sounds like a part of a sentence: half of all cuts of two to four seconds
//! give no text, in the reference too. Forcing a token then only makes the decoder invent one. With a margin on
//! both sides, and noise over it all, such a cut is heard.

/// Of the noise, beside the speech: 15 dB less. At 30 dB less, a tenth of those cuts still give nothing.
const LEVEL: f32 = 0.178;

/// `speech` with `margin` samples before and after it, under white noise that is the same every time.
pub fn masked(speech: &[f32], margin: usize) -> Vec<f32> {
    let power = speech.iter().map(|sample| sample * sample).sum::<f32>() / speech.len().max(1) as f32;
    // Uniform noise has a third of the power of its peak.
    let peak = LEVEL * (3.0 * power).sqrt();
    let mut random = fastrand::Rng::with_seed(0);
    let silence = vec![0.0; margin];
    let padded = [&silence, speech, &silence].concat();
    padded.into_iter().map(|sample| sample + peak * (2.0 * random.f32() - 1.0)).collect()
}
