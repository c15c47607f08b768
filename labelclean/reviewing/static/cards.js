// How one row looks: as a card in the grid, and in the large view.

import { h, keyButton, labelName, percent, picture } from "./dom.js";
import { evidence } from "./evidence.js";
import { unsaved } from "./server.js";

const words = (reason) => reason.replace("_", " ");

function outcome(item) {
  if (item.decision === "drop") return item.reviewed ? "drop" : `drop: ${words(item.reason)}`;
  return item.decision === "keep" ? "keep" : `→ ${item.label}`;
}

export const card = (item) => dress(h("div", { role: "option", "data-id": item.id }, picture(item.row), h("div")), item);

// Brings a card up to date without loading its picture again.
export function dress(element, item) {
  const state = unsaved(item.row) ? "unsaved" : item.reviewed ? "reviewed" : "";
  element.className = `card ${item.decision} ${state}`;
  element.title = `${item.id}\n${labelName(item.given)}: ${outcome(item)}`;
  const given = h("span", { class: "given" }, labelName(item.given));
  element.lastChild.replaceChildren(given, h("b", { class: "outcome" }, outcome(item)));
  return element;
}

// The given class, and the one that competes with it.
export function rivals(item) {
  const rival = [item.label, item.suggested, ...item.likely.map(({ label }) => label)].find((l) => l && l !== item.given);
  const role = rival === item.suggested ? "Suggested" : rival === item.label ? "Chosen" : "Next likeliest";
  return [["Given", item.given], [role, rival]].filter(([, label]) => label);
}

function headline({ decision, given, label }) {
  if (decision === "relabel") return [h("span", { class: "given" }, labelName(given)), " ", h("b", { class: "outcome" }, `→ ${label}`)];
  return [h("b", { class: "outcome" }, decision === "keep" ? "Keep" : "Drop"), " ", h("span", {}, labelName(given))];
}

function probability({ label, prob }, index, actions) {
  const bar = h("i");
  bar.style.width = `${100 * prob}%`;
  const key = String(index + 1);
  const content = [bar, h("kbd", {}, key), h("span", {}, label), h("b", {}, percent(prob))];
  return h("button", { class: "likely", title: label, "data-key": key, click: () => actions.label(label) }, content);
}

export function largeView(item, meaning, actions) {
  const facts = [
    ["Given is right", item.clean_prob !== null && percent(item.clean_prob)],
    ["Classifier", item.predicted],
    ["Split", item.split],
  ].filter(([, value]) => value);
  const tools = [
    keyButton("a", "Accept", actions.accept, "primary"),
    keyButton("k", "Keep", actions.keep),
    keyButton("d", "Drop", actions.drop),
    keyButton("c", "Class…", actions.other),
    keyButton("u", "Undo", actions.undo, "when-large"),
  ];
  return [
    h("div", { class: `title ${item.decision}` },
      h("div", {}, h("h2", {}, headline(item)), h("p", { class: "muted", title: item.id }, item.id)),
      item.reviewed && !unsaved(item.row) && h("span", { class: "tag" }, "Reviewed"),
      h("button", { class: "quiet when-large", "data-key": "ArrowLeft", "aria-label": "Previous image", click: () => actions.move(-1) }, "‹"),
      h("button", { class: "quiet when-large", "data-key": "ArrowRight", "aria-label": "Next image", click: () => actions.move(1) }, "›"),
      h("button", { class: "quiet", id: "zoom", "aria-label": "Open or close the large view", click: actions.zoom })),
    h("div", { class: "body" },
      picture(item.row, "large"),
      h("div", { class: "facts" },
        h("div", {}, item.likely.map((entry, index) => probability(entry, index, actions))),
        h("div", {},
          h("p", {}, h("b", {}, `${words(item.reason)}: `), h("span", { class: "muted" }, meaning)),
          h("dl", {}, facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", { title: value }, value)])))),
      evidence(item.row, rivals(item), { withDuplicates: true })),
    h("div", { class: "actions" }, tools),
  ];
}
