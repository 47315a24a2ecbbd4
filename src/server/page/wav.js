// A dictation's sound as a WAV file.

/** The parts of a file with 16-bit mono samples. */
export function wav(blobs, sampleRate) {
  const size = blobs.reduce((sum, blob) => sum + blob.size, 0);
  const pcmAndMono = Uint16Array.of(1, 1);
  const samplesAndBytesPerSecond = Uint32Array.of(sampleRate, 2 * sampleRate);
  const bytesAndBitsPerSample = Uint16Array.of(2, 16);
  const format = ["fmt ", Uint32Array.of(16), pcmAndMono, samplesAndBytesPerSecond, bytesAndBitsPerSample];
  return ["RIFF", Uint32Array.of(36 + size), "WAVE", ...format, "data", Uint32Array.of(size), ...blobs];
}
