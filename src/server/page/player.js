// Playing the shown transcript's sound, with the text following it.
import { $, clock } from "./dom.js";
import { say } from "./notices.js";
import { follow, nodeAt, reveal } from "./text.js";
import { on, onShown, shown } from "./transcript.js";
import { wordsOf } from "./words.js";

const audio = $("audio");
const STEP_SECONDS = 5;
/** A word stays marked for this long after its end. */
const LINGER_SECONDS = 0.3;
/** The player's time may fall just short of the one that was set. */
const SEEK_ERROR = 0.02;

let heard = null;
let frame;

export const isDictating = () => shown.isRunning && Boolean(shown.record.sampleRate);

/** The server's measure comes first: a browser's own recordings do not state their length. */
export function duration() {
  const { duration, unfinished } = shown.record;
  return unfinished && Number.isFinite(audio.duration) ? Math.max(duration, audio.duration) : duration;
}

function setNote(text) {
  $("sound-note").textContent = text;
  $("sound-note").hidden = !text;
}

function loadSound() {
  const sound = shown && !isDictating() ? shown.sound : null;
  URL.revokeObjectURL(audio.src);
  if (sound) audio.src = URL.createObjectURL(sound);
  else audio.removeAttribute("src");
  audio.load();
  $("play").disabled = true;
  const isLost = shown && !shown.isRunning && !shown.soundParts.length;
  setNote(isLost ? "The sound was not kept in this browser, so it cannot be played." : "");
}

function drawTime() {
  if (!shown) return;
  $("clock").textContent = `${clock(audio.currentTime)} / ${clock(duration())}`;
  $("playhead").style.left = `${100 * Math.min(1, audio.currentTime / duration() || 0)}%`;
  $("playhead").hidden = !audio.currentTime;
  const slider = { ariaValueNow: audio.currentTime, ariaValueMax: duration(), ariaValueText: $("clock").textContent };
  Object.assign($("timeline"), slider);
}

/** The last word that starts by `time`, or else the first; and whether it is being spoken then. */
function wordAt(time) {
  const hasStarted = ({ start }) => start <= time + SEEK_ERROR;
  const segment = Math.max(0, shown.segments.findLastIndex((segment) => segment.text && hasStarted(segment)));
  const words = shown.segments.length ? wordsOf(shown.segments[segment]) : [];
  const word = Math.max(0, words.findLastIndex(hasStarted));
  const isSpoken = words.length > 0 && hasStarted(words[word]) && time < words[word].end + LINGER_SECONDS;
  return { node: nodeAt({ segment, word }), isSpoken };
}

function markHeardWord() {
  cancelAnimationFrame(frame);
  if (!shown) return;
  const { node, isSpoken } = wordAt(audio.currentTime);
  const current = isSpoken && audio.currentTime ? node : null;
  if (current !== heard) {
    heard?.classList.remove("heard");
    heard = current;
    heard?.classList.add("heard");
    if (!audio.paused) follow(heard);
  }
  if (!audio.paused) frame = requestAnimationFrame(markHeardWord);
}

function seek(time) {
  audio.currentTime = Math.max(0, time);
  const { node } = wordAt(time);
  if (node) reveal(node);
}

export function playFrom(time) {
  if (!$("sound-note").hidden) say($("sound-note").textContent);
  if ($("play").disabled) return;
  audio.currentTime = time;
  // It is refused only when a pause or another sound comes first.
  audio.play().catch(() => {});
}

export const pause = () => audio.pause();
export const togglePlaying = () => (audio.paused ? playFrom(audio.ended ? 0 : audio.currentTime) : pause());

on(["show"], loadSound);
on(["show"], drawTime);
onShown(["sound"], loadSound);
onShown(["record"], drawTime);

audio.onloadedmetadata = () => {
  $("play").disabled = false;
  drawTime();
};
audio.onerror = () => {
  $("play").disabled = true;
  setNote("This browser cannot play this file's format. The text can still be corrected and downloaded.");
};
audio.onplay = audio.onpause = audio.onemptied = audio.onseeking = () => {
  $("play").ariaLabel = audio.paused ? "Play" : "Pause";
  markHeardWord();
  drawTime();
};
audio.ontimeupdate = drawTime;
$("play").onclick = togglePlaying;
$("speed").onchange = () => {
  audio.defaultPlaybackRate = audio.playbackRate = Number($("speed").value);
};
$("timeline").onclick = ({ offsetX }) => {
  const time = (offsetX / $("timeline").clientWidth) * duration();
  seek(time);
  playFrom(time);
};
$("timeline").onkeydown = (event) => {
  const step = { ArrowLeft: -STEP_SECONDS, ArrowRight: STEP_SECONDS }[event.key];
  if (step) seek(audio.currentTime + step);
  else if (event.key === " ") togglePlaying();
  else return;
  event.preventDefault();
};
