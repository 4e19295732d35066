// The whole cluster.

import { BYTES, chart, charts, LATENCY, RATE, total } from "./charts.js";
import { bar, el, empty, keyed, name, palette, ringLink, section, small, state, table, tag, toned } from "./dom.js";
import { eventsOf, faultsOf, movesOf, nodeHues, paceOf, partsOf, problemsOf, ringState } from "./parts.js";
import { age, ago, bytes, clock, counted, kindInWords, kindOf, latency, perSecond, short, sum, whole } from "./words.js";

const MAX_LINES = 6, MAX_PLACES = 12;

const heard = (node) => node.state !== "unreachable";
const failing = (rate) => toned(rate ? "bad" : "", perSecond(rate));
const isRing = (w) => w.sort === "ring" || w.sort === "local_ring";
const isKernel = (w) => w.sort === "kernel";
const palettes = { rings: palette(), kernels: palette() };

// byName charts the rate and the latency of the busiest of some subjects.
function byName(c, id, heading, noun, pick) {
  const label = (s) => (s.sort === "local_ring" ? `${s.name} (local)` : s.name);
  const all = c.history.series.filter((s) => pick(s) && s.rate).toSorted((a, b) => sum(b.rate) - sum(a.rate));
  const busiest = all.slice(0, MAX_LINES).toSorted((a, b) => a.name.localeCompare(b.name)), rest = all.slice(MAX_LINES);
  const hue = palettes[id](busiest.map(label));
  const lines = (field) => busiest.filter((s) => s[field]).map((s) => ({ name: label(s), hue: hue(label(s)), points: s[field] }));
  const others = rest.length > 0 ? [{ name: counted(rest.length, "other"), hue: "soft", points: total(c, rest.map((s) => s.rate)) }] : [];
  return all.length > 0 && [
    chart(c, `${id}-rate`, heading, RATE, [...lines("rate"), ...others]),
    chart(c, `${id}-latency`, `${noun} latency, p99`, LATENCY, lines("p99")),
  ];
}

function history(c) {
  const hue = nodeHues(c), grains = c.history.series.find((s) => s.sort === "grains");
  const byNode = (field, name, together) => c.history.nodes.length > 0
    ? c.history.nodes.map((n) => ({ name: n.name, hue: hue(n.name), points: n[field] }))
    : [{ name, hue: "ink", points: together }];
  const failures = [["rings", "c0", isRing], ["kernels", "c1", isKernel], ["grains", "c2", (s) => s.sort === "grains"]]
    .map(([name, hue, pick]) => ({ name, hue, points: total(c, c.history.series.filter(pick).map((s) => s.failing)) }));
  return charts(c, [
    byName(c, "rings", "Messages to rings", "Ring", isRing),
    byName(c, "kernels", "Kernel launches", "Kernel", isKernel),
    grains && [
      chart(c, "grains-rate", "Messages to grains", RATE, byNode("rate", "all nodes", grains.rate)),
      chart(c, "grains-latency", "Grain latency, p99", LATENCY, [{ name: "p99", hue: "ink", points: grains.p99 }, { name: "median", hue: "soft", points: grains.p50 }]),
    ],
    [
      chart(c, "memory", "Memory, largest", BYTES, byNode("memory", "largest process", c.history.memory)),
      chart(c, "failures", "Faults and errors", RATE, failures),
    ],
  ]);
}

function nodes(c) {
  const hue = nodeHues(c), rows = [...c.departed, ...c.nodes.toSorted((a, b) => a.ready - b.ready)];
  const note = (n) => {
    if (n.held) return [`Its lease ended at ${clock(n.time, c)}, ${ago(n.time, c)} ago.`, movesOf(c, n.moves, n.held)];
    return !heard(n) && `${n.heard ? `Last heard from at ${clock(n.heard, c)}. ` : ""}The store last gave it ${counted(sum(n.shards, (s) => s.shards), "shard")}.`;
  };
  return section("nodes", "Nodes", table(rows, [
    ["Node", "", (n) => [keyed(hue(n.name), n.name), tag(n.instance === c.reporter_instance && "this page")]],
    ["State", "", (n) => state(n.state)],
    ["Address", "unbroken", (n) => n.address],
    ["Shards", "number", (n) => whole(sum(n.shards, (s) => s.shards))],
    ["To rings", "number", (n) => perSecond(n.work && sum(n.work.filter(isRing), (w) => w.rate))],
    ["Grains", "number", (n) => whole(n.activations)],
    ["To grains", "number", (n) => perSecond(paceOf(n, "grains").rate)],
    ["Failing", "number", (n) => failing(paceOf(n, "grains").failing)],
    ["Grain p99", "number", (n) => latency(paceOf(n, "grains").p99)],
    ["Backlog", "number", (n) => whole(n.backlog)],
    ["Memory", "number", (n) => bytes(n.process.memory_bytes)],
    ["Up", "number", (n) => age(n.uptime_seconds)],
  ], { note, before: 3 }));
}

const PACE = [
  ["Faults", "number", (row) => failing(row.pace.failing)],
  ["Median", "number", (row) => latency(row.pace.p50)],
  ["p99", "number", (row) => latency(row.pace.p99)],
];

function rings(c) {
  const parts = Map.groupBy(partsOf(c, "rings"), (p) => p.name), streams = Map.groupBy(partsOf(c, "streams"), (s) => s.ring);
  const sharded = c.rings.map((r) => ({ ...r, pace: paceOf(c, "ring", r.name), parts: parts.get(r.name) }));
  const local = c.work.filter((w) => w.sort === "local_ring").map((pace) => ({ handlers: [pace.name], state: "running", pace }));
  const rows = [...sharded, ...local].toSorted((a, b) => (a.state === "stored") - (b.state === "stored"));
  const added = (format, field) => (r) => format(r.parts && sum(r.parts, (p) => p[field]));
  return section("rings", "Rings", table(rows, [
    ["Ring", "", (r) => (r.name ? ringLink(r.name) : tag("local"))],
    ["State", "", ringState],
    ["Handler", "double", (r) => name(r.handlers.join(", "))],
    ["Shards", "number", (r) => (r.shards ? `${r.served} of ${r.shards}` : "–")],
    ["Keys", "number", added(short, "keys")],
    ["Messages", "number", (r) => perSecond(r.pace.rate)],
    ...PACE,
    ["Queued", "number", added(short, "queued")],
    streams.size > 0 && ["Source lag", "number", (r) => short(streams.get(r.name) && sum(streams.get(r.name), (s) => (s.output ? 0 : s.lag)))],
    ["Memory", "number", added(bytes, "bytes")],
  ]) || empty("The cluster has no ring."));
}

function kernels(c) {
  const rows = c.work.filter(isKernel).map((pace) => ({ pace }));
  return section("kernels", "Kernels", table(rows, [["Kernel", "", (k) => name(k.pace.name)], ["Launches", "number", (k) => perSecond(k.pace.rate)], ...PACE])
    || empty("No kernel has run in the last few seconds."));
}

function shards(c) {
  const hue = nodeHues(c), count = (parts) => sum(parts, (p) => p.shards);
  const byDevice = (parts) => [...Map.groupBy(parts, (p) => `${p.node.instance} ${p.device}`).values()].map((same) => ({ ...same[0], shards: count(same) }));
  const rank = ([kind]) => ["", "ring", "sources and sinks", "built in"].indexOf(kindOf(kind).tag);
  const rows = [...Map.groupBy(partsOf(c, "shards"), (p) => kindInWords(p.kind)).values()].map((parts) => [parts[0].kind, byDevice(parts)])
    .sort((a, b) => rank(a) - rank(b) || (a[0] < b[0] ? -1 : 1));
  const place = (p) => el("li", "", keyed(hue(p.node.name), p.node.name), p.node.devices.length > 1 && ` ${p.device}`, `: ${whole(p.shards)}`);
  const where = (parts) => [
    el("ul", "places", parts.slice(0, MAX_PLACES).map(place), parts.length > MAX_PLACES && el("li", "", `and ${counted(parts.length - MAX_PLACES, "more device")}`)),
    parts.length <= MAX_PLACES && bar("split", parts.map((p) => [p.shards / count(parts), hue(p.node.name)])),
  ];
  const kind = ({ name: text, ring, tag: sort }) => [ring ? ringLink(ring) : name(text), tag(sort)];
  return section("shards", "Shards", table(rows, [
    ["Kind", "", ([k]) => kind(kindOf(k))],
    ["Shards", "number", ([, parts]) => whole(count(parts))],
    ["Where", "wide rest", ([, parts]) => where(parts)],
  ]) || empty("No shard is placed. One is when it is first used."));
}

function sensors({ sensors: s, sensor_error: error }) {
  if (!s) return error ? "no readings" : "–";
  return [`${Math.round(100 * s.load)}%`, s.celsius && `${Math.round(s.celsius)} °C`, s.watts && `${Math.round(s.watts)} W`].filter(Boolean).join(" · ");
}

function devices(c) {
  const hue = nodeHues(c), word = (d) => (d.reason && d.state === "ready" ? "unreliable" : d.state || "unknown");
  const rows = partsOf(c, "devices").toSorted((a, b) => (word(a) === "ready") - (word(b) === "ready"));
  const known = (content) => (d) => (heard(d.node) ? content(d) : "–");
  const pool = ({ stats: { memory: m }, node }) => m.limit > 0
    ? [small(`${bytes(m.in_use)} of ${bytes(m.limit)}`), bar("", [[m.in_use / m.limit, m.in_use >= 0.9 * m.limit ? "bad" : hue(node.name)]])]
    : "–";
  return section("devices", "Devices", table(rows, [
    ["Device", "", (d) => [keyed(hue(d.node.name), d.node.name), ` · ${d.id}`]],
    ["State", "", (d) => state(word(d))],
    ["Model", "model", (d) => name(d.name)],
    ["Launches", "number", known((d) => perSecond(paceOf(d.node, "launches", d.id).rate))],
    ["Waiting", "number", known((d) => whole(d.stats.waiting))],
    ["Faults", "number", known((d) => whole(d.stats.faults))],
    ["Restarts", "number", known((d) => whole(d.stats.generation - 1))],
    ["Pool", "wide", known(pool)],
    rows.some((d) => d.sensors || d.sensor_error) && ["Sensors", "unbroken", sensors],
  ]));
}

export const overview = (c, stale) => [
  problemsOf(c, c.problems, stale),
  history(c),
  nodes(c),
  rings(c),
  c.faults.length > 0 && faultsOf(c, c.faults.slice(0, 8), true),
  el("div", "pair", eventsOf(c, c.events), el("div", "stack", kernels(c), shards(c))),
  devices(c),
];
