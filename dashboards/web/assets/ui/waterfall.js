// Spans as a tree. Attempts can lie minutes apart and last milliseconds, so each gets a scale of its own.

import { h } from "../dom.js";
import { count, millis, moment, words } from "../format.js";
import { gantt } from "./gantt.js";
import { footnote } from "./panel.js";
import { facts } from "./values.js";

/** @import { Row } from "../api.js" */
/** @import { Bar } from "./gantt.js" */

export const SPAN_LIMIT = 1000;

/** @type {Record<string, string>} */
const TONE_OF_KIND = { consumer: "run", producer: "wait", client: "series-1" };

/**
 * @param {Row[]} spans One more than SPAN_LIMIT, if there are more.
 * @param {(root: Row) => string | undefined} [titleOf]
 */
export function waterfall(spans, titleOf) {
  const shown = spans.slice(0, SPAN_LIMIT).toSorted((a, b) => millis(a.time) - millis(b.time));
  const children = Map.groupBy(shown, (span) => `${span.trace_id}/${span.parent_span_id}`);
  const ids = new Set(shown.map((span) => `${span.trace_id}/${span.span_id}`));
  /** @param {Row} span */
  const isRoot = (span) => span.kind === "consumer" || !ids.has(`${span.trace_id}/${span.parent_span_id}`);
  const drawn = new Set();

  /** @type {(span: Row, depth: number) => Bar[]} */
  function subtree(span, depth) {
    drawn.add(span);
    const below = children.get(`${span.trace_id}/${span.span_id}`) ?? [];
    return [
      bar(span, depth),
      ...below.flatMap((child) => (isRoot(child) || drawn.has(child) ? [] : subtree(child, depth + 1))),
    ];
  }

  // Spans that name each other as parents have no root, and are drawn last.
  const sections = [...shown.filter(isRoot), ...shown].map((root) => {
    if (drawn.has(root)) return null;
    const title = titleOf?.(root) ?? `${words(root.kind)} span`;
    const about = [root.service, moment(millis(root.time))].filter(Boolean).join(" · ");
    return h("div", { class: "subtree" }, h("h3", {}, title, h("small", {}, about)), gantt(subtree(root, 0)));
  });
  return [
    sections,
    spans.length > SPAN_LIMIT && footnote(`These are the first ${count(SPAN_LIMIT)} spans. SQL has them all.`),
  ];
}

/** @type {(span: Row, depth: number) => Bar} */
function bar(span, depth) {
  const start = millis(span.time);
  const tone = span.status === "error" ? "bad" : (TONE_OF_KIND[span.kind] ?? "plain");
  const label = h("span", { title: span.name }, span.name);
  return { label, start, end: start + span.duration_ms, tone, depth, details: details(span) };
}

/** @param {Row} span */
function details(span) {
  /** @type {Row[]} */
  const events = JSON.parse(span.events);
  const status = [span.status, span.status_message].filter(Boolean).join(": ");
  return h(
    "div",
    { class: "attributes" },
    attributes({ "span id": span.span_id, kind: span.kind, status, ...JSON.parse(span.attributes) }),
    events.map((event) => [h("h4", {}, `Event: ${event.name}`), attributes(event.attributes ?? {})]),
  );
}

/** @param {Row} values */
const attributes = (values) =>
  facts(
    Object.entries(values).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  );
