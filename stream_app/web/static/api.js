// Calls to the worker, with its token if it wants one.

import { byId } from "./dom.js";

const TOKEN_KEY = "stream-app token";
const TIMEOUT_MS = 15000;
let asking = null;

/** A fragment never reaches a server or its logs. It is taken as it stands, so a + in a token stays a +. */
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  sessionStorage.setItem(TOKEN_KEY, location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
  byId("token-dialog").close();
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);

function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = byId("token-dialog");
    byId("token-refused").hidden = sessionStorage.getItem(TOKEN_KEY) === null;
    byId("token-form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN_KEY, byId("token").value.trim());
      event.target.reset();
      dialog.close();
    };
    dialog.onclose = () => {
      asking = null;
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

async function call(path, options = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN_KEY);
    const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
      throw new Error("the worker does not answer");
    });
    if (response.ok) return response.json();
    if (response.status !== 401) {
      const refusal = await response.json().catch(() => null);
      throw new Error(refusal?.error?.message ?? `the worker answered ${response.status}`);
    }
    if (token === sessionStorage.getItem(TOKEN_KEY)) await askForToken();
  }
}

export const get = (name, query = {}) => call(`console/${name}?${new URLSearchParams(query)}`);

export const post = (path, message) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) });

/** Wrap `load`, so that `show` gets the result of the newest call only, however the answers overtake each other. */
export function newestOnly(load, show) {
  let newest = 0;
  return async (...parameters) => {
    const turn = ++newest;
    const result = await load(...parameters);
    if (turn === newest) show(result);
  };
}
