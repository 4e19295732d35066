// Polls the node for the cluster's snapshot and shows it. Names come from users,
// so they enter the page only as text nodes.

import { draw, SPAN } from "./charts.js";

const PAUSE = 1000; // between polls, in milliseconds
const PATIENCE = 7000; // the node itself waits four seconds for its store and peers
const HUES = 8; // more nodes than this share one line
const MAX_ROWS = 200;

const $ = (selector) => document.querySelector(selector);
const sum = (list, value = (v) => v) => list.reduce((total, item) => total + (value(item) ?? 0), 0);

function el(tag, className, ...children) {
  const e = document.createElement(tag);
  if (className) e.className = className;
  e.append(...children.filter(Boolean));
  return e;
}

// Numbers.

function scaled(n, base, units) {
  if (n === undefined) return "–";
  let i = 0;
  for (; n >= 999.5 && i < units.length - 1; i++) n /= base;
  return Number(n.toPrecision(3)) + units[i];
}

const short = (n) => scaled(n, 1000, ["", "k", "M", "G", "T"]);
const perSecond = (n) => (n === undefined ? "–" : short(n < 10 ? Number(n.toFixed(1)) : n) + "/s");
const bytes = (n) => scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const nanos = (n) => scaled(n, 1000, [" ns", " µs", " ms", " s"]);
const whole = (n) => n?.toLocaleString("en") ?? "–";
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

function age(seconds) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([unit]) => seconds >= 2 * unit) ?? [1, "s"];
  return `${Math.floor(seconds / unit)} ${name}`;
}

// quantile interpolates within a bucket, as Prometheus does.
function quantile(q, buckets, bounds) {
  let rank = q * sum(buckets);
  for (const [i, n] of buckets.entries()) {
    if (n > 0 && rank <= n) {
      const low = bounds[i - 1] ?? 0;
      return low + ((bounds[i] ?? low) - low) * (rank / n);
    }
    rank -= n;
  }
  return undefined;
}

// What has happened between snapshots.

let cluster; // the latest snapshot
let answered; // when it came
let history = []; // of {time, nodes: Map of instance to {rate, memory}, rate, memory, p50, p99}

const heard = (node) => node.state !== "unreachable";

// compare gives each node its rates, by its own clock. One that has restarted is a new instance, and has none yet.
function compare(next) {
  const earlier = new Map(cluster?.nodes.filter(heard).map((n) => [n.instance, n]));
  for (const [i, node] of next.nodes.entries()) {
    node.hue = `c${i % HUES}`;
    const before = earlier.get(node.instance);
    if (!before || !heard(node)) continue;
    const seconds = node.uptime_seconds - before.uptime_seconds;
    const rate = (now, then) => (seconds > 0 && now >= then ? (now - then) / seconds : undefined);
    node.rate = rate(node.messages, before.messages);
    node.failing = rate(node.failures, before.failures);
    node.recent = node.latency?.map((n, b) => n - before.latency[b]);
    node.devices.forEach((d, j) => (d.rate = rate(d.stats.launches, before.devices[j].stats.launches)));
    for (const ring of node.rings) {
      ring.rate = rate(ring.messages, before.rings.find((r) => r.name === ring.name && r.device === ring.device)?.messages);
    }
  }
}

function total(list, value) {
  return list.some((item) => value(item) !== undefined) ? sum(list, value) : undefined;
}

function record(time) {
  const nodes = cluster.nodes.filter(heard);
  const bounds = cluster.latency_bounds_ns;
  const recent = [...bounds, 0].map((_, b) => sum(nodes, (n) => n.recent?.[b]));
  history = history.filter((h) => time - h.time <= SPAN);
  history.push({
    time,
    nodes: new Map(nodes.map((n) => [n.instance, { rate: n.rate, memory: n.process.memory_bytes }])),
    rate: total(nodes, (n) => n.rate),
    memory: Math.max(0, ...nodes.map((n) => n.process.memory_bytes)),
    p50: quantile(0.5, recent, bounds),
    p99: quantile(0.99, recent, bounds),
  });
}

// Showing it.

// patch changes only what differs, so that selected text stays selected.
function patch(parent, children) {
  for (const [i, child] of children.entries()) {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) continue;
    else if (child.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

// A column is [heading, class, function from a row to what its cell holds].
function table(id, rows, columns) {
  const cell = (row, [heading, className, content]) => {
    const td = el("td", className, ...[content(row)].flat());
    td.dataset.heading = heading;
    return td;
  };
  const target = $(`#${id} table`);
  target.hidden = rows.length === 0;
  patch(target, [
    el("thead", "", el("tr", "", ...columns.map(([heading, className]) => el("th", className, heading)))),
    el("tbody", "", ...rows.slice(0, MAX_ROWS).map((row) => el("tr", "", ...columns.map((c) => cell(row, c))))),
  ]);
  $(`#${id} h2`).textContent = id[0].toUpperCase() + id.slice(1) + (rows.length > MAX_ROWS ? `: the first ${MAX_ROWS} of ${whole(rows.length)}` : "");
}

const TONES = { serving: "good", ready: "good", unreachable: "bad", paused: "bad", degraded: "bad", lost: "bad", closed: "bad" };
const state = (name) => el("span", `state ${TONES[name] ?? "warn"}`, name);
const small = (text) => text && el("small", "", text);
const key = (hue, text) => el("span", `key ${hue}`, el("bdi", "", text));
const toned = (tone, text) => el("span", tone, text);

function bar(className, parts) {
  return el("div", `bar ${className}`, ...parts.map(([share, className, title = ""]) => {
    const part = el("i", className);
    part.style.width = `${(100 * share).toFixed(1)}%`;
    part.title = title;
    return part;
  }));
}

function showNodes() {
  const known = (content) => (n) => (heard(n) ? content(n) : "–");
  table("nodes", cluster.nodes, [
    ["Node", "", (n) => key(n.hue, n.name)],
    ["State", "", (n) => state(n.state)],
    ["Address", "unbroken", (n) => n.address],
    ["Shards", "number", (n) => whole(sum(n.shards, (s) => s.shards))],
    ["Grains", "number", known((n) => whole(n.activations))],
    ["Messages", "number", (n) => perSecond(n.rate)],
    ["Failures", "number", (n) => toned(n.failing ? "bad" : "", perSecond(n.failing))],
    ["Latency p99", "number", (n) => nanos(quantile(0.99, n.recent ?? [], cluster.latency_bounds_ns))],
    ["Backlog", "number", (n) => whole(n.backlog)],
    ["Memory", "number", known((n) => bytes(n.process.memory_bytes))],
    ["Up", "number", known((n) => age(n.uptime_seconds))],
  ]);
}

function sensors({ sensors: s, sensor_error: error }) {
  if (!s) return error ? small(error) : "–";
  const readings = [`${Math.round(100 * s.load)}%`, s.celsius && `${Math.round(s.celsius)} °C`, s.watts && `${Math.round(s.watts)} W`];
  return el("span", "unbroken", readings.filter(Boolean).join(" · "));
}

function showDevices() {
  const rows = cluster.nodes.flatMap((node) => node.devices.map((d) => ({ ...d, node })));
  const known = (content) => (d) => (heard(d.node) ? content(d) : "–");
  const pool = ({ stats: { memory: m }, node }) => [
    small(`${bytes(m.in_use)} of ${bytes(m.limit)}`),
    bar("", [[m.in_use / m.limit, m.in_use >= 0.9 * m.limit ? "bad" : node.hue]]),
  ];
  table("devices", rows, [
    ["Device", "", (d) => [key(d.node.hue, d.node.name), ` · ${d.id}`]],
    ["State", "", (d) => state(d.reason && d.state === "ready" ? "unreliable" : d.state || "unknown")],
    ["Model", "model", (d) => d.name],
    ["Launches", "number", (d) => perSecond(d.rate)],
    ["Waiting", "number", known((d) => whole(d.stats.waiting))],
    ["Faults", "number", known((d) => whole(d.stats.faults))],
    ["Restarts", "number", known((d) => whole(d.stats.generation - 1))],
    ["Pool", "wide", known(pool)],
    ...(rows.some((d) => d.sensors || d.sensor_error) ? [["Sensors", "wide", sensors]] : []),
  ]);
}

// grouped returns [name, parts] for each name in the nodes' lists. Each part knows its node.
function grouped(list, name) {
  const groups = new Map();
  for (const node of cluster.nodes) {
    for (const item of node[list]) groups.set(item[name], [...(groups.get(item[name]) ?? []), { ...item, node }]);
  }
  return [...groups].sort(([a], [b]) => a.startsWith("(") - b.startsWith("(") || (a < b ? -1 : 1));
}

const shardsOf = (parts) => sum(parts, (p) => p.shards);
const spread = (parts) => bar("split", parts.map((p) => [p.shards / shardsOf(parts), p.node.hue, `${p.node.name}, ${p.device}: ${p.shards}`]));

// The kinds in parentheses are Granary's own, and a ring's is "(ring) NAME ID".
function kindName(kind) {
  const [, ring] = kind.match(/^\(ring\) (\S+)/) ?? [];
  return [el("bdi", "", ring ?? kind), kind.startsWith("(") && el("span", "tag", ring ? "ring" : "built in")];
}

function showShards() {
  table("shards", grouped("shards", "kind"), [
    ["Kind", "", ([kind]) => kindName(kind)],
    ["Shards", "number", ([, parts]) => whole(shardsOf(parts))],
    ["Devices", "number", ([, parts]) => whole(parts.length)],
    ["Placement", "wide", ([, parts]) => spread(parts)],
  ]);
  table("rings", grouped("rings", "name"), [
    ["Ring", "", ([name]) => el("bdi", "", name)],
    ["Keys", "number", ([, parts]) => short(sum(parts, (p) => p.keys))],
    ["Messages", "number", ([, parts]) => perSecond(total(parts, (p) => p.rate))],
    ["Queued", "number", ([, parts]) => short(sum(parts, (p) => p.queued))],
    ["Faults", "number", ([, parts]) => short(sum(parts, (p) => p.faults))],
    ["Memory", "number", ([, parts]) => bytes(sum(parts, (p) => p.bytes))],
    ["Unsaved for", "number", ([, parts]) => `${Math.max(...parts.map((p) => p.checkpoint_age_seconds)).toFixed(1)} s`],
  ]);
}

const HEADLINES = { memory_pressure: "Memory is nearly full", leak: "Something may be leaking", slow_kernel: "A kernel has become slower" };

function showNotices() {
  const notice = (tone, headline, text, remedy) => el("li", `notice ${tone}`, el("b", "", headline), el("bdi", "", text), small(remedy));
  const notices = cluster.store_error ? [notice("bad", "The store cannot be read", cluster.store_error)] : [];
  for (const n of cluster.nodes) {
    if (n.reason) notices.push(notice(TONES[n.state] ?? "warn", `A node is ${n.state}`, `${n.name}: ${n.reason}`));
    for (const d of n.devices.filter((d) => d.reason)) notices.push(notice("bad", "A device gets no new shards", `${n.name}, ${d.id}: ${d.reason}`));
    for (const w of n.warnings ?? []) notices.push(notice("warn", HEADLINES[w.kind] ?? w.kind, `${n.name}, ${w.subject}: ${w.detail}`, w.remedy));
  }
  patch($("#notices"), notices.slice(0, MAX_ROWS));
}

function chart(id, field, lines, scale, caption = scale.format) {
  const last = history.at(-1);
  const series = lines.map(([name, hue, value]) => ({ name, hue, points: history.map((h) => ({ time: h.time, value: value(h) })) }));
  draw($(`#${id} svg`), series, last.time, scale);
  $(`#${id} strong`).textContent = caption(last[field]);
  patch($(`#${id} ul`), series.map((s) => el("li", "", key(s.hue, s.name), ` ${caption(s.points.at(-1).value)}`)));
}

function showCharts() {
  if (history.length === 0) return;
  const byNode = (field, together) => cluster.nodes.length > HUES
    ? [[together, "ink", (h) => h[field]]]
    : cluster.nodes.map((n) => [n.name, n.hue, (h) => h.nodes?.get(n.instance)?.[field]]);
  chart("rate", "rate", byNode("rate", "all nodes"), { format: short, least: 2, stacked: true }, perSecond);
  chart("latency", "p99", [["99th percentile", "c3", (h) => h.p99], ["median", "soft", (h) => h.p50]], { format: nanos, least: 1e4, logarithmic: true });
  chart("memory", "memory", byNode("memory", "largest"), { format: bytes, least: 2 ** 20, base: 1024 });
}

function show() {
  const { nodes, reporter } = cluster;
  const serving = nodes.filter((n) => n.ready).length;
  $("#summary").textContent = [
    `${serving} of ${counted(nodes.length, "node")} serving`,
    counted(sum(nodes, (n) => n.devices.length), "device"),
    counted(sum(nodes, (n) => shardsOf(n.shards)), "shard"),
    counted(sum(nodes, (n) => n.activations), "grain"),
  ].join(" · ");
  $("#reporter").textContent = `As node ${reporter} sees it`;
  document.title = `Granary · ${reporter}`;
  showNotices();
  showCharts();
  showNodes();
  showDevices();
  showShards();
}

function showPulse(trouble) {
  document.body.classList.toggle("stale", Boolean(trouble));
  $("#pulse").className = `state ${trouble ? "bad" : "good"}`;
  $("#pulse").textContent = trouble ? "Not answering" : "Live";
  $("#silence").hidden = !trouble;
  const shown = answered ? ` What you see is from ${answered.toLocaleTimeString()}.` : "";
  patch($("#silence"), trouble ? [new Text(`This page's node is not answering (${trouble}).${shown} The page keeps trying.`)] : []);
}

async function snapshot() {
  const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  let next;
  try {
    next = await snapshot();
  } catch (error) {
    showPulse({ TimeoutError: "no reply in time", TypeError: "no connection" }[error.name] ?? error.message);
    if (history.at(-1)?.nodes) history.push({ time: performance.now() }); // a gap in each line
    return;
  } finally {
    setTimeout(poll, PAUSE);
  }
  compare(next);
  cluster = next;
  answered = new Date();
  record(performance.now());
  showPulse();
  show();
}

addEventListener("resize", showCharts);
poll();
