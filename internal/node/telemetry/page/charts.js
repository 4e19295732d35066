// Line charts of the last minutes, drawn as SVG.

export const SPAN = 120e3; // the most that a chart shows, in milliseconds
const LEAST_SPAN = 30e3, LEFT = 54, RIGHT = 4, TOP = 10, BOTTOM = 20;

function shape(tag, attributes, text = "") {
  const e = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) e.setAttribute(name, value);
  e.textContent = text;
  return e;
}

// An axis has ticks, and says what share of the height a value is at.

function linear(values, { least, base = 10 }) {
  const most = Math.max(least, ...values) * 1.05;
  const unit = base ** Math.floor(Math.log(most) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(most / unit));
  const top = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10, 12].map((m) => m * decade).find((round) => round >= most);
  return { ticks: [0, top / 2, top], share: (value) => value / top };
}

// A median and a tail may be a hundred times apart, and both must show.
function logarithmic(values, { least }) {
  const exponents = (values.length > 0 ? values : [least]).map((value) => Math.log10(Math.max(value, 1)));
  const low = Math.floor(Math.min(...exponents));
  const high = Math.max(low + 2, Math.ceil(Math.max(...exponents)));
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, share: (value) => (Math.log10(Math.max(value, 1)) - low) / (high - low) };
}

// runs cuts a series of points where a value is undefined.
function runs(points) {
  const all = [[]];
  for (const point of points) {
    if (point.value === undefined) all.push([]);
    else all.at(-1).push(point);
  }
  return all.filter((run) => run.length > 0);
}

// stack puts each series on top of those before it. They all have the same times.
function stack(series) {
  const heights = [];
  return series.map(({ hue, points }) => ({
    hue,
    points: points.map(({ time, value }, i) => {
      const floor = heights[i] ?? 0;
      return value === undefined ? { time } : { time, floor, value: (heights[i] = floor + value) };
    }),
  }));
}

// draw plots series of {hue, points: [{time, value}]}.
export function draw(svg, series, now, scale) {
  if (scale.stacked) series = stack(series);
  const { width, height } = svg.getBoundingClientRect();
  const known = series.flatMap((s) => s.points).filter((p) => p.value !== undefined);
  const axis = (scale.logarithmic ? logarithmic : linear)(known.map((p) => p.value), scale);
  const span = Math.min(SPAN, Math.max(LEAST_SPAN, ...known.map((p) => now - p.time)));
  const x = (time) => width - RIGHT - Math.min(1, (now - time) / span) * (width - LEFT - RIGHT);
  const y = (value) => height - BOTTOM - axis.share(value) * (height - TOP - BOTTOM);
  const through = (run, field) => run.map((p) => `${x(p.time).toFixed(1)} ${y(p[field]).toFixed(1)}`).join("L");

  const shapes = axis.ticks.flatMap((value) => [
    shape("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 7, y: y(value) + 4, "text-anchor": "end" }, value ? scale.format(value) : "0"),
  ]);
  shapes.push(
    shape("text", { x: LEFT, y: height - 4 }, `${Math.round(span / 1000)} s ago`),
    shape("text", { x: width - RIGHT, y: height - 4, "text-anchor": "end" }, "now"),
  );
  for (const { hue, points } of series) {
    for (const run of runs(points)) {
      const line = `M${through(run, "value")}`;
      shapes.push(shape("path", { class: hue, d: `${line}h0` })); // so that a lone point is a dot
      if (scale.stacked) shapes.push(shape("path", { class: `${hue} area`, d: `${line}L${through(run.toReversed(), "floor")}Z` }));
    }
  }
  svg.replaceChildren(...shapes);
}
