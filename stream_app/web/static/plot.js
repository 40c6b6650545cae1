// A card with a figure and its last minute as a line.

import { html, svg } from "./dom.js";

export const WINDOW_SECONDS = 60;
const HEIGHT = 40;

/** The least of 1, 2, 5, 10, 20, … that holds the value. */
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * decade).find((top) => top >= value) ?? 10 * decade;
}

/** The stretches between gaps, where nothing was measured. */
function stretches(points) {
  const found = [[]];
  for (const point of points) {
    if (point.y === null) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((stretch) => stretch.length);
}

export class Plot {
  #figure = html("strong", {}, "–");
  #note = html("p", { class: "note" });
  #top = html("span");
  #canvas = svg("svg", { viewBox: `0 0 ${WINDOW_SECONDS} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" });

  /** `line` and the fainter `upperLine` name fields of a sample, and `note` describes one. */
  constructor({ title, unit, line, upperLine, format, least, note }) {
    Object.assign(this, { line, upperLine, format, least, note });
    this.element = html(
      "section",
      { class: `card plot ${line}`, "aria-label": title },
      html("h2", {}, title),
      html("p", { class: "figure" }, this.#figure, " ", unit),
      this.#note,
      html("div", { class: "canvas" }, this.#canvas, this.#top),
    );
  }

  draw(samples) {
    const latest = samples.at(-1);
    const fields = [this.line, this.upperLine].filter(Boolean);
    const highest = Math.max(...samples.flatMap((sample) => fields.map((field) => sample[field] ?? 0)));
    const top = roundUp(Math.max(highest, this.least));
    const trace = (field) =>
      stretches(
        samples.map((sample) => ({
          x: WINDOW_SECONDS - (latest.time - sample.time),
          y: sample[field] == null ? null : HEIGHT * (1 - sample[field] / top),
        })),
      );
    // The closing "h0" gives a lone point a dot.
    const path = (stretch) => `M${stretch.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}h0`;
    const area = (stretch) => `${path(stretch)}V${HEIGHT}H${stretch[0].x.toFixed(2)}Z`;
    const main = trace(this.line);
    this.#canvas.replaceChildren(
      svg("path", { class: "area", d: main.map(area).join("") }),
      svg("path", { class: "line upper", d: trace(this.upperLine).map(path).join("") }),
      svg("path", { class: "line", d: main.map(path).join("") }),
    );
    this.#canvas.setAttribute("aria-label", `The last minute; the highest was ${this.format(highest)}`);
    this.#top.textContent = this.format(top);
    this.#figure.textContent = latest[this.line] == null ? "–" : this.format(latest[this.line]);
    this.#note.textContent = this.note(latest);
  }
}
