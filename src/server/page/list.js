// The list of this browser's transcripts, and deleting them.
import { $, clock, element } from "./dom.js";
import { on, show, shown, transcripts } from "./transcript.js";

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short" });
/** An entry is kept and updated, so that a click or the focus on it outlasts the progress of other work. */
const entries = new WeakMap();

function newEntry(transcript) {
  const { name } = transcript.record;
  const open = element("button", { title: name }, element("span", {}, name), element("span", { className: "hint" }));
  open.onclick = () => show(transcript);
  const remove = element("button", { ariaLabel: `Delete ${name}`, title: "Delete" }, "✕");
  remove.onclick = () => {
    if (confirm(`Delete “${name}” and its sound from this browser?`)) transcript.delete();
  };
  return element("li", {}, open, remove);
}

function entryOf(transcript) {
  if (!entries.has(transcript)) entries.set(transcript, newEntry(transcript));
  const entry = entries.get(transcript);
  const [open, remove] = entry.children;
  const { created, duration, model } = transcript.record;
  const state = transcript.gaps.length ? "incomplete" : clock(duration);
  open.lastChild.textContent = `${transcript.isRunning ? "running" : state} · ${model} · ${dates.format(created)}`;
  open.ariaCurrent = transcript === shown;
  remove.disabled = transcript.isRunning;
  return entry;
}

function draw(changed) {
  if (transcripts.length === $("list").children.length && transcripts.includes(changed)) entryOf(changed);
  else $("list").replaceChildren(...transcripts.map(entryOf));
}

on(["record"], draw);
on(["show"], () => {
  transcripts.forEach(entryOf);
  draw(shown);
});

$("delete-all").onclick = () => {
  const finished = transcripts.filter(({ isRunning }) => !isRunning);
  if (!confirm("Delete all finished transcripts, and their sound, from this browser?")) return;
  for (const transcript of finished) transcript.delete();
};
