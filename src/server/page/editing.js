// Working on the words with the mouse and the keyboard: playing, correcting and undoing.
import { $, oncePerFrame } from "./dom.js";
import { showProblem } from "./notices.js";
import { pause, playFrom, togglePlaying } from "./player.js";
import { holdStill, nodeAt, placeOf, redraw, reveal, setTabStop } from "./text.js";
import { on, onShown, shown } from "./transcript.js";
import { corrected, isDoubtful, wordsOf } from "./words.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -10, ArrowDown: 10 };

/** For each transcript, what its corrections have replaced, as `{ place, segment }`. */
const histories = new WeakMap();
let replaced = [];
/** The place of the word that last had the focus. */
let cursor = null;

const wordAt = (place) => wordsOf(shown.segments[place.segment])[place.word];

/** The server will replace a segment that is still being spoken. */
export function checkEditable(index) {
  const isOpen = shown.isRunning && shown.segments[index].isOpen;
  if (isOpen) showProblem("These words can be changed once you have paused.");
  return !isOpen;
}

function focus(place) {
  const node = nodeAt(place) ?? nodeAt(step(place, -1)) ?? nodeAt(step(place, 1));
  if (!node) return;
  node.focus({ preventScroll: true });
  reveal(node);
  holdStill();
}

/** The place one word on or back, or null at either end. */
function step({ segment, word }, direction) {
  const count = (index) => wordsOf(shown.segments[index]).length;
  word += direction;
  while (word < 0 || word >= count(segment)) {
    segment += direction;
    if (!shown.segments[segment]) return null;
    word = direction > 0 ? 0 : count(segment) - 1;
  }
  return { segment, word };
}

function move(place, distance) {
  for (let i = 0; i < Math.abs(distance); i++) place = step(place, Math.sign(distance)) ?? place;
  focus(place);
}

function startCorrection(node) {
  if (!checkEditable(placeOf(node).segment)) return;
  pause();
  node.contentEditable = "plaintext-only";
  node.role = "textbox";
  node.focus();
  getSelection().selectAllChildren(node);
}

function finishCorrection(node) {
  const place = placeOf(node);
  const replacement = node.textContent.replace(/\s+/g, " ").trim();
  node.removeAttribute("contenteditable");
  const segment = shown.segments[place.segment];
  if (replacement === wordAt(place).word) return redraw(place.segment);
  replaced.push({ place, segment });
  shown.setSegment(place.segment, corrected(segment, place.word, replacement));
}

function undo() {
  if (!replaced.length) return;
  const { place, segment } = replaced.pop();
  shown.setSegment(place.segment, { ...segment, speaker: shown.segments[place.segment].speaker });
  focus(place);
}

function doubtfulPlaces() {
  const within = ({ words }, segment) => (words ?? []).flatMap((own, word) => (isDoubtful(own) ? { segment, word } : []));
  return shown.segments.flatMap(within);
}

const drawTools = oncePerFrame(() => {
  if (!shown) return;
  const count = shown.segments.reduce((sum, { words }) => sum + (words?.filter(isDoubtful).length ?? 0), 0);
  $("doubtful").textContent = `${count} doubtful`;
  $("doubtful").hidden = !count;
  $("undo").disabled = !replaced.length;
});

$("transcript").onclick = ({ target, detail }) => {
  if (!target.matches(".word") || target.isContentEditable) return;
  if (detail > 1 || $("correct").ariaPressed === "true") startCorrection(target);
  else if (getSelection().isCollapsed) playFrom(wordAt(placeOf(target)).start);
};

// Ending a correction redraws its turn, which would take away the word under the pointer before the click.
$("transcript").onmousedown = (event) => {
  const edited = document.activeElement;
  if (!edited.isContentEditable || edited === event.target || !event.target.closest(".word, .speaker")) return;
  event.preventDefault();
  if (!event.target.matches(".word")) return;
  const place = placeOf(event.target);
  const editedPlace = placeOf(edited);
  const count = () => wordsOf(shown.segments[place.segment]).length;
  const countBefore = count();
  edited.blur();
  if (place.word > editedPlace.word) place.word += count() - countBefore;
  startCorrection(nodeAt(place));
};

$("transcript").addEventListener("focusin", ({ target }) => {
  if (!target.matches(".word")) return;
  cursor = placeOf(target);
  setTabStop(target);
});

$("transcript").addEventListener("focusout", ({ target }) => {
  // A visit to another window, as to look up a spelling, leaves the correction open.
  if (target.isContentEditable && target.isConnected && document.activeElement !== target) finishCorrection(target);
});

$("transcript").onkeydown = (event) => {
  const { target, key } = event;
  if (!target.matches(".word") || event.isComposing) return;
  const place = placeOf(target);
  if (target.isContentEditable) {
    if (key !== "Enter" && key !== "Escape") return;
    if (key === "Escape") target.textContent = wordAt(place).word;
    target.blur();
    getSelection().removeAllRanges();
    focus(place);
  } else if (key in STEPS) move(place, STEPS[key]);
  else if (key === "Enter") playFrom(wordAt(place).start);
  else if (key === " ") togglePlaying();
  else if (key === "F2") startCorrection(target);
  else return;
  event.preventDefault();
};

$("doubtful").onclick = () => {
  const places = doubtfulPlaces();
  const isAfterCursor = ({ segment, word }) => (segment - cursor.segment || word - cursor.word) > 0;
  focus((cursor && places.find(isAfterCursor)) ?? places[0]);
};
$("correct").onclick = () => {
  $("correct").ariaPressed = $("correct").ariaPressed !== "true";
};
$("undo").onclick = undo;
addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "z" && (ctrlKey || metaKey) && !target.matches(":read-write")) undo();
});
addEventListener("beforeunload", () => {
  if (document.activeElement.isContentEditable) document.activeElement.blur();
});

on(["show"], () => {
  replaced = histories.get(shown) ?? [];
  if (shown) histories.set(shown, replaced);
  cursor = null;
  drawTools();
});
onShown(["segment"], drawTools);
