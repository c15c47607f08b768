// What stands beside an image in the large view: trusted examples of classes, and duplicates.

import { h, imageUrl, labelName, picture } from "./dom.js";
import { ask } from "./server.js";

const cache = new Map();

export const forgetEvidence = () => cache.clear();

function fetchEvidence(row, labels) {
  const query = `rows/${row}/evidence?${new URLSearchParams(labels.map((label) => ["label", label]))}`;
  if (!cache.has(query)) cache.set(query, ask(query).catch(() => void cache.delete(query)));
  return cache.get(query);
}

// Warms the caches for the image that comes next, so that a key shows it at once.
export async function prefetch(row, labels) {
  new Image().src = imageUrl(row, "large");
  for (const example of (await fetchEvidence(row, labels))?.examples.flat() ?? []) new Image().src = imageUrl(example);
}

function strip(role, name, ...content) {
  return h("section", {}, h("h3", {}, h("span", {}, role), name), h("div", { class: "strip" }, ...content));
}

// `classes` is a list of [role, label]. The element fills itself when the answer arrives.
export function evidence(row, classes, { withDuplicates }) {
  const element = h("div", { class: "evidence" }, classes.map(([role, label]) => strip(role, label, h("div", { class: "picture" }))));
  fetchEvidence(row, classes.map(([, label]) => label)).then((found) => {
    if (!found) return;
    const none = () => h("p", { class: "muted" }, "This class has no trusted example.");
    const strips = found.examples.map((rows, i) => strip(...classes[i], rows.length ? rows.map((r) => picture(r)) : none()));
    const copy = ({ row, id, split, given, decision }) =>
      h("figure", { title: id }, picture(row), h("figcaption", {}, labelName(given)), h("figcaption", {}, `${split}, ${decision}`));
    if (withDuplicates && found.duplicates.length) strips.unshift(strip("Duplicates", "", found.duplicates.map(copy)));
    element.replaceChildren(...strips);
  });
  return element;
}
