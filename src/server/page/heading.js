// What stands above the shown transcript: its name, where it comes from, and what it lacks.
import { $, clock, element } from "./dom.js";
import { languageName } from "./settings.js";
import { on, onShown, show, shown } from "./transcript.js";

const MOST_GAPS = 100;

function describeGap({ start, end, reason }) {
  return element("li", {}, end > start ? `${clock(start)} to ${clock(end)}: ${reason}` : `From ${clock(start)}: ${reason}`);
}

function draw() {
  $("result").hidden = !shown;
  document.title = shown ? `${shown.record.name} – transcribe` : "transcribe";
  if (!shown) return;
  const { name, modelLabel, language, keywords, sampleRate } = shown.record;
  const facts = [`Written by ${modelLabel}`];
  if (language && !modelLabel.includes(languageName(language))) facts.push(languageName(language));
  if (keywords.length) facts.push(`vocabulary of ${keywords.length}`);
  if (sampleRate && !shown.isRunning) facts.push("Speak adds to this dictation until you close it");
  $("name").textContent = name;
  $("origin").textContent = facts.join(" · ");
  $("again").disabled = shown.isRunning || !shown.soundParts.length;
  $("save-sound").hidden = !sampleRate;
  const gaps = shown.isRunning ? shown.record.gaps : shown.gaps;
  $("gaps").hidden = !gaps.length;
  $("gaps").lastChild.replaceChildren(...gaps.slice(0, MOST_GAPS).map(describeGap));
}

on(["show"], draw);
// On a phone, the transcript lies below the settings.
onShown(["show"], () => $("result").scrollIntoView());
onShown(["record"], draw);
$("close").onclick = () => show(null);
