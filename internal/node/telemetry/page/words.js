// Numbers, times and names, as the page writes them.

export const sum = (list, value = (v) => v) => list.reduce((total, item) => total + (value(item) ?? 0), 0);

function scaled(n, base, units) {
  if (n === undefined || n === null) return "–";
  let i = 0;
  for (; n >= 999.5 && i < units.length - 1; i++) n /= base;
  return Number(n.toPrecision(3)) + units[i];
}

export const short = (n) => scaled(n, 1000, ["", "k", "M", "G", "T"]);
export const perSecond = (n) => (n === undefined || n === null ? "–" : `${short(n < 10 ? Number(n.toPrecision(2)) : n)}/s`);
export const bytes = (n) => scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const latency = (seconds) => scaled(seconds ? seconds * 1e9 : null, 1000, [" ns", " µs", " ms", " s"]);
export const whole = (n) => n?.toLocaleString("en") ?? "–";
export const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

export function age(seconds) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([unit]) => seconds >= 2 * unit) ?? [1, "s"];
  return `${Math.floor(Math.max(0, seconds) / unit)} ${name}`;
}

// Ages go by the cluster's clock, which the browser's may be far from.
export const ago = (time, cluster) => age((new Date(cluster.time) - new Date(time)) / 1000);

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
export const ZONE = CLOCK.resolvedOptions().timeZone;

// clock gives the day too, unless that is today.
export function clock(time, cluster) {
  const at = new Date(time), now = new Date(cluster.time);
  const year = at.getFullYear() === now.getFullYear() ? "" : ` ${at.getFullYear()}`;
  return (at.toDateString() === now.toDateString() ? "" : `${DAY.format(at)}${year}, `) + CLOCK.format(at);
}

// few lists the first of some names.
export const few = (names, most) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${whole(names.length - most)} more` : "");

// The kinds in parentheses are Granary's own. Those of a ring go on with its name and its id.
export function kindOf(kind) {
  const [, sort, ring] = kind.match(/^\((ring|streams)\) (\S+)/) ?? [];
  if (ring) return sort === "ring" ? { name: ring, ring, tag: "ring" } : { name: ring, tag: "sources and sinks" };
  return kind === "(rings)" ? { name: "ring registry", tag: "built in" } : { name: kind, tag: kind.startsWith("(") ? "built in" : "" };
}

export function kindInWords(kind) {
  const { name, ring, tag } = kindOf(kind);
  return ring ? `ring ${name}` : tag === "sources and sinks" ? `the ${tag} of ${name}` : kind === "(rings)" ? `the ${name}` : name;
}
