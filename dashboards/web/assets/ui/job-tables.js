// Lists of jobs and of attempts.

import { h } from "../dom.js";
import { count, duration, money, words } from "../format.js";
import { jobLink, jobName, known, none, pill, queueName, status, time, wait } from "./values.js";

/** @import { Row } from "../api.js" */
/** @import { Column } from "./table.js" */

/** @param {Row} job One with no attempt yet has no figures, which is not the same as unknown ones. */
const hasRun = (job) => job.attempts !== 0;

/** @type {Record<"job" | "queue" | "wait" | "run" | "cost", Column>} */
export const COLUMN = {
  job: {
    label: "Job",
    kind: "name",
    cell: (row) => [jobName(row.job_name, jobLink(row)), h("small", { class: "id" }, row.job_id)],
  },
  queue: { label: "Queue", kind: "name", cell: (row) => queueName(row.queue) },
  wait: { label: "Wait", kind: "number", cell: (row) => (hasRun(row) ? wait(row.wait_ms, row.wait_exact) : none()) },
  run: { label: "Run time", kind: "number", cell: (row) => (hasRun(row) ? known(row.exec_ms, duration) : none()) },
  cost: {
    label: "Cost",
    kind: "number",
    cell: (row) => (row.input_tokens === null && row.cost_usd === null ? none() : known(row.cost_usd, money)),
  },
};

/** @type {Column[]} */
export const JOB_COLUMNS = [
  COLUMN.job,
  COLUMN.queue,
  {
    label: "State",
    cell: (job) => [
      status(job.state),
      job.silent_empty && pill("warn", "Empty reply"),
      job.cause && h("span", { class: "aside" }, words(job.cause)),
    ],
  },
  { label: "Attempts", kind: "number", cell: (job) => count(job.attempts) },
  COLUMN.wait,
  COLUMN.run,
  COLUMN.cost,
  { label: "Dispatched", kind: "number", cell: (job) => time(job.time) },
];

/** @param {Row} attempt */
export const outcome = (attempt) => [
  status(attempt.outcome),
  attempt.llm_empty && attempt.cause !== "empty_response" && pill("warn", "Empty reply"),
  attempt.inferred && pill("plain", "Inferred", "The attempt's own span never arrived"),
  attempt.cause && h("span", { class: "aside", title: attempt.error_type }, words(attempt.cause)),
];

/** @type {Column[]} */
export const ATTEMPT_COLUMNS = [
  COLUMN.job,
  COLUMN.queue,
  { label: "Outcome", cell: outcome },
  { label: "Attempt", kind: "number", cell: (attempt) => `#${attempt.attempt}` },
  COLUMN.wait,
  COLUMN.run,
  COLUMN.cost,
  { label: "Ended", kind: "number", cell: (attempt) => time(attempt.time) },
];
