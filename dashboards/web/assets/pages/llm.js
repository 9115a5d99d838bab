// What the LLM calls cost, and how much of that bought nothing.

import { here, link, param } from "../address.js";
import { knownTotal, total } from "../api.js";
import { h } from "../dom.js";
import { compact, count, money, percent, plural, shortName } from "../format.js";
import { chart, perGroup, timeAxis } from "../ui/chart.js";
import { COLUMN } from "../ui/job-tables.js";
import { block, footnote, heading, nothing, panel, tabs, tile } from "../ui/panel.js";
import { table } from "../ui/table.js";
import {
  cost,
  jobLink,
  jobName,
  known,
  meter,
  none,
  partialSum,
  queueName,
  time,
  trouble,
  unknown,
} from "../ui/values.js";

/** @import { Row } from "../api.js" */
/** @import { Column } from "../ui/table.js" */

const LISTED = 50;
const BY_MODEL = { by: "model", label: "Model", filter: "model", otherwise: "Unknown model" };
const GROUPS = [
  BY_MODEL,
  { by: "queue", label: "Queue", filter: "queue", otherwise: "In no reported job" },
  { by: "job_name", label: "Job class", filter: "class", otherwise: "In no reported job" },
];

/** @returns {import("../ui/panel.js").Page} */
export function llmPage() {
  const queue = param("queue");
  const group = GROUPS.find(({ by }) => by === param("by")) ?? BY_MODEL;
  const params = { queue, by: group.by };
  const controls = h(
    "div",
    { class: "filters" },
    tabs(GROUPS.map(({ by, label }) => [`By ${label.toLowerCase()}`, here({ by }), by === group.by])),
    queue &&
      h(
        "a",
        { class: "chip", href: here({ queue: null }), title: "Remove this filter" },
        h("span", {}, `Queue: ${queue}`),
      ),
  );

  /** @type {(title: string, column: string, format: (value: number) => string) => import("../ui/panel.js").Part} */
  function overTime(title, column, format) {
    const draw = chart(`${title} over time`);
    const nameOf = (/** @type {Row} */ row) => shortName(row.name ?? group.otherwise);
    return panel({ title, hint: "Of the calls for which it is known", size: "half" }, async (data) => {
      const rows = await data.series("llm_spend", params);
      if (!rows.length) return null;
      const counted = rows.filter((row) => row[column] !== null);
      if (!counted.length) return nothing(`${title}: unknown for every call.`);
      return draw({
        x: timeAxis(data.span),
        series: perGroup(data.span, counted, { group: nameOf, column, mark: "bar" }),
        format,
      });
    });
  }

  const usage = panel({ title: `By ${group.label.toLowerCase()}` }, async (data) => {
    const rows = await data.rows("llm_usage", params);
    if (!rows.length)
      return nothing("No LLM call was seen in this range. Calls are read from gen_ai.* and llm.* span attributes.");
    const ranked = rows.toSorted((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0));
    return table(usageColumns(group, total(rows, "cost_usd")), ranked, { id: "sort", fold: 15 });
  });
  const tiles = block(async (data) => {
    const [rows, [repeats]] = await Promise.all([
      data.rows("llm_usage", params),
      data.rows("llm_repeats", { queue, limit: LISTED }),
    ]);
    return rows.length ? totals(rows, repeats) : null;
  }, "tiles");
  return {
    title: "LLM",
    parts: [
      heading("LLM"),
      tiles,
      controls,
      overTime("Cost", "cost_usd", money),
      overTime("Tokens", "tokens", compact),
      usage,
      silentEmpties(queue),
      paidTwice(queue),
    ],
  };
}

/** @type {(sum: number | null, uncounted: number) => import("../dom.js").Child} */
const tokens = (sum, uncounted) =>
  partialSum(sum, uncounted, compact, `${plural(uncounted, "call")} gave no token count`);

/** @type {(seen: number, empty: number, filters: Row) => HTMLElement} */
const silent = (seen, empty, filters) =>
  seen
    ? trouble(empty, link("/jobs", { queue: param("queue"), empty: "true", outcome: "succeeded", ...filters }))
    : unknown("Set llm.response.is_empty on the job's span");

/** @type {(rows: Row[], repeats: Row | undefined) => HTMLElement[]} */
function totals(rows, repeats) {
  /** @param {string} column */
  const sum = (column) => total(rows, column);
  /** @param {string} column */
  const spent = (column) => cost(knownTotal(rows, column), sum("unpriced"));
  /** @param {string} column */
  const share = (column) => sum("cost_usd") > 0 && `${percent(sum(column) / sum("cost_usd"))} of the cost`;
  return [
    tile({ label: "Cost", value: spent("cost_usd"), detail: plural(sum("calls"), "call") }),
    tile({
      label: "Input tokens",
      value: tokens(knownTotal(rows, "input_tokens"), sum("uncounted")),
      detail: ["output ", tokens(knownTotal(rows, "output_tokens"), sum("uncounted"))],
    }),
    tile({
      label: "Empty, but passed",
      value: silent(sum("replies_seen"), sum("silent_empty"), {}),
      detail: sum("replies_seen") > 0 && `of ${plural(sum("empty_replies"), "empty reply", "empty replies")}`,
    }),
    tile({ label: "On failed attempts", value: spent("failed_cost_usd"), detail: share("failed_cost_usd") }),
    tile({ label: "On retries", value: spent("retry_cost_usd"), detail: share("retry_cost_usd") }),
    tile({
      label: "Paid twice",
      value: repeats ? cost(repeats.all_repeat_cost_usd, repeats.all_keys - repeats.priced_keys) : none(),
      detail: repeats ? plural(repeats.all_keys, "idempotency key") : "no key was repeated",
    }),
  ];
}

/** @type {(group: typeof BY_MODEL, spent: number) => Column[]} */
function usageColumns({ by, label, filter, otherwise }, spent) {
  /** @param {Row} row */
  function name({ name: value }) {
    if (value === null) return h("span", { class: "faint" }, otherwise);
    const href = link("/jobs", { queue: param("queue"), [filter]: value, show: "attempts", order: "cost" });
    return by === "queue" ? queueName(value) : jobName(value, href);
  }
  /** @type {(title: string, sort: string, cell: (value: any, row: Row) => import("../dom.js").Child) => Column} */
  const figure = (title, sort, cell) => ({ label: title, kind: "number", sort, cell: (row) => cell(row[sort], row) });
  /** @type {(title: string, field: string) => Column} */
  const dollars = (title, field) => figure(title, field, (usd, row) => cost(usd, row.unpriced));
  return [
    { label, kind: "name", sort: "name", cell: name },
    {
      label: "Share of cost",
      cell: (row) => (spent && row.cost_usd !== null ? meter(row.cost_usd / spent, "run") : none()),
    },
    dollars("Cost", "cost_usd"),
    figure("Calls", "calls", count),
    figure("Errors", "errors", count),
    figure("Input", "input_tokens", (sum, row) => tokens(sum, row.uncounted)),
    figure("Output", "output_tokens", (sum, row) => tokens(sum, row.uncounted)),
    figure("Empty, passed", "silent_empty", (empty, row) => silent(row.replies_seen, empty, { [filter]: row.name })),
    dollars("On failures", "failed_cost_usd"),
    dollars("On retries", "retry_cost_usd"),
  ];
}

/** @param {string | null} queue */
const silentEmpties = (queue) =>
  panel({ title: "Empty replies that passed as successes", optional: true }, async (data) => {
    const rows = await data.rows("attempts", { queue, empty: true, outcome: "succeeded", limit: LISTED });
    /** @type {Column[]} */
    const columns = [
      COLUMN.job,
      COLUMN.queue,
      { label: "Model", cell: (row) => row.model ?? unknown() },
      COLUMN.cost,
      { label: "Ended", kind: "number", cell: (row) => time(row.time) },
    ];
    const all = h("a", { href: link("/jobs", { queue, empty: "true", outcome: "succeeded" }) }, "See them all");
    return rows.length
      ? [
          table(columns, rows, { id: "empty", fold: 5 }),
          rows.length === LISTED && footnote(`These are the newest ${LISTED}. `, all),
        ]
      : null;
  });

/** @param {string | null} queue */
const paidTwice = (queue) =>
  panel(
    { title: "Paid twice", hint: "Idempotency keys that got more than one reply", optional: true },
    async (data) => {
      const rows = await data.rows("llm_repeats", { queue, limit: LISTED });
      /** @type {Column[]} */
      const columns = [
        { label: "Job", kind: "name", cell: (row) => (row.job_key ? jobName(row.job_name, jobLink(row)) : none()) },
        { label: "Key", kind: "text", cell: (row) => h("span", { class: "id" }, row.idempotency_key) },
        { label: "Replies", kind: "number", cell: (row) => count(row.replies) },
        { label: "Cost of the repeats", kind: "number", cell: (row) => known(row.repeat_cost_usd, money) },
      ];
      const note = rows[0]?.all_keys > LISTED && footnote(`These are the dearest ${LISTED}.`);
      return rows.length ? [table(columns, rows, { id: "repeats", fold: 5 }), note] : null;
    },
  );
