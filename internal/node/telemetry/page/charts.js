// Line charts of the cluster's history. They stretch, so their labels are HTML.

import { address, el, empty, keyed, shown } from "./dom.js";
import { bytes, clock, counted, latency, perSecond, short, sum } from "./words.js";

const LEAST_POINTS = 15;

// An axis has ticks, and says what share of the height a value is at.

function linear(values, least, base) {
  const most = values.reduce((a, b) => Math.max(a, b), least) * 1.05;
  const unit = base ** Math.floor(Math.log(most) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(most / unit));
  const top = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10, 12].map((m) => m * decade).find((round) => round >= most);
  return { ticks: [0, top / 2, top], share: (value) => value / top };
}

// A median and a tail may be a hundred times apart, and both must show.
function logarithmic(values) {
  const exponents = (values.length > 0 ? values : [1e-4]).map(Math.log10);
  const low = Math.floor(Math.min(...exponents));
  const half = Math.max(1, Math.ceil((Math.max(...exponents) - low) / 2));
  return { ticks: [0, 1, 2].map((i) => 10 ** (low + i * half)), share: (value) => (Math.log10(value) - low) / (2 * half) };
}

// A scale's headline sums up the latest points of all lines.
const most = (values) => Math.max(...values);
export const RATE = { axis: (values) => linear(values, 1, 10), tick: short, format: perSecond, headline: sum };
export const COUNT = { axis: (values) => linear(values, 1, 10), tick: short, format: short, headline: sum };
export const BYTES = { axis: (values) => linear(values, 2 ** 20, 1024), tick: bytes, format: bytes, headline: most };
export const LATENCY = { axis: logarithmic, tick: latency, format: latency, headline: most };

export const FAILURES = ["died", "evicted", "paused", "device_lost"];

// total adds up some lines of the history. It has a gap where no node is known to have run.
export const total = (cluster, lines) => cluster.history.memory.map((ran, i) => ran && sum(lines, (line) => line?.[i]));

// chart plots lines of {name, hue, points}, beside the events of the same time.
export function chart(cluster, id, heading, scale, lines) {
  const { history } = cluster, count = history.memory.length, steps = Math.max(count, LEAST_POINTS) - 1;
  const end = new Date(history.end).getTime(), length = steps * history.step_seconds * 1000;
  lines = lines.map((line) => ({ ...line, points: line.points ?? [] }));
  const values = lines.flatMap((line) => line.points).filter((value) => value !== null);
  const axis = scale.axis(values);
  const x = (i) => (100 * (1 - (count - 1 - i) / steps)).toFixed(2);
  const y = (value) => (100 * (1 - axis.share(value))).toFixed(2);
  const gap = (value) => value === null || value === undefined;
  const through = (points) => points.map((v, i) => (gap(v) ? "" : `${gap(points[i - 1]) ? "M" : "L"}${x(i)} ${y(v)}`)).join("");
  const lone = (points) => points.map((v, i) => (!gap(v) && gap(points[i - 1]) && gap(points[i + 1]) ? `M${x(i)} ${y(v)}h0` : "")).join("");
  const latest = lines.map((line) => line.points.at(-1)).filter((value) => !gap(value));
  const marks = (failures) => cluster.events
    .filter((e) => e.kind !== "moved" && FAILURES.includes(e.kind) === failures && end - new Date(e.time) <= length)
    .map((e) => `M${Math.min(100, 100 * (1 - (end - new Date(e.time)) / length)).toFixed(2)} ${failures ? "0V100" : "-8V2"}`).join("");
  const from = clock(end - length, cluster), to = clock(end, cluster);
  const label = `${heading}, from ${from} to ${to}: ${values.length > 0 ? `at most ${scale.format(Math.max(...values))}` : "nothing"}`;
  return el("figure", { id },
    el("figcaption", "", el("h3", "", heading), el("strong", "", scale.format(latest.length > 0 ? scale.headline(latest) : null))),
    el("div", { class: "plot", role: "img", "aria-label": label },
      el("div", "ticks", axis.ticks.toReversed().map((value) => el("span", "", value ? scale.tick(value) : "0"))),
      el("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        el("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
        el("path", { class: "mark soft", d: marks(false) }),
        el("path", { class: "mark failure", d: marks(true) }),
        lines.map(({ hue, points }) => [el("path", { class: `line ${hue}`, d: through(points) }), el("path", { class: `line dots ${hue}`, d: lone(points) })])),
      el("div", "times", el("span", "", from), el("span", "", to))),
    el("ul", "", lines.map((line) => el("li", "", keyed(line.hue, line.name), ` ${scale.format(line.points.at(-1))}`))));
}

const SPANS = [["", "5 minutes"], ["1h", "1 hour"], ["12h", "12 hours"]];

// charts shows some columns of them.
export function charts(cluster, columns) {
  const silent = cluster.nodes.filter((n) => n.state === "unreachable").length;
  return el("section", { id: "history" },
    el("div", "heading",
      el("h2", "", "History"),
      el("p", "legend", el("span", "mark failure", "failure"), el("span", "mark soft", "other event")),
      el("nav", { "aria-label": "How far back" }, SPANS.map(([span, words]) =>
        el("a", { href: address({ span }), "aria-current": (shown().span ?? "") === span && "true" }, words)))),
    el("div", "charts", columns.filter(Boolean).map((column) => el("div", "column", column))),
    cluster.history.memory.every((ran) => ran === null) && empty("The cluster is too young to have a point here yet."),
    silent > 0 && empty(`The charts may lack the work of ${counted(silent, "node")} that cannot be reached.`));
}
