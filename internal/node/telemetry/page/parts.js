// What both the overview and a ring's view show.

import { FAILURES } from "./charts.js";
import { el, empty, error, keyed, MAX_ROWS, name, palette, ringLink, section, shown, small, state, table } from "./dom.js";
import { ago, clock, counted, few, kindInWords, sum, whole } from "./words.js";

const FIRST_EVENTS = 10;

const nodePalette = palette();
export const nodeHues = (c) => nodePalette([...new Set([...c.nodes, ...c.departed, ...c.history.nodes].map((n) => n.name))]);

// paceOf finds how fast something works, on a node or in the cluster. A node of the first release does not say.
export const paceOf = ({ work }, sort, name) => (work ? work.find((w) => w.sort === sort && w.name === name) ?? { rate: 0, failing: 0 } : {});

// partsOf returns the entries of one of the nodes' lists. Each knows its node.
export const partsOf = (cluster, list) => cluster.nodes.flatMap((node) => (node[list] ?? []).map((part) => ({ ...part, node })));

export const ringState = (ring) => state(ring.state, ring.state === "paused" ? "warn" : undefined);

export function verdict(problems) {
  const failures = problems.filter((p) => p.level === "failure").length, warnings = problems.length - failures;
  return [failures && counted(failures, "failure"), warnings && counted(warnings, "warning")].filter(Boolean).join(" and ");
}

// problemsOf lists some. With stale, the snapshot is old.
export function problemsOf(cluster, problems, stale, about = "") {
  const card = (p) => el("li", { class: `notice ${p.level === "failure" ? "bad" : "warn"}`, "data-key": p.headline },
    el("div", "heading",
      el("h3", "", state(p.level), " ", name(p.headline)),
      p.since && el("p", "since", `Since ${clock(p.since, cluster)}, for ${ago(p.since, cluster)}`)),
    (p.detail || p.nodes) && el("p", "", p.nodes && ["On ", name(few(p.nodes, 4)), ". "], name(p.detail)),
    el("p", "", el("b", "", "What to do: "), p.remedy.split("`").map((part, i) => (i % 2 ? el("code", "", part) : part)), p.ring && !shown().ring && [" See ring ", ringLink(p.ring), "."]),
    error(p.error));
  const words = verdict(problems) || `Nothing ${stale ? "was" : "is"} wrong${about}`;
  return el("div", { id: "problems" },
    el("h2", { class: problems.length > 0 ? "" : `notice ${stale ? "plain" : "good"}`, "aria-live": "polite" }, words, stale && ` at ${clock(cluster.time, cluster)}`),
    problems.length > 0 && el("ul", "", problems.slice(0, MAX_ROWS).map(card)));
}

// movesOf says, for each kind, which of its shards went where. held has those that were to move.
export function movesOf(cluster, moves, held = {}) {
  const hue = nodeHues(cluster), byKind = Map.groupBy(moves, (m) => kindInWords(m.kind)), had = Map.groupBy(Object.keys(held), kindInWords);
  const which = (m) => (m.numbers?.length === m.shards ? `${m.shards === 1 ? "shard" : "shards"} ${m.numbers.join(", ")}` : counted(m.shards, "shard"));
  return el("ul", "moves", [...new Set([...had.keys(), ...byKind.keys()])].toSorted().map((kind) => {
    const went = (byKind.get(kind) ?? []).toSorted((a, b) => a.to.localeCompare(b.to));
    const left = sum(had.get(kind) ?? [], (k) => held[k]) - sum(went, (m) => m.shards);
    const places = went.slice(0, 8).map((m) => [`${which(m)} to `, m.to ? keyed(hue(m.to), m.to) : "another node"]);
    if (went.length > 8) places.push(`others to ${counted(went.length - 8, "more node")}`);
    if (left > 0) places.push(`${whole(left)} not yet placed`);
    return el("li", "", "Of ", name(kind), ": ", places.map((place, i) => [i > 0 && "; ", place]));
  }));
}

export function eventsOf(cluster, events) {
  const item = (e) => el("li", { "data-key": e.id },
    el("time", { datetime: e.time }, clock(e.time, cluster), small(`${ago(e.time, cluster)} ago`)),
    el("div", "", el("span", FAILURES.includes(e.kind) ? "bad strong" : "", name(e.text)), e.moves && movesOf(cluster, e.moves), error(e.detail)));
  const earlier = events.slice(FIRST_EVENTS);
  return section("events", "Recent events",
    events.length > 0 ? el("ol", "", events.slice(0, FIRST_EVENTS).map(item)) : empty("Nothing has happened in the last day."),
    earlier.length > 0 && el("details", { "data-key": "earlier" }, el("summary", "", counted(earlier.length, "earlier event")), el("ol", "", earlier.map(item))));
}

export function faultsOf(cluster, faults, withRing) {
  return section("faults", "Recent faults",
    table(faults, [
      ["When", "unbroken", (f) => clock(f.time, cluster)],
      withRing && ["Ring", "", (f) => ringLink(f.ring)],
      ["Handler", "", (f) => name(f.handler)],
      ["Line", "double", (f) => (f.line ? name(`${f.file}:${f.line}`) : "–")],
      cluster.keys && ["Key", "wide", (f) => el("code", "", name(f.key))],
      ["Reason", "wide", (f) => name(f.reason ?? f.cause)],
    ]) || empty("No message has faulted in the last hour."),
    faults.length > 0 && !cluster.keys && empty(
      "Keys and full reasons are hidden, since this connection could not read the ring. Open the page with a client's certificate, or run granary status --json."));
}
