// The address bar is the only state: the page, its time range and its filters.

import { DAY, HOUR, MINUTE, SECOND, rfc3339 } from "./format.js";

/** @typedef {Record<string, string | number | null | undefined>} Changes */
/** @typedef {{from: number, to: number, step: number}} Span */

/** What is carried from page to page. */
const SCOPE = ["range", "from", "to", "environment", "application", "live"];

/** @type {Map<string, [label: string, length: number]>} */
export const RANGES = new Map([
  ["5m", ["Last 5 minutes", 5 * MINUTE]],
  ["15m", ["Last 15 minutes", 15 * MINUTE]],
  ["1h", ["Last hour", HOUR]],
  ["3h", ["Last 3 hours", 3 * HOUR]],
  ["6h", ["Last 6 hours", 6 * HOUR]],
  ["24h", ["Last 24 hours", DAY]],
  ["7d", ["Last 7 days", 7 * DAY]],
  ["30d", ["Last 30 days", 30 * DAY]],
  ["90d", ["Last 90 days", 90 * DAY]],
]);
export const DEFAULT_RANGE = "1h";

const ROUND_DURATIONS = [
  ...[1, 2, 5].flatMap((n) => [n, 10 * n, 100 * n]),
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14].map((n) => n * DAY),
].toSorted((a, b) => a - b);

/** @param {number} least The shortest round duration that is no shorter. */
export const roundDuration = (least) => ROUND_DURATIONS.find((ms) => ms >= least) ?? Math.ceil(least / DAY) * DAY;

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) || null;

/** @returns {Span} The time range as of now, with the width of its charts' buckets. */
export function currentSpan() {
  const length = RANGES.get(param("range") ?? DEFAULT_RANGE)?.[1];
  if (!length) throw new Error(`The address's range must be one of ${[...RANGES.keys()].join(", ")}.`);
  const to = timeParam("to") ?? Date.now();
  const from = timeParam("from") ?? to - length;
  if (from >= to) throw new Error("The time range must start before it ends.");
  return { from, to, step: roundDuration(Math.max(SECOND, (to - from) / 96)) };
}

/** @param {string} name */
function timeParam(name) {
  const text = param(name);
  // The + of an offset that nobody escaped arrives as a space.
  const time = text === null ? null : Date.parse(text.replace(/ (\d\d:\d\d)$/, "+$1"));
  if (Number.isNaN(time)) throw new Error(`The address's "${name}" must be a time such as 2026-01-31T12:00:00Z.`);
  return time;
}

/** @type {(from: number, to: number) => Changes} */
export const between = (from, to) => ({ range: null, from: rfc3339(from), to: rfc3339(to) });

/** @type {(path: string, params: Changes) => string} */
export function withParams(path, params) {
  const given = Object.entries(params).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @type {(path: string, params?: Changes) => string} Another page, with this one's range and scope. */
export const link = (path, params = {}) =>
  withParams(path, { ...Object.fromEntries(SCOPE.map((name) => [name, param(name)])), ...params });

/** @param {string} queue */
export const queueLink = (queue) => link(`/queues/${encodeURIComponent(queue)}`);

/** @param {Changes} changes This view, with some parameters changed. */
export const here = (changes) =>
  withParams(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {Changes} changes Notes a choice that the page has already acted on. */
export const remember = (changes) => history.replaceState(null, "", here(changes));
