// One queue: why it is slow, first in a sentence and then in detail.

import { link } from "../address.js";
import { total } from "../api.js";
import { h } from "../dom.js";
import { HOUR, MINUTE, SECOND, compact, count, duration, shortName, words } from "../format.js";
import { chart, perBucket, perGroup, timeAxis } from "../ui/chart.js";
import { firingAlerts } from "../ui/notices.js";
import { block, heading, nothing, panel } from "../ui/panel.js";
import { headlineTiles, queueFigures } from "../ui/queue-figures.js";
import { table } from "../ui/table.js";
import { jobName, known, meter, status, time, toneOf, trouble, unknown, wait } from "../ui/values.js";
import { diagnosis, holdersPanel, workersPanel } from "./diagnosis.js";

/** @import { Data, Row } from "../api.js" */
/** @import { Figure, Series } from "../ui/chart.js" */
/** @import { Page, Part } from "../ui/panel.js" */
/** @typedef {(data: Data, queue: string) => Promise<Figure | null>} Load Null when the range holds nothing to draw. */

/** @type {(queue: string) => Page} */
export function queuePage(queue) {
  const tiles = block(async (data) => {
    const figures = await queueFigures(data, queue);
    return figures.length ? headlineTiles(data, figures, queue) : null;
  }, "tiles");

  /** @type {(title: string, hint: string, load: Load) => Part} */
  function chartPanel(title, hint, load) {
    const draw = chart(title);
    return panel({ title, hint, size: "half" }, async (data) => {
      const figure = await load(data, queue);
      return figure && draw(figure);
    });
  }

  return {
    title: queue,
    parts: [
      heading(queue, null, h("a", { href: link("/") }, "Queues")),
      firingAlerts(queue),
      diagnosis(queue),
      tiles,
      chartPanel("Wait against run time", "Of the attempts that ended. Drag to zoom.", latency),
      chartPanel("Busy workers", "The average number at work, by job class", busyWorkers),
      holdersPanel(queue),
      workersPanel(queue),
    ],
    below: [
      chartPanel("Jobs outstanding", "A running job counts as waiting until its attempt is reported", outstanding),
      chartPanel("Oldest job's age", "Counted from when it fell due", oldest),
      chartPanel("Outcomes", "Attempts that ended", outcomes),
      chartPanel("Distribution", "Attempts by how long they waited, and how long they ran", distribution),
      classesPanel(queue),
      causesPanel(queue),
    ],
  };
}

/**
 * @param {Data} data
 * @param {Row[]} rows
 * @param {Figure["format"]} format
 * @param {[name: string, column: string, tone: string, mark: Series["mark"]][]} lines
 */
function overTime({ span }, rows, format, lines) {
  const series = lines.map(([name, column, tone, mark]) => {
    const missing = mark === "line" || mark === "dots" ? null : 0;
    return { name, tone, mark, values: perBucket(span, rows, column, missing) };
  });
  return rows.length ? { x: timeAxis(span), series, format } : null;
}

/** @type {Load} */
async function latency(data, queue) {
  const [rows, [figures]] = await Promise.all([
    data.series("latency", { queue }),
    data.fork().rows("queues", { queue }),
  ]);
  const atMost = figures?.inexact_waits ? ", at most" : "";
  const figure = overTime(data, rows, duration, [
    [`Wait p95${atMost}`, "wait_p95_ms", "wait", "line"],
    [`Wait p50${atMost}`, "wait_p50_ms", "wait", "dots"],
    ["Run p95", "exec_p95_ms", "run", "line"],
    ["Run p50", "exec_p50_ms", "run", "dots"],
  ]);
  return figure && { ...figure, limit: figures?.promise_ms };
}

/** @type {Load} */
async function busyWorkers(data, queue) {
  const rows = await data.series("busy_workers", { queue });
  const group = (/** @type {Row} */ row) => shortName(row.job_name ?? "Unnamed");
  const series = perGroup(data.span, rows, { group, column: "busy", mark: "area" });
  return rows.length ? { x: timeAxis(data.span), series, format: compact } : null;
}

/** @type {(data: Data, queue: string) => Promise<Row[]>} */
async function backlog(data, queue) {
  const [rows, figures] = await Promise.all([
    data.series("outstanding", { queue, ...data.upToNow }),
    queueFigures(data.fork(), queue),
  ]);
  return figures.length ? rows : [];
}

/** @type {Load} */
async function outstanding(data, queue) {
  const rows = (await backlog(data, queue)).map((row) => Object.assign({ begun: row.outstanding - row.waiting }, row));
  return overTime(data, rows, count, [
    ["Running or between retries", "begun", "run", "bar"],
    ["Waiting", "waiting", "wait", "bar"],
  ]);
}

/** @type {Load} */
async function oldest(data, queue) {
  const rows = (await backlog(data, queue)).map(({ bucket, oldest_ms, oldest_waiting_ms }) => ({
    bucket,
    any: oldest_ms ?? 0,
    waiting: oldest_waiting_ms ?? 0,
  }));
  return overTime(data, rows, duration, [
    ["Oldest unfinished", "any", "run", "line"],
    ["Oldest waiting", "waiting", "wait", "line"],
  ]);
}

/** @type {Load} */
const outcomes = async (data, queue) =>
  overTime(data, await data.series("latency", { queue }), compact, [
    ["Failed", "failed", "bad", "bar"],
    ["Lost", "lost", "series-2", "bar"],
    ["Released", "released", "wait", "bar"],
    ["Succeeded", "succeeded", "good", "bar"],
  ]);

/** @param {number[]} sketch Its counts, in four bands to each power of ten. */
function byBand(sketch) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (let at = 0; at < sketch.length; at += 2) {
    const band = Math.floor(4 * Math.log10(Math.max(1, sketch[at] ?? 0)));
    counts.set(band, (counts.get(band) ?? 0) + (sketch[at + 1] ?? 0));
  }
  return counts;
}

/** @type {Load} */
async function distribution(data, queue) {
  const [figures] = await data.rows("queues", { queue });
  const [waited, ran] = [byBand(figures?.waits ?? []), byBand(figures?.run_times ?? [])];
  const used = [...waited.keys(), ...ran.keys()];
  if (!used.length) return null;
  const [first, last] = [Math.min(...used), Math.max(...used)];
  const bands = Array.from({ length: last - first + 1 }, (_, at) => first + at);
  /** @param {number} band */
  const edge = (band) => (band ? duration(10 ** (band / 4)) : "0");
  /** @param {Map<number, number>} counts */
  const values = (counts) => bands.map((band) => counts.get(band) ?? 0);
  const marks = [1, 10, 100, SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 12 * HOUR];
  /** @type {import("../ui/chart.js").Axis} */
  const x = {
    values: bands.map((band) => band + 0.5),
    labels: bands.map((band) => `${edge(band)} to ${edge(band + 1)}`),
    ticks: marks.map((ms) => [4 * Math.log10(ms), duration(ms)]),
    range: [Math.max(0, first - 2), last + 3],
  };
  /** @type {Series[]} */
  const series = [
    { name: "Wait", tone: "wait", mark: "bar", values: values(waited) },
    { name: "Run time", tone: "run", mark: "bar", values: values(ran) },
  ];
  return { x, series, format: compact, sideBySide: true };
}

/** @param {string} queue */
const classesPanel = (queue) =>
  panel({ title: "Job classes" }, async (data) => {
    const classes = await data.rows("classes", { queue });
    const work = total(classes, "exec_total_ms");
    /** @type {(row: Row, params: Row) => string} */
    const attempts = (row, params) => link("/jobs", { queue, class: row.job_name, ...params });
    /** @type {import("../ui/table.js").Column[]} */
    const columns = [
      {
        label: "Class",
        kind: "name",
        sort: "job_name",
        cell: (row) => jobName(row.job_name, attempts(row, { show: "attempts" })),
      },
      {
        label: "Worker time",
        sort: "exec_total_ms",
        cell: (row) => (work && row.exec_total_ms !== null ? meter(row.exec_total_ms / work, "run") : unknown()),
      },
      { label: "Attempts", kind: "number", sort: "attempts", cell: (row) => count(row.attempts) },
      {
        label: "Wait p95",
        kind: "number",
        sort: "wait_p95_ms",
        cell: (row) => wait(row.wait_p95_ms, !row.inexact_waits),
      },
      { label: "Run p50", kind: "number", sort: "exec_p50_ms", cell: (row) => known(row.exec_p50_ms, duration) },
      { label: "Run p95", kind: "number", sort: "exec_p95_ms", cell: (row) => known(row.exec_p95_ms, duration) },
      {
        label: "Failed",
        kind: "number",
        sort: "failures",
        cell: (row) => trouble(row.failures, attempts(row, { outcome: "failure" })),
      },
    ];
    return classes.length ? table(columns, classes, { id: "classes", fold: 10 }) : null;
  });

/** @param {string} queue */
const causesPanel = (queue) =>
  panel({ title: "Causes of failure", hint: "Attempts that did not succeed, retried ones too" }, async (data) => {
    const [causes, figures] = await Promise.all([
      data.rows("causes", { queue }),
      data.fork().rows("queues", { queue }),
    ]);
    const all = total(causes, "attempts");
    /** @param {Row} row */
    const cause = ({ outcome, cause: name, error_type }) => {
      const href = link("/jobs", { queue, outcome, cause: name ?? "unknown", error: error_type });
      return h("a", { href }, name ? words(name) : outcome === "released" ? "Put back" : "Unknown");
    };
    /** @type {import("../ui/table.js").Column[]} */
    const columns = [
      { label: "Cause", kind: "name", cell: cause },
      { label: "Outcome", cell: (row) => status(row.outcome) },
      {
        label: "Error",
        kind: "text",
        cell: (row) => [row.error_type, row.example && h("small", { title: row.example }, row.example)],
      },
      { label: "Share", cell: (row) => meter(row.attempts / all, toneOf(row.outcome)) },
      { label: "Attempts", kind: "number", cell: (row) => count(row.attempts) },
      { label: "Last seen", kind: "number", cell: (row) => time(row.last_seen) },
    ];
    if (!figures.length) return null;
    return causes.length ? table(columns, causes, { id: "causes", fold: 10 }) : nothing("Every attempt succeeded.");
  });
