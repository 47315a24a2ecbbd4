// An audio worklet that hands the microphone's sound on as 16-bit samples, 80 ms at a time.
registerProcessor("capture", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = []]]) {
    for (const sample of channel) this.samples.push(Math.max(-1, Math.min(1, sample)) * 32767);
    if (this.samples.length >= 0.08 * sampleRate) this.port.postMessage(Int16Array.from(this.samples.splice(0)));
    return true;
  }
});
