// The bar at the bottom: what is running, a button that stops it, and what has gone wrong.
import { $ } from "./dom.js";

const NEWS_MS = 8000;
/** Work gets this long to stop well, before another press cuts it off. */
const STOP_MS = 2000;
const MOST_PROBLEMS = 4;

/** What is running, as `{ message, stop }`. Stop is for the first. */
const activities = [];
let problems = [];
let news = "";
let newsTimer;
let stopped = null;

function draw() {
  $("status").textContent = activities.map(({ message }) => message).join("\n") || news;
  $("stop").hidden = !activities.length;
  $("problem-bar").hidden = !problems.length;
  $("problem").textContent = problems.slice(-MOST_PROBLEMS).join("\n");
}

export function say(message) {
  news = message;
  clearTimeout(newsTimer);
  if (message) newsTimer = setTimeout(say, NEWS_MS, "");
  draw();
}

export function showProblem(message) {
  problems = [...problems.filter((earlier) => earlier !== message), message];
  draw();
}

export function clearProblems() {
  problems = [];
  draw();
}

/** A handler that runs `task`, and shows why if it fails. */
export function reported(task) {
  return async (...values) => {
    try {
      await task(...values);
    } catch (error) {
      showProblem(error.message);
    }
  };
}

/** Work that is shown, with a Stop button, until it ends. A microphone `goesFirst`. */
export class Activity {
  constructor(message, stop, { goesFirst } = {}) {
    this.stop = stop;
    activities.splice(goesFirst ? 0 : activities.length, 0, this);
    this.say(message);
  }

  say(message) {
    this.message = message;
    draw();
  }

  end() {
    activities.splice(activities.indexOf(this), 1);
    say("");
  }
}

$("stop").onclick = ({ detail: clickCount, timeStamp }) => {
  const [activity] = activities;
  const isRepeated = clickCount > 1 || (stopped?.activity === activity && timeStamp - stopped.timeStamp < STOP_MS);
  if (isRepeated) return;
  stopped = { activity, timeStamp };
  activity.stop();
};
$("dismiss").onclick = clearProblems;
