// Five stars that stand for five points of the rating scale.

import { html, icon } from "./dom.js";
import { brief } from "./format.js";

const STARS = [1, 2, 3, 4, 5];

/** Fifths of the top where people count so (0.5..5 gives 1 to 5, 0..10 gives 2 to 10), else from end to end. */
function ratingOf(star, { low, high }) {
  if (star === 5) return high;
  return high % 5 === 0 && low >= 0 && low <= high / 5 ? (high * star) / 5 : low + ((high - low) * (star - 1)) / 4;
}

// One tab stop for the five; the arrow keys move within it.
function moveFocus(event) {
  const next = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling }[event.key];
  next?.focus();
}

export function stars(name, scale, rate) {
  const buttons = STARS.map((star) => {
    const rating = ratingOf(star, scale);
    const label = `Rate ${brief(rating)}`;
    const attributes = { "aria-label": label, title: label, tabindex: star === 1 ? 0 : -1, click: () => rate(rating) };
    return html("button", attributes, icon("star"));
  });
  return html("span", { class: "stars", role: "toolbar", "aria-label": `Rate ${name}`, keydown: moveFocus }, buttons);
}
