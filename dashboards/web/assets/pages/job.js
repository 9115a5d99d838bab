// One job, from its dispatch to its last attempt.

import { link } from "../address.js";
import { h } from "../dom.js";
import { HOUR, count, duration, millis, money, rfc3339, shortName, words } from "../format.js";
import { gantt } from "../ui/gantt.js";
import { COLUMN, JOB_COLUMNS, outcome } from "../ui/job-tables.js";
import { block, footnote, heading, nothing, panel, tile } from "../ui/panel.js";
import { table } from "../ui/table.js";
import { facts, known, none, pill, queueName, status, time, unknown, wait } from "../ui/values.js";
import { SPAN_LIMIT, waterfall } from "../ui/waterfall.js";
import { lifeOf } from "./job-life.js";
import { KEEP_REASONS } from "./sampling.js";

/** @import { Row } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Column } from "../ui/table.js" */
/** @typedef {(name: string, params?: Row) => Promise<Row[]>} Rows Runs a query about this job. */
/** @typedef {(job: Row, rows: Rows) => Promise<Child>} Section */

const CHILD_LIMIT = 200;

/** @type {(job_key: string) => import("../ui/panel.js").Page} */
export function jobPage(job_key) {
  /** @type {(title: string, draw: Section) => import("../ui/panel.js").Part} */
  const about = (title, draw) =>
    panel({ title, optional: true }, async (data) => {
      // The header says so when the job cannot be read.
      const [job] = await data
        .fork()
        .named("job", { job_key })
        .catch(() => []);
      return job ? draw(job, (name, params) => data.named(name, { job_key, ...lifetime(job), ...params })) : null;
    });
  return {
    title: "Job",
    timeless: true,
    parts: [
      block((data) => header(data, job_key), "stack"),
      about("Timeline", timeline),
      about("Attempts", attempts),
      about("LLM calls", llmCalls),
      about("Related jobs", relatives),
      about("Spans", spans),
      panel({ title: "Details", optional: true }, async (data) => details((await data.named("job", { job_key }))[0])),
    ],
  };
}

/** @param {Row} job A range that holds all its rows, with room for clocks that disagree and for a long command. */
function lifetime(job) {
  const times = [job.time, job.started_at, job.finished_at ?? job.observed_at].filter(Boolean).map(millis);
  return { from: rfc3339(Math.min(...times) - 6 * HOUR), to: rfc3339(Math.max(...times) + 6 * HOUR) };
}

/** @type {(data: import("../api.js").Data, job_key: string) => Promise<Child>} */
async function header(data, job_key) {
  const [job] = await data.named("job", { job_key });
  const crumbs = h("a", { href: link("/jobs") }, "Jobs");
  if (!job) {
    const why = "No job has this key. It may have passed its retention.";
    return [heading("Job not found", null, crumbs), h("section", { class: "panel" }, nothing(why))];
  }
  const name = shortName(job.job_name ?? "Unnamed job");
  document.title = `${name} · queuelens`;
  const title = [name, status(job.state), job.silent_empty && pill("warn", "Empty reply")];
  const isLate = job.promise_ms !== null && job.wait_ms > job.promise_ms;
  const hasLlm = (await data.named("job_llm_calls", { job_key, ...lifetime(job) })).length > 0;
  /** @type {(value: Child) => Child} */
  const onceRun = (value) => (job.attempts ? value : none());
  const tiles = [
    tile({
      label: "Attempts",
      value: count(job.attempts),
      detail: job.cause ? `last: ${words(job.cause).toLowerCase()}` : job.state,
    }),
    tile({
      label: "First wait",
      value: onceRun(h("span", { class: isLate && "trouble" }, wait(job.wait_ms, job.wait_exact))),
      detail: job.promise_ms === null ? "no promise set" : `promise ${duration(job.promise_ms)}`,
    }),
    tile({
      label: "Run time",
      value: onceRun(known(job.exec_ms, duration)),
      detail: job.timeout_ms ? `limit ${duration(job.timeout_ms)} each` : "all attempts",
    }),
    tile({
      label: "Total",
      value: job.finished_at ? known(job.total_ms, duration) : none(),
      detail: "queued to finished",
    }),
    tile({
      label: "Tokens",
      value: hasLlm
        ? known(job.input_tokens === null ? null : job.input_tokens + (job.output_tokens ?? 0), count)
        : none(),
      detail: job.output_tokens !== null && `${count(job.output_tokens)} of them output`,
    }),
    tile({ label: "LLM cost", value: hasLlm ? known(job.cost_usd, money) : none(), detail: hasLlm && "all attempts" }),
  ];
  return [
    heading(title, h("span", { class: "id" }, job.job_id), [crumbs, job.queue !== null && queueName(job.queue)]),
    h("div", { class: "tiles" }, tiles),
  ];
}

/** @type {Section} */
async function timeline(job, rows) {
  const bars = lifeOf(job, ...(await Promise.all([rows("job_attempts"), rows("job_llm_calls")])));
  const note =
    bars.some((bar) => bar.estimated) && footnote("Hatched parts are inferred, or only bounded: no span shows them.");
  return bars.length ? [gantt(bars), note] : null;
}

/** @type {Section} */
async function attempts(_, rows) {
  const found = await rows("job_attempts");
  /** @param {Row} row */
  const error = (row) => [
    row.error_type,
    row.error_message && h("small", { class: "whole" }, row.error_message),
    !row.handler_ran && h("small", {}, "The job's code did not run."),
    row.overlapped && h("small", {}, "It started while an earlier attempt was still running."),
  ];
  /** @type {Column[]} */
  const columns = [
    { label: "#", cell: (row) => row.attempt },
    { label: "Outcome", cell: outcome },
    { label: "Error", kind: "text", cell: error },
    { label: "Worker", cell: (row) => (row.worker === null ? unknown() : h("span", { class: "id" }, row.worker)) },
    COLUMN.wait,
    COLUMN.run,
    { label: "Started", kind: "number", cell: (row) => (row.started_at ? time(row.started_at) : unknown()) },
  ];
  return found.length ? table(columns, found, { id: "attempts", fold: 25 }) : null;
}

/** @param {Row} call */
function reply(call) {
  if (call.cause)
    return [
      pill("bad", words(call.cause)),
      call.error_message && h("small", { title: call.error_message }, call.error_message),
    ];
  const unseen = pill("plain", "Not seen", "The spans do not show whether the reply was empty");
  const emptiness = call.is_empty === null ? unseen : call.is_empty ? pill("warn", "Empty") : pill("good", "Answered");
  return [emptiness, call.finish_reason && h("span", { class: "aside" }, call.finish_reason)];
}

/** @type {Section} */
async function llmCalls(_, rows) {
  const calls = await rows("job_llm_calls");
  /** @type {(label: string, field: string, format: (value: number) => string) => Column} */
  const used = (label, field, format) => ({
    label,
    kind: "number",
    cell: (call) => (call.cause && call[field] === null ? none() : known(call[field], format)),
  });
  /** @type {Column[]} */
  const columns = [
    { label: "Attempt", cell: (call) => known(call.attempt, (number) => `#${number}`) },
    { label: "Model", kind: "name", cell: (call) => [call.model ?? unknown(), h("small", {}, call.provider)] },
    { label: "Reply", kind: "text", cell: reply },
    used("Input tokens", "input_tokens", count),
    used("Output tokens", "output_tokens", count),
    used("Cost", "cost_usd", money),
    { label: "Took", kind: "number", cell: (call) => known(call.duration_ms, duration) },
  ];
  return calls.length ? table(columns, calls, { id: "calls", fold: 25 }) : null;
}

/** @type {Section} */
async function relatives({ job_id, parent_job_key, retry_of }, rows) {
  const found = await rows("job_relatives", { job_id, parent_job_key, retry_of, limit: CHILD_LIMIT });
  const order = ["parent", "original", "retry", "child"];
  const ranked = found.toSorted(
    (a, b) => order.indexOf(a.relation) - order.indexOf(b.relation) || millis(a.time) - millis(b.time),
  );
  const columns = [{ label: "Relation", cell: (/** @type {Row} */ row) => words(row.relation) }, ...JOB_COLUMNS];
  const isCut = found.filter((row) => row.relation === "child").length === CHILD_LIMIT;
  return found.length
    ? [
        table(columns, ranked, { id: "related", fold: 10 }),
        isCut && footnote(`These are its first ${CHILD_LIMIT} children.`),
      ]
    : null;
}

/** @type {Section} */
async function spans(job, rows) {
  const [found, runs] = await Promise.all([
    job.kept ? rows("job_spans", { trace_id: job.trace_id, limit: SPAN_LIMIT + 1 }) : [],
    rows("job_attempts"),
  ]);
  if (!found.length) return nothing(whyNoSpans(job), " ", h("a", { href: link("/sampling") }, "See what is kept"));
  /** @param {Row} root */
  function titleOf(root) {
    const run = runs.find((attempt) => attempt.span_id === root.span_id);
    if (run) return `Attempt ${run.attempt}`;
    return root.kind === "producer" || root.job_key === null ? "Dispatch" : undefined;
  }
  const weight = job.sample_weight > 1 && ` They stand for ${count(job.sample_weight)} jobs.`;
  return [waterfall(found, titleOf), footnote(`Kept because ${KEEP_REASONS[job.kept] ?? job.kept}.`, weight)];
}

/** @param {Row} job */
function whyNoSpans({ kept, state }) {
  if (kept)
    return "Its spans were kept but are not here: they take up to 15 seconds to be written, and expire before the figures do.";
  if (state === "queued" || state === "retrying") return "Whether its spans are kept is decided once it has run.";
  return "Its spans were not kept: no rule to keep it applied, and it was not in its queue's sample. The figures above are complete all the same.";
}

/** @param {Row | undefined} job */
const details = (job) =>
  job
    ? facts([
        ["Class", job.job_name],
        ["Trace", h("a", { class: "id", href: link(`/traces/${job.trace_id}`) }, job.trace_id)],
        ["Job key", h("span", { class: "id" }, job.job_key)],
        ["Queued", job.queued_at ? time(job.queued_at) : unknown(`Its producer span is ${job.dispatch}`)],
        ["Finished", job.finished_at && time(job.finished_at)],
        ["Service", job.service && [job.service, job.service_version].filter(Boolean).join(" ")],
        ["Application", job.application],
        ["Environment", job.environment],
        ["Framework", `${job.framework} (${job.instrumentation})`],
      ])
    : null;
