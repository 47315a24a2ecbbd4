// The transcript, the waveform and the player. Text reaches the page only as text nodes.
export const $ = (id) => document.getElementById(id);

const [audio, canvas, list] = [$("audio"), $("waveform"), $("transcript")];
const VOICES = 6;
const PEAKS_PER_SECOND = 50;

/** What is shown: segments as the server gives them, and the loudness over time. */
export const shown = { name: "", segments: [], peaks: [], words: [], open: null, heard: null };

// The peaks round the length up, so the player's own comes first.
const soundLength = () => (Number.isFinite(audio.duration) ? audio.duration : shown.peaks.length / PEAKS_PER_SECOND);
export const duration = () => Math.max(soundLength(), shown.segments.at(-1)?.end ?? 0);
export const clock = (time) => `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}`;
const voice = (segment) => `var(--voice-${((segment.speaker ?? 1) - 1) % VOICES})`;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function reset(name) {
  Object.assign(shown, { name, segments: [], peaks: [], words: [], open: null, heard: null });
  $("name").textContent = name;
  $("result").hidden = false;
  $("downloads").hidden = true;
  list.replaceChildren();
  setSound(null);
}

export function setSound(blob) {
  URL.revokeObjectURL(audio.src);
  if (blob) audio.src = URL.createObjectURL(blob);
  else audio.removeAttribute("src");
  audio.load();
  $("play").disabled = true;
  draw();
}

export function addPeaks(samples, rate) {
  const step = Math.round(rate / PEAKS_PER_SECOND);
  for (let start = 0; start < samples.length; start += step) {
    shown.peaks.push(samples.subarray(start, start + step).reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0));
  }
  draw();
}

function turn(segment, ...content) {
  const speaker = segment.speaker ? [element("b", {}, `Speaker ${segment.speaker}`)] : [];
  const label = element("div", {}, element("time", {}, clock(segment.start)), ...speaker);
  const node = element("div", { className: "turn" }, label, element("p", { dir: "auto" }, ...content));
  node.style.setProperty("--voice", voice(segment));
  return node;
}

/** A model that does not time words gets its segment's time shared out among them. */
function wordsOf({ words, text, start, end }) {
  const at = (index) => start + ((end - start) * index) / text.length;
  return words ?? [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => ({ word, start: at(index), end: at(index + word.length) }));
}

export function addSegment(segment) {
  setOpen(null);
  let reached = 0;
  const content = wordsOf(segment).flatMap(({ word, start, end }) => {
    const node = element("span", { className: "word", role: "button", tabIndex: shown.words.length ? -1 : 0 }, word);
    shown.words.push({ node, start, end });
    const space = segment.text[reached] === " " ? " " : "";
    reached += space.length + word.length;
    return [space, node];
  });
  shown.segments.push(segment);
  list.append(turn(segment, ...content));
  draw();
}

/** The utterance that is still being spoken. */
export function setOpen(open) {
  shown.open?.remove();
  shown.open = open && turn(open, open.committed, element("span", { className: "tentative" }, open.tentative));
  if (shown.open) list.append(shown.open);
}

/** A CSS colour as it is in the current scheme, which a canvas cannot look up itself. */
function resolved(colour) {
  audio.style.color = colour;
  return getComputedStyle(audio).color;
}

function draw() {
  const [total, ratio, paint] = [duration() || 1, devicePixelRatio, canvas.getContext("2d")];
  const [width, height] = [(canvas.width = canvas.clientWidth * ratio), (canvas.height = canvas.clientHeight * ratio)];
  const colours = new Map([[undefined, resolved("var(--line)")]]);
  const bars = Math.floor(width / (4 * ratio));
  const index = (bar) => Math.floor((bar / bars) * total * PEAKS_PER_SECOND);
  const peaks = Array.from({ length: bars }, (_, bar) => Math.max(0, ...shown.peaks.slice(index(bar), index(bar + 1) + 1)));
  const loudest = Math.max(...peaks) || 1;
  peaks.forEach((peak, bar) => {
    const segment = shown.segments.findLast(({ start, end }) => start <= ((bar + 1) / bars) * total && (bar / bars) * total <= end);
    const key = segment && voice(segment);
    if (!colours.has(key)) colours.set(key, resolved(key));
    const size = Math.max(2 * ratio, height * (peak / loudest) ** 0.7);
    paint.fillStyle = colours.get(key);
    paint.fillRect((bar * width) / bars, (height - size) / 2, 2.5 * ratio, size);
  });
  paint.fillStyle = resolved("var(--ink)");
  if (audio.currentTime) paint.fillRect((audio.currentTime / total) * width, 0, 1.5 * ratio, height);
  $("clock").textContent = `${clock(audio.currentTime)} / ${clock(duration())}`;
  Object.assign(canvas, { ariaValueNow: audio.currentTime, ariaValueMax: total, ariaValueText: $("clock").textContent });
}

function follow() {
  const word = shown.words.findLast(({ start }) => start <= audio.currentTime + 0.02);
  shown.heard?.classList.remove("heard");
  shown.heard = word && audio.currentTime < word.end + 0.3 ? word.node : null;
  shown.heard?.classList.add("heard");
  if (!audio.paused) requestAnimationFrame(follow);
}

function playFrom(time) {
  if ($("play").disabled) return;
  audio.currentTime = time;
  audio.play().catch(() => {});
}

const toggle = () => (audio.paused ? playFrom(audio.ended ? 0 : audio.currentTime) : audio.pause());

audio.onloadedmetadata = () => {
  $("play").disabled = false;
  draw();
};
audio.onplay = audio.onpause = audio.onemptied = () => {
  $("play").ariaLabel = audio.paused ? "Play" : "Pause";
  follow();
};
audio.ontimeupdate = draw;
$("play").onclick = toggle;
canvas.onclick = ({ offsetX }) => playFrom((offsetX / canvas.clientWidth) * duration());
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: -5, ArrowRight: 5 }[event.key];
  if (step) audio.currentTime += step;
  else if (event.key === " ") toggle();
  else return;
  event.preventDefault();
};
list.onclick = ({ target }) => {
  const word = shown.words.find(({ node }) => node === target);
  if (word && getSelection().isCollapsed) playFrom(word.start);
};
list.onkeydown = (event) => {
  const index = shown.words.findIndex(({ node }) => node === event.target);
  const next = shown.words[index + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -10, ArrowDown: 10 }[event.key]];
  if (next) {
    [event.target.tabIndex, next.node.tabIndex] = [-1, 0];
    next.node.focus();
  } else if (event.key === "Enter") playFrom(shown.words[index].start);
  else if (event.key === " ") toggle();
  else return;
  event.preventDefault();
};
new ResizeObserver(draw).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
