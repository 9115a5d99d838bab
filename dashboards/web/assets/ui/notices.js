// Firing alerts and the doctor's findings, as they stand at the top of a page.

import { link, param } from "../address.js";
import { h } from "../dom.js";
import { duration, millis, plural, words } from "../format.js";
import { block } from "./panel.js";
import { pill, snippet, status, toneOf } from "./values.js";

/** @import { Row } from "../api.js" */

/** @type {(notices: HTMLElement[], shown: number, noun: string) => import("../dom.js").Child} */
export function folded(notices, shown, noun) {
  const rest = notices.slice(shown);
  const summary = h("summary", { class: "more" }, plural(rest.length, `more ${noun}`));
  return [notices.slice(0, shown), rest.length > 0 && h("details", {}, summary, rest)];
}

/** @type {(alert: Row, queue?: string) => boolean} An alert without a label concerns all its values. */
export function isInScope({ labels }, queue) {
  const matches = ["environment", "application"].every(
    (name) => !param(name) || (labels[name] ?? param(name)) === param(name),
  );
  return matches && (!queue || labels.queue === queue);
}

/** @param {Row} alert */
export function alertNotice(alert) {
  const { rule, labels, report, state } = alert;
  const silence = { silence: rule, queue: labels.queue };
  return h(
    "div",
    { class: "notice", "data-tone": toneOf(state) },
    pill(toneOf(state), words(state === "firing" && alert.severity === "critical" ? "critical" : state)),
    h("p", {}, h("a", { href: alert.link }, rule, labels.queue && ` on ${labels.queue}`), " ", report.summary),
    h(
      "small",
      {},
      `${duration(Math.max(1000, Math.round((Date.now() - millis(alert.started_at)) / 1000) * 1000))} · `,
      alert.silenced ? "silenced" : h("a", { href: link("/alerts", silence) }, "Silence"),
    ),
  );
}

/** @param {string} [queue] */
export const firingAlerts = (queue) =>
  block(async (data) => {
    /** @type {Row[]} */
    const active = await data.json("/api/alerts");
    const firing = active.filter((alert) => alert.state !== "pending" && isInScope(alert, queue));
    /** @param {Row} alert */
    const urgency = ({ state, severity }) => 2 * Number(state === "firing") + Number(severity === "critical");
    const ranked = firing.toSorted((a, b) => urgency(b) - urgency(a));
    return firing.length ? folded(ranked.map(alertNotice), 4, "alert") : null;
  }, "notices");

/** @param {Row} finding */
const findingNotice = (finding) =>
  h(
    "details",
    { class: "finding" },
    h(
      "summary",
      { class: "notice", "data-tone": toneOf(finding.severity) },
      status(finding.severity),
      h("p", {}, h("b", {}, finding.title), " ", finding.evidence[0]),
      h("small", {}, "How to fix"),
    ),
    h(
      "div",
      { class: "stack" },
      h("p", {}, finding.explanation),
      h(
        "ul",
        {},
        finding.evidence.map((/** @type {string} */ line) => h("li", {}, line)),
      ),
      h("p", {}, h("b", {}, "Fix: "), finding.fix),
      finding.paste && snippet(finding.paste),
    ),
  );

export const doctorsFindings = () =>
  block(async (data) => {
    /** @type {{findings: Row[], errors: Row[]}} */
    const { findings, errors } = await data.json("/api/doctor");
    const failed = errors.map(({ check, error }) =>
      h("p", { class: "failure" }, `The check ${check} failed: ${error}`),
    );
    return findings.length || errors.length ? [folded(findings.map(findingNotice), 3, "finding"), failed] : null;
  }, "notices");
