// Every queue at a glance.

import { between, here, link, param, remember } from "../address.js";
import { h, redraw } from "../dom.js";
import { HOUR, compact, count, duration, millis, moment } from "../format.js";
import { chart, perBucket, perGroup, sparkline, timeAxis } from "../ui/chart.js";
import { doctorsFindings, firingAlerts } from "../ui/notices.js";
import { block, heading, nothing, panel } from "../ui/panel.js";
import {
  emptyReplies,
  headlineTiles,
  outstandingLink,
  perMinute,
  queueFigures,
  timeouts,
} from "../ui/queue-figures.js";
import { table } from "../ui/table.js";
import { cost, known, none, pill, promise, queueName, trouble, wait } from "../ui/values.js";
import { connectGuide } from "./connect.js";

/** @import { Data, Row } from "../api.js" */
/** @import { Column } from "../ui/table.js" */

/** @returns {import("../ui/panel.js").Page} */
export function overviewPage() {
  const tiles = block(async (data) => {
    const queues = await queueFigures(data);
    return queues.length ? headlineTiles(data, queues) : null;
  }, "tiles");
  return {
    title: "Queues",
    parts: [
      heading("Queues"),
      firingAlerts(),
      doctorsFindings(),
      block(noQueues, "stack"),
      tiles,
      queuesPanel(),
      byQueue("Throughput", "attempts", "Attempts that ended"),
      byQueue("Failures", "failures", "Attempts that failed or were lost"),
    ],
  };
}

/** @param {Data} data What the page says when the range holds no job. */
async function noQueues(data) {
  // The panels below show a query's error.
  if ((await queueFigures(data).catch(() => null))?.length !== 0) return null;
  const [{ last_job } = {}] = await data.named("arrivals");
  if (!last_job) return connectGuide(data);
  const last = millis(last_job);
  const href = here({ ...between(last - HOUR * 0.9, last + HOUR * 0.1), environment: null, application: null });
  const offer = h("a", { href }, "Show that hour");
  return h(
    "section",
    { class: "panel" },
    nothing(`No job ran in this range. The newest is from ${moment(last)}. `, offer),
  );
}

function queuesPanel() {
  const list = h("div", { class: "queues" });
  let drawList = () => {};
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter queues",
    value: param("q"),
  });
  filter.addEventListener("input", () => {
    remember({ q: filter.value });
    drawList();
  });
  const hint = "Wait is the time from when a job is due until a worker starts it. Delays and backoff are left out.";
  return panel({ title: "By queue", hint, controls: filter }, async (data) => {
    const [queues, throughput] = await Promise.all([queueFigures(data), data.series("throughput")]);
    if (!queues.length) return null;
    const ranked = queues.map(withLateShare).toSorted((a, b) => urgency(b) - urgency(a));
    const columns = queueColumns(
      data,
      Map.groupBy(throughput, (row) => row.queue),
    );
    drawList = () => {
      const found = ranked.filter((row) => (row.queue ?? "").toLowerCase().includes(filter.value.toLowerCase()));
      redraw(
        list,
        found.length ? table(columns, found, { id: "sort", fold: 20 }) : nothing("No queue has such a name."),
      );
    };
    drawList();
    return list;
  });
}

/** @param {Row} row A queue whose jobs are due but never run comes before any that is merely late. */
const urgency = (row) => (row.attempts ? (row.late_share ?? 0) : 2);

/** @type {(row: Row) => Row} */
const withLateShare = (row) => ({ ...row, late_share: row.promised ? row.late / row.promised : null });

/** @type {(data: Data, throughput: Map<string | null, Row[]>) => Column[]} */
function queueColumns(data, throughput) {
  /** @type {(group: string, field: string, cell: (ms: number, row: Row) => import("../dom.js").Child) => Column[]} */
  const percentiles = (group, field, cell) =>
    ["p50", "p95", "p99"].map((label) => {
      const sort = `${field}_${label}_ms`;
      return { group, label, sort, kind: "number", cell: (row) => (row.attempts ? cell(row[sort], row) : none()) };
    });
  /** @param {Row} row The first and last buckets are partial, and would look like dips. */
  const trend = (row) => sparkline(perBucket(data.span, throughput.get(row.queue) ?? [], "attempts").slice(1, -1));
  return [
    { label: "Queue", kind: "name", sort: "queue", cell: (row) => queueName(row.queue) },
    {
      label: "Promise",
      sort: "late_share",
      cell: (row) => (row.attempts ? promise(row) : pill("warn", "No attempts")),
    },
    {
      label: "Per minute",
      kind: "number",
      sort: "attempts",
      cell: (row) => h("span", { class: "trend" }, trend(row), h("span", {}, perMinute(row.attempts, data))),
    },
    {
      label: "Due",
      kind: "number",
      sort: "outstanding",
      hint: "Jobs that were due and unfinished at the range's end, and the oldest one's age",
      cell: (row) =>
        row.outstanding
          ? [
              h("a", { href: outstandingLink(row.queue) }, count(row.outstanding)),
              h("small", {}, duration(row.oldest_ms)),
            ]
          : h("span", { class: "faint" }, "0"),
    },
    ...percentiles("Wait", "wait", (ms, row) => {
      const isLate = typeof row.promise_ms === "number" && ms > row.promise_ms;
      return h("span", { class: isLate && "trouble" }, wait(ms, !row.inexact_waits));
    }),
    ...percentiles("Run time", "exec", (ms) => known(ms, duration)),
    {
      label: "Failed",
      kind: "number",
      sort: "failures",
      hint: "Attempts that failed or were lost, retried ones too",
      cell: (row) => [
        trouble(row.failures, link("/jobs", { queue: row.queue, outcome: "failure" })),
        row.vanished > 0 &&
          h(
            "small",
            {},
            h("a", { href: link("/jobs", { queue: row.queue, state: "unknown" }) }, `${count(row.vanished)} vanished`),
          ),
      ],
    },
    { label: "Timeouts", kind: "number", sort: "timeouts", cell: timeouts },
    {
      label: "Empty",
      kind: "number",
      sort: "empty_replies",
      hint: "Attempts with an empty LLM reply",
      cell: emptyReplies,
    },
    { label: "Cost", kind: "number", sort: "cost_usd", cell: (row) => cost(row.cost_usd, row.unpriced) },
  ];
}

/** @type {(title: string, column: string, hint: string) => import("../ui/panel.js").Part} */
function byQueue(title, column, hint) {
  const draw = chart(`${title} over time, by queue`);
  return panel({ title, hint, size: "half" }, async (data) => {
    const rows = await data.series("throughput");
    const group = (/** @type {Row} */ row) => row.queue ?? "unknown";
    const series = perGroup(data.span, rows, { group, column, mark: "bar" });
    return rows.length ? draw({ x: timeAxis(data.span), series, format: compact }) : null;
  });
}
