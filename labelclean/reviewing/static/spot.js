// The spot check: one randomly drawn image at a time, in the order drawn, with the model's opinion hidden.

import { $, count, h, keyButton, picture } from "./dom.js";
import { evidence, prefetch } from "./evidence.js";
import { pickClass } from "./picker.js";
import { labelled } from "./review.js";
import { ask, drained, save, stateOf, stuck, unsaved } from "./server.js";

let sample = []; // rows, each with the label it was `drawn` with and the `answer` so far
let result = "";
let past = [];

const position = () => sample.findIndex(({ answer }) => answer === null);

export async function openSpot() {
  await drained();
  take(await ask("spot"));
}

function take(spot) {
  ({ sample, result } = spot);
  render();
}

async function draw() {
  const answered = sample.some(({ answer }) => answer !== null);
  if (answered && !confirm("Replace this spot check with a new sample? Your corrections stay.")) return;
  await drained();
  past = [];
  take(await ask("spot", { size: Number($("#spot-size").value) }));
}

function submit(item, to, answer) {
  save([{ row: item.row, seen: stateOf(item), to, answer }], ({ rows, conflicts, spot }) => {
    result = spot;
    if (conflicts.length) return openSpot();
    if (!unsaved(item.row)) Object.assign(item, rows[0]);
    showResult();
  });
  Object.assign(item, to, { answer: answer === "retract" ? null : answer });
  render();
}

// `label` is the true class, or null where the image has none.
function answer(item, label) {
  if (stuck()) return;
  past.push({ row: item.row, before: stateOf(item) });
  // An image that was dropped after the draw stays dropped, whatever its label.
  const change = label === null || item.decision === "drop" ? { decision: "drop" } : labelled(item, label);
  submit(item, { ...stateOf(item), ...change, reviewed: true }, label === item.drawn ? "right" : "wrong");
}

function undo() {
  if (stuck() || !past.length) return;
  const { row, before } = past.pop();
  submit(sample.find((item) => item.row === row), before, "retract");
}

function showResult() {
  for (const element of document.querySelectorAll("#spot-result, #spot-so-far")) element.textContent = result;
}

function question(item, index) {
  return [
    h("div", { class: "title" },
      h("div", {}, h("h2", {}, "Is this ", h("b", {}, item.drawn), "?")),
      h("span", { class: "tag" }, `${count(index + 1)} of ${count(sample.length)}`)),
    h("div", { class: "body", "data-id": item.id },
      picture(item.row, "large"),
      evidence(item.row, [["Examples of", item.drawn]], { withDuplicates: false })),
    h("div", { class: "so-far" }, h("p", { id: "spot-so-far" }), h("button", { class: "quiet", click: draw }, "New sample")),
    h("div", { class: "actions" },
      keyButton("a", "Yes", () => answer(item, item.drawn), "primary"),
      keyButton("c", "No, it is…", () => pickClass([], (label) => answer(item, label))),
      keyButton("d", "No, drop", () => answer(item, null)),
      keyButton("u", "Undo", undo)),
  ];
}

function render() {
  const index = position();
  $("#spot-view").replaceChildren(...(index < 0 ? [] : question(sample[index], index)));
  $("#spot-view").hidden = index < 0;
  $("#spot-start").hidden = index >= 0;
  $("#spot-start h2").textContent = sample.length ? "The spot check is complete" : "How many wrong labels are left?";
  $("#spot-intro").hidden = sample.length > 0;
  $("#spot-draw").textContent = sample.length ? "Draw a new sample" : "Draw a sample";
  $("#spot-undo").hidden = !past.length;
  showResult();
  if (index >= 0 && sample[index + 1]) prefetch(sample[index + 1].row, [sample[index + 1].drawn]);
}

$("#spot-draw").onclick = draw;
$("#spot-undo").onclick = undo;
