// Small helpers for building the page.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Such as 4:07, or 1:04:07. */
export function clock(time) {
  const seconds = String(Math.floor(time % 60)).padStart(2, "0");
  const minutes = String(Math.floor(time / 60) % 60);
  const hours = Math.floor(time / 3600);
  return hours ? `${hours}:${minutes.padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

/** A function that has `draw` run before the next frame, once, however often it is called. */
export function oncePerFrame(draw) {
  let frame;
  return () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
}

const LONGEST_TASK_MS = 10;
let lastYield = 0;

/** Lets the browser draw and take input during a long loop. A hidden tab needs neither, and its timers are slow. */
export async function yieldIfBusy() {
  if (document.hidden || performance.now() - lastYield < LONGEST_TASK_MS) return;
  await new Promise((resolve) => setTimeout(resolve));
  lastYield = performance.now();
}
