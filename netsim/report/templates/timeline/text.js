// Elements, colours and numbers. Text enters the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const darkMode = matchMedia("(prefers-color-scheme: dark)");
const colours = new Map();
darkMode.addEventListener("change", () => colours.clear());

function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

/** The canvas's pen, cleared and scaled to the screen's pixels. */
function freshPen(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const instant = (seconds) => `${seconds.toFixed(9).replace(/\.?0+$/, "")} s`;

function duration(seconds) {
  const [unit, size] = [
    ["s", 1],
    ["ms", 1e-3],
    ["µs", 1e-6],
  ].find(([, size]) => seconds >= size * 0.9995) ?? ["ns", 1e-9];
  return seconds ? `${Number((seconds / size).toPrecision(3))} ${unit}` : "no time";
}

function shortened(text, longest) {
  const line = text.replace(/\s+/g, " ");
  return line.length > longest ? `${line.slice(0, longest - 1)}…` : line;
}

/** The first of 0 … length - 1 that passes, or `length`. All that pass must come last. */
function firstWhere(length, passes) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
