// Choosing one of very many classes by typing a few letters.

import { $, h } from "./dom.js";

const SHOWN = 50;
const dialog = $("#picker");
const input = dialog.querySelector("input");
const list = $("#matches");
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_/-]+/g, " ").toLowerCase();

let classes = [];
let first = [];
let matches = [];
let active = 0;
let chosen;

export function setClasses(names) {
  classes = names.map((name) => ({ name, folded: fold(name) }));
}

// Calls `then` with a class name, unless the person backs out. `likely` classes lead among equal matches.
export function pickClass(likely, then) {
  [first, chosen, input.value] = [likely, then, ""];
  search();
  dialog.showModal();
}

function closeness({ name, folded }, typed, wanted) {
  if (name === typed) return 5;
  if (folded === wanted) return 4;
  if (folded.startsWith(wanted)) return 3;
  if (folded.includes(` ${wanted}`)) return 2;
  return wanted.split(" ").every((word) => folded.includes(word)) ? 1 : 0;
}

function search() {
  const wanted = fold(input.value).trim();
  const lead = (name) => (first.includes(name) ? 1 / (2 + first.indexOf(name)) : 0);
  matches = classes
    .map((entry) => ({ name: entry.name, score: closeness(entry, input.value, wanted) }))
    .filter(({ score }) => score)
    .sort((a, b) => b.score + lead(b.name) - a.score - lead(a.name))
    .slice(0, SHOWN)
    .map(({ name }) => name);
  const option = (name, i) => h("li", { role: "option", id: `match-${i}`, click: () => choose(name) }, name);
  list.replaceChildren(...(matches.length ? matches.map(option) : [h("li", { class: "muted" }, "No class matches")]));
  highlight(0);
}

function highlight(index) {
  active = Math.max(0, Math.min(index, matches.length - 1));
  matches.forEach((_, i) => list.children[i].setAttribute("aria-selected", i === active));
  input.setAttribute("aria-activedescendant", `match-${active}`);
  list.children[active].scrollIntoView({ block: "nearest" });
}

function choose(name) {
  dialog.close();
  input.blur();
  chosen(name);
}

input.addEventListener("input", search);
input.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  if (event.key === "ArrowDown") highlight(active + 1);
  else if (event.key === "ArrowUp") highlight(active - 1);
  else if (event.key === "Enter" && matches.length) choose(matches[active]);
  else return;
  event.preventDefault();
});
