// Line charts of the last minutes, drawn as SVG.

export const SPAN = 120e3; // the most that a chart shows, in milliseconds
const LEAST_SPAN = 30e3, LEFT = 54, RIGHT = 4, TOP = 10, BOTTOM = 20;

function shape(tag, attributes, text = "") {
  const e = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) e.setAttribute(name, value);
  e.textContent = text;
  return e;
}

// ceiling returns a round number that is at least n, and whose half is round too.
function ceiling(n, base) {
  const unit = base ** Math.floor(Math.log(n) / Math.log(base));
  const decade = 10 ** Math.floor(Math.log10(n / unit));
  return [1, 2, 3, 4, 6, 8, 10, 20].map((m) => m * decade * unit).find((top) => top >= n);
}

// draw plots series of {hue, points: [[time, value]]}. A value that is undefined breaks its line.
export function draw(svg, series, now, { format, least, base = 10 }) {
  const { width, height } = svg.getBoundingClientRect();
  const points = series.flatMap((s) => s.points).filter(([, value]) => value !== undefined);
  const top = ceiling(Math.max(least, ...points.map(([, value]) => value * 1.05)), base);
  const span = Math.min(SPAN, Math.max(LEAST_SPAN, ...points.map(([time]) => now - time)));
  const x = (time) => width - RIGHT - ((now - time) / span) * (width - LEFT - RIGHT);
  const y = (value) => height - BOTTOM - (value / top) * (height - TOP - BOTTOM);

  const shapes = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 7, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  shapes.push(
    shape("text", { x: LEFT, y: height - 4 }, `${Math.round(span / 1000)} s ago`),
    shape("text", { x: width - RIGHT, y: height - 4, "text-anchor": "end" }, "now"),
  );
  for (const { hue, points } of series) {
    const steps = points.map(([time, value], i) => {
      if (value === undefined) return "";
      const at = `${x(time).toFixed(1)} ${y(value).toFixed(1)}`;
      return points[i - 1]?.[1] === undefined ? `M${at}h0` : `L${at}`;
    });
    shapes.push(shape("path", { class: hue, d: steps.join("") }));
  }
  svg.replaceChildren(...shapes);
}
