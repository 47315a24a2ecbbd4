// The shown transcript's text: a turn for each segment, and an element for each word.
//
// A place in it is `{ segment, word }`, both indices.
import { $, clock, element, yieldIfBusy } from "./dom.js";
import { on, onShown, shown } from "./transcript.js";
import { isDoubtful, wordsOf } from "./words.js";

const VOICES = 6;
/** The browser skips a whole block that is off the screen. Skipping each of a thousand turns would take it too long. */
const TURNS_PER_BLOCK = 25;
/** For this long after the reader has scrolled, the text does not scroll by itself. */
const READING_MS = 4000;
const UNLABELLED = "Say who this is";

let turns = [];
/** Those that the turns show. */
let speakerNames;
let isAppending = false;
let lastScrolled = -Infinity;

export const voice = (speaker) => `var(--voice-${((speaker ?? 1) - 1) % VOICES})`;

export function nodeAt(place) {
  return turns[place?.segment]?.lastChild.children[place.word];
}

export const segmentOf = (node) => turns.indexOf(node.closest(".turn"));

export function placeOf(node) {
  return { segment: segmentOf(node), word: [...node.parentNode.children].indexOf(node) };
}

function paragraph(segment) {
  const node = element("p", { dir: "auto" });
  let reached = 0;
  for (const word of wordsOf(segment)) {
    const span = element("span", { className: "word", role: "button", tabIndex: -1 }, word.word);
    if (isDoubtful(word)) span.classList.add("doubtful");
    if (word.offset >= segment.committedLength) span.classList.add("tentative");
    node.append(segment.text.slice(reached, word.offset), span);
    reached = word.offset + word.word.length;
  }
  node.append(segment.text.slice(reached));
  return node;
}

function labelSpeaker(turn, { speaker }) {
  const name = shown.speakerName(speaker);
  const button = turn.querySelector(".speaker");
  if (button.textContent === name) return;
  button.title = name || UNLABELLED;
  button.replaceChildren(...(name ? [element("b", {}, name)] : []));
}

function turnOf(segment) {
  const speaker = element("button", { className: "speaker", tabIndex: -1, title: UNLABELLED });
  const margin = element("div", {}, element("time", {}, clock(segment.start)), speaker);
  const turn = element("div", { className: "turn", hidden: !segment.text }, margin, paragraph(segment));
  turn.style.setProperty("--voice", voice(segment.speaker));
  labelSpeaker(turn, segment);
  return turn;
}

/** The Tab key stops at one word, and at the speaker before it. The arrow keys reach the others. */
export function setTabStop(word) {
  for (const stop of $("transcript").querySelectorAll("[tabindex='0']")) stop.tabIndex = -1;
  word.tabIndex = 0;
  word.closest(".turn").querySelector(".speaker").tabIndex = 0;
}

function keepTabStop() {
  const first = $("transcript").querySelector(".word");
  if (first && !$("transcript").querySelector(".word[tabindex='0']")) setTabStop(first);
}

async function appendNewTurns() {
  if (isAppending) return;
  isAppending = true;
  while (turns.length < shown?.segments.length) {
    if (turns.length % TURNS_PER_BLOCK === 0) $("transcript").append(element("div", { className: "block" }));
    turns.push(turnOf(shown.segments[turns.length]));
    $("transcript").lastChild.append(turns.at(-1));
    await yieldIfBusy();
  }
  isAppending = false;
  keepTabStop();
}

export function redraw(index) {
  const turn = turnOf(shown.segments[index]);
  turns[index].replaceWith(turn);
  turns[index] = turn;
  keepTabStop();
}

function relabel() {
  if (shown.record.speakerNames === speakerNames) return;
  speakerNames = shown.record.speakerNames;
  turns.forEach((turn, index) => labelSpeaker(turn, shown.segments[index]));
}

/** Scrolls to a node, unless it is in plain sight. */
export function reveal(node) {
  lastScrolled = -Infinity;
  const { top, bottom } = node.getBoundingClientRect();
  const isInSight = top >= $("player").getBoundingClientRect().bottom && bottom <= innerHeight - 96;
  if (!isInSight) node.scrollIntoView({ block: "center" });
}

/** The same, unless the reader is busy elsewhere in the text. */
export function follow(node) {
  const isBusy = performance.now() - lastScrolled < READING_MS || document.activeElement.isContentEditable;
  if (node && !isBusy) reveal(node);
}

export function holdStill() {
  lastScrolled = performance.now();
}

on(["show"], () => {
  turns = [];
  speakerNames = shown?.record.speakerNames;
  $("transcript").replaceChildren();
  appendNewTurns();
});
onShown(["record"], relabel);
onShown(["segment"], (index) => (index < turns.length ? redraw(index) : appendNewTurns()));

for (const kind of ["wheel", "touchmove"]) addEventListener(kind, holdStill, { passive: true });
addEventListener("keydown", ({ key }) => ["PageUp", "PageDown", "Home", "End"].includes(key) && holdStill());
// A press on the root element is one on its scroll bar.
addEventListener("pointerdown", ({ target }) => target === document.documentElement && holdStill());
