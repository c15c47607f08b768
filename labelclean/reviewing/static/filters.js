// The filter bar. Its state lives in the address, so that a reload keeps it.

import { $, count, h } from "./dom.js";
import { pickClass } from "./picker.js";

const form = $("#filters");
const { show, reason, pair, split, unreviewed } = form.elements;
const DEFAULT = "show=suspects&unreviewed=on";
let label = "";

export function setUpFilters(run, changed) {
  const option = (value, text, number) => h("option", { value }, `${text} (${count(number)})`);
  reason.append(...run.reasons.map(({ name, rows }) => option(name, name.replace("_", " "), rows)));
  split.append(...run.splits.map(({ name, rows }) => option(name, name, rows)));
  pair.append(...run.pairs.map(({ given, to, rows }) => option(JSON.stringify([given, to]), `${given} → ${to}`, rows)));
  split.hidden = run.splits.length < 2;
  setFilters(location.hash.slice(1) || DEFAULT);

  const apply = () => {
    setFilters(filters());
    document.activeElement.blur(); // or the next verdict key would choose an option
    changed();
  };
  form.addEventListener("change", ({ target }) => {
    // A reason or a pair says by itself which rows are meant, and many of those are not suspects.
    if ([reason, pair].includes(target) && target.value && show.value === "suspects") show.value = "all";
    apply();
  });
  $("#class-filter").addEventListener("click", () => {
    const filterBy = (name) => {
      label = name;
      apply();
    };
    if (label) filterBy("");
    else pickClass([], filterBy);
  });
}

// As a query string.
export function filters() {
  return new URLSearchParams([...new FormData(form), ["label", label]].filter(([, value]) => value)).toString();
}

export function setFilters(query) {
  const values = new URLSearchParams(query);
  for (const select of [show, reason, pair, split]) {
    select.value = values.get(select.name);
    select.selectedIndex = Math.max(select.selectedIndex, 0);
    select.classList.toggle("set", select.selectedIndex > 0);
  }
  unreviewed.checked = values.has("unreviewed");
  label = values.get("label") ?? "";
  $("#class-filter").textContent = label ? `${label} ×` : "Any class";
  $("#class-filter").classList.toggle("set", Boolean(label));
  history.replaceState(null, "", `#${filters()}`);
}
