// Why a queue is slow: waiting or running, behind which jobs, and for want of how many workers.

import { between, go, here, link, param, withParams } from "../address.js";
import { total } from "../api.js";
import { h, options } from "../dom.js";
import { HOUR, MINUTE, SECOND, count, duration, percent, period, plural, rfc3339 } from "../format.js";
import { block, footnote, nothing, panel } from "../ui/panel.js";
import { queueFigures } from "../ui/queue-figures.js";
import { table } from "../ui/table.js";
import { jobName, meter, pill, promise, queueName } from "../ui/values.js";

/** @import { Data, Row } from "../api.js" */
/** @import { Column } from "../ui/table.js" */

/** A range with more attempts is replayed only around its worst waits. */
const REPLAYED_ATTEMPTS = 50_000;
const TARGETS = [SECOND, 5 * SECOND, 10 * SECOND, 30 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR];
const TARGET_WITHOUT_PROMISE = 10 * SECOND;

/** @type {(data: Data, buckets: Row[]) => {from: number, to: number, isPart: boolean}} */
function stretchToReplay({ span }, buckets) {
  if (total(buckets, "attempts") <= REPLAYED_ATTEMPTS) return { ...span, isPart: false };
  const worst = buckets.reduce((a, b) => ((b.wait_total_ms ?? 0) > (a.wait_total_ms ?? 0) ? b : a));
  /** @param {Row} row */
  const distance = (row) => Math.abs(Date.parse(row.bucket) - Date.parse(worst.bucket));
  let attempts = 0;
  const starts = buckets
    .toSorted((a, b) => distance(a) - distance(b))
    .filter((row) => (attempts += row.attempts) <= REPLAYED_ATTEMPTS || row === worst)
    .map((row) => Date.parse(row.bucket));
  return {
    from: Math.max(span.from, Math.min(...starts)),
    to: Math.min(span.to, Math.max(...starts) + span.step),
    isPart: true,
  };
}

/** @type {(data: Data, queue: string) => Promise<Row | null>} */
async function capacity(data, queue) {
  const quiet = data.fork();
  const [buckets, [figures]] = await Promise.all([quiet.series("latency", { queue }), quiet.rows("queues", { queue })]);
  if (!figures) return null;
  const stretch = stretchToReplay(data, buckets);
  const params = { ...data.filters, queue, from: rfc3339(stretch.from), to: rfc3339(stretch.to) };
  const target = Number(param("target")) || (figures.promise_ms === null ? TARGET_WITHOUT_PROMISE : null);
  data.queries.push({ name: "dashboard/runs", params });
  const answer = await data.json(withParams("/api/dashboard/capacity", { ...params, max_wait_ms: target }));
  const waited = total(answer.holders, "caused_ms") + answer.unattended_ms;
  return { ...answer, stretch, waited, target: target ?? figures.promise_ms };
}

/** @param {Row} found */
const whereReplayed = ({ stretch: { from, to, isPart } }) =>
  isPart && ["In the worst stretch, ", h("a", { href: here(between(from, to)) }, period(from, to)), ". "];

/** @type {(holder: Row, found: Row) => HTMLElement} Leads to that class's longest runs. */
function holderLink({ queue, job_name }, { stretch }) {
  const when = stretch.isPart ? between(stretch.from, stretch.to) : {};
  return jobName(job_name, link("/jobs", { queue, class: job_name, show: "attempts", order: "exec", ...when }));
}

/** @param {string} queue */
export const diagnosis = (queue) =>
  block(async (data) => {
    const [figures] = await queueFigures(data, queue);
    if (!figures) return nothing("This queue had no jobs in this range.");
    if (!figures.attempts) {
      const age = figures.outstanding ? `, the oldest for ${duration(figures.oldest_ms)}` : "";
      const jobs = `${plural(figures.outstanding, "job is", "jobs are")} due${age}. Are its workers running, and do they send spans?`;
      return h("div", {}, h("h2", {}, "No attempt was reported"), h("p", {}, jobs));
    }
    const [waited, ran] = [figures.wait_total_ms, figures.exec_total_ms];
    if (waited === null || !ran) {
      const help = h("a", { href: link("/connect") }, "Trace both the dispatch and the worker.");
      return h("div", {}, h("h2", {}, `${waited === null ? "Wait" : "Run time"} is unknown`), h("p", {}, help));
    }
    const share = waited / (waited + ran);
    // The panels below say why a replay failed.
    const found = await capacity(data, queue).catch(() => null);
    const isWaiting = share > 0.5 || figures.late > 0;
    const title =
      share > 0.5
        ? `Most of the time goes on waiting for a worker${figures.inexact_waits ? ", or on delays" : ""}`
        : "Most of the time goes on running, not on waiting";
    const reasons = isWaiting && found ? whyJobsWait(found, queue) : await whyJobsRunLong(data, queue);
    const [atMost, atLeast] = figures.inexact_waits ? ["≤\u2009", "≥\u2009"] : ["", ""];
    return [
      h("div", {}, h("h2", {}, title, figures.promise_ms !== null && promise(figures)), h("p", {}, reasons)),
      h(
        "div",
        { class: "split" },
        h("div", { "--share": share }, h("span", { "data-tone": "wait" }), h("span", { "data-tone": "run" })),
        half("Waiting", atMost + percent(share), figures, "wait", atMost),
        half("Running", atLeast + percent(1 - share), figures, "exec", ""),
      ),
    ];
  }, "panel diagnosis");

/** @type {(label: string, share: string, figures: Row, field: string, sign: string) => HTMLElement} */
const half = (label, share, figures, field, sign) =>
  h(
    "p",
    { "data-figure": label },
    h("b", {}, `${label} ${share}`),
    ["p50", "p95", "p99"].map((name) =>
      h("span", {}, `${name} `, h("span", { "data-figure": name }, sign + duration(figures[`${field}_${name}_ms`]))),
    ),
  );

/** @type {(found: Row, queue: string) => import("../dom.js").Child} */
function whyJobsWait(found, queue) {
  const { holders, unattended_ms, waited, peak_workers, workers_for_all, target } = found;
  const [worst] = holders;
  if (!waited) return null;
  const isUnattended = !worst || unattended_ms > waited / 2;
  const culprit = isUnattended
    ? `${percent(unattended_ms / waited)} of the waiting was done while no worker ran anything: they were asleep, down or not reporting. `
    : [
        `${percent(worst.caused_ms / waited)} of the waiting was done behind `,
        holderLink(worst, found),
        worst.queue !== queue && [", from the queue ", queueName(worst.queue)],
        ". ",
      ];
  const remedy = workers_for_all !== null && [
    h("b", {}, plural(workers_for_all, "worker")),
    ` would have started every job within ${duration(target)}`,
    workers_for_all <= peak_workers ? ", if always there for this queue" : "",
    `; at most ${count(peak_workers)} ran at once.`,
  ];
  return [whereReplayed(found), culprit, remedy];
}

/** @type {(data: Data, queue: string) => Promise<import("../dom.js").Child>} */
async function whyJobsRunLong(data, queue) {
  const classes = await data.rows("classes", { queue });
  const [longest] = classes;
  if (typeof longest?.exec_p95_ms !== "number") return null;
  const share = percent(longest.exec_total_ms / total(classes, "exec_total_ms"));
  const href = link("/jobs", { queue, class: longest.job_name, show: "attempts", order: "exec" });
  return [
    jobName(longest.job_name, href),
    ` takes ${share} of the workers' time, with a p95 of ${duration(longest.exec_p95_ms)}.`,
  ];
}

/** @param {string} queue */
export function holdersPanel(queue) {
  const hint = "Each moment of waiting, shared among the jobs that ran meanwhile";
  return panel({ title: "Who held the workers", hint, size: "half" }, async (data) => {
    const found = await capacity(data, queue);
    if (!found) return null;
    if (!found.waited) return nothing("No wait is known in this range.");
    const rows = [...found.holders, { isIdle: true, caused_ms: found.unattended_ms }];
    const idle = h(
      "span",
      { class: "faint", title: "The workers were asleep or down, or have not reported yet" },
      "No job was running",
    );
    /** @type {Column[]} */
    const columns = [
      {
        label: "Class",
        kind: "name",
        cell: (row) =>
          row.isIdle
            ? idle
            : [holderLink(row, found), row.queue !== queue && h("small", {}, "from ", queueName(row.queue))],
      },
      { label: "Share", cell: (row) => meter(row.caused_ms / found.waited, row.isIdle ? "plain" : "wait") },
      {
        label: "Waiting caused",
        kind: "number",
        cell: (row) => `${found.inexact ? "≤\u2009" : ""}${duration(row.caused_ms)}`,
      },
    ];
    const ranked = rows.filter((row) => row.caused_ms > 0).toSorted((a, b) => b.caused_ms - a.caused_ms);
    return [table(columns, ranked, { id: "holders", fold: 6 }), found.stretch.isPart && footnote(whereReplayed(found))];
  });
}

/** @param {string} queue */
export function workersPanel(queue) {
  /** @type {[string, string][]} */
  const choices = TARGETS.map((ms) => [String(ms), `Within ${duration(ms)}`]);
  const target = h(
    "select",
    { name: "target", "aria-label": "Longest wait" },
    options([["", "Promise"], ...choices], param("target")),
  );
  target.addEventListener("change", () => go(here({ target: target.value })));
  const hint = "The same arrivals and run times, replayed";
  return panel({ title: "Workers needed", hint, size: "half", controls: target }, async (data) => {
    const found = await capacity(data, queue);
    if (!found) return null;
    if (!found.judged) return nothing("No wait is known in this range.");
    const pickup = duration(found.pickup_ms);
    if (!found.forecasts.length) return nothing(`No number would do: a free worker takes ${pickup} to start a job.`);
    /** @param {Row} row */
    const marks = ({ workers }) => [
      workers === found.peak_workers && pill("plain", "Seen", "The most that ran at once"),
      workers === found.workers_for_all
        ? pill("good", "Enough")
        : workers === found.workers_for_95_percent && pill("warn", "Enough for 95%"),
    ];
    /** @type {Column[]} */
    const columns = [
      { label: "Workers", cell: (row) => [h("b", { class: "workers" }, count(row.workers)), marks(row)] },
      {
        label: `Within ${duration(found.target)}`,
        kind: "number",
        cell: (row) => percent(1 - row.late / found.judged),
      },
      { label: "Wait p95", kind: "number", cell: (row) => duration(row.wait_p95_ms) },
      { label: "Longest", kind: "number", cell: (row) => duration(row.wait_max_ms) },
    ];
    const caveats = [
      whereReplayed(found),
      "For workers that serve only this queue and never sleep",
      found.pickup_ms ? `, with ${pickup} between jobs. ` : ". ",
      found.inexact > 0 && `${plural(found.inexact, "wait is", "waits are")} only bounded. `,
      found.untimed > 0 &&
        `${plural(found.untimed, "job with no run time yet takes its", "jobs with no run time yet take their")} class's mean.`,
    ];
    return [table(columns, found.forecasts), footnote(caveats)];
  });
}
