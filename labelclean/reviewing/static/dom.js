// Building elements. Strings always become text nodes or attribute values, so a user's text is never markup.

export const $ = (selector) => document.querySelector(selector);

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

// A button that main.js also presses when `key` is typed.
export function keyButton(key, text, click, kind = "") {
  return h("button", { class: kind, "data-key": key, click }, h("span", {}, text), h("kbd", {}, key.toUpperCase()));
}

export const imageUrl = (row, size = "small") => `image/${row}/${size}`;

export function picture(row, size) {
  const error = (event) => event.target.replaceWith(h("span", { class: "missing" }, "Unreadable, or changed since the run"));
  return h("div", { class: "picture" }, h("img", { src: imageUrl(row, size), alt: "", draggable: "false", error }));
}

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const labelName = (label) => label || "no label";

// Never rounds a doubt to certainty.
export function percent(share) {
  if (share > 0.99) return ">99%";
  return share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`;
}

let toastTimer;
export function toast(message) {
  Object.assign($("#toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 2000 + 40 * message.length);
}
