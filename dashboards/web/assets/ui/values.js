// How each kind of value is shown. Unknown is never zero, and a bound is never passed off as a measurement.

import { link, queueLink } from "../address.js";
import { h } from "../dom.js";
import { count, duration, millis, moment, money, percent, shortName, words } from "../format.js";

/** @import { Row } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {number | null | undefined} Figure */

/** @param {string} [why] */
export const unknown = (why = "The spans do not tell") => h("span", { class: "unknown", title: why }, "unknown");

/** For a figure that does not apply. */
export const none = () => h("span", { class: "faint" }, "–");

/** @type {(value: Figure, format: (value: number) => string) => Child} */
export const known = (value, format) => (typeof value === "number" ? format(value) : unknown());

/** @type {(sign: "≤" | "≥", text: string, why: string) => HTMLElement} */
export const bound = (sign, text, why) => h("span", { class: "bound", title: why }, `${sign}\u2009${text}`);

/** @type {(ms: Figure, isExact: boolean) => Child} */
export function wait(ms, isExact) {
  if (isExact || typeof ms !== "number") return known(ms, duration);
  return bound("≤", duration(ms), "An upper bound: a delay can be neither seen nor ruled out");
}

/** @type {(sum: Figure, missing: number, format: (value: number) => string, why: string) => Child} */
export function partialSum(sum, missing, format, why) {
  if (typeof sum !== "number") return missing ? unknown(why) : none();
  return missing ? bound("≥", format(sum), why) : format(sum);
}

/** @type {(usd: Figure, unpriced: number) => Child} */
export const cost = (usd, unpriced) =>
  partialSum(usd, unpriced, money, `The tokens or the price of ${count(unpriced)} calls are unknown`);

/** @type {(amount: number, href: string) => HTMLElement} A count of trouble, which leads to its cases. */
export const trouble = (amount, href) =>
  amount ? h("a", { class: "trouble", href }, count(amount)) : h("span", { class: "faint" }, "0");

/** @type {(tone: string, text: Child, title?: string) => HTMLElement} */
export const pill = (tone, text, title) => h("span", { class: "pill", "data-tone": tone, title }, text);

const TONES = {
  good: ["succeeded", "ok", "resolved", "delivered"],
  bad: ["failed", "lost", "firing", "error", "critical", "dropped"],
  warn: ["retrying", "released", "pending", "recovering", "warning", "unknown"],
  run: ["queued", "advice", "info"],
};

/** @param {string} word A state, an outcome or a severity. */
export const toneOf = (word) => Object.entries(TONES).find(([, members]) => members.includes(word))?.[0] ?? "plain";

/** @param {string} word */
export const status = (word) => pill(toneOf(word), word === "ok" ? "OK" : words(word));

/** @param {string | null} queue */
export const queueName = (queue) =>
  queue === null ? unknown() : h("a", { href: queueLink(queue), title: queue }, queue);

/** @type {(name: string | null, href: string) => HTMLElement} */
export const jobName = (name, href) => h("a", { href, title: name }, name === null ? "Unnamed" : shortName(name));

/** @param {Row} job */
export const jobLink = (job) => link(`/jobs/${job.job_key}`);

/** @param {string | null} at */
export const time = (at) => (at ? h("time", { datetime: at, title: at }, moment(millis(at))) : none());

/** @type {(share: number, tone: string) => HTMLElement} */
export const meter = (share, tone) =>
  h("span", { class: "meter", "data-tone": tone }, h("span", { "--share": share }), percent(share));

/** @param {Row} queue A row of dashboard/queues. */
export function promise({ promise_ms, promised, late, surely_late }) {
  if (typeof promise_ms !== "number")
    return h("span", { class: "faint", title: "Set the queue's max_wait" }, "None set");
  const limit = duration(promise_ms);
  if (!promised) return unknown(`No wait is known to hold against ${limit}`);
  if (!late) return pill("good", `Kept · ${limit}`, `No attempt waited longer than ${limit}`);
  const share = `${late > surely_late ? "≤\u2009" : ""}${percent(late / promised)}`;
  const tone = surely_late / promised > 0.05 ? "bad" : "warn";
  return pill(
    tone,
    `${share} over ${limit}`,
    `${count(late)} of ${count(promised)} attempts waited longer than ${limit}`,
  );
}

/** @type {(pairs: [label: string, value: Child][]) => HTMLElement} Leaves out the labels that have no value. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== null && value !== undefined && value !== false);
  return h(
    "dl",
    { class: "facts" },
    given.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}

/** @param {string} text */
export function snippet(text) {
  const code = h("pre", { class: "scroll" }, text);
  const button = h("button", { type: "button", onclick: copy }, "Copy");
  async function copy() {
    getSelection()?.selectAllChildren(code);
    // Plain HTTP to another host has no clipboard, and there the selection has to do.
    await navigator.clipboard?.writeText(text);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
  return h("div", { class: "snippet" }, code, button);
}
