// A visitor: seed items, interests and exclusions that live in this page and go with each request.

import { get, newestOnly } from "./api.js";
import { byId, chip, html, icon, isolated, redraw } from "./dom.js";
import { nameOf } from "./format.js";

export class Visitor {
  label = "a visitor";
  names = new Map(); // of the seed items, by id, oldest first
  #interests = new Set();
  #excluded = new Set();
  #categories = [];

  /** `act(words, change, undo)` makes a change, and shows what came of it. */
  constructor(act) {
    this.act = act;
    byId("item-search").oninput = this.#findItems;
    byId("interest-form").onsubmit = (event) => {
      event.preventDefault();
      const path = byId("interest").value.trim();
      event.target.reset();
      if (path && !this.#interests.has(path)) return this.#toggleInterest(path);
    };
  }

  request(algorithm) {
    if (algorithm.from_seeds && !this.names.size) return { excuse: "Add a seed item to see others like it." };
    return { seed_items: [...this.names.keys()], interests: [...this.#interests], exclude: [...this.#excluded] };
  }

  async load() {
    [this.#categories] = await Promise.all([get("categories"), this.#findItems()]);
  }

  draw() {
    const seed = ([item_id, title]) => {
      const click = () => this.#toggleSeed({ item_id, title });
      const attributes = { class: "chip chosen", "aria-label": `Remove the seed ${title}`, click };
      return html("li", {}, html("button", attributes, isolated(title), icon("cross")));
    };
    const interest = (path) => chip(path, this.#interests.has(path), () => this.#toggleInterest(path));
    redraw(byId("seeds"), [...this.names].map(seed));
    redraw(byId("interests"), [...new Set([...this.#categories, ...this.#interests])].map(interest));
  }

  actions(item, key) {
    const name = nameOf(item);
    const seed = () => this.#toggleSeed(item);
    const hide = () =>
      this.act(["Hid ", isolated(name)], () => this.#excluded.add(item.item_id), () => this.#excluded.delete(item.item_id));
    return [
      html("button", { class: "quiet", "aria-label": `Seed with ${name}`, "data-key": `seed ${key}`, click: seed }, icon("plus"), "Seed"),
      html("button", { class: "quiet reject", "aria-label": `Hide ${name}`, "data-key": key, click: hide }, icon("ban"), "Hide"),
    ];
  }

  #findItems = newestOnly(
    () => get("items", { q: byId("item-search").value }),
    (items) => {
      const match = (item) =>
        html("li", {}, html("button", { click: () => this.#toggleSeed(item) }, icon("plus"), isolated(nameOf(item))));
      redraw(byId("item-matches"), items.filter((item) => !this.names.has(item.item_id)).map(match));
    },
  );

  #toggleSeed(item) {
    const toggle = () => this.names.delete(item.item_id) || this.names.set(item.item_id, nameOf(item));
    const verb = this.names.has(item.item_id) ? "Removed" : "Added";
    return this.act([`${verb} the seed `, isolated(nameOf(item))], toggle, toggle);
  }

  #toggleInterest(path) {
    const toggle = () => this.#interests.delete(path) || this.#interests.add(path);
    const verb = this.#interests.has(path) ? "Removed" : "Added";
    return this.act([`${verb} the interest `, isolated(path)], toggle, toggle);
  }
}
