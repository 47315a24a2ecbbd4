// Requests to the server. Each error's message says what has happened, and what to do.
import { $, yieldIfBusy } from "./dom.js";

const key = () => $("key").value.trim();

function keyError() {
  $("key-field").hidden = false;
  return new Error(key() ? "That API key is wrong. Check it, and enter it again." : "Enter this server's API key.");
}

export async function request(path, options = {}) {
  // No header can hold other characters, and the browser's error would quote the key.
  if (!/^[ -~]*$/.test(key())) throw keyError();
  const headers = { ...options.headers, Authorization: `Bearer ${key()}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running, and try again.");
  });
  if (response.status === 401) throw keyError();
  if (response.ok) return response;
  // A proxy's error is not JSON.
  const { error } = await response.json().catch(() => ({}));
  throw new Error(`The server refused: ${error?.message ?? `status ${response.status}`}.`, { cause: error });
}

/** A response's server-sent events, until it ends or breaks. */
export async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      yield JSON.parse(line.slice("data:".length));
      await yieldIfBusy();
    }
  }
}

/** A live session, once the server has accepted its settings. */
export function openSession(session) {
  const hexKey = Array.from(new TextEncoder().encode(key()), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const url = new URL("v1/realtime", location.href.replace(/^http/, "ws"));
  url.searchParams.set("model", session.audio.input.transcription.model);
  const socket = new WebSocket(url, ["realtime", `transcribe-api-key.${hexKey}`]);
  return new Promise((resolve, reject) => {
    socket.onopen = () => socket.send(JSON.stringify({ type: "session.update", session }));
    socket.onclose = () => reject(new Error("The server takes no live session now. Try again in a moment."));
    socket.onmessage = ({ data }) => {
      const { type, error } = JSON.parse(data);
      if (type === "session.updated") resolve(socket);
      if (!error) return;
      reject(new Error(`The server refused: ${error.message}.`));
      socket.close();
    };
  });
}
