// What the browser keeps. If it refuses, the page says so, and works on without.
//
// A transcript has one record in "transcripts", and one for each part in "segments" and in "sounds", so that a
// correction writes little. Every key is an array that starts with the transcript's id.
import { showProblem } from "./notices.js";

const TABLES = ["transcripts", "segments", "sounds"];
let hasWarned = false;

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("transcribe", 1);
  opening.onupgradeneeded = () => TABLES.forEach((table) => opening.result.createObjectStore(table));
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

async function transact(table, mode, action) {
  try {
    const transaction = (await database).transaction(table, mode);
    const pending = action(transaction.objectStore(table));
    await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
    return pending.result;
  } catch {
    if (!hasWarned) showProblem("This browser's storage is full or turned off. Download your work before you leave.");
    hasWarned = true;
  }
}

const rangeOf = (id) => IDBKeyRange.bound([id], [id, Infinity]);

export function put(table, key, value) {
  return transact(table, "readwrite", (store) => store.put(value, key));
}

/** One transcript's records, or without an id all of them. */
export async function getAll(table, id) {
  return (await transact(table, "readonly", (store) => store.getAll(id && rangeOf(id)))) ?? [];
}

export function remove(id) {
  return Promise.all(TABLES.map((table) => transact(table, "readwrite", (store) => store.delete(rangeOf(id)))));
}

/** A small setting, in "localStorage" or "sessionStorage". Where those are turned off, it is only not remembered. */
export function recall(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(name));
  } catch {
    return null;
  }
}

export function remember(storage, name, value) {
  try {
    window[storage].setItem(name, JSON.stringify(value));
  } catch {}
}
