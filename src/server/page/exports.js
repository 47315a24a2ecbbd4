// Copying and downloading the shown transcript, with its corrections. The server writes the formats.
import { request } from "./api.js";
import { $, element } from "./dom.js";
import { reported, say } from "./notices.js";
import { shown } from "./transcript.js";

const spokenSegments = () => shown.segments.filter(({ text }) => text);

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function download(format) {
  const { name, duration, language, speakerNames, sampleRate } = shown.record;
  const stem = sampleRate ? name : name.replace(/\.[^.]*$/, "");
  const named = (segment) => ({ ...segment, speaker_name: speakerNames[segment.speaker] || null });
  const { gaps } = shown;
  const body = JSON.stringify({ name: stem, duration, language, gaps, segments: spokenSegments().map(named) });
  const headers = { "Content-Type": "application/json" };
  const response = await request(`v1/formats/${format}`, { method: "POST", body, headers });
  // Without a type, so that the browser keeps the extension. The command line marks incomplete text the same way.
  save(new Blob([await response.blob()]), `${stem}${gaps.length ? ".partial" : ""}.${format}`);
}

/** It needs no server, so the text can always be taken out. */
async function copy() {
  const turn = ({ speaker, text }, i, all) =>
    speaker && speaker !== all[i - 1]?.speaker ? `${shown.speakerName(speaker)}: ${text}` : text;
  const text = spokenSegments().map(turn).join("\n");
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  else copyWithoutHttps(text);
  say("Copied.");
}

function copyWithoutHttps(text) {
  const field = element("textarea", { value: text });
  $("copy").after(field);
  field.select();
  document.execCommand("copy");
  field.remove();
}

for (const button of $("downloads").querySelectorAll("[value]")) button.onclick = reported(() => download(button.value));
$("copy").onclick = reported(copy);
$("save-sound").onclick = () => {
  const { sound } = shown;
  if (sound) save(sound, sound.name);
};
