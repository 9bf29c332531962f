// A line over time, with a clock below it, marks on it, and its values under the pointer.
import { clock, make } from "../shared/page.js";

const DAY = 86_400_000;
const MARKS = { rollback: "Rollback", drift: "Drift", snapshot: "Snapshot" };

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function chart(times, values, format, { top = Math.max(...values, 1), marks = [] } = {}) {
  const known = [...values.keys()].filter((i) => values[i] != null);
  const start = times[known[0]], end = Math.max(times.at(-1), ...marks.map(({ time }) => time));
  const place = (time) => (time - start) / (end - start || 1), when = (time) => clock(time, end - start > DAY / 2);
  const svg = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
  if (!known.length) return make("div", "chart", svg, make("p", "axis", "Nothing to draw yet"));

  // A gap stays a gap, and a lone point is a dot.
  const point = (i) => `${place(times[i])} ${1 - values[i] / top}`;
  svg.append(shape("path", { d: known.map((i) => (values[i - 1] == null ? `M${point(i)}h0` : `L${point(i)}`)).join("") }));
  const inView = marks.filter(({ time }) => time >= start);
  for (const { time, kind } of inView) {
    svg.append(shape("line", { class: kind, x1: place(time), x2: place(time), y1: kind === "snapshot" ? 0.85 : 0, y2: 1 }));
  }
  const scale = `0–${format(top)}`, reading = make("span", "reading", scale);
  const node = make("div", "chart", svg, make("p", "axis", make("span", "", when(start)), reading, make("span", "", when(end))));
  node.onpointermove = ({ clientX }) => {
    const box = svg.getBoundingClientRect(), apart = (time) => Math.abs(place(time) - (clientX - box.left) / box.width);
    const i = known.reduce((best, other) => (apart(times[other]) < apart(times[best]) ? other : best));
    const near = new Set(inView.filter(({ time }) => apart(time) < 0.02).map(({ kind }) => MARKS[kind]));
    reading.replaceChildren(make("b", "", [`${when(times[i])}: ${format(values[i])}`, ...near].join(", ")));
  };
  node.onpointerleave = () => reading.replaceChildren(scale);
  return node;
}
