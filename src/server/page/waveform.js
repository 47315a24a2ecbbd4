// The shown transcript's loudness over time, in the colours of its speakers.
import { $, oncePerFrame } from "./dom.js";
import { duration, isDictating } from "./player.js";
import { voice } from "./text.js";
import { on, onShown, shown } from "./transcript.js";

const canvas = $("waveform");
const PEAKS_PER_SECOND = 50;
const BAR_PIXELS = 4;
/** A browser decodes the whole sound into memory. A longer or larger one gets even bars where there is text. */
const LONGEST_DECODED = 40 * 60;
const LARGEST_DECODED = 250e6;

/** For each transcript, the highest level in each step of time. */
const peaksOf = new WeakMap();

/** Adds samples that start at `time`. `fullScale` is the level of the loudest possible sample. */
export function addPeaks(transcript, samples, { time, sampleRate, fullScale }) {
  if (!peaksOf.has(transcript)) peaksOf.set(transcript, []);
  const peaks = peaksOf.get(transcript);
  const stepAt = (sample) => Math.floor((time + sample / sampleRate) * PEAKS_PER_SECOND);
  const stride = Math.ceil(sampleRate / PEAKS_PER_SECOND / 32);
  for (let i = 0; i < samples.length; i += stride) {
    peaks[stepAt(i)] = Math.max(peaks[stepAt(i)] ?? 0, Math.abs(samples[i]) / fullScale);
  }
  draw();
}

async function decode(transcript) {
  const sound = transcript.sound;
  if (peaksOf.has(transcript) || !(sound?.size < LARGEST_DECODED && duration() < LONGEST_DECODED)) return;
  peaksOf.set(transcript, []);
  const decoded = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(await sound.arrayBuffer());
  addPeaks(transcript, decoded.getChannelData(0), { time: 0, sampleRate: decoded.sampleRate, fullScale: 1 });
}

/** A CSS colour as it is in the current scheme, which a canvas cannot look up itself. */
function resolved(colour) {
  canvas.style.color = colour;
  return getComputedStyle(canvas).color;
}

function barColours(count) {
  const colours = new Array(count).fill(null);
  const barAt = (time) => (time / duration()) * count;
  for (const { start, end, speaker, text } of shown.segments) {
    if (text) colours.fill(voice(speaker), Math.floor(barAt(start)), Math.ceil(barAt(end)));
  }
  return colours;
}

function barLevels(count) {
  const levels = new Float32Array(count);
  const barsPerPeak = count / (duration() * PEAKS_PER_SECOND);
  peaksOf.get(shown)?.forEach((peak, step) => {
    const first = Math.floor(step * barsPerPeak);
    for (let bar = first; bar < Math.min(count, (step + 1) * barsPerPeak); bar++) {
      levels[bar] = Math.max(levels[bar], peak);
    }
  });
  return levels;
}

const draw = oncePerFrame(() => {
  if (!shown) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const count = Math.floor(canvas.clientWidth / BAR_PIXELS);
  const levels = barLevels(count);
  const loudest = Math.max(0, ...levels);
  const colours = barColours(count);
  const palette = new Map([...new Set(colours)].map((colour) => [colour, resolved(colour ?? "var(--line)")]));
  const pitch = canvas.width / count;
  const paint = canvas.getContext("2d");
  colours.forEach((colour, bar) => {
    const evenShare = colour ? 0.4 : 0;
    const share = loudest ? (levels[bar] / loudest) ** 0.7 : evenShare;
    const height = Math.max(2 * devicePixelRatio, share * canvas.height);
    paint.fillStyle = palette.get(colour);
    paint.fillRect(bar * pitch, (canvas.height - height) / 2, 0.6 * pitch, height);
  });
});

/** The player's note already says if the format cannot be decoded. */
function decodeOnceMeasured() {
  const isMeasured = !shown.record.unfinished || Number.isFinite($("audio").duration);
  if (isMeasured && !isDictating()) decode(shown).catch(() => {});
}

on(["show"], draw);
onShown(["record", "segment"], draw);
onShown(["show", "record"], decodeOnceMeasured);
$("audio").addEventListener("loadedmetadata", decodeOnceMeasured);
new ResizeObserver(draw).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
