// The review mode: a page of cards, the one in focus, verdicts and undo.

import { card, dress, largeView, rivals } from "./cards.js";
import { $, count, imageUrl, toast } from "./dom.js";
import { forgetEvidence, prefetch } from "./evidence.js";
import { filters, setFilters, setUpFilters } from "./filters.js";
import { pickClass } from "./picker.js";
import { ask, drained, events, save, stateOf, stuck, unsaved } from "./server.js";

const grid = $("#grid");
const past = []; // for undo: where each verdict was given, and the edits that made it
let meanings;
let page = { rows: [], start: 0, previous: null, next: null };
let focus = 0;
let loads = 0;
let loading = false;

const current = () => page.rows[focus];
const isLarge = () => document.body.classList.contains("large");
const zoom = (large = !isLarge()) => document.body.classList.toggle("large", large && page.rows.length > 0);
// A key typed while the page turns would judge an image that the person has not seen.
const ready = () => !loading && !stuck();

export function setUpReview(run) {
  meanings = Object.fromEntries(run.reasons.map(({ name, meaning }) => [name, meaning]));
  setUpFilters(run, () => load(0));
  $("#previous").onclick = () => load(page.previous);
  $("#next").onclick = () => load(page.next);
  $("#undo").onclick = undo;
  $("#accept-seen").onclick = acceptSeen;
  grid.onscroll = offerBulk;
  new ResizeObserver(offerBulk).observe(grid);
  grid.onclick = ({ target, detail }) => {
    const index = [...grid.children].indexOf(target.closest(".card"));
    if (index < 0) return;
    setFocus(index);
    if (detail > 1 || !$("#detail").offsetParent) zoom(true);
  };
  events.addEventListener("edited", async () => {
    toast("Picked up the changes to manifest.csv.");
    forgetEvidence();
    // In place: cards that moved under the person's fingers would get the wrong verdicts.
    update(await ask(`rows?${new URLSearchParams(page.rows.map(({ row }) => ["row", row]))}`));
  });
}

export const openReview = () => load(page.start);

export function reviewKeys() {
  const columns = isLarge() ? 1 : getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  return {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowUp: () => move(-columns),
    ArrowDown: () => move(columns),
    Enter: () => zoom(),
    Escape: () => zoom(false),
  };
}

async function load(start, chooseFocus = () => 0) {
  const mine = ++loads;
  loading = true;
  grid.setAttribute("aria-busy", true);
  try {
    if (start !== page.next) await drained(); // the next page has none of the rows that are being saved
    const loaded = await ask(`page?${filters()}&start=${start}`);
    if (mine !== loads) return;
    page = loaded;
    forgetEvidence();
    grid.replaceChildren(...page.rows.map(card));
    grid.scrollTop = 0;
    setFocus(Math.max(0, chooseFocus(page.rows)));
    for (const row of page.upcoming) Object.assign(new Image(), { fetchPriority: "low", src: imageUrl(row) });
  } finally {
    if (mine === loads) grid.setAttribute("aria-busy", (loading = false));
  }
}

function setFocus(index) {
  grid.children[focus]?.removeAttribute("aria-selected");
  focus = index;
  grid.children[focus]?.setAttribute("aria-selected", true);
  grid.children[focus]?.scrollIntoView({ block: "nearest" });
  render();
  const following = page.rows[focus + 1];
  if (following) prefetch(following.row, rivals(following).map(([, label]) => label));
}

function render() {
  const range = `${count(page.before + 1)}–${count(page.before + page.rows.length)} of ${count(page.total)}`;
  $("#position").textContent = current() ? range : "";
  $("#previous").disabled = page.previous === null;
  $("#next").disabled = page.next === null;
  $("#undo").disabled = !past.length;
  $("#empty h2").textContent = $("#filters").elements.unreviewed.checked ? "Nothing is left to review here" : "No image matches";
  $("#empty").hidden = Boolean(current());
  grid.hidden = $("#detail").hidden = $("#accept-seen").hidden = !current();
  $("#detail").replaceChildren(...(current() ? largeView(current(), meanings[current().reason], actions) : []));
  zoom(isLarge());
  offerBulk();
}

// The unreviewed cards down to the last whole one on screen: what nobody could see must not count as reviewed.
function seen() {
  if (isLarge()) return [];
  const { bottom } = grid.getBoundingClientRect();
  return page.rows.filter((item, i) => !item.reviewed && grid.children[i].getBoundingClientRect().bottom <= bottom + 1);
}

function offerBulk() {
  const number = seen().length;
  $("#accept-seen").disabled = !number;
  $("#accept-seen span").textContent = number === 1 ? "Accept this one" : `Accept these ${number || ""}`;
}

function move(step) {
  if (loading || !current()) return;
  const last = page.rows.length - 1;
  if (step > 0 && focus === last && page.next !== null) load(page.next);
  else if (step < 0 && focus === 0 && page.previous !== null) load(page.previous, (rows) => rows.length - 1);
  else setFocus(Math.max(0, Math.min(focus + step, last)));
}

// Takes the server's word for rows that have no later verdict on its way.
function update(rows) {
  for (const fresh of rows) {
    const index = page.rows.findIndex(({ row }) => row === fresh.row);
    if (index >= 0 && !unsaved(fresh.row)) dress(grid.children[index], Object.assign(page.rows[index], fresh));
  }
  if (rows.some(({ row }) => row === current()?.row)) render();
  else offerBulk();
}

function submit(edits) {
  save(edits, ({ rows }) => update(rows));
  for (const edit of edits) {
    const index = page.rows.findIndex(({ row }) => row === edit.row);
    if (index >= 0) dress(grid.children[index], Object.assign(page.rows[index], edit.to));
  }
}

function judge(items, change) {
  const edits = items.map((item) => ({ row: item.row, seen: stateOf(item), to: { ...stateOf(item), ...change, reviewed: true } }));
  past.push({ edits, filters: filters(), page });
  submit(edits);
}

function turnPage() {
  render();
  // After the last page, go round again to what was skipped, or to the news that nothing was.
  if (page.next !== null || $("#filters").elements.unreviewed.checked) load(page.next ?? 0);
}

function decide(change) {
  if (!ready() || !current()) return;
  judge([current()], change);
  if (focus < page.rows.length - 1) setFocus(focus + 1);
  else turnPage();
}

function acceptSeen() {
  const items = seen();
  if (!ready() || !items.length) return;
  judge(items, {});
  toast(`Accepted ${items.length}. Undo takes it back.`);
  const next = page.rows.findIndex((item) => !item.reviewed);
  if (next < 0) return turnPage();
  grid.children[next].scrollIntoView({ block: "start" });
  setFocus(next);
}

function undo() {
  if (!ready() || !past.length) return;
  const last = past.pop();
  if (last.page !== page) {
    // Back to the page as it was, since loading it again would leave out the rows reviewed since.
    page = last.page;
    setFilters(last.filters);
    grid.replaceChildren(...page.rows.map(card));
  }
  submit(last.edits.map(({ row, seen, to }) => ({ row, seen: to, to: seen })));
  setFocus(page.rows.findIndex(({ row }) => row === last.edits[0].row));
}

export const labelled = (item, label) => ({ decision: label === item.given ? "keep" : "relabel", label });

const actions = {
  accept: () => decide({}),
  keep: () => actions.label(current().given),
  drop: () => decide({ decision: "drop" }),
  label: (label) => decide(labelled(current(), label)),
  other: () => ready() && pickClass(current().likely.map(({ label }) => label), actions.label),
  zoom: () => zoom(),
  move,
  undo,
};
