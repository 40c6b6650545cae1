// One algorithm's list, with its reasons and with what rose and sank since the list before.

import { html, icon, isolated } from "./dom.js";
import { brief, nameOf } from "./format.js";

const SHOWN = 10;
// Asked for but not shown, so that we can say how far an item rose or sank.
export const DEPTH = 50;

// By name, what the worker says of each algorithm that it offers: its `title`, `about` and `from_seeds`.
export const ALGORITHMS = new Map();

const REASONS = new Map([
  ["rated", "Rated"], ["liked", "Liked"], ["seed", "Like"], ["category", "In"], ["interest", "Interest in"],
  ["trending", "Trending"], ["popular", "Popular"], ["interacted", "Chose"], ["again", "Again"], ["new", "New"],
]);

/** "Rated Dune, Emma · In Epic · Trending" */
function reasons(item, names) {
  const groups = Map.groupBy(item.because ?? [], (reason) => reason.kind);
  const subject = ({ item_id, category, title }) => category?.split(">").at(-1).trim() ?? title ?? names.get(item_id) ?? item_id;
  const words = [...groups].flatMap(([kind, group], index) => [
    index ? " · " : "",
    REASONS.get(kind) ?? kind,
    ...group.map(subject).filter(Boolean).flatMap((text, place) => [place ? ", " : " ", isolated(text)]),
  ]);
  const line = html("p", { class: "reasons" }, words);
  line.title = line.textContent;
  return line;
}

function movement(from, to) {
  if (from === to) return null;
  if (from === -1) return html("span", { class: "move rose", title: `Was not in the top ${DEPTH}` }, "new");
  if (to === -1) return html("span", { class: "move sank", title: `No longer in the top ${DEPTH}` }, "out");
  const [verb, arrow] = to < from ? ["rose", "up"] : ["sank", "down"];
  const label = `${verb} from place ${from + 1} to ${to + 1}`;
  return html("span", { class: `move ${verb}`, role: "img", "aria-label": label, title: label }, icon(arrow), Math.abs(from - to));
}

const isShown = (place) => place >= 0 && place < SHOWN;
const placeIn = (items, item) => items.findIndex((each) => each.item_id === item.item_id);
const title = (item) => html("bdi", { class: "title", title: `${nameOf(item)} (${item.item_id})` }, nameOf(item));

function score({ score, predicted_rating }) {
  const short = Math.abs(score) < 10 ? score.toFixed(2) : brief(score);
  if (predicted_rating == null) return html("span", { class: "score", title: `Score ${score.toFixed(4)}` }, short);
  const title = `Predicted rating. The score, which sets the order, is ${score.toFixed(4)}`;
  return html("span", { class: "score", title }, `≈${predicted_rating.toFixed(1)}`);
}

function row(item, place, { algorithm, before, person }) {
  const from = before ? placeIn(before, item) : place;
  const filler = item.source !== algorithm && html("span", { class: "tag", title: `Filled in by ${item.source}` }, item.source);
  return html(
    "li",
    { "data-item": item.item_id, class: isShown(from) ? null : "entered" },
    html("p", { class: "heading" }, title(item), filler, movement(from, place)),
    reasons(item, person.names),
    html("div", { class: "actions" }, person.actions(item, `${algorithm} ${place}`), score(item)),
  );
}

/** The items that were shown before and are not now, with their old and new places. */
function departures(before, items) {
  return before.slice(0, SHOWN).map((item, from) => ({ item, from, to: placeIn(items, item) })).filter(({ to }) => !isShown(to));
}

/** The foot of a list is often below the fold, so its head says in a line what sank. */
function subtitle(about, gone) {
  const sunk = gone.filter(({ to }) => to !== -1);
  if (!sunk.length) return html("p", {}, about);
  const names = sunk.flatMap(({ item }, index) => [index ? ", " : " ", isolated(nameOf(item))]);
  return html("p", {}, html("b", { class: "sank" }, "Sank:"), names);
}

/** `answer` is a reply, or `{ excuse }`. `before` holds the items of the list that it replaces, if any. */
export function listCard(algorithm, answer, before, person) {
  const { title: name, about } = ALGORITHMS.get(algorithm);
  const { items = [], fresh, excuse = "No item is left to recommend." } = answer;
  const gone = before && answer.items ? departures(before, items) : [];
  const stale = fresh === false && html("span", { class: "tag stale", title: "The newest events may be missing" }, "not fresh");
  const rows = items.slice(0, SHOWN).map((item, place) => row(item, place, { algorithm, before, person }));
  const goneRows = gone.map(({ item, from, to }) => html("li", { class: "heading" }, title(item), movement(from, to)));
  return html(
    "section",
    { class: "card list", "data-algorithm": algorithm, "aria-label": name },
    html("header", {}, html("h3", {}, name, stale), subtitle(about, gone)),
    html("ol", { "data-empty": excuse }, rows),
    gone.length > 0 && html("footer", {}, html("h4", {}, `Left the top ${SHOWN}`), html("ul", {}, goneRows)),
  );
}
