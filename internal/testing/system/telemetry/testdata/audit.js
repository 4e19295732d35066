// Lists what is hard to read on the page as it is now. Contrast is as WCAG 2 defines it.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const grounds = (e) => (e ? [...grounds(e.parentElement), getComputedStyle(e).backgroundColor] : ["white"]);
  const known = new Map();
  const contrast = (e, colour) => {
    const layers = [...grounds(e), colour], id = String(layers);
    if (!known.has(id)) known.set(id, Math.exp(Math.abs(Math.log(paint(layers.slice(0, -1)) / paint(layers)))));
    return known.get(id);
  };
  const found = new Set();
  let texts = 0;
  for (const e of document.querySelectorAll("body *")) {
    if (!e.checkVisibility()) continue;
    const style = getComputedStyle(e), what = `${e.tagName}.${e.getAttribute("class")}`;
    const need = (least, colour) => contrast(e, colour) < least && found.add(`${what} has a contrast of ${contrast(e, colour).toFixed(2)}`);
    if ([...e.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim())) texts++, need(4.5, style.color);
    if (e.matches("td[data-heading]")) need(4.5, getComputedStyle(e, "::before").color);
    if (e.matches("path.line, path.mark")) need(3, style.stroke);
    if (style.opacity !== "1") found.add(`${what} is faded`);
    if (e.title) found.add(`${what} has a tooltip`);
    if (e.matches("a, summary") && e.tabIndex < 0) found.add(`${what} cannot be reached by keyboard`);
    if (e.matches("script, main img")) found.add(`${what} has been injected`);
  }
  if (texts < 20) found.add("the page is nearly empty");
  if (/undefined|NaN|\[object|\bnull\b|\bfalse\b/.test(document.body.innerText)) found.add("a value is missing");
  if (document.documentElement.scrollWidth > innerWidth) found.add("the page scrolls sideways");
  return [...found].join("\n");
})()
