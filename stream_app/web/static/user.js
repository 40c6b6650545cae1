// A stored user: their history, and ratings and marks that are published as real events.

import { get, post } from "./api.js";
import { byId, html, icon, isolated, redraw } from "./dom.js";
import { age, brief, nameOf, whole } from "./format.js";
import { stars } from "./stars.js";

const MARKS = { unwanted: "Not interested", liked: "Liked", seen: "Seen" };

export class User {
  names = new Map();
  #history;

  /** `act(words, change, undo)` makes a change, and shows what came of it. */
  constructor(id, scale, act) {
    Object.assign(this, { id, label: id, scale, act });
  }

  /** The fields of a request, or an excuse for making none. */
  async request(algorithm) {
    if (!algorithm.from_seeds) return { user_id: this.id };
    const middle = (this.scale.low + this.scale.high) / 2;
    const { entries } = await get("history", { user_id: this.id });
    const favourite = entries.find(({ rating, mark, interaction }) => mark === "liked" || (!mark && rating > middle) || interaction);
    if (!favourite) return { excuse: "Rate an item highly to see others like it." };
    return { user_id: this.id, seed_items: [favourite.item_id] };
  }

  /** Called after the lists have come: their `fresh` wait has brought the history up to date too. */
  async load() {
    this.#history = await get("history", { user_id: this.id });
    this.names = new Map(this.#history.entries.map((entry) => [entry.item_id, nameOf(entry)]));
  }

  draw() {
    const { entries, more, interests } = this.#history;
    byId("history-count").textContent = whole(entries.length) + (more ? "+" : "");
    redraw(byId("history"), entries.map((entry) => this.#historyRow(entry)));
    byId("user-interests-part").hidden = interests.length === 0;
    redraw(byId("user-interests"), interests.map((path) => html("li", { class: "chip" }, path)));
  }

  actions(item, key) {
    const name = nameOf(item);
    const rate = (rating) =>
      this.act(["Rated ", isolated(name), ` ${brief(rating)}`], () => this.#rate(item, rating), () => this.#rate(item, null));
    const click = () =>
      this.act(["Not interested in ", isolated(name)], () => this.#mark(item, "unwanted"), () => this.#mark(item, "undo"));
    return [
      stars(name, this.scale, rate),
      html(
        "button",
        { class: "quiet reject", "aria-label": `Not interested in ${name}`, title: "Not interested", "data-key": key, click },
        icon("ban"),
        html("span", {}, "Not interested"),
      ),
    ];
  }

  #historyRow(entry) {
    const name = nameOf(entry);
    const click = () => this.act(["Lifted the mark on ", isolated(name)], () => this.#mark(entry, "undo"));
    return html(
      "li",
      { "data-item": entry.item_id },
      html("div", {}, html("bdi", { class: "title", title: name }, name), html("small", {}, age(entry.time))),
      entry.rating != null && html("span", { class: "rating", title: "Rating" }, icon("star"), brief(entry.rating)),
      entry.interaction && html("span", { class: "tag", title: "Newest interaction" }, entry.interaction),
      entry.mark &&
        html(
          "button",
          { class: `mark ${entry.mark}`, "aria-label": `Lift the mark “${MARKS[entry.mark]}” on ${name}`, title: "Lift the mark", click },
          MARKS[entry.mark],
          icon("cross"),
        ),
    );
  }

  #rate({ item_id }, rating) {
    return post("events/ratings", { user_id: this.id, item_id, rating });
  }

  #mark({ item_id }, kind) {
    return post("events/feedback", { user_id: this.id, item_id, kind });
  }
}
