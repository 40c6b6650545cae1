// One algorithm's list, with its reasons and with what rose and sank since the list before.

import { html, icon, isolated } from "./dom.js";
import { brief, nameOf } from "./format.js";

const SHOWN = 10;
// Asked for but not shown, so that we can say how far an item rose or sank.
export const DEPTH = 50;

export const ALGORITHMS = new Map([
  ["blend", { title: "Blend", about: "Recent taste, concepts and trends" }],
  ["popcs", { title: "PopCs", about: "Popularity and concept similarity" }],
  ["urpa", { title: "URPA", about: "Predicted from similar items" }],
  ["trending", { title: "Trending", about: "Liked most in the last day" }],
  ["popular", { title: "Popular", about: "The highest sum of ratings" }],
  ["similar", { title: "Similar", about: "Close to the latest favourites" }],
]);

const REASONS = new Map([
  ["rated", "Rated"], ["liked", "Liked"], ["seed", "Like"], ["category", "In"], ["interest", "Interest in"],
  ["trending", "Trending"], ["popular", "Popular"],
]);

/** "Rated Dune, Emma · In Epic · Trending" */
function reasons(item, names) {
  const groups = Map.groupBy(item.because ?? [], (reason) => reason.kind);
  const subject = ({ item_id, category }) => category?.split(">").at(-1).trim() ?? names.get(item_id) ?? item_id;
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

const placeIn = (items, item) => items.findIndex((each) => each.item_id === item.item_id);
const title = (item) => html("bdi", { class: "title", title: `${nameOf(item)} (${item.item_id})` }, nameOf(item));

function row(item, place, { algorithm, before, person }) {
  const from = before ? placeIn(before, item) : place;
  const score = item.predicted_rating == null ? item.score.toFixed(2) : `≈ ${brief(item.predicted_rating)}`;
  const meaning = item.predicted_rating == null ? "Score" : `Predicted rating; the score is ${item.score}`;
  return html(
    "li",
    { "data-item": item.item_id, class: before && (from === -1 || from >= SHOWN) ? "entered" : null },
    html("p", { class: "heading" }, title(item), movement(from, place)),
    reasons(item, person.names),
    html(
      "div",
      { class: "actions" },
      person.actions(item, `${algorithm} ${place}`),
      item.source !== algorithm && html("span", { class: "source", title: `Filled in by ${item.source}` }, item.source),
      html("span", { class: "score", title: meaning }, score),
    ),
  );
}

function departures(before, items) {
  const rows = before.slice(0, SHOWN).flatMap((item, from) => {
    const to = placeIn(items, item);
    return to === -1 || to >= SHOWN ? html("li", { class: "heading" }, title(item), movement(from, to)) : [];
  });
  return rows.length > 0 && html("footer", {}, html("h4", {}, `Left the top ${SHOWN}`), html("ul", {}, rows));
}

/** `answer` is a reply, or `{ excuse }`. `before` holds the items of the list that it replaces, if any. */
export function listCard(algorithm, answer, before, person) {
  const { title, about } = ALGORITHMS.get(algorithm);
  const { items = [], fresh, excuse = "No item is left to recommend." } = answer;
  const stale = fresh === false && html("span", { class: "stale", title: "The newest events may be missing" }, "not fresh");
  return html(
    "section",
    { class: "card list", "data-algorithm": algorithm, "aria-label": title },
    html("header", {}, html("h3", {}, title, stale), html("p", {}, about)),
    html("ol", { "data-empty": excuse }, items.slice(0, SHOWN).map((item, place) => row(item, place, { algorithm, before, person }))),
    before && answer.items && departures(before, items),
  );
}
