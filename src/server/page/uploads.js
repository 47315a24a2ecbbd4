// The queue of files, which are transcribed one at a time, over server-sent events.
import { request, serverEvents } from "./api.js";
import { $, clock, element } from "./dom.js";
import { Activity, clearProblems, reported, say, showProblem } from "./notices.js";
import { connect, settings } from "./settings.js";
import { show, shown, Transcript } from "./transcript.js";

const CUT_OFF = "the work did not get further";

/** The files that wait, and those that have failed, each with its `settings` and its `entry` in the list. */
const queue = [];
/** The one that is being transcribed. */
let current = null;

const isWaiting = ({ hasFailed }) => !hasFailed;

function formOf(file, { model, capabilities, language, keywords, diarize }) {
  const form = new FormData();
  const fields = {
    model,
    language,
    stream: true,
    include: "progress",
    response_format: diarize ? "diarized_json" : "json",
    timestamp_granularities: capabilities.words ? "word" : "segment",
  };
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  for (const keyword of keywords) form.append("keywords", keyword);
  form.append("file", file);
  return form;
}

/** The server's reason is written for whoever runs it. */
function explain({ cause, message }) {
  if (cause?.code !== "invalid_value" || cause.param !== "file") return message;
  const hint = cause.message.includes("install ffmpeg") ? " For rarer formats, the server needs ffmpeg." : "";
  return `It is not a recording that the server can read. Choose audio or video, such as MP3, M4A or WAV.${hint}`;
}

/** Writes the events into the transcript. Returns the last, unless the connection has broken before it. */
async function receive(response, transcript, activity) {
  for await (const event of serverEvents(response)) {
    const { name, duration, unfinished } = transcript.record;
    if (event.segment) {
      const { end } = event.segment;
      transcript.setSegment(transcript.segments.length, event.segment);
      transcript.reach(Math.max(end, unfinished.start), CUT_OFF, { duration: Math.max(end, duration) });
    } else if (event.type === "transcript.progress") {
      transcript.update({ duration: event.total ?? event.done });
      activity.say(`Transcribing ${name}… ${clock(event.done)}${event.total ? ` of ${clock(event.total)}` : ""}`);
    } else if (event.type === "transcript.text.done" || event.type === "error") return event;
  }
}

async function conclude(transcript, last, wasStopped) {
  const { name } = transcript.record;
  const partial = last?.error?.partial;
  transcript.isRunningHere = false;
  if (partial) {
    const duration = Math.max(partial.duration, transcript.record.duration);
    await transcript.update({ duration, language: partial.language, gaps: partial.gaps, unfinished: null });
  } else if (last && !last.error) {
    await transcript.update({ duration: last.duration, language: last.languages[0]?.code, unfinished: null });
    return transcript.segments.length ? `Done with ${name}.` : `No speech was found in ${name}.`;
  } else await transcript.reach(transcript.record.unfinished.start, CUT_OFF);

  if (wasStopped) return "Stopped. The text so far is kept.";
  const isForeign = partial?.gaps.some(({ kind }) => kind === "foreign_speech");
  if (isForeign) showProblem(`${name} may be in a language that this model lacks. Choose another, then Run again.`);
  else if (partial) showProblem(`Some speech of ${name} may be missing. The list above its text says where, and why.`);
  else if (last) showProblem(`The server gave up on ${name}: ${last.error.message}. The text so far is kept.`);
  else showProblem(`The server went away during ${name}. The text so far is kept. Start the server, then Run again.`);
  return "";
}

async function transcribe({ file, settings, opens }) {
  const connection = new AbortController();
  let id = null;
  let wasStopped = false;
  // The server then sends the text that it has held back. A later press does not wait for that.
  const stop = () => {
    if (id && !wasStopped) request(`v1/requests/${id}/cancel`, { method: "POST" }).catch(() => {});
    else connection.abort();
    wasStopped = true;
  };
  const activity = new Activity(`Sending ${file.name}…`, stop);
  let news = "";
  try {
    const options = { method: "POST", body: formOf(file, settings), signal: connection.signal };
    const response = await request("v1/audio/transcriptions", options);
    id = response.headers.get("X-Request-Id");
    activity.say(`Transcribing ${file.name}…`);
    const { model, modelLabel, language, keywords } = settings;
    const transcript = Transcript.create({ name: file.name, model, modelLabel, language: language || null, keywords });
    transcript.isRunningHere = true;
    transcript.reach(0, CUT_OFF);
    transcript.addSound(file);
    if (opens || !shown) await show(transcript);
    const last = await receive(response, transcript, activity);
    news = await conclude(transcript, last, wasStopped);
  } catch (error) {
    if (!wasStopped) throw error;
  } finally {
    activity.end();
    say(news);
  }
}

function dequeue(item) {
  queue.splice(queue.indexOf(item), 1);
  item.entry.remove();
}

function enqueue(item) {
  const { name } = item.file;
  const state = item.hasFailed ? "failed · click to try again" : "waiting";
  const label = element("button", {}, element("span", {}, name), element("span", { className: "hint" }, state));
  const remove = element("button", { ariaLabel: `Remove ${name}`, title: "Remove" }, "✕");
  label.onclick = reported(async () => {
    if (!item.hasFailed) return;
    dequeue(item);
    await add([item.file]);
  });
  remove.onclick = () => dequeue(item);
  item.entry = element("li", {}, label, remove);
  queue.push(item);
  $("queue").append(item.entry);
}

async function work() {
  if (current) return;
  while ((current = queue.find(isWaiting))) {
    const item = current;
    dequeue(item);
    await transcribe(item).catch((error) => {
      showProblem(`${item.file.name}: ${explain(error)}`);
      enqueue({ ...item, hasFailed: true });
    });
  }
}

/** Only a file that starts at once takes over the page. The others would do so in the midst of reading. */
async function add(files) {
  if (!files.length) return;
  clearProblems();
  try {
    await connect();
  } catch (error) {
    for (const file of files) enqueue({ file, hasFailed: true });
    throw error;
  }
  const isFree = !current && !shown?.isRunning;
  files.forEach((file, i) => enqueue({ file, settings: settings(), opens: isFree && i === 0 }));
  await work();
}

$("choose").onclick = () => $("file").click();
$("file").onchange = reported(({ target }) => {
  const files = [...target.files];
  target.value = "";
  return add(files);
});
$("again").onclick = reported(() => add([shown.sound]));
// Files that were chosen before the key was entered have no settings.
$("key-field").addEventListener("accepted", reported(() => {
  const unsent = queue.filter(({ settings }) => !settings);
  unsent.forEach(dequeue);
  return add(unsent.map(({ file }) => file));
}));
// Other text is stored as it comes, but that with speakers comes only at the end.
addEventListener("beforeunload", (event) => {
  if (queue.some(isWaiting) || current?.settings.diarize) event.preventDefault();
});
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") reported(add)([...event.dataTransfer.files]);
};
