// One sharded ring.

import { chart, charts, COUNT, LATENCY, RATE, total } from "./charts.js";
import { address, el, empty, keyed, name, section, small, state, table, tag } from "./dom.js";
import { eventsOf, faultsOf, nodeHues, paceOf, partsOf, problemsOf, ringState } from "./parts.js";
import { ago, bytes, clock, counted, kindOf, perSecond, short, sum, whole } from "./words.js";

const SINK = "granary.sink/"; // starts the name of a sink's consumer

function watermark(c, parts) {
  if (parts.some((p) => !p.watermark)) return "not started";
  const least = Math.min(...parts.map((p) => new Date(p.watermark)));
  return [clock(least, c), small(least <= new Date(c.time) ? `${ago(least, c)} behind the clock` : "ahead of the clock")];
}

function facts(c, ring, parts) {
  const added = (field) => (parts.length > 0 ? sum(parts, (p) => p[field]) : undefined), timed = parts.some((p) => p.event_time);
  const all = [
    [ring.handlers.length > 1 ? "Handlers" : "Handler", name(ring.handlers.join(", "))],
    ["Version", whole(ring.version)],
    ["Shards serving", `${ring.served} of ${ring.shards}`],
    ["Keys", whole(added("keys"))],
    ["Sends queued", whole(added("queued"))],
    ["Memory", bytes(added("bytes"))],
    timed && ["Watermark", watermark(c, parts)],
    timed && ["Waiting for it", whole(added("waiting_messages"))],
    timed && ["Came too late", whole(added("late"))],
  ];
  return el("section", { id: "ring" },
    el("h2", "title", "Ring ", name(ring.name), " ", ringState(ring)),
    el("dl", "", all.filter(Boolean).map(([term, value]) => el("div", "", el("dt", "", term), el("dd", "", value)))));
}

function history(c, ring, streams) {
  const series = c.history.series.find((s) => s.sort === "ring" && s.name === ring.name) ?? {};
  const line = (name, hue, points) => ({ name, hue, points });
  const sources = streams.filter((s) => !s.output);
  return charts(c, [
    chart(c, "ring-rate", "Messages", RATE, [line("messages", "c0", total(c, [series.rate]))]),
    chart(c, "ring-latency", "Latency, p99", LATENCY, [line("p99", "ink", series.p99), line("median", "soft", series.p50)]),
    chart(c, "ring-faults", "Faults", RATE, [line("faults", "c4", total(c, [series.failing]))]),
    (sources.length > 0 || series.lag) && chart(c, "ring-lag", "Source lag", COUNT, [line("records", "c1", total(c, [series.lag]))]),
  ]);
}

function topics(c, ring, streams) {
  const hue = nodeHues(c), rows = streams.toSorted((a, b) => !a.error - !b.error || a.url.localeCompare(b.url) || a.partition - b.partition);
  for (const topic of ring.topics) {
    const missing = topic.tasks - streams.filter((s) => s.url === topic.url && s.output === topic.output).length;
    if (missing > 0) rows.unshift({ ...topic, missing });
  }
  const note = (s) => s.missing && (ring.stopped ? "Stopped by an operator." : s.output ? "No node runs it now." : `No node runs ${s.missing} of its ${counted(s.tasks, "partition")} now.`);
  return section("topics", "Sources and sinks", table(rows, [
    ["Topic", "", (s) => [name(s.url), tag(s.output ? `sink of ${s.output}` : "source")]],
    ["State", "", (s) => state(s.missing ? (ring.stopped ? "stopped" : "waiting") : s.error ? "failing" : "running")],
    ["Node", "double", (s) => keyed(hue(s.node.name), s.node.name)],
    ["Partition", "number", (s) => (s.output ? "–" : whole(s.partition))],
    ["Offset", "number", (s) => (s.output ? "–" : whole(s.offset))],
    ["Lag", "number", (s) => (s.output ? "–" : whole(s.lag))],
    ["Records", "number", (s) => whole(s.records)],
  ], { note, before: 2 }) || empty("It has none. Programs send to it."));
}

function consumers(ring, parts) {
  const rows = [...Map.groupBy(parts.flatMap((p) => p.consumers ?? []), (r) => JSON.stringify([r.name, r.handler, r.output]))].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, shares]) => shares);
  const who = ([{ name: text }]) => (!text ? ["subscribers", tag("the slowest")] : text.startsWith(SINK) ? `sink ${text.slice(SINK.length)}` : name(text));
  return section("consumers", "Consumers", table(rows, [
    ["Consumer", "", who],
    ["Output", "double", ([r]) => name(ring.handlers.length > 1 ? `${r.output} of ${r.handler}` : r.output)],
    ["Behind by", "number", (shares) => whole(sum(shares, (r) => r.behind))],
  ]) || empty(parts.length > 0 ? "Nobody reads its outputs." : "They are known only while the ring has a node."));
}

function places(c, ring, parts) {
  const hue = nodeHues(c), alone = (p) => parts.filter((other) => other.node === p.node).length === 1;
  return section("places", "Where it runs", table(parts, [
    ["Device", "", (p) => [keyed(hue(p.node.name), p.node.name), ` · ${p.device}`]],
    ["Shards", "number", (p) => whole(p.shards)],
    ["Keys", "number", (p) => short(p.keys)],
    ["Messages", "number", (p) => [perSecond(paceOf(p.node, "ring", ring.name).rate), !alone(p) && small("on its node")]],
    ["Unsaved", "number", (p) => `${p.checkpoint_age_seconds.toFixed(1)} s`],
    parts.some((p) => p.event_time) && ["Watermark", "number double", (p) => (p.watermark ? clock(p.watermark, c) : "–")],
  ]) || empty("No node has any of its shards."));
}

export function ringView(c, wanted, stale) {
  const back = el("a", { class: "back", href: address({ ring: "" }) }, "← The whole cluster");
  const ring = c.rings.find((r) => r.name === wanted);
  if (!ring) return [back, section("ring", ["There is no ring ", name(wanted)], empty("It may have been deleted."))];
  const parts = partsOf(c, "rings").filter((p) => p.name === wanted), streams = partsOf(c, "streams").filter((s) => s.ring === wanted);
  const ours = (kind) => kindOf(kind).name === wanted && kind.startsWith("(");
  const events = c.events
    .filter((e) => e.ring === wanted || e.moves?.some((m) => ours(m.kind)) || Object.keys(e.held ?? {}).some(ours))
    .map((e) => (e.moves ? { ...e, text: `Shards moved from ${e.node}`, moves: e.moves.filter((m) => ours(m.kind)) } : e));
  return [
    back,
    facts(c, ring, parts),
    problemsOf(c, c.problems.filter((p) => p.ring === wanted || !p.ring && p.level === "failure"), stale, " with this ring"),
    history(c, ring, streams),
    topics(c, ring, streams),
    el("div", "pair", consumers(ring, parts), places(c, ring, parts)),
    faultsOf(c, c.faults.filter((f) => f.ring === wanted), false),
    eventsOf(c, events),
  ];
}
