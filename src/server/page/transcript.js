// The transcripts, and which one is shown.
//
// Changes are announced: "show" when another is shown, "record" and "sound" when those change, and "segment" with
// its index. Once a change is stored, other tabs are told of it, so that none writes over it with an older state.
import * as store from "./store.js";
import { wav } from "./wav.js";

/** A larger file, which is mostly video, is not copied into the browser's storage. */
const LARGEST_KEPT_SOUND = 500e6;
/** Another tab's work counts as running for this long after its last change, since that tab may have been closed. */
const SILENCE_MS = 30_000;
const otherTabs = new BroadcastChannel("transcripts");

/** The newest comes first. */
export const transcripts = [];
export let shown = null;
let wanted = null;
const listeners = [];

export function on(kinds, listener) {
  listeners.push({ kinds, listener });
}

/** Like `on`, but only for the transcript that is shown. */
export function onShown(kinds, listener) {
  on(kinds, (transcript, index) => transcript && transcript === shown && listener(index));
}

function announce(kind, transcript, index) {
  for (const { kinds, listener } of listeners) if (kinds.includes(kind)) listener(transcript, index);
}

export class Transcript {
  /** As the server gives them. One is replaced and never changed, and one without text counts as deleted. */
  segments = [];
  /** A file; or the samples of a dictation, in parts. */
  soundParts = [];
  /** Whether this tab is writing it. */
  isRunningHere = false;
  #runningElsewhere = null;
  #isDeleted = false;
  #loading;

  /**
   * The record is all the rest. `sampleRate` marks a dictation. `unfinished` is a gap without its end, and is stored
   * while the work runs, so that text which a reload cuts off does not pass for whole.
   */
  constructor(record) {
    this.record = record;
  }

  static create(facts) {
    const created = Date.now();
    const id = `${created}-${Math.random().toString(36).slice(2)}`;
    const transcript = new Transcript({ id, created, duration: 0, gaps: [], speakerNames: {}, ...facts });
    transcript.#loading = Promise.resolve();
    transcripts.unshift(transcript);
    transcript.update({});
    return transcript;
  }

  load() {
    const read = async () => {
      this.segments = await store.getAll("segments", this.record.id);
      this.soundParts = await store.getAll("sounds", this.record.id);
    };
    return (this.#loading ??= read());
  }

  get isRunning() {
    return this.isRunningHere || this.#runningElsewhere !== null;
  }

  update(changes) {
    return this.#change({ changes }, "transcripts", [], this.record);
  }

  setSegment(index, segment) {
    return this.#change({ index, segment }, "segments", [index], segment);
  }

  addSound(blob) {
    const index = this.soundParts.length;
    if (blob.size > LARGEST_KEPT_SOUND) return this.#apply({ index, blob });
    return this.#change({ index, blob }, "sounds", [index], blob);
  }

  async #change(change, table, key, value) {
    this.#apply(change);
    if (this.#isDeleted) return;
    const { record, isRunningHere } = this;
    await store.put(table, [record.id, ...key], value);
    otherTabs.postMessage({ change, record, isRunning: isRunningHere });
  }

  #apply({ changes, index, segment, blob }) {
    if (changes) {
      Object.assign(this.record, changes);
      announce("record", this);
    } else if (segment) {
      this.segments[index] = segment;
      announce("segment", this, index);
    } else {
      this.soundParts[index] = blob;
      announce("sound", this);
    }
  }

  /** Takes over another tab's change. What is not loaded yet will come from the store. */
  async follow({ change, isRunning }) {
    if (!change) return this.#forget();
    if (isRunning || "unfinished" in (change.changes ?? {})) this.#noteRunning(isRunning);
    if (change.changes || this.#loading) {
      await this.#loading;
      this.#apply(change);
    }
  }

  #noteRunning(isRunning) {
    const hasEnded = this.isRunning && !isRunning;
    clearTimeout(this.#runningElsewhere);
    this.#runningElsewhere = isRunning ? setTimeout(() => this.#noteRunning(false), SILENCE_MS) : null;
    if (hasEnded) for (const kind of ["record", "sound"]) announce(kind, this);
  }

  /** Marks all from `start` on as missing, for `reason`, until the work gets further. */
  reach(start, reason, changes = {}) {
    return this.update({ ...changes, unfinished: { start, kind: "cancelled", reason } });
  }

  /** `null` if it was not kept. */
  get sound() {
    if (!this.soundParts.length) return null;
    const { name, sampleRate } = this.record;
    return sampleRate ? new File(wav(this.soundParts, sampleRate), `${name}.wav`) : this.soundParts[0];
  }

  get gaps() {
    const { gaps, unfinished, duration } = this.record;
    return unfinished ? [...gaps, { ...unfinished, end: Math.max(duration, unfinished.start) }] : gaps;
  }

  speakerName(speaker) {
    return speaker ? this.record.speakerNames[speaker] || `Speaker ${speaker}` : "";
  }

  async delete() {
    await this.#forget();
    otherTabs.postMessage({ record: this.record });
    await store.remove(this.record.id);
    announce("record", this);
  }

  async #forget() {
    if (this.#isDeleted) return;
    this.#isDeleted = true;
    transcripts.splice(transcripts.indexOf(this), 1);
    if (this === wanted) await show(null);
  }
}

otherTabs.onmessage = async ({ data }) => {
  let transcript = transcripts.find(({ record }) => record.id === data.record.id);
  if (!transcript && data.change) transcripts.unshift((transcript = new Transcript(data.record)));
  await transcript?.follow(data);
  announce("record", transcript);
};

export async function show(transcript) {
  wanted = transcript;
  if (transcript && transcript === shown) return;
  await transcript?.load();
  if (transcript !== wanted) return;
  shown = transcript;
  store.remember("localStorage", "shown", shown?.record.id ?? null);
  announce("show", shown);
}

export async function restore() {
  const records = await store.getAll("transcripts");
  const earlier = records.filter(({ id }) => !transcripts.some(({ record }) => record.id === id));
  transcripts.push(...earlier.reverse().map((record) => new Transcript(record)));
  const id = store.recall("localStorage", "shown");
  await show(wanted ?? transcripts.find(({ record }) => record.id === id) ?? null);
}
