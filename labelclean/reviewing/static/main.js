// Starts the page, switches between its two modes, and routes the keys.

import { $, count, toast } from "./dom.js";
import { setClasses } from "./picker.js";
import { openReview, reviewKeys, setUpReview } from "./review.js";
import { ask, events, poll } from "./server.js";
import { openSpot } from "./spot.js";

async function openMode(mode) {
  await (mode === "review" ? openReview() : openSpot());
  for (const name of ["review", "spot"]) {
    $(`#${name}`).hidden = name !== mode;
    $(`#tab-${name}`).setAttribute("aria-pressed", name === mode);
  }
}

function keyName(event) {
  if (event.altKey) return "";
  if (event.ctrlKey || event.metaKey) return event.key === "z" ? "u" : "";
  // By the Shift key and not by the letter's case, so that Caps Lock cannot accept a whole screen.
  return /^[a-z]$/i.test(event.key) ? (event.shiftKey ? "Shift+" : "") + event.key.toLowerCase() : event.key;
}

function onKey(event) {
  if (event.defaultPrevented || $("dialog[open]") || event.target.matches("select")) return;
  if (event.key === "Enter" && event.target.matches("button")) return;
  const key = keyName(event);
  const movement = $("#review").hidden ? undefined : reviewKeys()[key];
  const buttons = document.querySelectorAll("header [data-key], main:not([hidden]) [data-key]");
  const button = [...buttons].find((b) => b.dataset.key === key && !b.disabled && !b.closest("[hidden]"));
  if (!movement && !button) return;
  event.preventDefault();
  if (movement) movement();
  else if (!event.repeat) button.click(); // a key held down must not judge images unseen
}

events.addEventListener("status", ({ detail: { suspects, reviewed } }) => {
  Object.assign($("#progress progress"), { max: suspects || 1, value: suspects ? reviewed : 1 });
  $("#progress-text").textContent = `${count(reviewed)} of ${count(suspects)} suspects reviewed`;
});
addEventListener("unhandledrejection", ({ reason }) => toast(reason.message));
addEventListener("keydown", onKey);
// A clicked button lets go of the focus, so that Enter does not press it again.
addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
}
$("#tab-review").onclick = () => openMode("review");
$("#tab-spot").onclick = $("#to-spot").onclick = () => openMode("spot");
$("#show-help").onclick = () => $("#help").showModal();

poll();
const run = await ask("run");
document.title = `${run.name} – labelclean`;
$("#name").textContent = run.name;
setClasses(run.classes);
setUpReview(run);
await openMode("review");
