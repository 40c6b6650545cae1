// The live strip: the worker's running totals are read each second, and their differences are plotted.

import { get } from "./api.js";
import { byId, html } from "./dom.js";
import { brief, duration, percent, whole } from "./format.js";
import { Plot, WINDOW_SECONDS } from "./plot.js";

const PLOTS = [
  new Plot({
    title: "Events", unit: "a second", line: "events", format: brief, least: 5,
    note: () => "on all input topics",
  }),
  new Plot({
    title: "Requests", unit: "a second", line: "requests", format: brief, least: 5,
    note: ({ freshShare }) => (freshShare == null ? "to this worker" : `${percent(freshShare)} fresh`),
  }),
  new Plot({
    title: "Latency", unit: "median", line: "median", upperLine: "p99", format: duration, least: 0.001,
    note: ({ p99 }) => (p99 == null ? "none measured just now" : `p99 ${duration(p99)}, dotted`),
  }),
  new Plot({
    title: "Lag", unit: "records", line: "lag", format: brief, least: 5,
    note: ({ status }) =>
      status ? `stale rows: ${whole(status.stale_rows)}, ${duration(status.row_lag)} behind` : "not known just now",
  }),
  new Plot({
    title: "Live hit rate", unit: "in the top 10", line: "hitRate", format: percent, least: 0.1,
    note: ({ status }) => {
      const live = status?.live_hit_rate;
      return live ? `fixed ${percent(live.fixed)}, trending ${percent(live.trending)}` : "not known yet";
    },
  }),
];

/** From a cumulative histogram, interpolated within the bucket as Prometheus does it. */
function quantile(share, bounds, counts) {
  const rank = share * counts.at(-1);
  if (rank <= 0) return null;
  const bucket = counts.findIndex((count) => count >= rank);
  if (bucket === bounds.length) return bounds.at(-1);
  const [low, below] = [bounds[bucket - 1] ?? 0, counts[bucket - 1] ?? 0];
  return low + ((bounds[bucket] - low) * (rank - below)) / (counts[bucket] - below);
}

/** What happened between two readings. A total that fell was reset by a restart, and gives a gap. */
function between(before, after) {
  const rate = (from, to) => (from == null || to == null || to < from ? null : (to - from) / (after.time - before.time));
  const counts = after.latency_counts.map((count, bucket) => count - before.latency_counts[bucket]);
  const [fresh, stale] = ["fresh", "stale"].map((outcome) => after.replies[outcome] - before.replies[outcome]);
  return {
    events: rate(before.events, after.events),
    requests: rate(before.latency_counts.at(-1), after.latency_counts.at(-1)),
    freshShare: fresh + stale > 0 ? fresh / (fresh + stale) : null,
    median: quantile(0.5, after.latency_bounds, counts),
    p99: quantile(0.99, after.latency_bounds, counts),
  };
}

function showHealth(problem) {
  const [state, text] = problem ? ["failing", "Failing"] : ["live", "Live"];
  const cause = problem ? `Not working: ${problem}` : "";
  // Setting the same text again would make a screen reader repeat it each second.
  if (byId("health").textContent !== text) byId("health").textContent = text;
  if (byId("problem").textContent !== cause) byId("problem").textContent = cause;
  byId("health").dataset.state = state;
  byId("problem").hidden = !problem;
}

function showTotals(status) {
  const totals = { users: status.users, items: status.items, ratings: status.ratings, interactions: status.interactions };
  if (status.lost_records) totals["lost records"] = status.lost_records;
  byId("totals").replaceChildren(
    ...Object.entries(totals).map(([name, total]) => html("div", {}, html("dt", {}, name), html("dd", {}, whole(total)))),
  );
}

/** What was dropped or is amiss, though the worker itself is well. */
function showNotes(status) {
  const unknown = Object.entries(status.unknown_fields).map(([name, count]) => `${name} (${whole(count)})`);
  const grave = [
    ...status.missing.map((what) => `Missing from Redis: ${what}. Restore an export, or run "stream-app dismiss".`),
    ...status.odd_workers.map((how) => `Settings differ in ${how}.`),
    ...status.warnings,
    ...(status.request_wait > 1 ? [`Requests are waiting: ${whole(status.waiting_requests)}, the first for ${duration(status.request_wait)}.`] : []),
  ];
  const plain = [
    status.outdated_events && `Events that lost to a newer one: ${whole(status.outdated_events)}`,
    status.erased_events && `Events dated before their user's erasure: ${whole(status.erased_events)}`,
    unknown.length && `Unknown fields, which are ignored: ${unknown.join(", ")}`,
  ].filter(Boolean);
  const notes = [...grave.map((text) => html("li", { class: "grave" }, text)), ...plain.map((text) => html("li", {}, text))];
  // Rebuilding them each second would drop the reader's selection.
  if (byId("notes").textContent !== [...grave, ...plain].join("")) byId("notes").replaceChildren(...notes);
  byId("notes").hidden = !notes.length;
}

let samples = [];

/** What a sample lacks is drawn as a gap, so that an old figure never passes for a current one. */
function plot(sample) {
  const time = Date.now() / 1000;
  samples = [...samples.filter((each) => time - each.time <= WINDOW_SECONDS + 2), { ...sample, time }];
  for (const each of PLOTS) each.draw(samples);
}

let deadLettersShown = 0;

async function showDeadLetters(total) {
  byId("dead-letter-count").textContent = whole(total);
  // Not while one is open: it would close under the reader's eyes.
  if (total === deadLettersShown || byId("dead-letters").querySelector("[open]")) return;
  const letters = await get("dead-letters");
  deadLettersShown = total;
  byId("dead-letters").replaceChildren(
    ...letters.map(({ topic, partition, offset, error, value }) => {
      const place = html("small", {}, `${topic} · partition ${partition} · offset ${offset}`);
      const summary = html("summary", {}, html("span", {}, error), place);
      return html("li", {}, html("details", {}, summary, html("code", {}, value ?? "(no value)")));
    }),
  );
}

export async function watchActivity() {
  byId("plots").append(...PLOTS.map((each) => each.element));
  let previous = null;
  for (;;) {
    try {
      const reading = document.hidden ? null : await get("activity");
      if (reading) {
        const { status } = reading;
        plot({ status, lag: status?.lag, hitRate: status?.live_hit_rate?.blend, ...(previous && between(previous, reading)) });
        showHealth(reading.problem);
        if (status) {
          showTotals(status);
          showNotes(status);
          await showDeadLetters(status.dead_letters);
        }
      }
      previous = reading;
    } catch (error) {
      previous = null;
      plot({});
      showHealth(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
