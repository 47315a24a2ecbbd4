// Dictation: the microphone's sound goes over a WebSocket, and into the transcript with the text that comes back.
import { openSession } from "./api.js";
import { $, clock } from "./dom.js";
import { Activity, clearProblems, reported, say, showProblem } from "./notices.js";
import { connect, settings } from "./settings.js";
import { follow, nodeAt } from "./text.js";
import { show, shown, Transcript } from "./transcript.js";
import { addPeaks } from "./waveform.js";
import { wordsOf } from "./words.js";

const CUT_OFF = "the dictation was cut off, and these words were not confirmed";
/** The sound is stored about every two seconds. */
const CHUNKS_PER_PART = 25;
const MICROPHONE_PROBLEMS = {
  NotAllowedError: "The microphone is blocked. Allow it in this site's settings, by the address bar, then press Speak.",
  NotFoundError: "No microphone was found. Connect one, then press Speak.",
};

class Dictation {
  /** Samples that are not stored yet. */
  chunks = [];
  /** The turn that is being spoken: `{ start, committed }`. */
  open = null;
  hasStopped = false;
  isComplete = false;

  constructor(transcript, socket) {
    this.transcript = transcript;
    this.socket = socket;
    /** Where this session starts in the transcript, in seconds and in segments. */
    this.offset = transcript.record.duration;
    this.index = transcript.segments.length;
    this.sampleCount = 0;
  }

  get time() {
    return this.offset + this.sampleCount / this.transcript.record.sampleRate;
  }

  send(type, fields = {}) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ type, ...fields }));
  }

  takeSamples(samples) {
    const { sampleRate } = this.transcript.record;
    addPeaks(this.transcript, samples, { time: this.time, sampleRate, fullScale: 32768 });
    this.sampleCount += samples.length;
    this.transcript.record.duration = this.time;
    this.send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(samples.buffer))) });
    if (this.chunks.push(samples) >= CHUNKS_PER_PART) this.storeSound();
  }

  storeSound(changes) {
    this.transcript.addSound(new Blob(this.chunks.splice(0)));
    return this.transcript.update({ ...changes, duration: this.time });
  }

  takeEvent(event) {
    const kind = event.type.split(".").at(-1);
    if (kind === "speech_started") {
      this.open = { start: this.offset + event.audio_start_ms / 1000, committed: "" };
    } else if (kind === "delta") {
      this.writeOpenTurn(this.open.committed + event.delta, "");
    } else if (kind === "tentative") {
      this.writeOpenTurn(this.open.committed, event.text);
    } else if (kind === "completed" || kind === "failed") {
      this.writeTurn(event);
    } else if (kind === "cleared") {
      this.isComplete = true;
      this.socket.close();
    }
    if (event.error) showProblem(`Some speech may be missing: ${event.error.message}.`);
  }

  /** It is stored as a segment too, so that neither a reload nor a lost server takes it away. */
  writeOpenTurn(committed, tentative) {
    this.open.committed = committed;
    const text = (committed + tentative).trim();
    const segment = { start: this.open.start, end: this.time, text, committedLength: committed.length, isOpen: true };
    this.write(this.index, segment);
  }

  writeTurn({ segments, gaps = [], languages }) {
    const later = (span) => ({ ...span, start: span.start + this.offset, end: span.end + this.offset });
    if (!segments.length && this.open) this.writeOpenTurn("", "");
    for (const segment of segments) this.write(this.index++, { ...later(segment), words: segment.words?.map(later) });
    const { record } = this.transcript;
    const reached = segments.length ? later(segments.at(-1)).end : record.unfinished.start;
    const changes = { language: languages[0]?.code ?? record.language, gaps: [...record.gaps, ...gaps.map(later)] };
    this.transcript.reach(reached, CUT_OFF, changes);
    this.open = null;
  }

  write(index, segment) {
    this.transcript.setSegment(index, segment);
    if (this.transcript === shown) follow(nodeAt({ segment: index, word: wordsOf(segment).length - 1 }));
  }

  /** The server answers in order, so once it has cleared its buffer, all the text has come. */
  finish() {
    this.hasStopped = true;
    this.send("input_audio_buffer.commit");
    this.send("input_audio_buffer.clear");
  }
}

async function openMicrophone() {
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: false, noiseSuppression: false } });
  } catch ({ name }) {
    throw new Error(MICROPHONE_PROBLEMS[name] ?? "The microphone did not start. Close other programs that use it.");
  }
}

/** The shown dictation goes on, so that its text stays in sight. */
function transcriptFor({ model, modelLabel, language, keywords }, sampleRate) {
  if (shown?.record.sampleRate !== sampleRate) {
    const name = `Dictation ${new Date().toLocaleString("sv").slice(0, 16).replace(":", ".")}`;
    return Transcript.create({ name, model, modelLabel, language: language || null, keywords, sampleRate });
  }
  const labels = new Set([...shown.record.modelLabel.split(" and "), modelLabel]);
  const duration = shown.soundParts.reduce((sum, { size }) => sum + size, 0) / 2 / sampleRate;
  shown.update({ gaps: shown.gaps, duration, modelLabel: [...labels].join(" and "), keywords });
  return shown;
}

/** Runs until the socket closes. `release` turns the microphone off. */
async function listen(dictation, capture, microphone, release) {
  const { transcript, socket } = dictation;
  const stop = () => {
    if (dictation.hasStopped) return socket.close();
    capture.port.onmessage = null;
    release();
    dictation.finish();
    activity.say("Finishing…");
  };
  const activity = new Activity("Listening…", stop, { goesFirst: true });
  capture.port.onmessage = ({ data }) => {
    dictation.takeSamples(data);
    activity.say(`Listening… ${clock(dictation.time)}`);
  };
  microphone.getTracks()[0].onended = () => {
    showProblem("The microphone has stopped. Check that it is connected, then press Speak.");
    stop();
  };
  socket.onmessage = ({ data }) => dictation.takeEvent(JSON.parse(data));
  if (socket.readyState !== WebSocket.CLOSED) await new Promise((resolve) => (socket.onclose = resolve));

  capture.port.onmessage = null;
  release();
  transcript.isRunningHere = false;
  await dictation.storeSound({ unfinished: dictation.isComplete ? null : transcript.record.unfinished });
  activity.end();
  if (dictation.isComplete) say(transcript.segments.some(({ text }) => text) ? "Done." : "No speech was heard.");
  else showProblem("The connection to the server ended. Your text is kept. Once the server runs, Speak goes on.");
}

async function speak() {
  // Made soon after the click, since a browser may keep a later one silent.
  const context = new AudioContext();
  let socket;
  let microphone;
  const release = () => microphone?.getTracks().forEach((track) => track.stop());
  $("speak").disabled = true;
  try {
    // All that can fail comes before the microphone is turned on.
    await connect();
    const chosen = settings();
    const { model, language, keywords, capabilities } = chosen;
    if (!capabilities.live) throw new Error(`${model} takes only files. Choose another model to dictate.`);
    await context.audioWorklet.addModule("capture.js");
    const input = { format: { rate: context.sampleRate }, transcription: { model, language, keywords } };
    socket = await openSession({ audio: { input }, include: ["words", "tentative"] });
    microphone = await openMicrophone();

    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const capture = new AudioWorkletNode(context, "capture", mono);
    context.createMediaStreamSource(microphone).connect(capture);
    const transcript = transcriptFor(chosen, context.sampleRate);
    transcript.isRunningHere = true;
    transcript.reach(transcript.record.duration, CUT_OFF);
    await show(transcript);
    await listen(new Dictation(transcript, socket), capture, microphone, release);
  } finally {
    release();
    socket?.close();
    context.close();
    $("speak").disabled = false;
  }
}

$("speak").onclick = reported(() => {
  clearProblems();
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  return navigator.locks.request("dictation", { ifAvailable: true }, (lock) => {
    if (!lock) throw new Error("Another tab is taking dictation. Stop it there first.");
    return speak();
  });
});
