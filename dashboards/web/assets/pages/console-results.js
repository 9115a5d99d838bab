// Any query's rows, as a table and, where their shape allows, as a chart.

import { link } from "../address.js";
import { h, options, redraw } from "../dom.js";
import { compact, duration, millis, moment, money, shortName } from "../format.js";
import { chart, timeAxis } from "../ui/chart.js";
import { table } from "../ui/table.js";

/** @import { Row } from "../api.js" */
/** @import { Axis, Series } from "../ui/chart.js" */

const CHARTED_GROUPS = 5;
const CHARTED_BARS = 60;

/** @type {(rows: Row[], fits: (value: any) => boolean) => string[]} The columns whose values all fit, but for NULLs. */
function columnsOf(rows, fits) {
  return Object.keys(rows[0] ?? {}).filter((name) => {
    const values = rows.map((row) => row[name]).filter((value) => value !== null);
    return values.length > 0 && values.every(fits);
  });
}

/** @param {Row[]} rows */
const numberColumns = (rows) => columnsOf(rows, (value) => typeof value === "number");

/** @param {any} value */
const isTime = (value) => /^\d{4}-\d\d-\d\dT/.test(value) && !Number.isNaN(Date.parse(value));

/** @type {(column: string, value: any) => import("../dom.js").Child} */
function cell(column, value) {
  if (value === null) return h("span", { class: "unknown" }, "NULL");
  if (typeof value === "number") {
    return h("span", { title: value }, Number(Math.abs(value) < 1 ? value.toPrecision(4) : value.toFixed(3)));
  }
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  const page = column.endsWith("job_key") ? "jobs" : column === "trace_id" && "traces";
  return page
    ? h("a", { href: link(`/${page}/${encodeURIComponent(text)}`) }, text)
    : h("span", { title: text.length > 40 && text }, text);
}

/** @param {Row[]} rows */
export function resultTable(rows) {
  const numbers = numberColumns(rows);
  /** @type {import("../ui/table.js").Column[]} */
  const columns = Object.keys(rows[0] ?? {}).map((name) => ({
    label: name,
    kind: numbers.includes(name) ? "number" : undefined,
    cell: (row) => cell(name, row[name] ?? null),
  }));
  return h("div", { class: "raw" }, table(columns, rows, { fold: 25 }));
}

/** @param {Row[]} rows Lines over the first time column, or else bars by the first text column. */
export function resultChart(rows) {
  const numbers = numberColumns(rows);
  const [time] = columnsOf(rows, isTime);
  const [label] = columnsOf(rows, (value) => typeof value === "string" && !isTime(value));
  const [first] = numbers;
  if (!first || rows.length < 2 || !(time || (label && rows.length <= CHARTED_BARS))) return null;

  const draw = chart("The query's result");
  const frame = h("div");
  const picker = h(
    "select",
    { "aria-label": "Column to chart" },
    options(
      numbers.map((name) => [name, name]),
      first,
    ),
  );
  function show() {
    const column = picker.value;
    const format = column.endsWith("_ms") ? duration : column.endsWith("_usd") ? money : compact;
    redraw(frame, draw({ ...(time ? lines(rows, time, column, label) : bars(rows, label ?? "", column)), format }));
  }
  picker.addEventListener("change", show);
  show();
  return [h("div", { class: "filters" }, picker), frame];
}

/** @type {(rows: Row[], time: string, column: string, label?: string) => {x: Axis, series: Series[]}} */
function lines(rows, time, column, label) {
  const timed = rows.filter((row) => row[time] !== null);
  const moments = [...new Set(timed.map((row) => millis(row[time])))].toSorted((a, b) => a - b);
  const [from = 0, to = 0] = [moments[0], moments.at(-1)];
  const { ticks } = timeAxis({ from, to: to + 1, step: to + 1 - from });
  const groups = [...Map.groupBy(timed, (row) => (label ? String(row[label]) : column))];
  const series = groups.slice(0, CHARTED_GROUPS).map(([group, members], at) => {
    const values = new Map(members.map((row) => [millis(row[time]), row[column]]));
    const name =
      at === CHARTED_GROUPS - 1 && groups.length > CHARTED_GROUPS
        ? `${group} (${groups.length - at - 1} more not drawn)`
        : group;
    return { name, tone: `series-${at}`, values: moments.map((when) => values.get(when) ?? null) };
  });
  return { x: { values: moments, labels: moments.map(moment), ticks, range: [from, to + 1] }, series };
}

/** @type {(rows: Row[], label: string, column: string) => {x: Axis, series: Series[]}} */
function bars(rows, label, column) {
  const labels = rows.map((row) => String(row[label]));
  /** @param {string} text */
  const tick = (text) => (text.length > 11 ? `${text.slice(0, 10)}…` : text);
  return {
    x: {
      values: [...labels.keys()],
      labels,
      ticks: labels.map((text, at) => [at, tick(shortName(text))]),
      range: [-0.5, rows.length - 0.5],
    },
    series: [{ name: column, tone: "series-0", mark: "bar", values: rows.map((row) => row[column]) }],
  };
}
