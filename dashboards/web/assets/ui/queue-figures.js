// The figures that the overview and a queue's page share.

import { link } from "../address.js";
import { knownTotal, total } from "../api.js";
import { h } from "../dom.js";
import { MINUTE, compact, count, duration, percent, plural } from "../format.js";
import { tile } from "./panel.js";
import { bound, cost, none, trouble, unknown } from "./values.js";

/** @import { Data, Row } from "../api.js" */

/**
 * Each queue's attempts, unfinished jobs and LLM use, in one row.
 * @param {Data} data
 * @param {string} [queue]
 * @returns {Promise<Row[]>}
 */
export async function queueFigures(data, queue) {
  const [attempts, unfinished, llm] = await Promise.all([
    data.rows("queues", { queue }),
    data.rows("unfinished", { queue, ...data.upToNow }),
    data.rows("llm_usage", { queue, by: "queue" }),
  ]);
  /** @type {Map<string | null, Row>} */
  const queues = new Map();
  for (const row of [...attempts, ...unfinished.filter((jobs) => jobs.outstanding || jobs.vanished)]) {
    const blank = { attempts: 0, failures: 0, timeouts: 0, empty_replies: 0, outstanding: 0, unpriced: 0 };
    queues.set(row.queue, { ...blank, ...queues.get(row.queue), ...row });
  }
  for (const { name, calls, cost_usd, unpriced } of llm) {
    if (name !== null) Object.assign(queues.get(name) ?? {}, { calls, cost_usd, unpriced });
  }
  return [...queues.values()];
}

/** @type {(attempts: number, data: Data) => string} */
export function perMinute(attempts, { span, upToNow }) {
  const rate = (attempts * MINUTE) / (Date.parse(upToNow.to) - span.from);
  return rate > 0 && rate < 0.01 ? "<0.01" : compact(rate < 1 ? Number(rate.toFixed(2)) : rate);
}

/** @type {(queue?: string | null) => string} The jobs that are outstanding now, which may be older than the range. */
export const outstandingLink = (queue) =>
  link("/jobs", { queue, state: "outstanding", order: "oldest", range: "7d", from: null, to: null });

/** @param {Row} figures */
export function timeouts({ queue, timeouts: seen, unexplained, vanished }) {
  const href = link("/jobs", { queue, cause: "timeout" });
  const hidden = (unexplained ?? 0) + (vanished ?? 0);
  if (!hidden) return trouble(seen, href);
  const why = `${plural(hidden, "attempt or job", "attempts or jobs")} ended for a reason that the spans do not show`;
  return seen ? h("a", { class: "trouble", href }, bound("≥", count(seen), why)) : unknown(why);
}

/** @param {Row} figures */
export function emptyReplies({ queue, calls, replies_seen, empty_replies }) {
  if (replies_seen) return trouble(empty_replies, link("/jobs", { queue, empty: "true" }));
  return calls ? unknown("Set llm.response.is_empty on the job's span") : none();
}

/** @type {(data: Data, queues: Row[], queue?: string) => HTMLElement[]} */
export function headlineTiles(data, queues, queue) {
  const columns = ["attempts", "failures", "timeouts", "unexplained", "vanished", "outstanding"];
  const sums = Object.fromEntries(
    [...columns, "calls", "replies_seen", "empty_replies", "unpriced"].map((name) => [name, total(queues, name)]),
  );
  const { attempts = 0, failures = 0, outstanding = 0, calls = 0, unpriced = 0, vanished, replies_seen } = sums;
  const oldest = Math.max(0, ...queues.map((row) => row.oldest_ms ?? 0));
  return [
    tile({
      label: "Attempts",
      value: h("a", { href: link("/jobs", { queue, show: "attempts" }) }, count(attempts)),
      detail: `${perMinute(attempts, data)} a minute`,
    }),
    tile({
      label: "Outstanding",
      value: h("a", { href: outstandingLink(queue) }, count(outstanding)),
      detail: outstanding ? `oldest ${duration(oldest)}` : "no job is due",
    }),
    tile({
      label: "Failed attempts",
      value: trouble(failures, link("/jobs", { queue, outcome: "failure" })),
      detail: [
        attempts > 0 && `${percent(failures / attempts)} of all`,
        Boolean(vanished) && [
          attempts > 0 && " · ",
          h("a", { href: link("/jobs", { queue, state: "unknown" }) }, `${count(vanished ?? 0)} vanished`),
        ],
      ],
    }),
    tile({
      label: "Timeouts",
      value: timeouts({ ...sums, queue }),
      detail: failures > 0 && sums.timeouts ? `${percent(sums.timeouts / failures)} of failures` : "of a job or a call",
    }),
    tile({
      label: "Empty replies",
      value: emptyReplies({ ...sums, queue }),
      detail: replies_seen ? `in ${plural(replies_seen, "attempt")}` : "from an LLM",
    }),
    tile({
      label: "LLM cost",
      value: calls ? h("a", { href: link("/llm", { queue }) }, cost(knownTotal(queues, "cost_usd"), unpriced)) : none(),
      detail: plural(calls, "call"),
    }),
  ];
}
