// The console: chooses whose lists to show, and asks for them again after each change.

import { watchActivity } from "./activity.js";
import { get, newestOnly, post } from "./api.js";
import { byId, chip, redraw } from "./dom.js";
import { ALGORITHMS, DEPTH, listCard } from "./lists.js";
import { announce, complain, dismiss } from "./notice.js";
import { User } from "./user.js";
import { Visitor } from "./visitor.js";

const chosen = new Set(["blend", "popcs", "urpa", "trending"]);
const visitor = new Visitor(act);
let scale;
let user = null;
let person = null; // `user` or `visitor`
let onScreen = { person: null, answers: new Map() };
let matches = [];
let acting = false;

async function ask(whom, algorithm) {
  try {
    const fields = await whom.request(ALGORITHMS.get(algorithm));
    return fields.excuse ? fields : await post("recommend", { ...fields, algorithm, n: DEPTH, explain: true });
  } catch (error) {
    return { excuse: `No list: ${error.message}` };
  }
}

const refresh = newestOnly(
  async () => {
    const whom = person;
    const algorithms = [...ALGORITHMS.keys()].filter((algorithm) => chosen.has(algorithm));
    const answers = await Promise.all(algorithms.map(async (algorithm) => [algorithm, await ask(whom, algorithm)]));
    await whom.load();
    return { person: whom, answers: new Map(answers) };
  },
  (next) => {
    const before = next.person === onScreen.person ? onScreen.answers : new Map();
    const card = ([algorithm, answer]) => listCard(algorithm, answer, before.get(algorithm)?.items, next.person);
    onScreen = next;
    next.person.draw();
    byId("whom").textContent = next.person.label;
    redraw(byId("lists"), [...next.answers].map(card));
  },
);

/** One change at a time: until the lists are revised, their buttons are out of date. */
async function act(words, change, undo) {
  if (acting) return;
  acting = true;
  try {
    await change();
    announce(words, undo && (() => act(["Undone: ", ...words], undo)));
    await refresh();
    if (document.activeElement === document.body) byId("lists-heading").focus({ preventScroll: true });
  } finally {
    acting = false;
  }
}

function drawAlgorithms() {
  const toggle = (algorithm) => {
    if (!chosen.delete(algorithm)) chosen.add(algorithm);
    drawAlgorithms();
    return refresh();
  };
  const chips = [...ALGORITHMS].map(([algorithm, { title }]) => chip(title, chosen.has(algorithm), () => toggle(algorithm)));
  redraw(byId("algorithms"), chips);
}

function drawMatches() {
  redraw(byId("user-matches"), matches.map((id) => chip(id, id === user?.id, () => goToUser(id))));
}

const findUsers = newestOnly(
  () => get("users", { q: byId("user-search").value }),
  (found) => {
    matches = found;
    drawMatches();
  },
);

// The address says whose lists are shown, so links, reloads and the back button work.
function goToUser(id) {
  location.hash = new URLSearchParams({ user: id });
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const id = address.get("user") || user?.id || matches[0];
  if (id && id !== user?.id) user = new User(id, scale, act);
  person = address.has("visitor") || !user ? visitor : user;
  showPanel(person === user ? "user" : "visitor");
  dismiss();
  drawMatches();
  return refresh();
}

function showPanel(mode) {
  byId(`as-${mode}`).checked = true;
  byId("user-panel").hidden = mode !== "user";
  byId("visitor-panel").hidden = mode !== "visitor";
}

/** A worker answers 503 until it has loaded; the activity strip says so meanwhile. */
async function setup() {
  for (;;) {
    try {
      return await get("setup");
    } catch {
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

addEventListener("unhandledrejection", (event) => complain(event.reason));
watchActivity();
const installation = await setup();
scale = installation.scale;
for (const algorithm of installation.algorithms) ALGORITHMS.set(algorithm.name, algorithm);
byId("namespace").textContent = `${installation.namespace} · scale ${scale.low}..${scale.high}`;
// The second half of a double click would hit the item that has taken the first one's place.
byId("lists").addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
byId("refresh").onclick = () => refresh();
byId("as-user").onchange = () => (user ? goToUser(user.id) : showPanel("user"));
byId("as-visitor").onchange = () => (location.hash = "visitor");
byId("user-search").oninput = findUsers;
byId("user-form").onsubmit = (event) => {
  event.preventDefault();
  if (byId("user-search").value) goToUser(byId("user-search").value);
};
drawAlgorithms();
await findUsers();
addEventListener("hashchange", followAddress);
followAddress();
