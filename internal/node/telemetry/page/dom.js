// Elements. Names and keys come from users, so they enter the page only as text nodes.

import { whole } from "./words.js";

export const MAX_ROWS = 200;

// el takes a class, or an object of attributes. It flattens its children, and drops the empty ones.
export function el(tag, attributes, ...children) {
  const e = ["svg", "path"].includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value) set(e, name, value);
  }
  e.append(...children.flat(Infinity).filter(Boolean));
  return e;
}

function set(e, name, value) {
  if (name === "style") e.style.cssText = value; // the content policy refuses the attribute
  else e.setAttribute(name, value);
}

// patch changes only what differs, so that the focus, a selection and what has been opened all stay.
export function patch(parent, children) {
  for (const [i, child] of children.entries()) {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) continue;
    else if (!child.tagName || old.tagName !== child.tagName || old.dataset.key !== child.dataset.key) old.replaceWith(child);
    else {
      for (const name of old.getAttributeNames()) if (name !== "open" && !child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
      patch(old, [...child.childNodes]);
    }
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

// The address says what is shown, so that it can be passed on.
export const shown = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const address = (changes) => `#${new URLSearchParams(Object.entries({ ...shown(), ...changes }).filter(([, value]) => value))}`;

export const name = (text) => el("bdi", "", text);
export const small = (...text) => text.some(Boolean) && el("small", "", text);
export const toned = (tone, text) => el("span", tone, text);
export const tag = (text) => text && [" ", el("span", "tag", text)];
export const keyed = (hue, text) => el("span", `key ${hue}`, name(text));
export const ringLink = (ring) => el("a", { href: address({ ring }) }, name(ring));
export const error = (text) => text && el("details", { "data-key": "error" }, el("summary", "", "The error"), el("code", "", text));

const TONES = {
  good: ["serving", "ready", "running"],
  plain: ["stored", "stopped", "unknown"],
  bad: ["unreachable", "paused", "degraded", "dead", "exited", "lost", "closed", "recovering", "stuck", "waiting", "failing", "failure"],
};
export const state = (word, tone = Object.keys(TONES).find((t) => TONES[t].includes(word))) => el("span", `state ${tone ?? "warn"}`, word);

export function bar(className, parts) {
  return el("div", { class: `bar ${className}`, "aria-hidden": "true" }, parts.map(([share, hue]) => el("i", { class: hue, style: `width: ${(100 * share).toFixed(1)}%` })));
}

export const section = (id, heading, ...children) => el("section", { id }, el("h2", "", heading), children);
export const empty = (text) => el("p", "empty", text);

// A column is [heading, class, function from a row to what its cell holds]. A row with a note
// has that in place of all but its first few cells.
export function table(rows, columns, { note = () => undefined, before = 0 } = {}) {
  columns = columns.filter(Boolean);
  const cell = (row, [heading, className, content]) => el("td", { class: className, "data-heading": heading }, content(row));
  const cells = (row, rest = note(row)) => rest
    ? [columns.slice(0, before).map((c) => cell(row, c)), el("td", { class: "wide note", colspan: columns.length - before }, rest)]
    : columns.map((c) => cell(row, c));
  return rows.length > 0 && [
    el("table", "",
      el("thead", "", el("tr", "", columns.map(([heading, className]) => el("th", { class: className, scope: "col" }, heading)))),
      el("tbody", "", rows.slice(0, MAX_ROWS).map((row) => el("tr", "", cells(row))))),
    rows.length > MAX_ROWS && empty(`These are the first ${MAX_ROWS} of ${whole(rows.length)}. The JSON has all.`),
  ];
}

// A palette gives each name a colour, which it keeps for as long as it is among the names.
export function palette() {
  const HUES = ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"];
  let given = new Map();
  return (names) => {
    given = new Map([...given].filter(([n]) => names.includes(n)));
    for (const n of names.toSorted()) {
      if (given.size < HUES.length && !given.has(n)) given.set(n, HUES.find((hue) => ![...given.values()].includes(hue)));
    }
    return (n) => given.get(n) ?? "soft";
  };
}
