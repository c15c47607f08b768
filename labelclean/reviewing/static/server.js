// Talking to the server, and the queue of verdicts on their way to its disk.

import { $, plural, toast } from "./dom.js";

const POLL_MS = 1500;
const UNREACHABLE = "The review server does not answer. If it has stopped, start it again and carry on at its new address.";

// "status" carries the progress, "edited" says that manifest.csv was changed by someone else.
export const events = new EventTarget();
const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const queue = [];
let sending = false;
let failure = ""; // why the head of the queue is not saved
let problem = ""; // what else is wrong
let revision;
const waiting = [];

export const stuck = () => Boolean(failure);
export const unsaved = (row) => queue.some((batch) => batch.edits.some((edit) => edit.row === row));
export const drained = () => new Promise((resolve) => (queue.length ? waiting.push(resolve) : resolve()));
export const stateOf = ({ decision, label, reviewed }) => ({ decision, label, reviewed });

// Queues edits, in order. `done` gets the server's reply once they are on its disk.
export function save(edits, done) {
  queue.push({ edits, done });
  send();
}

async function send() {
  show();
  if (sending || !queue.length) return;
  sending = true;
  let reply;
  try {
    reply = await ask("verdicts", { edits: queue[0].edits });
    failure = "";
  } catch (error) {
    failure = error.message; // the batch stays, and the next poll tries again
  }
  sending = false;
  if (!reply) return show();
  queue.shift().done(reply);
  if (reply.conflicts.length) {
    toast(`${plural(reply.conflicts.length, "verdict")} not applied: changed meanwhile, in manifest.csv or another tab.`);
  }
  take(reply.status);
  if (!queue.length) waiting.splice(0).forEach((resolve) => resolve());
  send();
}

function take(status) {
  problem = status.problem;
  emit("status", status);
  if (revision !== undefined && revision !== status.revision) emit("edited");
  revision = status.revision;
}

function show() {
  const number = queue.reduce((sum, batch) => sum + batch.edits.length, 0);
  const [state, text] = failure ? ["failed", "Not saved"] : number ? ["saving", "Saving…"] : ["saved", "Saved"];
  document.body.dataset.save = state;
  $("#saved").textContent = text;
  const message = failure ? `${plural(number, "verdict")} not saved yet. ${failure}` : problem;
  if ($("#problem").textContent !== message) Object.assign($("#problem"), { textContent: message, hidden: !message });
}

export async function poll() {
  try {
    if (!queue.length) take(await ask("status"));
  } catch (error) {
    problem = error.message;
  }
  send();
  setTimeout(poll, POLL_MS);
}

addEventListener("beforeunload", (event) => queue.length && event.preventDefault());
