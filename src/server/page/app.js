// Talking to the server: a file over server-sent events, and the microphone over a WebSocket.
import { $, addPeaks, addSegment, clock, duration, reset, setOpen, setSound, shown } from "./view.js";

/** Drawing a waveform takes the whole sound in memory, so larger files go without. */
const LARGEST_DRAWN = 150e6;

let models = [];
/** Aborts the work in progress; and, while the microphone is on, ends the recording. */
let work = new AbortController();
let stopSpeaking = null;

const model = () => models.find(({ id }) => id === $("model").value);

function say(message, failed = false) {
  $("status").textContent = message;
  $("status").className = failed ? "failed" : "";
}

/** Runs a task, and shows why if it fails. */
const reported = (task) => (...values) => task(...values).catch((error) => error.name === "AbortError" || say(error.message, true));

async function request(path, options = {}) {
  const response = await fetch(path, { ...options, headers: { ...options.headers, Authorization: `Bearer ${$("key").value}` } });
  if (response.status === 401) $("key-field").hidden = false;
  if (!response.ok) throw new Error(response.status === 401 ? "Enter this server's API key." : (await response.json()).error.message);
  return response;
}

async function loadModels() {
  models = (await (await request("v1/models")).json()).data;
  $("model").replaceChildren(...models.map(({ id }) => new Option(id)));
  showModel();
  say("");
}

function showModel() {
  const { languages, speakers } = model().capabilities;
  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const choices = languages.map((code) => new Option(names.of(code), code)).sort((a, b) => a.text.localeCompare(b.text));
  $("language").replaceChildren(new Option("Detect", ""), ...choices);
  $("language-field").hidden = speakers || languages.length < 2;
  $("speak").disabled = speakers && !stopSpeaking;
}

function begin(name) {
  if (!model()) throw new Error("Enter this server's API key.");
  work.abort();
  work = new AbortController();
  reset(name);
  return work.signal;
}

function conclude(problem) {
  setOpen(null);
  $("downloads").hidden = !shown.segments.length;
  say(problem ?? (shown.segments.length ? "Done. Click a word to hear it." : "No speech was found."), Boolean(problem));
}

async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}

async function drawFile(file, signal) {
  const sound = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(await file.arrayBuffer());
  if (!signal.aborted) addPeaks(sound.getChannelData(0), sound.sampleRate);
}

async function transcribe(file) {
  if (!file) return;
  const signal = begin(file.name);
  setSound(file);
  // The server reads formats that the browser may not; then there is only text.
  if (file.size < LARGEST_DRAWN) drawFile(file, signal).catch(() => {});
  const body = new FormData();
  const granularity = model().capabilities.words ? "word" : "segment";
  const fields = { model: model().id, language: $("language").value, stream: true, timestamp_granularities: granularity, file };
  Object.entries(fields).forEach(([name, value]) => body.append(name, value));
  say("Transcribing…");
  let problem = "The connection broke before the transcript was finished.";
  try {
    for await (const event of serverEvents(await request("v1/audio/transcriptions", { method: "POST", body, signal }))) {
      if (event.segment) {
        addSegment(event.segment);
        say(`Transcribing… ${clock(event.segment.end)}`);
      } else problem = event.error?.message;
    }
  } catch (error) {
    problem = error.message;
  }
  if (!signal.aborted) conclude(problem);
}

function wav(chunks, rate) {
  const size = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  return new Blob(["RIFF", Uint32Array.of(size + 36), "WAVEfmt ", Uint32Array.of(16, 0x10001, rate, 2 * rate, 0x100002), "data", Uint32Array.of(size), ...chunks]);
}

/** Shows a live session's events. Returns a problem, if the event is one. */
function showLive(event, open) {
  const kind = event.type.split(".").at(-1);
  if (kind === "speech_started") Object.assign(open, { start: event.audio_start_ms / 1000, committed: "", tentative: "" });
  if (kind === "delta") Object.assign(open, { committed: open.committed + event.delta, tentative: "" });
  if (kind === "tentative") open.tentative = event.text;
  if (kind === "delta" || kind === "tentative") setOpen(open);
  if (event.segments) setOpen(null);
  event.segments?.forEach(addSegment);
  return event.error?.message;
}

async function speak() {
  if (stopSpeaking) return stopSpeaking();
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false, noiseSuppression: false } });
  const context = new AudioContext();
  await context.audioWorklet.addModule("capture.js");
  const [signal, chunks, open, rate] = [begin("Microphone"), [], {}, context.sampleRate];
  const protocols = $("key").value ? ["realtime", `openai-insecure-api-key.${$("key").value}`] : [];
  const socket = new WebSocket(new URL("v1/realtime", location.href.replace(/^http/, "ws")), protocols);
  const send = (event) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(event));
  const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  let [problem, finished] = [undefined, false];

  capture.port.onmessage = ({ data }) => {
    chunks.push(data);
    addPeaks(data, rate);
    send({ type: "input_audio_buffer.append", audio: btoa(String.fromCharCode(...new Uint8Array(data.buffer))) });
  };
  const showButton = () => Object.assign($("speak"), { textContent: stopSpeaking ? "Stop" : "Speak", ariaPressed: Boolean(stopSpeaking) });
  const stop = () => {
    if (stopSpeaking !== stop) return;
    stopSpeaking = capture.port.onmessage = null;
    microphone.getTracks().forEach((track) => track.stop());
    context.close();
    showButton();
    if (!signal.aborted) setSound(wav(chunks, rate));
    // Events are answered in order, so the answer to the second means that all the text has come.
    send({ type: "input_audio_buffer.commit" });
    send({ type: "input_audio_buffer.clear" });
  };
  stopSpeaking = stop;
  showButton();
  signal.onabort = () => (stop(), socket.close());
  socket.onopen = () => {
    const input = { format: { rate }, transcription: { model: model().id, language: $("language").value } };
    send({ type: "session.update", session: { audio: { input }, include: ["words", "tentative"] } });
    context.createMediaStreamSource(microphone).connect(capture);
    say("Listening…");
  };
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    problem = showLive(event, open) ?? problem;
    finished = event.type === "input_audio_buffer.cleared";
    if (finished) socket.close();
  };
  socket.onclose = () => {
    stop();
    if (!signal.aborted) conclude(problem ?? (finished ? undefined : "The connection to the server ended."));
  };
}

async function download({ target: { value: format } }) {
  if (!format) return;
  const name = shown.name.replace(/\.[^.]*$/, "");
  const body = JSON.stringify({ name, duration: duration(), segments: shown.segments });
  const response = await request(`v1/formats/${format}`, { method: "POST", body, headers: { "Content-Type": "application/json" } });
  const href = URL.createObjectURL(new Blob([await response.blob()]));
  Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

$("choose").onclick = () => $("file").click();
$("file").onchange = reported(async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  await transcribe(file);
});
$("speak").onclick = reported(speak);
$("downloads").onclick = reported(download);
$("model").onchange = showModel;
$("key").onchange = reported(loadModels);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") reported(transcribe)(event.dataTransfer.files[0]);
};
reported(loadModels)();
