// The bar at the foot of the page: what was just done, with a way back, or what went wrong.

import { byId, html, icon } from "./dom.js";

export function dismiss() {
  byId("notice").replaceChildren();
}

export function announce(words, undo) {
  byId("notice").replaceChildren(
    html(
      "div",
      {},
      html("p", {}, words),
      undo && html("button", { class: "undo", click: undo }, "Undo"),
      html("button", { "aria-label": "Dismiss", click: dismiss }, icon("cross")),
    ),
  );
}

export function complain(error) {
  announce(`That failed: ${error.message}`);
}
