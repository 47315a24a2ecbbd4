// Searching the shown transcript. Case, accents and punctuation make no difference.
import { $, oncePerFrame } from "./dom.js";
import { holdStill, nodeAt, reveal } from "./text.js";
import { on, onShown, shown } from "./transcript.js";
import { wordsOf } from "./words.js";

/** A common letter has thousands of matches, so only so many on either side of the current one are marked. */
const MARKED = 100;

const foldedTexts = new WeakMap();
/** The segments' folded texts are searched as one, so that a phrase can reach across them. These count in that. */
let segmentStarts = [];
let matches = [];
let current = 0;
let marked = [];

const fold = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f\p{P}]/gu, "");

function folded(segment) {
  if (!foldedTexts.has(segment)) foldedTexts.set(segment, `${fold(segment.text)} `);
  return foldedTexts.get(segment);
}

/** The elements of the words that a match touches. */
function nodesOf({ index: start, 0: text }) {
  const end = start + text.length;
  const nodes = [];
  for (let segment = segmentStarts.findLastIndex((own) => own <= start); segmentStarts[segment] < end; segment++) {
    const foldedAt = (offset) => segmentStarts[segment] + fold(shown.segments[segment].text.slice(0, offset)).length;
    const words = wordsOf(shown.segments[segment]);
    const first = firstWhere(words, ({ offset, word }) => foldedAt(offset + word.length) > start);
    const last = firstWhere(words, ({ offset }) => foldedAt(offset) >= end);
    for (let word = first; word < last; word++) nodes.push(nodeAt({ segment, word }));
  }
  return nodes.filter(Boolean);
}

/** By bisection: `holds` must stay true once it is. */
function firstWhere(items, holds) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

function find() {
  const query = fold($("search").value).trim();
  matches = [];
  if (!query || !shown) return;
  const texts = shown.segments.map(folded);
  let length = 0;
  segmentStarts = texts.map((text) => (length += text.length) - text.length);
  const pattern = query.split(/\s+/).map(RegExp.escape).join("\\s*");
  matches = [...texts.join("").matchAll(new RegExp(pattern, "g"))];
}

function mark() {
  for (const node of marked) node.classList.remove("match", "found");
  current = Math.max(0, Math.min(current, matches.length - 1));
  marked = matches.slice(Math.max(0, current - MARKED), current + MARKED).flatMap(nodesOf);
  for (const node of marked) node.classList.add("match");
  const found = matches.length ? nodesOf(matches[current]) : [];
  for (const node of found) node.classList.add("found");
  const count = matches.length ? `${current + 1} of ${matches.length}` : "No match";
  $("matches").textContent = $("search").value.trim() ? count : "";
  $("previous-match").hidden = $("next-match").hidden = matches.length < 2;
  return found[0];
}

function goTo(index) {
  current = (index + matches.length) % matches.length || 0;
  const node = mark();
  if (!node) return;
  reveal(node);
  holdStill();
}

$("search").oninput = () => {
  find();
  goTo(0);
};
$("search").onkeydown = ({ key, shiftKey }) => {
  if (key === "Enter") goTo(current + (shiftKey ? -1 : 1));
};
$("next-match").onclick = () => goTo(current + 1);
$("previous-match").onclick = () => goTo(current - 1);

const refresh = oncePerFrame(() => {
  find();
  mark();
});
on(["show"], () => {
  $("search").value = "";
  refresh();
});
onShown(["segment"], refresh);
