// Polls the node for the cluster's snapshot and its history, and shows them. It remembers nothing else.

import { patch, shown } from "./dom.js";
import { overview } from "./overview.js";
import { verdict } from "./parts.js";
import { ringView } from "./ring.js";
import { clock, counted, few, sum, ZONE } from "./words.js";

// Between polls, in milliseconds. Each costs every node a request, and a hidden tab shows only its title.
const PAUSE = 1000, HIDDEN_PAUSE = 15000;
const PATIENCE = 7000; // the node itself waits four seconds for its store and peers

const $ = (selector) => document.querySelector(selector);
const say = (selector, text) => patch($(selector), text ? [new Text(text)] : []);

let cluster; // the latest snapshot
let silence; // why there is no later one
let timer, polls = 0;

function summary({ nodes, departed, rings, store_error }) {
  const all = counted(nodes.length + departed.length, "node"), away = store_error || nodes.every((n) => n.store_error || n.state === "unreachable");
  const serving = `${nodes.filter((n) => n.ready).length} of ${all} serving`;
  return [
    away ? `No store · ${all} last known` : serving,
    counted(sum(nodes, (n) => n.devices.length), "device"),
    counted(rings.length, "ring"),
    counted(sum(nodes, (n) => sum(n.shards, (s) => s.shards)), "shard"),
    counted(sum(nodes, (n) => n.activations), "grain"),
  ].join(" · ");
}

function showSilence() {
  const others = cluster?.nodes.filter((n) => n.instance !== cluster.reporter_instance).map((n) => n.name) ?? [];
  document.body.classList.toggle("stale", Boolean(silence));
  $("#pulse").className = `state ${silence ? "bad" : "plain"}`;
  $("#silence").hidden = !silence;
  say("#pulse", silence ? "Not answering" : "Live");
  say("#silence", silence && [
    `This page's node is not answering (${silence}).`,
    cluster && `What you see is from ${clock(cluster.time, cluster)}.`,
    others.length > 0 && `The page of another node may say why: ${few(others, 4)}.`,
    "This one keeps trying.",
  ].filter(Boolean).join(" "));
}

function show() {
  showSilence();
  if (!cluster) return;
  const { ring } = shown(), stale = Boolean(silence);
  say("#summary", summary(cluster));
  say("#reporter", `As node ${cluster.reporter} sees it. Times are in ${ZONE}.`);
  document.title = [stale ? "Not answering" : verdict(cluster.problems), "Granary", ring ?? cluster.reporter].filter(Boolean).join(" · ");
  patch($("main"), (ring ? ringView(cluster, ring, stale) : overview(cluster, stale)).filter(Boolean));
}

async function snapshot() {
  const response = await fetch(`status.json?${new URLSearchParams({ span: shown().span ?? "" })}`, { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  clearTimeout(timer);
  const mine = ++polls;
  const [next, trouble] = await snapshot().then((c) => [c], (e) => [cluster, { TimeoutError: "no reply in time", TypeError: "no connection" }[e.name] ?? e.message]);
  if (mine !== polls) return;
  [cluster, silence, timer] = [next, trouble, setTimeout(poll, document.hidden ? HIDDEN_PAUSE : PAUSE)];
  show();
}

let view = shown().ring;
addEventListener("hashchange", () => {
  show();
  if (view !== shown().ring) {
    view = shown().ring;
    $("main").focus();
    scrollTo(0, 0);
  }
  poll();
});
document.addEventListener("visibilitychange", poll);
poll();
