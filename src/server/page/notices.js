// The bar at the bottom: what is running, a button that stops it, and what has gone wrong.
import { $ } from "./dom.js";

const NEWS_MS = 8000;
const MOST_PROBLEMS = 4;

/** What is running, as `{ message, stop }`. The latest is shown. */
const activities = [];
let problems = [];
let news = "";
let newsTimer;

function draw() {
  $("status").textContent = activities.at(-1)?.message ?? news;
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

/** Work that is shown, with a Stop button, until it ends. */
export class Activity {
  constructor(message, stop) {
    this.stop = stop;
    activities.push(this);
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

$("stop").onclick = () => activities.at(-1).stop();
$("dismiss").onclick = clearProblems;
